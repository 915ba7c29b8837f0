use burn::module::Module;
use burn::tensor::Tensor;
use burn::tensor::activation::relu;

use crate::{LinearProbes, Probes};

/// A stack of linear probes on one fixed, random ReLU layer.
#[derive(Module, Debug)]
pub struct RandomFeatureProbes {
    /// A stack of one, which every probe reads. Training leaves it as it is.
    pub projection: LinearProbes,
    /// From the features to the outputs.
    pub readout: LinearProbes,
}

impl Probes for RandomFeatureProbes {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        let LinearProbes { weight, bias } = &self.projection;
        let features = weight.val().matmul(activations) + bias.val().unsqueeze_dim(2);
        self.readout.forward_columns(relu(features))
    }

    fn take(&self, index: usize) -> Self {
        Self { projection: self.projection.take(0).no_grad(), readout: self.readout.take(index) }
    }
}
