//! The linear layer, of which every built-in probe is made.

use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::Probes;

/// A stack of linear probes, applied with one matrix product.
#[derive(Module, Debug)]
pub struct LinearProbes {
    /// `[probes, outputs, width]`
    pub weight: Param<Tensor<3>>,
    /// `[probes, outputs]`
    pub bias: Param<Tensor<2>>,
}

impl LinearProbes {
    /// A stack with the given `[probes, outputs, width]` weights and `[probes, outputs]` biases.
    pub fn new(weight: Tensor<3>, bias: Tensor<2>) -> Self {
        Self { weight: Param::from_tensor(weight), bias: Param::from_tensor(bias) }
    }
}

impl Probes for LinearProbes {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        let [probes, outputs, width] = self.weight.dims();
        let [inputs, _, rows] = activations.dims();
        let weight = self.weight.val().reshape([inputs, probes / inputs * outputs, width]);
        weight.matmul(activations).reshape([probes, outputs, rows]) + self.bias.val().unsqueeze_dim(2)
    }

    fn take(&self, index: usize) -> Self {
        // The product is a copy. On some backends a slice would keep the whole stack in memory.
        let weight = self.weight.val().narrow(0, index, 1) * 1.0;
        Self::new(weight.detach(), self.bias.val().narrow(0, index, 1).detach())
    }
}
