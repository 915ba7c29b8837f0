//! A probe's outputs on some rows, and the two figures that every fit needs.

use std::borrow::Cow;
use std::slice;
use std::sync::Arc;

use crate::trees::{WordScore, WordScores};
use crate::{LabelSpace, OutputPart, Outputs, Values};

/// A probe's outputs on rows that have a label.
#[derive(Clone, Debug, Default)]
pub struct Predictions {
    /// One for each row.
    pub labels: Vec<u32>,
    /// Logits or standardised values, row after row.
    pub outputs: Outputs,
}

/// How well a probe does on some rows.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    /// The mean cross-entropy, over any tags too; or half the squared error in the columns' own units, summed over columns.
    pub loss: f64,
    /// Accuracy, R², or the tags' mean average precision. Constant labels leave the last two undefined.
    pub primary: Option<f64>,
}

impl Predictions {
    /// Keeps the rows of `outputs` that have a label.
    pub fn new(space: &LabelSpace, labels: impl Iterator<Item = Option<u32>>, mut outputs: Vec<f32>) -> Self {
        let (width, mut kept) = (space.outputs(), Vec::new());
        for (row, label) in labels.enumerate().filter_map(|(row, label)| Some((row, label?))) {
            if row > kept.len() {
                outputs.copy_within(row * width..(row + 1) * width, kept.len() * width);
            }
            kept.push(label);
        }
        outputs.truncate(kept.len() * width);
        Self { labels: kept, outputs: outputs.into() }
    }

    /// The same rows with NaN for every output, as a probe that diverged has.
    pub fn undefined(self, space: &LabelSpace) -> Self {
        let row: OutputPart = Arc::new(vec![f32::NAN; space.outputs()]);
        Self { outputs: Outputs::of_parts(vec![row; self.labels.len()]), ..self }
    }

    /// Whether there are rows, and all outputs are finite.
    pub fn is_usable(&self) -> bool {
        let is_finite = |outputs: &[f32]| outputs.iter().fold(true, |so_far, output| so_far & output.is_finite());
        !self.labels.is_empty() && self.outputs.slices().all(is_finite)
    }

    /// Each row's label and outputs.
    pub fn rows(&self) -> impl Iterator<Item = (u32, &[f32])> {
        let width = self.outputs.count().checked_div(self.labels.len()).unwrap_or(1);
        self.labels.iter().copied().zip(self.outputs.slices().flat_map(move |part| part.chunks_exact(width)))
    }

    /// `None` without rows, or if an output is not finite.
    pub fn score(&self, space: &LabelSpace) -> Option<Score> {
        let rows = self.is_usable().then_some(self.labels.len() as f64)?;
        Some(match space {
            LabelSpace::Classes { .. } => {
                let add = |(hits, total), (is_right, loss): (bool, f64)| (hits + f64::from(is_right), total + loss);
                let (hits, loss) = self.judged().fold((0.0, 0.0), add);
                Score { loss: loss / rows, primary: Some(hits / rows) }
            }
            LabelSpace::Trees(_) => {
                let words = Self::words(slice::from_ref(self));
                Score { loss: words.loss(), primary: words.value(words.primary_metric()) }
            }
            LabelSpace::Tags(sets) => Score {
                loss: self.losses_in(space).iter().sum::<f64>() / rows,
                primary: self.macro_average_precision(sets),
            },
            LabelSpace::Values(values) => {
                let mut errors = vec![0.0; values.scales.len()];
                for (label, outputs) in self.rows() {
                    errors
                        .iter_mut()
                        .zip(squared_errors(outputs, values.of(label)))
                        .for_each(|(sum, error)| *sum += error / rows);
                }
                let unexplained = |variances: Vec<f64>| {
                    errors.iter().zip(variances).map(|(error, variance)| error / variance).sum::<f64>()
                };
                Score {
                    loss: errors.iter().zip(&values.scales).map(|(error, scale)| 0.5 * error * scale * scale).sum(),
                    primary: self.variances(values).map(|variances| 1.0 - unexplained(variances) / errors.len() as f64),
                }
            }
        })
    }

