//! The rows of minibatches, by their places among a job's rows.

use std::ops::Range;
use std::sync::Arc;

use crate::{Device, DeviceError};

/// A part of a list of places. A GPU gets the whole list once.
#[derive(Clone)]
pub struct Places {
    list: Arc<[usize]>,
    pub(super) range: Range<usize>,
    #[cfg(feature = "gpu")]
    on_gpu: Option<crate::gpu::Buffer>,
}

impl Places {
    /// All of `list`.
    #[cfg_attr(not(feature = "gpu"), expect(unused_variables, reason = "only a GPU needs a copy"))]
    pub fn new(device: &Device, list: Vec<usize>) -> Result<Self, DeviceError> {
        Ok(Self {
            #[cfg(feature = "gpu")]
            on_gpu: match device.gpu().filter(|_| !list.is_empty()) {
                Some(gpu) => Some(gpu.upload(list.iter().map(|&place| place as u32).collect())?),
                None => None,
            },
            range: 0..list.len(),
            list: list.into(),
        })
    }

    /// The places.
    pub fn as_slice(&self) -> &[usize] {
        &self.list[self.range.clone()]
    }

    /// Consecutive parts of at most `len`.
    pub fn chunks(&self, len: usize) -> impl Iterator<Item = Self> + use<> {
        let whole = self.clone();
        self.range
            .clone()
            .step_by(len)
            .map(move |first| Self { range: first..whole.range.end.min(first + len), ..whole.clone() })
    }

    #[cfg(feature = "gpu")]
    pub(super) fn on_gpu(&self) -> Result<&crate::gpu::Buffer, DeviceError> {
        self.on_gpu.as_ref().ok_or_else(|| DeviceError::failed("the rows' places are on another device"))
    }
}
