//! Flat device buffers of 32-bit values, and Burn's autotuned matrix product over them.

use std::sync::Arc;

use burn::tensor::{DType, Shape, Tensor};
use burn_cubecl::CubeBackend;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::kernel::matmul::{MatmulStrategy, matmul};
use burn_cubecl::ops::numeric::{empty_device_dtype, zeros_client};
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use super::layout::CUBE;
use crate::{Device, DeviceError, Meter, Stop};

pub(super) struct Allocator {
    /// Any buffer on the device, for its client.
    anchor: Buffer,
    limit: usize,
    pub meter: Arc<Meter>,
    pub stop: Stop,
}

impl Allocator {
    /// `limit` is the largest buffer allowed, in bytes.
    pub fn new(device: &Device, limit: usize) -> Result<Self, DeviceError> {
        Ok(Self {
            anchor: Buffer::of(device.tensor(vec![0.0], [1]))?,
            limit,
            meter: device.meter.clone(),
            stop: device.stop.clone(),
        })
    }

    /// The client, for one launch.
    pub fn launcher(&self) -> &Client {
        self.meter.count_launch();
        self.anchor.client()
    }

    /// `out = left · right`, layer by layer.
    pub fn multiply(&self, left: CubeTensor, right: CubeTensor, out: CubeTensor) -> Result<(), DeviceError> {
        self.meter.count_launch();
        matmul(left, right, Some(out), MatmulStrategy::default(), DType::F32).map(drop).map_err(DeviceError::failed)
    }

    pub fn read(&self, buffer: &Buffer) -> Result<Vec<f32>, DeviceError> {
        self.meter.count_read_back();
        buffer.read()
    }

    /// Waits until the queued launches have run, and so let go of their buffers.
    pub fn wait(&self) -> Result<(), DeviceError> {
        self.read(&self.anchor).map(drop)
    }

    /// `T` is `f32` or `u32`.
    pub fn upload<T: bytemuck::Pod>(&self, values: &[T]) -> Result<Buffer, DeviceError> {
        self.allow(values.len()).map(|_| self.anchor.upload_beside(values))
    }

    pub fn zeros(&self, len: usize) -> Result<Buffer, DeviceError> {
        let CubeTensor { client, device, .. } = self.anchor.0.clone();
        Ok(Buffer(zeros_client(client, device, self.allow(len)?, DType::F32)))
    }

    fn allow(&self, len: usize) -> Result<Shape, DeviceError> {
        DeviceError::check_size(len, self.limit).map(|()| Shape::new([len]))
    }
}

#[derive(Clone)]
pub(crate) struct Buffer(CubeTensor);

impl Buffer {
    /// The memory of a tensor without autodiff, if that is contiguous, or else a copy.
    pub(crate) fn of(tensor: Tensor<1>) -> Result<Self, DeviceError> {
        let primitive = tensor.try_into_primitive::<CubeBackend>();
        primitive.map(into_contiguous).map(Self).map_err(|cause| DeviceError::Failed(format!("{cause:?}")))
    }

    pub(crate) fn tensor(&self) -> Tensor<1> {
        Tensor::from_primitive::<CubeBackend>(self.0.clone())
    }

    pub(crate) fn client(&self) -> &Client {
        &self.0.client
    }

    /// A buffer of `f32` or `u32` values on the same device.
    pub(crate) fn upload_beside<T: bytemuck::Pod>(&self, values: &[T]) -> Self {
        let CubeTensor { client, device, .. } = self.0.clone();
        let handle = client.create_from_slice(bytemuck::cast_slice(values));
        Self(CubeTensor::new_contiguous(client, device, Shape::new([values.len()]), handle, DType::F32))
    }

    /// A buffer on the same device, for a kernel to fill.
    pub(crate) fn unwritten(&self, len: usize) -> Self {
        let CubeTensor { client, device, .. } = self.0.clone();
        Self(empty_device_dtype(client, device, Shape::new([len]), DType::F32))
    }

    /// A launch of at least `count` threads, within the dispatch limit.
    pub(crate) fn threads(&self, count: usize) -> (CubeCount, CubeDim) {
        let cube = CubeDim::new_1d(CUBE as u32);
        (cubecl::calculate_cube_count_elemwise(self.client(), count, cube), cube)
    }

    pub(crate) fn arg(&self) -> BufferArg {
        self.0.clone().into_buffer_arg()
    }

    /// The first values as `[layers, rows, columns]`, sharing this buffer's memory.
    pub(super) fn matrices(&self, shape: [usize; 3]) -> CubeTensor {
        let CubeTensor { client, device, handle, dtype, .. } = self.0.clone();
        CubeTensor::new_contiguous(client, device, Shape::new(shape), handle, dtype)
    }

    pub(crate) fn read(&self) -> Result<Vec<f32>, DeviceError> {
        Device::read(self.tensor())
    }
}

pub(super) fn transposed(matrices: CubeTensor) -> CubeTensor {
    burn_cubecl::ops::permute(matrices, &[0, 2, 1])
}