    /// A term for each row, whose mean is the primary score and varies as that does. `None` where that is undefined.
    pub fn credit(&self, space: &LabelSpace) -> Option<Vec<f64>> {
        let rows = self.is_usable().then(|| self.rows())?;
        Some(match space {
            LabelSpace::Classes { .. } => {
                rows.map(|(label, logits)| f64::from(best(&all_logits(logits)) == label as usize)).collect()
            }
            // Average precision is no mean over rows.
            LabelSpace::Tags(_) => return None,
            LabelSpace::Trees(_) => Self::words(slice::from_ref(self)).credit()?,
            LabelSpace::Values(values) => self.credit_of_values(values)?,
        })
    }

    /// The sums go row by row, since a row's values lie together.
    fn credit_of_values(&self, values: &Values) -> Option<Vec<f64>> {
        let count = self.labels.len() as f64;
        let variances = self.variances(values)?;
        let mut centres = vec![0.0; variances.len()];
        let mut unexplained = centres.clone();
        for (label, outputs) in self.rows() {
            let wanted = values.of(label);
            centres.iter_mut().zip(wanted).for_each(|(sum, &value)| *sum += f64::from(value));
            unexplained.iter_mut().zip(squared_errors(outputs, wanted)).for_each(|(sum, error)| *sum += error);
        }
        centres.iter_mut().for_each(|sum| *sum /= count);
        unexplained.iter_mut().zip(&variances).for_each(|(sum, variance)| *sum = *sum / count / variance);
        let credit = |(label, outputs): (u32, &[f32])| {
            let wanted = values.of(label);
            let mut credit = 1.0;
            for (column, error) in squared_errors(outputs, wanted).enumerate() {
                // A row moves R² through the labels' variance too, which cancels most of a poor probe's error.
                let excess = error - unexplained[column] * (f64::from(wanted[column]) - centres[column]).powi(2);
                credit -= (unexplained[column] + excess / variances[column]) / variances.len() as f64;
            }
            credit
        };
        Some(self.rows().map(credit).collect())
    }

    /// How many terms its loss is the mean of: its rows, or for trees its sentences.
    pub fn terms_of_loss(&self, space: &LabelSpace) -> f64 {
        match space {
            LabelSpace::Trees(_) => Self::words(slice::from_ref(self)).sentences(),
            _ => self.labels.len() as f64,
        }
    }

    /// The scores of words that are the outputs of a tree probe's `seeds`.
    pub(crate) fn words(seeds: &[Self]) -> WordScores {
        let read = |seed: &Self| seed.rows().map(|(_, outputs)| WordScore::of_outputs(outputs)).collect();
        WordScores::new(seeds.iter().map(read))
    }

    /// Adds the rows of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.labels.extend(&other.labels);
        self.outputs.extend(&other.outputs);
    }

    /// Whether each row's class is picked, and its cross-entropy.
    pub fn judged(&self) -> impl Iterator<Item = (bool, f64)> {
        self.rows().map(|(label, logits)| judge(logits, label))
    }

    /// Each row's cross-entropy, for classes.
    pub fn losses(&self) -> impl Iterator<Item = f64> {
        self.judged().map(|(_, loss)| loss)
    }

    /// Each row's cross-entropy, for classes or as the mean over tags.
    pub fn losses_in(&self, space: &LabelSpace) -> Vec<f64> {
        match space {
            LabelSpace::Tags(sets) => self.rows().map(|(label, logits)| sets.loss(label, logits)).collect(),
            _ => self.losses().collect(),
        }
    }

    /// Of each column's labels, unless one is constant.
    fn variances(&self, values: &Values) -> Option<Vec<f64>> {
        let (origin, rows) = (values.of(self.labels[0]), self.labels.len() as f64);
        let mut sums = vec![(0.0, 0.0); origin.len()];
        for &label in &self.labels {
            for ((sum, square), (&value, &origin)) in sums.iter_mut().zip(values.of(label).iter().zip(origin)) {
                let offset = f64::from(value) - f64::from(origin);
                (*sum, *square) = (*sum + offset, *square + offset * offset);
            }
        }
        sums.iter()
            .map(|(sum, square)| Some(square / rows - (sum / rows).powi(2)).filter(|&variance| variance > 0.0))
            .collect()
    }
}

