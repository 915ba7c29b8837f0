//! What fitting gives.

use analysis::LabelSpace;
use kernels::{Matrix, Status};

use crate::input::class_counts::ClassCounts;
use crate::{Dense, Pacing, Probe};

/// One fitted probe.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The probe takes features as their source gives them, and predicts standardised values.
    pub probe: Probe,
    /// The mean loss, with classes weighted if they are balanced, plus the penalty. Values count in their own units.
    pub objective: Option<f64>,
    /// Accuracy or R² on the training rows.
    pub primary: Option<f64>,
    /// Iterations from the fit at the previous penalty, or steps of AdamW.
    pub iterations: u32,
    /// The status says why the iterations ended.
    pub status: Status,
    /// How its training went up to the weights that were kept, if AdamW trained it.
    pub pacing: Option<Pacing>,
}

/// The fits of some label sets on some layers. Those of one label set on one layer are as its grid numbers them.
#[derive(Clone, Debug, Default)]
pub struct Fits(pub(crate) Vec<Vec<Vec<Fit>>>);

impl Fits {
    /// The fits of one target on one layer.
    pub fn of(&self, layer: usize, target: usize) -> &[Fit] {
        &self.0[layer][target]
    }

    /// Moves out the fits of one target on one layer.
    pub fn take(&mut self, layer: usize, target: usize) -> Vec<Fit> {
        std::mem::take(&mut self.0[layer][target])
    }

    /// The fits of each target on the first layer, and then on each later one.
    pub fn by_target(self) -> impl Iterator<Item = Vec<Fit>> {
        self.0.into_iter().flatten()
    }
}

/// The fit to no labels at all, as in an early block of a task with many missing.
pub(crate) fn untrained(space: &LabelSpace, width: usize) -> Fit {
    let layer = Dense { weight: Matrix::zeros(space.outputs(), width), bias: vec![0.0; space.outputs()] };
    Fit {
        probe: Probe::linear(layer),
        objective: None,
        primary: None,
        iterations: 0,
        status: Status::Converged,
        pacing: None,
    }
}

/// A control task with few types, or an early block, can give the training rows one class or none.
pub(crate) fn trivial_fit(class_counts: &ClassCounts, width: usize) -> Fit {
    let (objective, primary) = (class_counts.rows() > 0).then_some((0.0, 1.0)).unzip();
    Fit {
        probe: Probe::linear(class_counts.expand(width, None)),
        objective,
        primary,
        iterations: 0,
        status: Status::Converged,
        pacing: None,
    }
}
