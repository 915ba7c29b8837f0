//! ReLU for training.

use burn::tensor::Tensor;
use burn::tensor::activation::relu;

use crate::{Backend, Device};

/// ndarray's gradient of ReLU branches on every unit, so there it is a product with a constant gate.
pub fn rectified(device: &Device, units: Tensor<3>) -> Tensor<3> {
    let values = (device.backend == Backend::NdArray).then(|| Device::read(units.clone().inner() * 1.0));
    let Some(Ok(mut gate)) = values else { return relu(units) };
    gate.iter_mut().for_each(|value| *value = f32::from(*value > 0.0));
    let gate = device.tensor(gate, units.dims());
    units * gate
}
