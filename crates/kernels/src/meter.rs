//! Counting the work of a run, which is how a GPU's use can be judged without timing it.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::Progress;

/// Totals so far.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Reading {
    /// Of whole stacks.
    pub iterations: u64,
    /// Floating-point operations of products and decompositions, on any device and without padding.
    pub flops: u64,
    /// Those of them that the CPU did.
    pub host_flops: u64,
    /// Those of the two products of the linear solver's iterations, for unfinished problems.
    pub(crate) iteration_flops: u64,
    /// Spent in that solver, products or not.
    pub(crate) seconds: f64,
    /// Whether any product ran on matrix units.
    pub tensor_cores: bool,
    /// Of the engine's own GPU kernels.
    pub(crate) launches: u64,
    /// Times that the host waited for a GPU buffer.
    pub(crate) read_backs: u64,
    /// Bytes sent to a GPU.
    pub uploaded_bytes: u64,
    /// For how long the host waited for a GPU.
    pub device_seconds: PhaseSeconds,
}

/// Seconds in the phases of the work on a layer, which can overlap.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct PhaseSeconds {
    pub basis: f64,
    pub fitting: f64,
    pub scoring: f64,
}

/// The time during which at least one thread has waited for a GPU.
#[derive(Debug, Default)]
struct Waiting {
    threads: usize,
    since: Option<Instant>,
    earlier: Duration,
}

impl std::ops::Add for Reading {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            iterations: self.iterations + other.iterations,
            flops: self.flops + other.flops,
            host_flops: self.host_flops + other.host_flops,
            iteration_flops: self.iteration_flops + other.iteration_flops,
            tensor_cores: self.tensor_cores || other.tensor_cores,
            seconds: self.seconds + other.seconds,
            launches: self.launches + other.launches,
            read_backs: self.read_backs + other.read_backs,
            uploaded_bytes: self.uploaded_bytes + other.uploaded_bytes,
            device_seconds: PhaseSeconds {
                basis: self.device_seconds.basis + other.device_seconds.basis,
                fitting: self.device_seconds.fitting + other.device_seconds.fitting,
                scoring: self.device_seconds.scoring + other.device_seconds.scoring,
            },
        }
    }
}

/// A [`Reading`] that threads add to.
#[derive(Debug, Default)]
pub struct Meter {
    reading: Mutex<Reading>,
    waiting: Mutex<Waiting>,
    /// How far the fits have come.
    pub progress: Progress,
}

impl Meter {
    /// The totals.
    pub fn read(&self) -> Reading {
        self.change(|reading| *reading)
    }

    /// Runs `work`, and adds the time that a GPU is waited for meanwhile to the seconds that `phase` picks.
    pub fn in_phase<T>(&self, phase: fn(&mut PhaseSeconds) -> &mut f64, work: impl FnOnce() -> T) -> T {
        let waited = || {
            let waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
            waiting.earlier
                + waiting.since.filter(|_| waiting.threads > 0).map_or(Duration::ZERO, |since| since.elapsed())
        };
        let before = waited();
        let outcome = work();
        let seconds = waited().saturating_sub(before).as_secs_f64();
        self.change(|reading| *phase(&mut reading.device_seconds) += seconds);
        outcome
    }

    fn change<T>(&self, change: impl FnOnce(&mut Reading) -> T) -> T {
        change(&mut self.reading.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Adds an iteration of the linear solver, for so many outputs on features of this shape.
    pub fn count_iteration(&self, outputs: usize, [rows, width]: [usize; 2]) {
        self.change(|reading| {
            reading.iterations += 1;
            reading.iteration_flops += (4 * outputs * rows * width) as u64;
        });
    }

    /// Adds the arithmetic of a product or a decomposition.
    pub fn count_flops(&self, flops: usize, is_on_host: bool) {
        self.change(|reading| {
            reading.flops += flops as u64;
            reading.host_flops += if is_on_host { flops as u64 } else { 0 };
        });
    }

    /// Adds time that was spent in the linear solver.
    pub fn count_time(&self, time: Duration) {
        self.change(|reading| reading.seconds += time.as_secs_f64());
    }

    pub(crate) fn count_upload(&self, bytes: usize) {
        self.change(|reading| reading.uploaded_bytes += bytes as u64);
    }
}

#[cfg(feature = "gpu")]
impl Meter {
    /// Runs `wait`, which blocks until the GPU has caught up.
    pub(crate) fn waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        let count = |threads: fn(usize) -> usize| {
            let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(since) = waiting.since.replace(Instant::now()).filter(|_| waiting.threads > 0) {
                waiting.earlier += since.elapsed();
            }
            waiting.threads = threads(waiting.threads);
        };
        count(|threads| threads + 1);
        let outcome = wait();
        count(|threads| threads - 1);
        outcome
    }

    pub(crate) fn count_launch(&self) {
        self.change(|reading| reading.launches += 1);
    }

    pub(crate) fn count_read_back(&self) {
        self.change(|reading| reading.read_backs += 1);
    }

    pub(crate) fn count_matrix_units(&self) {
        self.change(|reading| reading.tensor_cores = true);
    }
}
