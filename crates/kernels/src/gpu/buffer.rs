//! Flat device buffers of 32-bit words, and what can go wrong with them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError};

use burn::tensor::{DType, Shape, Tensor};
use burn_cubecl::CubeBackend;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use bytes::BytesMut;
use cubecl::bytes::{AllocationProperty, Bytes};
use cubecl::prelude::*;
use cubecl::server::{Handle, IoError, LaunchError, ServerError};

use super::Gpu;
use crate::DeviceError;

const WORD: usize = 4;
/// Asking whether an allocation worked costs a round trip, so a smaller one is left to fail at the next read.
const CHECKED_BYTES: usize = 1 << 24;

/// The most bytes that go up at once. wgpu reuses staging blocks of this size, and asks the driver for each larger one.
const PIECE_BYTES: usize = 1 << 22;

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

    /// Uploads `rows` rows of `row_words` words, a piece at a time through the same host memory.
    ///
    /// `fill(first_row, piece)` writes the whole rows of a piece. The padding that it never writes is zero.
    pub(super) fn upload_rows(
        &self,
        rows: usize,
        row_words: usize,
        fill: impl Fn(usize, &mut [u8]),
    ) -> Result<Buffer, DeviceError> {
        let piece_rows = (PIECE_BYTES / WORD / row_words).max(1);
        if rows <= piece_rows {
            let mut words = vec![0u32; rows * row_words];
            fill(0, bytemuck::cast_slice_mut(&mut words));
            return self.upload(words);
        }
        let whole = self.unwritten(rows * row_words)?;
        let mut memory = BytesMut::new();
        for first_row in (0..rows).step_by(piece_rows) {
            self.stop.check()?;
            let len = row_words * piece_rows.min(rows - first_row);
            memory.resize(WORD * len, 0);
            fill(first_row, &mut memory);
            let filled = memory.freeze();
            let mut staged = Bytes::from_shared(filled.clone(), AllocationProperty::Native);
            // With CUDA, this thread copies the piece to pooled pinned memory, which spares the thread that launches.
            self.client().staging([&mut staged].into_iter(), false);
            self.meter.count_upload(WORD * len);
            let piece = self.allocate(len, |_| self.client().create(staged))?;
            // wgpu frees staging memory only once it has submitted a launch, so a kernel puts the piece in its place.
            let (count, cube) = self.threads(len);
            place_piece::launch(self.launcher(), count, cube, piece.arg(), whole.arg(), first_row * row_words, len);
            if !filled.is_unique() {
                self.meter.waiting(|| self.client().flush()).map_err(from_server)?;
            }
            memory = filled.try_into_mut().unwrap_or_default();
        }
        Ok(whole)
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
        other => {
            // CubeCL gives each cause a line, and goes on to a backtrace or a kernel's whole source.
            let text = other.to_string();
            let causes = text.lines().map(str::trim).take_while(|line| !["Backtrace:", "[Source]"].contains(line));
            DeviceError::Failed(causes.filter(|line| *line != "Caused by:").collect::<Vec<_>>().join(": "))
        }
    }
}

#[cube(launch)]
fn clear(words: &mut [u32], len: usize) {
    if ABSOLUTE_POS < len {
        words[ABSOLUTE_POS] = 0;
    }
}

#[cube(launch)]
fn place_piece(piece: &[u32], whole: &mut [u32], first: usize, len: usize) {
    if ABSOLUTE_POS < len {
        whole[first + ABSOLUTE_POS] = piece[ABSOLUTE_POS];
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    crate::gpu::metal::test_metal_source!(clear::Clear, place_piece::PlacePiece);

    #[test]
    fn a_large_upload_arrives_whole_through_one_piece_of_memory() {
        let Some(gpu) = crate::test_devices::gpu().and_then(|device| device.gpu()) else { return };
        let [rows, row_words] = [2500, 1001];
        let rows_found = RefCell::new(Vec::new());
        let fill = |first_row: usize, piece: &mut [u8]| {
            rows_found.borrow_mut().push(f32::from_le_bytes(piece.as_chunks().0[0]));
            for (row, out) in (first_row..).zip(piece.chunks_mut(WORD * row_words)) {
                out.as_chunks_mut().0[..row_words - 1].fill((1.0 + row as f32).to_le_bytes());
            }
        };
        let found = gpu.read(&gpu.upload_rows(rows, row_words, fill).unwrap()).unwrap();
        let expected = |at: usize| if at % row_words == row_words - 1 { 0.0 } else { (1 + at / row_words) as f32 };
        assert!(found.into_iter().eq((0..rows * row_words).map(expected)));
        // A piece has 1,047 rows, and each finds the one before it still there.
        assert_eq!(rows_found.into_inner(), [0.0, 1.0, 1048.0]);
    }
}
