//! Flat device buffers of 32-bit words, and what can go wrong with them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError};

use burn::tensor::{DType, Shape, Tensor};
use burn_cubecl::CubeBackend;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use cubecl::bytes::Bytes;
use cubecl::prelude::*;
use cubecl::server::{Handle, IoError, LaunchError, ServerError};

use super::Gpu;
use crate::DeviceError;

const WORD: usize = 4;
/// Asking whether an allocation worked costs a round trip, so a smaller one is left to fail at the next read.
const CHECKED_BYTES: usize = 1 << 24;

/// Counts a buffer's bytes as allocated for as long as it lives.
struct Lease {
    bytes: usize,
    allocated: Arc<AtomicUsize>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.allocated.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[derive(Clone)]
pub(crate) struct Buffer {
    handle: Handle,
    /// In words.
    len: usize,
    _lease: Arc<Lease>,
}

impl Buffer {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// As an argument whose elements are one word each.
    pub(crate) fn arg(&self) -> BufferArg {
        self.arg_of(self.len)
    }

    /// As an argument of `f16` values.
    pub(super) fn halves_arg(&self) -> BufferArg {
        self.arg_of(2 * self.len)
    }

    fn arg_of(&self, scalars: usize) -> BufferArg {
        // SAFETY: both callers give the number of scalars that the handle holds.
        unsafe { BufferArg::from_raw_parts(self.handle.clone(), scalars) }
    }
}

impl Gpu {
    /// A buffer for a kernel to fill.
    pub(crate) fn unwritten(&self, len: usize) -> Result<Buffer, DeviceError> {
        #[cfg(test)]
        let len = if super::counting::is_on() { 8 } else { len };
        self.allocate(len.max(1), |bytes| self.client().empty(bytes))
    }

    pub(crate) fn zeros(&self, len: usize) -> Result<Buffer, DeviceError> {
        self.unwritten(len).inspect(|buffer| self.clear(buffer))
    }

    pub(super) fn clear(&self, buffer: &Buffer) {
        let (count, cube) = self.threads(buffer.len);
        clear::launch(self.launcher(), count, cube, buffer.arg(), buffer.len);
    }

    /// `T` is `f32` or `u32`, and there is at least one.
    pub(crate) fn upload<T: bytemuck::NoUninit + Send + Sync>(&self, values: Vec<T>) -> Result<Buffer, DeviceError> {
        self.meter.count_upload(size_of_val(&*values));
        self.allocate(values.len(), |_| self.client().create(Bytes::from_elems(values)))
    }

    fn allocate(&self, len: usize, make: impl FnOnce(usize) -> Handle) -> Result<Buffer, DeviceError> {
        DeviceError::check_size(len, self.binding_limit)?;
        let (bytes, allocated) = (WORD * len, self.context.allocated.clone());
        let before = allocated.fetch_add(bytes, Ordering::Relaxed);
        let lease = Arc::new(Lease { bytes, allocated });
        if before + bytes > self.capacity {
            return Err(DeviceError::OutOfMemory);
        }
        let handle = make(bytes);
        if bytes >= CHECKED_BYTES {
            self.meter.waiting(|| self.client().check([&handle])).map_err(from_server)?;
            self.check_fault()?;
        }
        Ok(Buffer { handle, len, _lease: lease })
    }

    /// Waits for the buffer's values. A launch that failed earlier shows here.
    pub(crate) fn read(&self, buffer: &Buffer) -> Result<Vec<f32>, DeviceError> {
        self.meter.count_read_back();
        let bytes = self.meter.waiting(|| self.client().read_one(buffer.handle.clone()));
        self.check_fault()?;
        Ok(bytemuck::pod_collect_to_vec(&bytes.map_err(from_server)?[..WORD * buffer.len]))
    }

    /// Waits until the queued launches have run, and so let go of their buffers.
    pub fn wait(&self) -> Result<(), DeviceError> {
        self.meter.waiting(|| cubecl::future::block_on(self.client().sync())).map_err(from_server)?;
        self.check_fault()
    }

    /// Gives the driver back all memory that no buffer holds.
    pub(super) fn release(&self) {
        // What failed has been reported already, and a lost device fails again at the next read.
        let _ = self.wait();
        let _ = self.client().memory_cleanup();
    }

    fn check_fault(&self) -> Result<(), DeviceError> {
        self.context
            .fault
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take()
            .map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// The memory of a tensor without autodiff, if that is contiguous, or else a copy.
    pub(crate) fn buffer_of(&self, tensor: Tensor<1>) -> Result<Buffer, DeviceError> {
        let [len] = tensor.dims();
        let lease = Arc::new(Lease { bytes: 0, allocated: self.context.allocated.clone() });
        Ok(Buffer { handle: primitive(tensor)?.handle, len, _lease: lease })
    }

    /// A tensor that shares the buffer's memory.
    pub(crate) fn tensor_of(&self, buffer: Buffer) -> Tensor<1> {
        let CubeTensor { client, device, .. } = self.context.anchor.clone();
        let shape = Shape::new([buffer.len]);
        Tensor::from_primitive::<CubeBackend>(CubeTensor::new_contiguous(
            client,
            device,
            shape,
            buffer.handle,
            DType::F32,
        ))
    }
}

pub(super) fn primitive(tensor: Tensor<1>) -> Result<CubeTensor, DeviceError> {
    let primitive = tensor.try_into_primitive::<CubeBackend>();
    primitive.map(into_contiguous).map_err(|cause| DeviceError::Failed(format!("{cause:?}")))
}

pub(super) fn from_server(error: ServerError) -> DeviceError {
    match error {
        ServerError::Io(
            IoError::OutOfMemory { .. } | IoError::BufferTooBig { .. } | IoError::PageSizesExhausted { .. },
        )
        | ServerError::Launch(LaunchError::OutOfMemory { .. }) => DeviceError::OutOfMemory,
        ServerError::Unwritten { root, .. } => from_server(*root),
        ServerError::Several { mut errors, .. } if !errors.is_empty() => from_server(errors.remove(0)),
        other => DeviceError::failed(other),
    }
}

#[cube(launch)]
fn clear(words: &mut [u32], len: usize) {
    if ABSOLUTE_POS < len {
        words[ABSOLUTE_POS] = 0;
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(clear::Clear);
