//! The time spent in each phase of a run.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::{Serialize, Serializer};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    /// Reading and checking the inputs.
    Inputs,
    /// All work on units. The next three are its parts, which can overlap.
    Layers,
    Basis,
    Fitting,
    Scoring,
    Statistics,
}

/// Seconds, which threads add to.
pub(crate) struct Stopwatch(Mutex<BTreeMap<Phase, f64>>);

impl Default for Stopwatch {
    fn default() -> Self {
        use Phase::*;
        Self(Mutex::new([Inputs, Layers, Basis, Fitting, Scoring, Statistics].map(|phase| (phase, 0.0)).into()))
    }
}

impl Stopwatch {
    pub fn add(&self, phase: Phase, time: Duration) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(phase).or_default() += time.as_secs_f64();
    }

    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let (start, outcome) = (Instant::now(), work());
        self.add(phase, start.elapsed());
        outcome
    }
}

impl Serialize for Stopwatch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}
