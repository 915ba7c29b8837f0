//! An open GPU: its limits, and the shapes of its launches.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::MatrixUnits;
use crate::{DeviceError, Meter, Stop};

/// Threads in a workgroup, unless a kernel says otherwise. Every adapter allows this many.
pub(super) const CUBE: usize = 256;
/// Workgroups that keep the largest GPUs busy.
pub(super) const FULL_LAUNCH: usize = 1024;

/// An open GPU, as one run uses it.
#[derive(Clone)]
pub struct Gpu {
    pub(super) context: Arc<Context>,
    /// The largest buffer, in bytes.
    pub(crate) binding_limit: usize,
    /// The bytes that all buffers together may take.
    pub(crate) capacity: usize,
    /// `None` if the adapter has none, or if they failed their test.
    pub(crate) units: Option<MatrixUnits>,
    pub(crate) meter: Arc<Meter>,
    pub(crate) stop: Stop,
}

/// What the clones of a [`Gpu`] share. Dropping it gives the pooled memory back to the driver.
pub(super) struct Context {
    /// Any tensor on the device, for its client.
    pub anchor: CubeTensor,
    /// Bytes in live buffers.
    pub allocated: Arc<AtomicUsize>,
    /// Multiplications that were queued since the last submission.
    pub queued: AtomicU64,
    /// What wgpu has reported outside of any call.
    pub fault: Arc<Mutex<Option<Fault>>>,
}

impl Context {
    pub fn new(anchor: CubeTensor, fault: Arc<Mutex<Option<Fault>>>) -> Self {
        Self { anchor, fault, allocated: Arc::default(), queued: 0.into() }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // A device that cannot clean up is lost, and its memory with it.
        let _ = self.anchor.client.memory_cleanup();
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Gpu").field("units", &self.units).finish_non_exhaustive()
    }
}

impl Gpu {
    pub(super) fn client(&self) -> &Client {
        &self.context.anchor.client
    }

    /// The client, for one launch.
    pub(crate) fn launcher(&self) -> &Client {
        self.meter.count_launch();
        self.client()
    }

    /// A launch of at least `count` threads, within the dispatch limit.
    pub(crate) fn threads(&self, count: usize) -> (CubeCount, CubeDim) {
        let cube = CubeDim::new_1d(CUBE as u32);
        (launched(cubecl::calculate_cube_count_elemwise(self.client(), count, cube)), cube)
    }

    /// A launch of exactly these workgroups, for a product or a pass whose width is worth recording.
    pub(super) fn workgroups(&self, across: usize, down: usize) -> CubeCount {
        #[cfg(test)]
        super::counting::note_launch(across * down);
        launched(CubeCount::Static(across as u32, down as u32, 1))
    }

    /// A launch for the lanes' own few numbers, which is neither a product nor a pass.
    pub(super) fn lane_workgroups(&self, count: usize) -> CubeCount {
        launched(CubeCount::Static(count as u32, 1, 1))
    }

    /// Whether `bytes` more can stay on the device and still leave half of it for stacks.
    pub fn can_keep(&self, bytes: usize) -> bool {
        self.context.allocated.load(Ordering::Relaxed).saturating_add(bytes) <= self.capacity / 2
    }

    /// Fails once a stop has been requested.
    pub fn stop_check(&self) -> Result<(), DeviceError> {
        self.stop.check()
    }

    /// How many rows of this width a working buffer should hold.
    pub fn tile_rows(&self, width: usize) -> usize {
        (self.buffer_len() / width.next_multiple_of(crate::ROW_ALIGNMENT)).max(1)
    }

    /// How many rows of this width one matrix may have at most.
    pub fn largest_rows(&self, width: usize) -> usize {
        (self.binding_limit.min(self.capacity / 8) / size_of::<f32>() / width.next_multiple_of(crate::ROW_ALIGNMENT))
            .max(1)
    }

    /// How many `f32` values a working buffer should hold.
    pub(super) fn buffer_len(&self) -> usize {
        (self.binding_limit.min(self.capacity / 8) / size_of::<f32>() / 2).min(1 << 24)
    }
}

/// An error that wgpu reports to a handler, and not to its caller.
pub(super) enum Fault {
    OutOfMemory,
    Other(String),
}

impl From<Fault> for DeviceError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::OutOfMemory => Self::OutOfMemory,
            Fault::Other(cause) => Self::Failed(cause),
        }
    }
}

fn launched(count: CubeCount) -> CubeCount {
    // Buffers are stand-ins while launches are counted, so no thread may run.
    #[cfg(test)]
    if super::counting::is_on() {
        return CubeCount::Static(0, 0, 0);
    }
    count
}
