use burn::module::Module;
use burn::nn::Dropout;
use burn::tensor::Tensor;
use burn::tensor::activation::relu;

use crate::{LinearProbes, Probes};

/// A stack of networks with ReLU layers.
#[derive(Module, Debug)]
pub struct MlpProbes {
    /// The hidden layers, then the readout.
    pub layers: Vec<LinearProbes>,
    /// Follows each hidden layer, on a device with autodiff only.
    pub dropout: Dropout,
}

/// Takes the output of the first layer through the `rest`.
pub(crate) fn finish(
    first: Tensor<3>,
    rest: &[LinearProbes],
    mut activate: impl FnMut(Tensor<3>) -> Tensor<3>,
) -> Tensor<3> {
    rest.iter().fold(first, |hidden, layer| layer.forward_columns(activate(hidden)))
}

impl Probes for MlpProbes {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        finish(self.layers[0].forward_columns(activations), &self.layers[1..], |hidden| {
            self.dropout.forward(relu(hidden))
        })
    }

    fn take(&self, index: usize) -> Self {
        Self { layers: self.layers.iter().map(|layer| layer.take(index)).collect(), dropout: self.dropout.clone() }
    }
}
