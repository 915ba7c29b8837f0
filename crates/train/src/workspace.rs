//! Where work runs, and how much memory it may take there.

use std::path::Path;

use kernels::{Device, Operator, Precision};

use crate::TrainError;

/// A device, with limits in bytes. On the CPU they change how long a fit takes, and not its bits.
#[derive(Clone, Copy, Debug)]
pub struct Workspace<'a> {
    /// The work is done on this device.
    pub device: &'a Device,
    /// One layer's training rows may take this many bytes. A larger layer goes through `scratch`, or is read again for
    /// each minibatch.
    pub layer_bytes: usize,
    /// The probes that are fitted or scored at one time may take this many bytes. One probe is always let in.
    pub stack_bytes: usize,
    /// The rows that a GPU keeps may take this many bytes. Others are uploaded again each time that they are needed.
    pub device_bytes: usize,
    /// A folder for files that vanish when the work ends.
    pub scratch: &'a Path,
}

impl<'a> Workspace<'a> {
    /// Every layer in memory, and stacks as wide as is useful.
    pub fn ample(device: &'a Device) -> Self {
        Self {
            device,
            layer_bytes: usize::MAX,
            stack_bytes: 1 << 30,
            device_bytes: usize::MAX,
            scratch: Path::new("."),
        }
    }

    /// Room for a layer's rows.
    pub(crate) fn blank(&self, shape: [usize; 2], precision: Precision) -> Result<Operator, TrainError> {
        let scratch = (Operator::bytes(shape, precision) > self.layer_bytes).then_some(self.scratch);
        Operator::blank(shape, precision, scratch).map_err(TrainError::scratch(shape, precision))
    }

    /// How many `f32` values a working buffer may hold, if `copies` of it exist at once.
    pub(crate) fn buffer_len(&self, copies: usize) -> usize {
        self.device.buffer_len().min(self.stack_bytes / size_of::<f32>() / copies)
    }
}
