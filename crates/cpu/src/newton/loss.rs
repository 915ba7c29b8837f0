//! The loss of one label set, as a function of its outputs on the rows.

use crate::Matrix;
use crate::fused::{TILE, Tile};
use crate::simd::{add_scaled, dot, vectorized};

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
    /// One for each row.
    pub labels: Labels,
    /// They sum to 1, and 0 leaves a row out.
    pub row_weights: Vec<f32>,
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
    /// Moves the outputs of `point` by `step` times `changes`.
    pub(super) fn step(&self, point: &mut Point, step: f32, changes: &Matrix) {
        let (mut loss, mut correct) = (0.0, 0.0);
        let mut outputs: Vec<_> = point.outputs.rows_mut().map(|row| row.chunks_mut(TILE)).collect();
        let mut residuals: Vec<_> = point.residuals.rows_mut().map(|row| row.chunks_mut(TILE)).collect();
        vectorized(
            #[inline(always)]
            || {
                for (index, row_weights) in self.row_weights.chunks(TILE).enumerate() {
                    let span = index * TILE..index * TILE + row_weights.len();
                    let logits: Vec<&mut [f32]> = outputs.iter_mut().filter_map(Iterator::next).collect();
                    let mut work: Vec<&mut [f32]> = residuals.iter_mut().filter_map(Iterator::next).collect();
                    for (work, changes) in work.iter_mut().zip(changes.rows()) {
                        work.copy_from_slice(&changes[span.clone()]);
                    }
                    match &self.labels {
                        Labels::Classes(labels) => {
                            let sums = Tile { labels: &labels[span], row_weights, logits, work }.step(step);
                            (loss, correct) = (loss + f64::from(sums.loss), correct + f64::from(sums.correct));
                        }
                        Labels::Values(values) => {
                            for ((outputs, work), wanted) in logits.into_iter().zip(work).zip(values.rows()) {
                                add_scaled(outputs, step, work);
                                loss += squared_error(outputs, &wanted[span.clone()], row_weights, work);
                            }
                        }
                    }
                }
            },
        );
        (point.loss, point.correct) = (loss, correct);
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
            let own = if outputs == 1 { 0 } else { label as usize };
            let error = f64::from(point.residuals.row(own)[row].abs() / weight.max(f32::MIN_POSITIVE));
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
