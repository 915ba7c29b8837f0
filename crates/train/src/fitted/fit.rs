//! What fitting gives.

use analysis::LabelSpace;
use kernels::{Matrix, Status};

use crate::{Dense, Probe};

/// One fitted probe.
#[derive(Clone, Debug)]
pub struct Fit {
    /// For the features as their source gives them, and for standardised values.
    pub probe: Probe,
    /// The mean loss, with classes weighted if they are balanced, plus the penalty. Values count in their own units.
    pub objective: Option<f64>,
    /// Accuracy or R² on the training rows.
    pub primary: Option<f64>,
    /// Iterations from the fit at the previous penalty, or steps of AdamW.
    pub iterations: u32,
    /// Why they ended.
    pub status: Status,
}

/// The fit to no labels at all, as in an early block of a task with many missing.
pub(crate) fn untrained(space: &LabelSpace, width: usize) -> Fit {
    let layer = Dense { weight: Matrix::zeros(space.outputs(), width), bias: vec![0.0; space.outputs()] };
    Fit { probe: Probe::linear(layer), objective: None, primary: None, iterations: 0, status: Status::Converged }
}
