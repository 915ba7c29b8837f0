//! Rows that every probe of a stack reads, and the first layer's products with them.

use std::ops::Range;

use burn::tensor::Tensor;
use rayon::prelude::*;

use super::Parameter;
use crate::cpu::product::multiply;
use crate::{Device, DeviceError, Packed, Rows};

/// The same rows of several layers of one width, resident on a device, each with a first column of ones for biases.
pub struct Inputs {
    device: Device,
    store: Store,
}

#[allow(clippy::large_enum_variant, reason = "there are few of these, and they seldom move")]
enum Store {
    Host(Vec<Rows>),
    /// `[layers, rows, columns]`
    Gpu(Tensor<3>),
}

impl Inputs {
    /// Takes at least one layer.
    pub fn new(device: &Device, layers: Vec<Rows>) -> Result<Self, DeviceError> {
        let (count, [rows, width]) = (layers.len(), layers[0].shape());
        let layers = layers.into_iter().map(Rows::with_ones);
        let store = match device.is_gpu() {
            false => Store::Host(layers.collect()),
            true => {
                let mut values = Vec::with_capacity(device.allow(count * rows * (width + 1))?);
                for layer in layers {
                    values.extend(layer.dense()?.values());
                }
                Store::Gpu(device.tensor(values, [count, rows, width + 1]))
            }
        };
        Ok(Self { device: device.clone(), store })
    }

    /// The rows at `places`. Only with `for_training` can it give gradients.
    pub fn batch(&self, places: &[usize], for_training: bool) -> Minibatch {
        let rows = match &self.store {
            Store::Host(layers) => {
                Gathered::Host(layers.par_iter().map(|layer| layer.pack(places, for_training)).collect())
            }
            Store::Gpu(layers) => Gathered::Gpu(layers.clone().select(1, self.device.indices(places))),
        };
        Minibatch { device: self.device.clone(), len: places.len(), rows }
    }
}

/// Some rows of [`Inputs`].
pub struct Minibatch {
    device: Device,
    len: usize,
    rows: Gathered,
}

#[allow(clippy::large_enum_variant, reason = "there are few of these, and they seldom move")]
enum Gathered {
    /// For each layer, packed for the forward and for the backward product.
    Host(Vec<Vec<Packed>>),
    Gpu(Tensor<3>),
}

impl Minibatch {
    /// The `[probes, units, rows]` outputs of a first layer whose probes are shared out evenly among `layers`.
    pub fn forward(&self, first: &Parameter, layers: Range<usize>) -> Tensor<3> {
        let [probes, units, columns] = first.shape();
        let shape = [probes, units, self.len];
        match (&self.rows, first.on_host()) {
            (Gathered::Host(packed), weights) => self.products(weights.unwrap_or_default(), &packed[layers], 0, shape),
            (Gathered::Gpu(rows), _) => {
                let weights = first.tensor().reshape([layers.len(), probes / layers.len() * units, columns]);
                weights.matmul(rows.clone().narrow(0, layers.start, layers.len()).transpose()).reshape(shape)
            }
        }
    }

    /// The gradient for that layer, from the `gradient` for its outputs.
    pub fn backward(
        &self,
        gradient: Tensor<3>,
        first: &Parameter,
        layers: Range<usize>,
    ) -> Result<Tensor<3>, DeviceError> {
        let shape = first.shape();
        Ok(match &self.rows {
            Gathered::Host(packed) => self.products(&Device::read(gradient)?, &packed[layers], 1, shape),
            Gathered::Gpu(rows) => {
                let gradient = gradient.reshape([layers.len(), shape[0] / layers.len() * shape[1], self.len]);
                gradient.matmul(rows.clone().narrow(0, layers.start, layers.len())).reshape(shape)
            }
        })
    }

    fn products(&self, left: &[f32], packed: &[Vec<Packed>], side: usize, shape: [usize; 3]) -> Tensor<3> {
        let mut out = vec![0.0; shape.iter().product()];
        let (depth, [left_each, out_each]) =
            (left.len() / (shape[0] * shape[1]), [left.len(), out.len()].map(|len| len / packed.len()));
        for ((left, out), right) in left.chunks(left_each).zip(out.chunks_mut(out_each)).zip(packed) {
            multiply(left.chunks(depth).collect(), &right[side], out.chunks_mut(shape[2]).collect());
        }
        self.device.tensor(out, shape)
    }
}
