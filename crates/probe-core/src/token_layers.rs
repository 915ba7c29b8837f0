//! What the probes that read every token share: a network on each token, and a readout of what is pooled from it.

use burn::module::Module;
use burn::tensor::Tensor;
use burn::tensor::activation::relu;

use crate::layered::{Activate, hidden_prefixes};
use crate::{LinearProbes, Probes, Sequences};

/// A stack of probes that give one answer for a sequence of tokens.
///
/// As [`Probes`], they take each row for a sequence of one token.
pub trait SequenceProbes: Probes {
    /// Maps the `[tokens, width]` activations of one sequence, without padding, to `[probes, outputs]`.
    fn forward_sequence(&self, tokens: Tensor<2>) -> Tensor<2> {
        let lengths = vec![tokens.dims()[0]];
        self.forward_sequences(&Sequences { tokens: tokens.transpose().unsqueeze(), lengths }).flatten(1, 2)
    }
}

/// The layers of a stack of probes that read every token.
#[derive(Module, Debug)]
pub struct TokenLayers {
    /// Any ReLU layers, and then the layer that scores a token: its queries if it has any, and then its values, head
    /// after head.
    pub network: Vec<LinearProbes>,
    /// From the pooled values to the outputs. It sums the heads and adds the intercept.
    pub readout: LinearProbes,
}

impl TokenLayers {
    pub(crate) fn new(mut layers: Vec<LinearProbes>) -> Self {
        Self { readout: layers.remove(layers.len() - 1), network: layers }
    }

    /// The `[outputs, inputs]` of each layer.
    pub(crate) fn shapes(sizes: &[usize], [queries, values]: [usize; 2], outputs: usize) -> Vec<[usize; 2]> {
        let sizes = [sizes, &[queries + values]].concat();
        sizes.windows(2).map(|pair| [pair[1], pair[0]]).chain([[outputs, values]]).collect()
    }

    /// The scoring layer is called `name`, which also tells how its values are pooled.
    pub(crate) fn prefixes(hidden: &[usize], name: String) -> Vec<String> {
        hidden_prefixes(hidden).chain([format!("{name}."), "readout.".into()]).collect()
    }

    /// The outputs where each column is a sequence of one token, from those of the first layer.
    pub(crate) fn finish(first: Tensor<3>, rest: &[LinearProbes], activate: Activate) -> Tensor<3> {
        let network = &rest[..rest.len() - 1];
        let readout = &rest[rest.len() - 1];
        let scores = network.iter().fold(first, |hidden, layer| layer.forward_columns(activate(hidden)));
        let units = scores.dims()[1];
        let values = readout.weight.dims()[2];
        readout.forward_columns(scores.narrow(1, units - values, values))
    }

    pub(crate) fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        let rest = [&self.network[1..], std::slice::from_ref(&self.readout)].concat();
        Self::finish(self.network[0].forward_columns(activations), &rest, &mut relu)
    }

    /// The padded `[probes, units, sequences, longest]` scores of every token.
    pub(crate) fn scores(&self, sequences: &Sequences) -> Tensor<4> {
        let first = self.network[0].forward_columns(sequences.tokens.clone());
        sequences.pad(self.network[1..].iter().fold(first, |hidden, layer| layer.forward_columns(relu(hidden))))
    }

    pub(crate) fn take(&self, index: usize) -> Self {
        Self {
            network: self.network.iter().map(|layer| layer.take(index)).collect(),
            readout: self.readout.take(index),
        }
    }
}

/// What every such kind has alike, given that its module has [`TokenLayers`] in `layers`, and a method `pool` from
/// padded scores to `[probes, values, sequences]`.
macro_rules! token_probes {
    ($config:ident => $probes:ident) => {
        impl crate::Probes for $probes {
            fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
                self.layers.forward_columns(activations)
            }

            fn forward_sequences(&self, sequences: &Sequences) -> Tensor<3> {
                let pooled = self.pool(self.layers.scores(sequences), sequences);
                crate::Probes::forward_columns(&self.layers.readout, pooled)
            }

            fn take(&self, index: usize) -> Self {
                let mut taken = self.clone();
                taken.layers = self.layers.take(index);
                taken
            }
        }

        impl crate::SequenceProbes for $probes {}

        impl crate::ProbeConfig for $config {
            type Probes = $probes;

            const READS_TOKENS: bool = true;

            fn init(&self, start: &mut crate::Start) -> $probes {
                self.start(start)
            }
        }
    };
}
pub(crate) use token_probes;
