//! Rows that every probe of a stack reads, and the first layer's products with them.

use std::ops::Range;

#[cfg(feature = "gpu")]
use burn::tensor::Tensor;
use rayon::prelude::*;

use super::{Parameter, Places, StackArray};
#[cfg(feature = "gpu")]
use crate::gpu::{DeviceMatrix, Gpu};
use crate::{Device, DeviceError, Packed, Precision, Rows};
use cpu_kernels::product::multiply;

/// The same rows of several layers of one width, resident on a device, each with a first column of ones for biases.
pub struct Inputs {
    device: Device,
    store: Store<Rows>,
}

#[allow(clippy::large_enum_variant, reason = "there are few of these, and they seldom move")]
enum Store<T> {
    /// One for each layer.
    Host(Vec<T>),
    /// `[layers, rows, columns]`
    #[cfg(feature = "gpu")]
    Gpu(Gpu, DeviceMatrix),
}

impl Inputs {
    /// The columns of a first layer on `width` features. A GPU pads them with zeros, so that it can load vectors.
    pub fn columns(device: &Device, width: usize) -> usize {
        (1 + width).next_multiple_of(if device.is_gpu() { crate::ROW_ALIGNMENT } else { 1 })
    }

    /// Takes at least one layer, for the CPU.
    pub fn new(device: &Device, layers: Vec<Rows>) -> Self {
        Self { device: device.clone(), store: Store::Host(layers.into_iter().map(Rows::with_ones).collect()) }
    }

    /// `write(layer, out)` fills in the `[rows, width]` features of each layer.
    #[cfg(feature = "gpu")]
    pub fn on_gpu<E: From<DeviceError>>(
        device: &Device,
        gpu: Gpu,
        [layers, rows, width]: [usize; 3],
        write: impl Fn(usize, &DeviceMatrix) -> Result<(), E>,
    ) -> Result<Self, E> {
        let values = gpu.matrix([layers, rows, Self::columns(device, width)])?;
        gpu.shift(&values.columns(0..1), &gpu.upload_matrix(&crate::Matrix::new(1, 1, vec![1.0]))?, 0.0);
        (0..layers).try_for_each(|layer| write(layer, &values.matrices(layer..layer + 1).columns(1..1 + width)))?;
        Ok(Self { device: device.clone(), store: Store::Gpu(gpu, values) })
    }

    /// The rows at `places`. Only with `for_training` can it give gradients. `precision(layer)` is the CPU's.
    pub fn batch(
        &self,
        places: &Places,
        for_training: bool,
        precision: impl Fn(usize) -> Precision + Sync,
    ) -> Result<Minibatch, DeviceError> {
        let len = places.as_slice().len();
        let rows = match &self.store {
            Store::Host(layers) => {
                let pack = |(layer, rows): (usize, &Rows)| rows.pack(places.as_slice(), for_training, precision(layer));
                Store::Host(layers.par_iter().enumerate().map(pack).collect())
            }
            #[cfg(feature = "gpu")]
            Store::Gpu(gpu, layers) => {
                let rows = gpu.unpadded([layers.batch(), len, layers.shape()[1]])?;
                gpu.select_rows(layers, places.on_gpu()?, places.range.start, &rows);
                Store::Gpu(gpu.clone(), rows)
            }
        };
        Ok(Minibatch { device: self.device.clone(), len, rows })
    }
}

/// Some rows of [`Inputs`].
pub struct Minibatch {
    device: Device,
    len: usize,
    /// On the host, each layer is packed for the forward and for the backward product.
    rows: Store<Vec<Packed>>,
}

/// `[probes, units, depth]` times each probe's own layer of `rows`, in the given `shape`.
#[cfg(feature = "gpu")]
fn gpu_product(gpu: &Gpu, left: Tensor<3>, rows: &DeviceMatrix, shape: [usize; 3]) -> Result<StackArray, DeviceError> {
    let [probes, units, depth] = left.dims();
    let layers = rows.batch();
    let out = gpu.unpadded([layers, probes / layers * units, shape[2]])?;
    gpu.multiply(&gpu.matrix_of(left.reshape([layers, probes / layers * units, depth]))?, rows, &out)?;
    Ok(gpu.to_tensor(&out)?.reshape(shape).into())
}

impl Minibatch {
    /// The `[probes, units, rows]` outputs of a first layer whose probes are shared out evenly among `layers`.
    pub fn forward(&self, first: &Parameter, layers: Range<usize>) -> Result<StackArray, DeviceError> {
        let [probes, units, _] = first.shape();
        let shape = [probes, units, self.len];
        match &self.rows {
            Store::Host(packed) => Ok(self.products(first.on_host().unwrap_or_default(), &packed[layers], 0, shape)),
            #[cfg(feature = "gpu")]
            Store::Gpu(gpu, rows) => gpu_product(gpu, first.tensor(), &rows.matrices(layers).t(), shape),
        }
    }

    /// The gradient for that layer, from the `gradient` for its outputs.
    pub fn backward(
        &self,
        gradient: StackArray,
        first: &Parameter,
        layers: Range<usize>,
    ) -> Result<StackArray, DeviceError> {
        match &self.rows {
            Store::Host(packed) => Ok(self.products(&gradient.into_values()?, &packed[layers], 1, first.shape())),
            #[cfg(feature = "gpu")]
            Store::Gpu(gpu, rows) => {
                gpu_product(gpu, gradient.into_tensor(&self.device), &rows.matrices(layers), first.shape())
            }
        }
    }

    fn products(&self, left: &[f32], packed: &[Vec<Packed>], side: usize, shape: [usize; 3]) -> StackArray {
        let mut out = vec![0.0; shape.iter().product()];
        let depth = left.len() / (shape[0] * shape[1]);
        let [left_each, out_each] = [left.len(), out.len()].map(|len| len / packed.len());
        for ((left, out), right) in left.chunks(left_each).zip(out.chunks_mut(out_each)).zip(packed) {
            multiply(left.chunks(depth).collect(), &right[side], out.chunks_mut(shape[2]).collect());
        }
        self.device.meter.count_flops(2 * out.len() * depth, true);
        StackArray::Host(out, shape)
    }
}
