//! The multilayer perceptron.

use burn::module::Module;
use burn::nn::{Dropout, DropoutConfig};
use burn::tensor::Tensor;
use burn::tensor::activation::relu;

use crate::layered::{Activate, Layered, SavedLayers, hidden_prefixes, hidden_widths};
use crate::{LinearProbes, ProbeConfig, Probes, Start};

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

    fn recognise(saved: &SavedLayers) -> Option<Self> {
        let hidden = hidden_widths(saved);
        (!hidden.is_empty()).then_some(Self { hidden })
    }

    fn assemble(&self, layers: Vec<LinearProbes>) -> MlpProbes {
        MlpProbes { layers, dropout: DropoutConfig::new(0.0).init() }
    }

    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], activate: Activate) -> Tensor<3> {
        finish(first, rest, activate)
    }
}
