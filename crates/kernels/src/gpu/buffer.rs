//! Flat device buffers of 32-bit values, and Burn's autotuned matrix product over them.

use burn::tensor::{DType, Shape};
use burn_cubecl::CubeBackend;
use burn_cubecl::kernel::matmul::{MatmulStrategy, matmul};
use burn_cubecl::ops::numeric::zeros_client;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::*;

use crate::{Device, DeviceError};

pub(super) struct Allocator {
    /// Any tensor on the device, for its client.
    anchor: CubeTensor,
    limit: usize,
}

impl Allocator {
    /// `limit` is the largest buffer allowed, in bytes.
    pub fn new(device: &Device, limit: usize) -> Result<Self, DeviceError> {
        let anchor = device.tensor(vec![0.0], [1]).try_into_primitive::<CubeBackend>();
        Ok(Self { anchor: anchor.map_err(|cause| DeviceError::Failed(format!("{cause:?}")))?, limit })
    }

    pub fn client(&self) -> &Client {
        &self.anchor.client
    }

    /// `T` is `f32` or `u32`.
    pub fn upload<T: bytemuck::Pod>(&self, values: &[T]) -> Result<Buffer, DeviceError> {
        let (shape, CubeTensor { client, device, .. }) = (self.allow(values.len())?, self.anchor.clone());
        let handle = client.create_from_slice(bytemuck::cast_slice(values));
        Ok(Buffer(CubeTensor::new_contiguous(client, device, shape, handle, DType::F32)))
    }

    pub fn zeros(&self, len: usize) -> Result<Buffer, DeviceError> {
        let CubeTensor { client, device, .. } = self.anchor.clone();
        Ok(Buffer(zeros_client(client, device, self.allow(len)?, DType::F32)))
    }

    /// Past the binding limit the driver would panic.
    fn allow(&self, len: usize) -> Result<Shape, DeviceError> {
        let (needed, limit) = (len * size_of::<f32>(), self.limit);
        if needed > limit { Err(DeviceError::TooLarge { needed, limit }) } else { Ok(Shape::new([len])) }
    }
}

pub(crate) struct Buffer(CubeTensor);

impl Buffer {
    pub(super) fn arg(&self) -> BufferArg {
        self.0.clone().into_buffer_arg()
    }

    /// The first `rows × columns` values, sharing this buffer's memory.
    pub(super) fn matrix(&self, rows: usize, columns: usize) -> CubeTensor {
        let CubeTensor { client, device, handle, dtype, .. } = self.0.clone();
        CubeTensor::new_contiguous(client, device, Shape::new([rows, columns]), handle, dtype)
    }

    pub(crate) fn read(&self) -> Result<Vec<f32>, DeviceError> {
        Device::read(burn::tensor::Tensor::<1>::from_primitive::<CubeBackend>(self.0.clone()))
    }
}

pub(super) fn transposed(matrix: CubeTensor) -> CubeTensor {
    burn_cubecl::ops::permute(matrix, &[1, 0])
}

pub(super) fn multiply(left: CubeTensor, right: CubeTensor, out: CubeTensor) -> Result<(), DeviceError> {
    matmul(left, right, Some(out), MatmulStrategy::default(), DType::F32).map(drop).map_err(DeviceError::failed)
}
