//! The classes that a label set's training rows have, and the translation to and from the task's own.

use analysis::{LabelSpace, Predictions};
use kernels::{Matrix, Problem, outputs};

use crate::Dense;
use crate::input::target::Path;

/// The logit of a class without training rows. Its best value is −∞; this keeps held-out losses finite and moves the
/// objective by less than 1e-8 a class.
const ABSENT_LOGIT: f32 = -20.0;

/// How many training rows each class has.
pub(crate) struct ClassCounts {
    pub counts: Vec<usize>,
    /// The classes that have rows: the only ones that a convex solver sees.
    pub present: Vec<usize>,
    /// The weight of one row of each class. Over all rows they sum to 1.
    pub row_weights: Vec<f64>,
}

impl ClassCounts {
    pub fn new(labels: impl Iterator<Item = Option<u32>>, classes: usize, balance: bool) -> Self {
        let mut counts = vec![0; classes];
        labels.flatten().for_each(|class| counts[class as usize] += 1);
        let present: Vec<usize> = (0..classes).filter(|&class| counts[class] > 0).collect();
        let rows: usize = counts.iter().sum();
        let weight = |&count: &usize| match count {
            0 => 0.0,
            _ => 1.0 / if balance { count * present.len() } else { rows } as f64,
        };
        Self { row_weights: counts.iter().map(weight).collect(), present, counts }
    }

    pub fn rows(&self) -> usize {
        self.counts.iter().sum()
    }

    /// Each present class's share of the weight.
    pub fn shares(&self) -> Vec<f64> {
        self.present.iter().map(|&class| self.counts[class] as f64 * self.row_weights[class]).collect()
    }

    /// The same shares, if each of the rows that have these `labels` counts as so many `repeats`.
    pub fn shares_with(&self, labels: impl Iterator<Item = Option<u32>>, repeats: &[f64]) -> Vec<f64> {
        let totals = self.totals(labels, repeats);
        let mean_repeats = totals.iter().sum::<f64>() / self.rows() as f64;
        self.present.iter().map(|&class| totals[class] / mean_repeats * self.row_weights[class]).collect()
    }

    /// The sum of the `repeats` of each class's rows.
    pub fn totals(&self, labels: impl Iterator<Item = Option<u32>>, repeats: &[f64]) -> Vec<f64> {
        let mut totals = vec![0.0; self.counts.len()];
        for (label, repeats) in labels.zip(repeats) {
            if let Some(class) = label {
                totals[class as usize] += repeats;
            }
        }
        totals
    }

    /// The problem over the present classes, starting from their intercept-only model. Needs at least two.
    pub fn problem(&self, path: &Path, rows: &[usize], features: usize) -> Problem {
        let (classes, mut shares) = (self.present.len(), self.shares());
        let mut code_and_weight = vec![(0, 0.0); self.counts.len()];
        for (code, &class) in self.present.iter().enumerate() {
            code_and_weight[class] = (code as u32, self.row_weights[class] as f32);
        }
        let of_row = |label: Option<u32>| label.map_or((0, 0.0), |class| code_and_weight[class as usize]);
        let (labels, mut row_weights): (Vec<u32>, Vec<f32>) = path.target.on(rows).map(of_row).unzip();
        if path.weights.0.is_some() {
            row_weights.iter_mut().zip(path.weights_on(rows)).for_each(|(weight, given)| *weight *= given);
            let total: f64 = row_weights.iter().copied().map(f64::from).sum();
            shares.fill(0.0);
            for (weight, &label) in row_weights.iter_mut().zip(&labels) {
                shares[label as usize] += f64::from(*weight) / total;
                *weight /= total as f32;
            }
        }

        let intercepts = intercepts(&shares);
        Problem {
            labels,
            row_weights,
            classes,
            start: Matrix::from_fn(
                outputs(classes),
                features,
                |output, feature| if feature == 0 { intercepts[output] } else { 0.0 },
            ),
            prior_loss: -shares.iter().map(|share| share * libm::log(*share)).sum::<f64>() as f32,
            penalties: path.l2.iter().map(|&l2| l2 as f32).collect(),
            tolerance: path.target.grid.tolerance as f32,
            max_iterations: path.target.grid.max_iterations,
        }
    }

    /// The layer for all of the task's classes, from that for the present ones. With one present there is none.
    pub fn expand(&self, width: usize, fitted: Option<Dense>) -> Dense {
        let classes = self.counts.len();
        let mut weight = Matrix::zeros(outputs(classes), width);
        let absent = |&count: &usize| if count == 0 { ABSENT_LOGIT } else { 0.0 };
        let mut bias: Vec<f32> = self.counts.iter().map(absent).collect();
        match fitted {
            Some(fitted) if self.present.len() == classes => return fitted,
            None if classes == 2 => bias = vec![bias[1] - bias[0]],
            None => {}
            Some(fitted) => {
                // A lone logit belongs to the second class, against 0 for the first.
                let places = &self.present[self.present.len() - fitted.bias.len()..];
                let mut rows: Vec<_> = weight.rows_mut().collect();
                for (output, &place) in places.iter().enumerate() {
                    rows[place].copy_from_slice(fitted.weight.row(output));
                    bias[place] = fitted.bias[output];
                }
            }
        }
        Dense { weight, bias }
    }
}

/// The logits of the probe that is fitted to these `labels` without any feature.
pub fn class_intercepts(labels: impl Iterator<Item = u32>, classes: usize, balance: bool) -> Vec<f32> {
    let counts = ClassCounts::new(labels.map(Some), classes, balance);
    let fitted = |bias: Vec<f32>| Dense { weight: Matrix::zeros(bias.len(), 1), bias };
    counts.expand(1, (counts.present.len() > 1).then(|| fitted(intercepts(&counts.shares())))).bias
}

/// The logits that give classes these shares.
pub(crate) fn intercepts(shares: &[f64]) -> Vec<f32> {
    let mean_log = shares.iter().map(|&share| libm::log(share)).sum::<f64>() / shares.len() as f64;
    match shares {
        [first, second] => vec![libm::log(second / first) as f32],
        _ => shares.iter().map(|&share| (libm::log(share) - mean_log) as f32).collect(),
    }
}

/// The loss as training weights it, and the primary score, from predictions of the training rows.
pub(crate) fn training_figures(space: &LabelSpace, predictions: &Predictions) -> (Option<f64>, Option<f64>) {
    let Some(score) = predictions.score(space) else { return (None, None) };
    let loss = match space {
        &LabelSpace::Classes { count, balance: true } => {
            let class_counts = ClassCounts::new(predictions.labels.iter().copied().map(Some), count, true);
            predictions
                .losses()
                .zip(&predictions.labels)
                .map(|(loss, &label)| loss * class_counts.row_weights[label as usize])
                .sum()
        }
        _ => score.loss,
    };
    (Some(loss), score.primary)
}