fn squared_errors(outputs: &[f32], wanted: &[f32]) -> impl Iterator<Item = f64> {
    outputs.iter().zip(wanted).map(|(&output, &wanted)| (f64::from(output) - f64::from(wanted)).powi(2))
}

/// A lone logit is that of the second of two classes.
pub(crate) fn all_logits(logits: &[f32]) -> Cow<'_, [f32]> {
    if let [second] = *logits { vec![0.0, second].into() } else { logits.into() }
}

/// The predicted class, and each class's chance.
pub fn chances(logits: &[f32]) -> (usize, Vec<f64>) {
    let logits = all_logits(logits);
    let best = best(&logits);
    let surprise = surprise_of_best(&logits, best);
    (best, logits.iter().map(|&logit| libm::exp(f64::from(logit) - f64::from(logits[best]) - surprise)).collect())
}

/// A tie goes to the earlier class.
pub(crate) fn best(logits: &[f32]) -> usize {
    (1..logits.len()).fold(0, |best, next| if logits[next] > logits[best] { next } else { best })
}

/// The best class's surprise, −ln p, which keeps its digits however sure that class is.
pub(crate) fn surprise_of_best(logits: &[f32], best: usize) -> f64 {
    let rivals = (0..logits.len()).filter(|&other| other != best);
    libm::log1p(rivals.map(|other| libm::exp(f64::from(logits[other]) - f64::from(logits[best]))).sum())
}

/// Whether `logits` pick `label`, and their cross-entropy in nats.
fn judge(logits: &[f32], label: u32) -> (bool, f64) {
    let pair = [0.0, logits[0]];
    let logits = if logits.len() == 1 { &pair } else { logits };
    let (best, label) = (best(logits), label as usize);
    (best == label, surprise_of_best(logits, best) + (f64::from(logits[best]) - f64::from(logits[label])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_match_their_closed_forms() {
        let logits = [1f32.ln(), 2f32.ln(), 5f32.ln()];
        for (logits, class, correct, loss) in [
            (&logits[..], 2, true, -(5.0f64 / 8.0).ln()),
            (&logits[..], 0, false, 8f64.ln()),
            (&[3f32.ln()][..], 0, false, 4f64.ln()),
            (&[0.0][..], 0, true, 2f64.ln()),
            (&[1000.0][..], 0, false, 1000.0),
            (&[50.0][..], 1, true, (-50f64).exp()),
        ] {
            let found = judge(logits, class);
            assert!(found.0 == correct && (found.1 / loss - 1.0).abs() < 1e-6, "{logits:?}: {found:?}");
        }
    }

    #[test]
    fn a_score_without_rows_or_with_nan_is_undefined() {
        let space = LabelSpace::Classes { count: 2, balance: false };
        assert!(Predictions::new(&space, [None].into_iter(), vec![1.0]).score(&space).is_none());
        assert!(Predictions::new(&space, [Some(0)].into_iter(), vec![f32::NAN]).score(&space).is_none());
    }

    #[test]
    fn guessing_the_mean_earns_every_row_the_same_credit() {
        let space = LabelSpace::Values(Values::new(&[-3.0, 0.0, 1.0, 2.0], 1, &[0, 1, 2, 3]));
        let credit = Predictions { labels: vec![0, 1, 2, 3], outputs: vec![0.0; 4].into() }.credit(&space).unwrap();
        assert!(credit.iter().all(|credit| credit.abs() < 1e-6), "{credit:?}");
    }

    #[test]
    fn values_are_scored_in_their_own_units_without_unlabelled_rows() {
        // Means 10 and 0, deviations 2 and 100.
        let space = LabelSpace::Values(Values::new(&[8.0, 100.0, 12.0, -100.0], 2, &[0, 1]));
        let predictions =
            Predictions::new(&space, [Some(0), None, Some(1)].into_iter(), vec![-1.0, 0.0, 9.0, 9.0, 0.0, 0.0]);
        let score = predictions.score(&space).unwrap();
        assert_eq!((score.loss, score.primary), (0.5 * (2.0 + 10_000.0), Some(0.25)));
        assert_eq!(predictions.credit(&space).unwrap(), [0.5, 0.0]);
    }
}
