//! One logistic regression along its path of penalties, and what solving it gives.
//!
//! It minimises `Σᵢ row_weightᵢ · cross-entropyᵢ + l2/2 · ‖W‖²`, where the first feature is constant and its weights
//! are left out of `‖W‖²`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Matrix;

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

/// The moments of a layer's coordinates, with each row weighted by its curvature.
#[derive(Debug)]
pub(crate) struct Weighting {
    /// `[outputs, coordinates]` means. That of the constant coordinate is 0.
    pub centres: Matrix,
    /// Each coordinate's mean square about those, over all outputs.
    pub mean_squares: Vec<f32>,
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
    /// The share of its model of the curvature that the solver last found the loss to have.
    pub kappa: f32,
    /// What else that model had, for as long as a certificate may need it.
    pub(crate) weighting: Option<Arc<Weighting>>,
}
