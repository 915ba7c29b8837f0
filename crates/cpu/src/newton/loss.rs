//! The loss of one label set, as a function of its outputs on the rows.

use crate::fused::{TILE, Tile};
use crate::simd::{add_scaled, dot, vectorized};
use crate::{Columns, Matrix};

/// The least curvature of a row's loss that the model allows for. It keeps a step along a rare feature finite.
const LEAST_CURVATURE: f32 = 1e-5;

/// What the rows are to be fitted to.
pub enum Labels {
    /// Each row's class. Two classes have one output, and more have one each.
    Classes(Vec<u32>),
    /// `[outputs, rows]` values.
    Values(Matrix),
}

/// The weighted mean of the cross-entropy, or of half the squared error.
pub struct Loss {
    pub(super) labels: Labels,
    row_weights: Vec<f32>,
    /// If the last rows, one for each class, stand for many: how many.
    pooled: Vec<usize>,
}

/// The loss at some outputs.
pub(super) struct Point {
    /// `[outputs, rows]`, like `residuals`.
    pub outputs: Matrix,
    /// The loss's derivative by each output.
    pub residuals: Matrix,
    pub loss: f64,
    /// How many rows are classified rightly.
    pub correct: f64,
}

impl Loss {
    /// There is a label and a weight for each row. The weights sum to 1, and 0 leaves a row out.
    pub fn new(labels: Labels, row_weights: Vec<f32>) -> Self {
        Self { labels, row_weights, pooled: Vec::new() }
    }

    /// Prepares a fit to `chosen` sparse columns, and gives those to make it on, unless that would gain little.
    ///
    /// All rows that have no entry in them get the same outputs, so one row for each class can take their place.
    pub fn condense(&mut self, columns: &Columns, chosen: &[u32], outputs: usize) -> Option<Columns> {
        let (Labels::Classes(labels), classes) = (&mut self.labels, outputs.max(2)) else { return None };
        let (condensed, kept) = columns.condensed(chosen, classes)?;
        let mut weights: Vec<f32> = kept.iter().map(|&row| std::mem::take(&mut self.row_weights[row])).collect();
        let (mut totals, mut counts) = (vec![0.0; classes], vec![0; classes]);
        for (&label, &weight) in labels.iter().zip(&self.row_weights) {
            totals[label as usize] += f64::from(weight);
            counts[label as usize] += usize::from(weight > 0.0);
        }
        weights.extend(totals.into_iter().map(|total| total as f32));
        *labels = kept.iter().map(|&row| labels[row]).chain(0..classes as u32).collect();
        (self.row_weights, self.pooled) = (weights, counts);
        Some(condensed)
    }

    /// How many rows are classified rightly, with all that a pooled one stands for.
    pub(super) fn correct(&self, point: &Point) -> f64 {
        let logits: Vec<f32> = point.outputs.rows().map(|logits| logits[logits.len() - 1]).collect();
        let predicted = match logits[..] {
            [logit] => usize::from(logit > 0.0),
            _ => (0..logits.len()).fold(0, |best, class| if logits[class] > logits[best] { class } else { best }),
        };
        point.correct + self.pooled.get(predicted).map_or(0, |count| count.saturating_sub(1)) as f64
    }

