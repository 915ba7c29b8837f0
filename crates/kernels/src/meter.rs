//! Counting what the linear solver does, which is how a GPU's use can be judged without timing it.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;

/// Totals so far.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Reading {
    /// Of whole stacks.
    pub iterations: u64,
    /// Floating-point operations of the two products, for unfinished problems and without padding.
    pub(crate) flops: u64,
    /// Spent in the solver, products or not.
    pub(crate) seconds: f64,
    /// GPU kernels and products.
    pub(crate) launches: u64,
    /// Times that the host waited for a GPU buffer.
    pub(crate) read_backs: u64,
    /// Bytes of features sent to a GPU.
    pub(crate) uploaded_bytes: u64,
}

impl std::ops::Add for Reading {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            iterations: self.iterations + other.iterations,
            flops: self.flops + other.flops,
            seconds: self.seconds + other.seconds,
            launches: self.launches + other.launches,
            read_backs: self.read_backs + other.read_backs,
            uploaded_bytes: self.uploaded_bytes + other.uploaded_bytes,
        }
    }
}

/// A [`Reading`] that threads add to.
#[derive(Debug, Default)]
pub struct Meter(Mutex<Reading>);

impl Meter {
    /// The totals.
    pub fn read(&self) -> Reading {
        self.change(|reading| *reading)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Reading) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn count_iteration(&self, outputs: usize, [rows, width]: [usize; 2]) {
        self.change(|reading| {
            reading.iterations += 1;
            reading.flops += (4 * outputs * rows * width) as u64;
        });
    }

    pub(crate) fn count_time(&self, time: Duration) {
        self.change(|reading| reading.seconds += time.as_secs_f64());
    }

    pub(crate) fn count_launch(&self) {
        self.change(|reading| reading.launches += 1);
    }

    pub(crate) fn count_read_back(&self) {
        self.change(|reading| reading.read_backs += 1);
    }

    pub(crate) fn count_upload(&self, bytes: usize) {
        self.change(|reading| reading.uploaded_bytes += bytes as u64);
    }
}
