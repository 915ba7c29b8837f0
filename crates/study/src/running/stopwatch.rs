//! The time spent in each phase of a run.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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

impl Phase {
    fn name(self) -> &'static str {
        match self {
            Self::Inputs => "inputs",
            Self::Layers => "layers",
            Self::Basis => "basis",
            Self::Fitting => "fitting",
            Self::Scoring => "scoring",
            Self::Statistics => "statistics",
        }
    }
}

/// The seconds of each phase, which threads add to.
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

    /// The seconds so far, by the name of each phase.
    pub fn timings(&self) -> BTreeMap<String, f64> {
        let phases = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        phases.iter().map(|(phase, &seconds)| (phase.name().into(), seconds)).collect()
    }

    pub fn time<T>(&self, phase: Phase, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.add(phase, start.elapsed());
        outcome
    }
}
