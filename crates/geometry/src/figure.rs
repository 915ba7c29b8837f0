//! One number of an analysis.

use analysis::Estimate;
use serde::{Deserialize, Serialize};

/// A measure's value, or the reason that it has none.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Figure {
    /// What was measured, in the terms of its table's first columns.
    pub keys: Vec<String>,
    /// Its name.
    pub measure: String,
    /// `None` if it is undefined.
    pub value: Option<f64>,
    /// At 95%.
    pub interval: Option<(f64, f64)>,
    /// Why there is no value, or what to know about it.
    pub note: String,
}

impl Figure {
    pub(crate) fn new(keys: &[&str], measure: &str, value: Result<f64, &str>) -> Self {
        let value = value.and_then(|value| {
            if value.is_finite() { Ok(value) } else { Err("there are too few rows, or they are constant") }
        });
        let (keys, note) = (keys.iter().map(|&key| key.into()).collect(), value.err().unwrap_or_default().into());
        Self { keys, measure: measure.into(), value: value.ok(), interval: None, note }
    }

    pub(crate) fn estimated(keys: &[&str], measure: &str, estimate: &Estimate) -> Self {
        let interval = estimate.interval().map(|interval| (interval.low, interval.high));
        Self { interval, ..Self::new(keys, measure, Ok(estimate.value)) }
    }
}
