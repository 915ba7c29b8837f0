use burn::module::{Module, Param};
use burn::tensor::Tensor;

/// A stack of linear probes, applied with one matrix product.
///
/// A probe of two classes has one output, the logit of the second class. Any other has one output for each class.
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

    /// Maps `[rows, width]` activations to `[rows, probes, outputs]` logits.
    pub fn forward(&self, activations: Tensor<2>) -> Tensor<3> {
        let [probes, outputs, width] = self.weight.dims();
        let [rows, _] = activations.dims();
        let weight = self.weight.val().reshape([probes * outputs, width]);
        let bias = self.bias.val().reshape([1, probes * outputs]);
        (activations.matmul(weight.transpose()) + bias).reshape([rows, probes, outputs])
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::{Device, TensorData};

    use super::*;

    #[test]
    fn each_probe_applies_its_own_weights() {
        let device = Device::flex();
        let weight = Tensor::from_data([[[1.0, 0.0], [0.0, 1.0]], [[2.0, 3.0], [-1.0, 0.5]]], &device);
        let bias = Tensor::from_data([[0.0, 10.0], [1.0, 0.0]], &device);
        let logits = LinearProbes::new(weight, bias).forward(Tensor::from_data([[1.0, 2.0], [0.0, -2.0]], &device));
        let expected = TensorData::from([[[1.0f32, 12.0], [9.0, 0.0]], [[0.0, 8.0], [-5.0, -1.0]]]);
        logits.into_data().assert_eq(&expected, false);
    }
}
