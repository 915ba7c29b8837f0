//! The multilayer perceptron.

use burn::module::Module;
use burn::nn::{Dropout, DropoutConfig};
use burn::tensor::Tensor;
use burn::tensor::activation::relu;

use crate::layered::{Activate, Layered, hidden_prefixes};
use crate::spec::{Definition, List, ProbeSpec};
use crate::{Kind, LinearProbes, ProbeConfig, Probes, Start};

/// A stack of networks with ReLU layers.
#[derive(Module, Debug)]
pub struct MlpProbes {
    /// The hidden layers, then the readout.
    pub layers: Vec<LinearProbes>,
    /// Follows each hidden layer, on a device with autodiff only.
    pub dropout: Dropout,
}

/// Takes the output of the first layer through the `rest`.
fn finish(first: Tensor<3>, rest: &[LinearProbes], mut activate: impl FnMut(Tensor<3>) -> Tensor<3>) -> Tensor<3> {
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

/// The settings of an MLP.
#[derive(Clone, Debug, PartialEq)]
pub struct MlpConfig {
    /// The width of each hidden layer. There is at least one.
    pub hidden: Vec<usize>,
}

impl ProbeConfig for MlpConfig {
    type Probes = MlpProbes;

    fn init(&self, start: &mut Start) -> MlpProbes {
        self.start(start)
    }
}

impl Layered for MlpConfig {
    fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
        let sizes = [&[width][..], &self.hidden, &[outputs]].concat();
        sizes.windows(2).map(|pair| [pair[1], pair[0]]).collect()
    }

    fn prefixes(&self) -> Vec<String> {
        hidden_prefixes(&self.hidden).chain(["readout.".into()]).collect()
    }

    fn assemble(&self, layers: Vec<LinearProbes>) -> MlpProbes {
        MlpProbes { layers, dropout: DropoutConfig::new(0.0).init() }
    }

    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], activate: Activate) -> Tensor<3> {
        finish(first, rest, activate)
    }
}

pub(super) const MLP: Definition = Definition {
    is_linear: false,
    torch_activation: "ReLU",
    defaults: |_| ProbeSpec {
        hidden: Some(vec![List::Many(vec![64])]),
        dropout: Some(List::One(0.0)),
        ..ProbeSpec::network()
    },
    architectures: |spec| spec.networks().map(|hidden| MlpConfig { hidden }.into()).collect(),
};

impl From<MlpConfig> for ProbeSpec {
    fn from(config: MlpConfig) -> Self {
        Self { hidden: Some(vec![List::Many(config.hidden)]), ..Self::new(Kind::Mlp) }
    }
}