    /// Adds the changes in `work` to `outputs`, and leaves the residuals in their place.
    ///
    /// Both have a slice for each output, of rows from `first` on. It returns their loss, and how many are right.
    pub(super) fn step(&self, first: usize, outputs: &mut [&mut [f32]], work: &mut [&mut [f32]]) -> [f64; 2] {
        let (mut loss, mut correct, rows) = (0.0, 0.0, outputs[0].len());
        vectorized(
            #[inline(always)]
            || {
                for start in (0..rows).step_by(TILE) {
                    let end = rows.min(start + TILE);
                    let (span, row_weights) = (first + start..first + end, &self.row_weights[first..][start..end]);
                    let logits: Vec<&mut [f32]> = outputs.iter_mut().map(|buffer| &mut buffer[start..end]).collect();
                    let work: Vec<&mut [f32]> = work.iter_mut().map(|buffer| &mut buffer[start..end]).collect();
                    match &self.labels {
                        Labels::Classes(labels) => {
                            let sums = Tile { labels: &labels[span], row_weights, logits, work }.step(1.0);
                            loss += f64::from(sums.loss);
                            correct += f64::from(sums.correct);
                        }
                        Labels::Values(values) => {
                            for ((outputs, work), wanted) in logits.into_iter().zip(work).zip(values.rows()) {
                                add_scaled(outputs, 1.0, work);
                                loss += squared_error(outputs, &wanted[span.clone()], row_weights, work);
                            }
                        }
                    }
                }
            },
        );
        [loss, correct]
    }

    /// The loss's second derivative by one output on each row, from its first.
    #[inline(always)]
    pub(super) fn curvatures(&self, residuals: &[f32]) -> Vec<f32> {
        let mut curvatures = self.row_weights.clone();
        if let Labels::Classes(_) = self.labels {
            for (weight, residual) in curvatures.iter_mut().zip(residuals) {
                let error = residual.abs() / weight.max(f32::MIN_POSITIVE);
                *weight *= (error * (1.0 - error)).max(LEAST_CURVATURE);
            }
        }
        curvatures
    }

    /// For values, the mean over the outputs of their R².
    pub(super) fn explained(&self, point: &Point) -> f64 {
        let Labels::Values(values) = &self.labels else { return f64::NAN };
        let mean = |term: &dyn Fn(usize) -> f32| {
            self.row_weights.iter().enumerate().map(|(row, &weight)| f64::from(weight * term(row))).sum::<f64>()
        };
        let unexplained = |(values, outputs): (&[f32], &[f32])| {
            let centre = mean(&|row| values[row]) as f32;
            mean(&|row| (outputs[row] - values[row]).powi(2)) / mean(&|row| (values[row] - centre).powi(2))
        };
        1.0 - values.rows().zip(point.outputs.rows()).map(unexplained).sum::<f64>() / values.shape()[0] as f64
    }

    /// A bound on the loss's part of the duality gap, where the dual point is the residuals times `1 − shrinkage`.
    ///
    /// For classes that part is a KL divergence, which is at most χ², and by convexity at most `shrinkage` of the loss.
    pub(super) fn gap(&self, point: &Point, shrinkage: f64) -> f64 {
        let Labels::Classes(labels) = &self.labels else { return shrinkage * shrinkage * point.loss };
        let outputs = point.outputs.shape()[0];
        let of_row = |(row, (&label, &weight)): (usize, (&u32, &f32))| {
            let output = if outputs == 1 { 0 } else { label as usize };
            let error = f64::from(point.residuals.row(output)[row].abs() / weight.max(f32::MIN_POSITIVE));
            let bound = if error < 0.999 {
                shrinkage * shrinkage * error / (1.0 - error)
            } else {
                let reach = point.outputs.rows().map(|logits| logits[row].abs()).fold(0.0, f32::max);
                shrinkage * (2.0 * f64::from(reach) + outputs as f64)
            };
            f64::from(weight) * bound
        };
        labels.iter().zip(&self.row_weights).enumerate().map(of_row).sum::<f64>().min(shrinkage * point.loss)
    }
}

/// Leaves the weighted errors in `residuals`.
#[inline(always)]
fn squared_error(outputs: &[f32], wanted: &[f32], row_weights: &[f32], residuals: &mut [f32]) -> f64 {
    let mut errors = [0.0; TILE];
    for (((error, residual), weight), (output, wanted)) in
        errors.iter_mut().zip(residuals.iter_mut()).zip(row_weights).zip(outputs.iter().zip(wanted))
    {
        *error = output - wanted;
        *residual = weight * *error;
    }
    0.5 * f64::from(dot(&errors[..residuals.len()], residuals))
}
