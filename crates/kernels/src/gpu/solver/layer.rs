//! What the solver is given of one layer.

use std::ops::Range;

use super::Basis;
use crate::DeviceError;
use crate::gpu::DeviceMatrix;

/// Writes some of a layer's training rows to a single matrix of zeros: a column of ones, then the centred features.
type WriteRows<'a> = &'a (dyn Fn(Range<usize>, &DeviceMatrix) -> Result<(), DeviceError> + Sync);

/// One layer's training rows.
#[derive(Clone, Copy)]
pub struct DeviceLayer<'a> {
    /// The coordinates that its problems are solved in.
    pub basis: &'a Basis,
    /// Its rows.
    pub write: WriteRows<'a>,
}
