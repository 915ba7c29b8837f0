//! `interventions.csv`

use std::path::Path;

use analysis::{EffectMeasure, EffectTest, Interval, Measurement, Treatment};
use serde::Deserialize;

use super::columns::Added;
use crate::codec::{named, read_table, table};
use crate::error::ReadError;
use crate::files::{INTERVENTIONS, is_signed};

table! {
    /// One measure of what an edit of a probe's subspace, or of a random one, did to the model's behaviour.
    pub struct InterventionRow in INTERVENTIONS;
    id: String,
    task: String,
    layer: String,
    probe: String,
    behaviour: String,
    towards: String,
    weights: String,
    prediction: Option<Prediction>,
    foreseen: Option<bool>,
    held_out: Option<bool>,
    n: usize,
    n_groups: usize,
    n_known_groups: Option<usize>,
    test: EffectTest,
    method: Added<String>,
    dose: Option<f64>,
    measure: EffectMeasure,
    edit: Edit,
    repeat: Option<usize>,
    value: Option<f64>,
    interval as "": Option<Interval>,
}

impl InterventionRow {
    /// The rows of the folder's table, or none unless burnprobe wrote one.
    pub fn read_all(folder: &Path) -> Result<Vec<Self>, ReadError> {
        if is_signed(folder, INTERVENTIONS) == Some(true) { read_table(folder, |_| true) } else { Ok(Vec::new()) }
    }

    /// What was done. Before there was a `method`, only the probe's own subspace was erased.
    pub fn treatment(&self) -> Treatment<'_> {
        let method = self.method.0.as_deref().or((self.test == EffectTest::Erase).then_some("probe"));
        Treatment { test: self.test, method, dose: self.dose }
    }

    /// The value with its interval, if it is defined.
    pub fn measurement(&self) -> Option<Measurement> {
        self.value.map(|value| Measurement { value, interval: self.interval })
    }
}

named! {
    /// The way in which the behaviour was expected to move.
    #[derive(Deserialize)]
    #[serde(rename_all = "lowercase")]
    pub enum Prediction {
        Increase = "increase",
        Decrease = "decrease",
    }
}

named! {
    /// Whose effect a row has.
    pub enum Edit {
        /// The probe's subspace was edited.
        Probe = "probe",
        /// A random subspace of the same rank was edited.
        Random = "random",
        /// The same, but the subspace was drawn by the activations' covariance.
        Covariance = "covariance",
        /// The direction was fitted to permuted labels, as a control for TCAV.
        Permuted = "permuted",
        /// The row has the size of the probe's effect less that of the strongest random one.
        Lead = "lead",
    }
}
