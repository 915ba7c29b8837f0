//! A stack of logistic regressions that share one feature matrix, on any device.
//!
//! Each problem minimises `Σᵢ row_weightᵢ · cross-entropyᵢ + l2/2 · ‖W‖²`, where the first feature is constant and
//! its weights are left out of `‖W‖²`.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::{Device, DeviceError, Matrix, Operator, cpu, rules};

/// How many logits a model of `classes` classes has: two classes share one.
pub fn outputs(classes: usize) -> usize {
    if classes == 2 { 1 } else { classes }
}

/// Why a fit stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Status {
    /// The estimated gap to the optimum is within the tolerance.
    Converged,
    /// The validation loss stopped improving.
    EarlyStopped,
    /// Rounding stopped all progress short of the tolerance.
    Stalled,
    /// The iterations ran out.
    MaxIterations,
    /// The objective or its gradient stopped being finite.
    Diverged,
}

impl Status {
    /// The name in result files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Converged => "converged",
            Self::EarlyStopped => "early_stopped",
            Self::Stalled => "stalled",
            Self::MaxIterations => "max_iterations",
            Self::Diverged => "diverged",
        }
    }

    /// Whether the fit ended as it was meant to.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Converged | Self::EarlyStopped)
    }

    fn from_verdict(verdict: u32) -> Self {
        match verdict {
            rules::CONVERGED => Self::Converged,
            rules::STALLED => Self::Stalled,
            rules::OUT_OF_ITERATIONS => Self::MaxIterations,
            _ => Self::Diverged,
        }
    }
}

/// One set of labels, to be fitted at each penalty in turn.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The class of each row, below `classes`.
    pub labels: Vec<u32>,
    /// The weight of each row. They sum to 1; a weight of 0 leaves the row out.
    pub row_weights: Vec<f32>,
    /// At least 2, or [`Self::LEAST_SQUARES`].
    pub classes: usize,
    /// `[outputs, features]`: the weights to start from. With several outputs, each column sums to 0.
    pub start: Matrix,
    /// The objective of the best model that has only intercepts.
    pub prior_loss: f32,
    /// At least one. Each fit starts from the one before, so the strongest should come first.
    pub penalties: Vec<f32>,
    /// The gap to the optimum that counts as converged, relative to the smaller of the objective and its gain.
    pub tolerance: f32,
    /// The most iterations for one penalty.
    pub max_iterations: u32,
}

impl Problem {
    /// In place of a number of classes: the loss is half the squared error, and each label is the bits of an `f32`.
    /// Only a GPU takes such problems, since the CPU has a closed form.
    pub const LEAST_SQUARES: usize = 1;
}

/// The fit of one problem at one penalty.
#[derive(Clone, Debug)]
pub struct Solution {
    /// The problem's number.
    pub problem: usize,
    /// The penalty's place in the problem's list.
    pub penalty: usize,
    /// `[outputs, features]`
    pub weights: Matrix,
    /// The objective at `weights`.
    pub objective: f32,
    /// Steps taken at this penalty.
    pub iterations: u32,
    /// Why they ended.
    pub status: Status,
    /// How many rows of nonzero weight are classified rightly.
    pub correct: usize,
}

impl Solution {
    /// Reads what [`rules::record`] wrote.
    pub(crate) fn from_record(problem: usize, penalty: usize, weights: Matrix, record: &[f32]) -> Self {
        // A shader that is compiled with fast arithmetic need not notice NaN itself.
        let is_finite =
            record[rules::RECORD_OBJECTIVE].is_finite() && weights.values().iter().all(|value| value.is_finite());
        let verdict = if is_finite { record[rules::RECORD_VERDICT] as u32 } else { rules::DIVERGED };
        Self {
            problem,
            penalty,
            weights,
            objective: record[rules::RECORD_OBJECTIVE],
            iterations: record[rules::RECORD_ITERATIONS] as u32,
            status: Status::from_verdict(verdict),
            correct: record[rules::RECORD_CORRECT] as usize,
        }
    }
}

/// One layer's features.
pub struct Features {
    /// `[rows, width]`, with a first column of ones. The solver is fast when the columns are orthogonal.
    pub values: Operator,
    /// Of each column; above 0.
    pub mean_squares: Vec<f32>,
}

/// Problems to solve together. Each keeps its own history, step and stop, and is made only when there is room for it.
pub struct Problems<'a> {
    /// Each one's number of logits.
    pub outputs: Vec<usize>,
    /// The most penalties that any has.
    pub penalties: usize,
    /// Makes one from its number.
    pub make: &'a (dyn Fn(usize) -> Problem + Sync),
    /// Is told the numbers of the problem and the penalty as each fit ends.
    pub on_fit: &'a (dyn Fn(usize, usize) + Sync),
    /// Bytes for those in the stack at one time. One problem is always let in.
    pub room: usize,
    /// Bytes of features that a GPU may keep. Others are written again for each product.
    pub feature_room: usize,
}

/// The bytes that a problem needs while it is being solved on features of this shape.
pub fn problem_bytes([rows, width]: [usize; 2], outputs: usize) -> usize {
    // The history, and the weights, the direction and three gradients.
    let vectors = 2 * rules::HISTORY + 5;
    size_of::<f32>() * (2 * rows * (outputs + 1) + outputs * width * vectors)
}

impl Problems<'_> {
    pub(crate) fn bytes(&self, shape: [usize; 2], problem: usize) -> usize {
        problem_bytes(shape, self.outputs[problem])
    }

    /// Every fit, on the CPU. Those of one problem are in the order of its penalties.
    pub fn solve(&self, device: &Device, features: &Features) -> Result<Vec<Solution>, DeviceError> {
        let start = Instant::now();
        let solutions = cpu::solve(features, self, device)?;
        device.meter.count_time(start.elapsed());
        Ok(solutions)
    }
}

/// Cuts `items` into runs whose sizes add up to at most `capacity`. An item larger than that runs alone.
pub fn runs(items: impl IntoIterator<Item = usize>, capacity: usize, size: impl Fn(usize) -> usize) -> Vec<Vec<usize>> {
    let (mut runs, mut filled) = (Vec::<Vec<usize>>::new(), 0);
    for item in items {
        filled += size(item);
        match runs.last_mut() {
            Some(run) if filled <= capacity => run.push(item),
            _ => {
                runs.push(vec![item]);
                filled = size(item);
            }
        }
    }
    runs
}

#[cfg(test)]
mod tests {
    #[test]
    fn runs_fill_to_capacity_and_lose_no_item() {
        let sizes = [3, 3, 1, 9, 2, 5];
        assert_eq!(super::runs(0..6, 7, |item| sizes[item]), [vec![0, 1, 2], vec![3], vec![4, 5]]);
    }
}
