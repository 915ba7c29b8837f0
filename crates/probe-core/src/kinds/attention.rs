//! The attention probe (Kantamneni et al. 2025), with the windows of Kramár et al. (2026).

use burn::module::Module;
use burn::tensor::Tensor;

use crate::layered::{Activate, Layered};
use crate::spec::{Definition, List, ProbeSpec, listed, listed_or_none};
use crate::token_layers::token_probes;
use crate::{Architecture, Kind, LinearProbes, Sequences, TokenLayers};

/// A stack of probes whose heads each take `Σ softmax(query) · value` over the tokens.
#[derive(Module, Debug)]
pub struct AttentionProbes {
    /// A token has a query for each head, and a value for each head and output.
    pub layers: TokenLayers,
    /// With a window, a head attends within every stretch of so many tokens, and keeps the largest result.
    #[module(skip)]
    pub window: Option<usize>,
}

impl AttentionProbes {
    fn pool(&self, scores: Tensor<4>, sequences: &Sequences) -> Tensor<3> {
        let [_, outputs, values] = self.layers.readout.weight.dims();
        let heads = values / outputs;
        sequences.attend(scores.clone().narrow(1, 0, heads), scores.narrow(1, heads, values), self.window)
    }
}

/// The settings of an attention probe.
#[derive(Clone, Debug, PartialEq)]
pub struct AttentionConfig {
    /// The number of heads, which are summed.
    pub heads: usize,
    /// The widths of the ReLU layers that each token goes through first. There may be none.
    pub hidden: Vec<usize>,
    /// The tokens in a window, or `None` to attend to the whole sequence.
    pub window: Option<usize>,
}

token_probes!(AttentionConfig => AttentionProbes);

impl Layered for AttentionConfig {
    fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
        TokenLayers::shapes(&[&[width][..], &self.hidden].concat(), [self.heads, self.heads * outputs], outputs)
    }

    fn prefixes(&self) -> Vec<String> {
        let window = self.window.map_or(String::new(), |window| format!("_window{window}"));
        TokenLayers::prefixes(&self.hidden, format!("attention{window}"))
    }

    fn assemble(&self, layers: Vec<LinearProbes>) -> AttentionProbes {
        AttentionProbes { layers: TokenLayers::new(layers), window: self.window }
    }

    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], activate: Activate) -> Tensor<3> {
        TokenLayers::finish(first, rest, activate)
    }
}

pub(super) const ATTENTION: Definition = Definition {
    is_linear: false,
    torch_activation: "ReLU",
    defaults: |given| ProbeSpec { window: given.window.clone(), ..ProbeSpec::with_heads() },
    architectures: |spec| {
        let mut architectures = Vec::new();
        for heads in listed(&spec.heads) {
            for hidden in spec.networks() {
                let at_window = |window| Architecture::Attention(heads, hidden.clone(), window);
                architectures.extend(listed_or_none(&spec.window).into_iter().map(at_window));
            }
        }
        architectures
    },
};

impl From<AttentionConfig> for ProbeSpec {
    fn from(config: AttentionConfig) -> Self {
        Self {
            heads: Some(List::One(config.heads)),
            hidden: Some(vec![List::Many(config.hidden)]),
            window: config.window.map(List::One),
            ..Self::new(Kind::Attention)
        }
    }
}
