//! A stack of logistic regressions that share one feature matrix, on any device.
//!
//! Each problem minimises `Σᵢ row_weightᵢ · cross-entropyᵢ + l2/2 · ‖W‖²`, where the first feature is constant and
//! its weights are left out of `‖W‖²`.

use crate::{Device, DeviceError, Matrix, Rows, cpu, gpu, rules};

/// While it is being solved, each output keeps about this many vectors of the features' width.
pub const VECTORS_PER_OUTPUT: usize = gpu::PLANES;

/// How many logits a model of `classes` classes has: two classes share one.
pub fn outputs(classes: usize) -> usize {
    if classes == 2 { 1 } else { classes }
}

/// Why a fit stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// At least 2.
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

/// The fit of one problem at one penalty.
#[derive(Clone, Debug)]
pub struct Solution {
    /// The problem's place in the stack.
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
        Self {
            problem,
            penalty,
            weights,
            objective: record[rules::RECORD_OBJECTIVE],
            iterations: record[rules::RECORD_ITERATIONS] as u32,
            status: Status::from_verdict(record[rules::RECORD_VERDICT] as u32),
            correct: record[rules::RECORD_CORRECT] as usize,
        }
    }
}

/// Problems that are being solved together. Each keeps its own history, step and stop, and leaves when it is done.
pub trait Stack {
    /// Runs one iteration or a few, and returns the `(problem, penalty)` of each fit that ended in them.
    fn advance(&mut self) -> Result<Vec<(usize, usize)>, DeviceError>;

    /// Whether every fit has ended.
    fn is_done(&self) -> bool;

    /// Once it is done, every fit. Those of one problem are in the order of its penalties.
    fn into_solutions(self: Box<Self>) -> Result<Vec<Solution>, DeviceError>;
}

/// A feature matrix, laid out for a device and resident on it.
pub struct Features(Resident);

#[allow(clippy::large_enum_variant, reason = "there are few of these, and they seldom move")]
enum Resident {
    Cpu(cpu::Features),
    Gpu(gpu::Features),
}

impl Features {
    /// Takes `[rows, features]` values whose first column is all ones, and the mean square of each column.
    ///
    /// The solver is fast when the columns are orthogonal.
    pub fn new(device: &Device, values: Rows, mean_squares: Vec<f32>) -> Result<Self, DeviceError> {
        Ok(Self(match device.binding_limit {
            None => Resident::Cpu(cpu::Features::new(&values, mean_squares)),
            Some(limit) => Resident::Gpu(gpu::Features::new(device, values.for_gpu()?, mean_squares, limit)?),
        }))
    }

    /// Stacks `problems` over these features.
    pub fn stack(&self, problems: Vec<Problem>) -> Result<Box<dyn Stack + '_>, DeviceError> {
        Ok(match &self.0 {
            Resident::Cpu(features) => Box::new(cpu::CpuStack::new(features, problems)),
            Resident::Gpu(features) => Box::new(gpu::GpuStack::new(features, problems)?),
        })
    }
}
