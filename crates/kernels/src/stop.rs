//! Asking work on a device to end early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::DeviceError;

/// A request that its clones share. Solvers look at it once an iteration.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// It cannot be taken back.
    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether a stop has been requested.
    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails once a stop has been requested.
    pub fn check(&self) -> Result<(), DeviceError> {
        if self.is_requested() { Err(DeviceError::Stopped) } else { Ok(()) }
    }
}
