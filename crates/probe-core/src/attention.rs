//! The attention probe (Kantamneni et al. 2025), with the windows of Kramár et al. (2026).

use burn::module::Module;
use burn::tensor::Tensor;
use burn::tensor::activation::softmax;

use crate::layered::{Activate, Layered, SavedLayers};
use crate::token_layers::{by_window, token_probes};
use crate::{LinearProbes, SequenceProbes, TokenLayers};

/// A stack of probes whose heads each take `Σ softmax(query) · value` over the tokens.
#[derive(Module, Debug)]
pub struct AttentionProbes {
    /// A token has a query for each head, and a value for each head and output.
    pub layers: TokenLayers,
    /// With a window, a head attends within every stretch of so many tokens, and keeps the largest result.
    #[module(skip)]
    pub window: Option<usize>,
}

impl SequenceProbes for AttentionProbes {
    fn forward_sequence(&self, tokens: Tensor<2>) -> Tensor<2> {
        let [probes, outputs, values] = self.layers.readout.weight.dims();
        let heads = values / outputs;
        let attend = |scores: Tensor<3>| {
            let tokens = scores.dims()[2];
            let weights = softmax(scores.clone().narrow(1, 0, heads), 2).reshape([probes * heads, 1, tokens]);
            let own = scores.narrow(1, heads, values).reshape([probes * heads, outputs, tokens]);
            (own * weights).sum_dim(2).reshape([probes, values, 1])
        };
        self.layers.read_largest(by_window(&self.layers.scores(tokens), self.window, attend))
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

    fn recognise(saved: &SavedLayers) -> Option<Self> {
        let (rest, hidden, heads) = TokenLayers::recognise(saved, "attention", |outputs| 1 + outputs)?;
        let window = rest.strip_prefix("_window").and_then(|window| window.parse().ok()).filter(|&window| window > 0);
        Some(Self { heads, hidden, window })
    }

    fn assemble(&self, layers: Vec<LinearProbes>) -> AttentionProbes {
        AttentionProbes { layers: TokenLayers::new(layers), window: self.window }
    }

    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], activate: Activate) -> Tensor<3> {
        TokenLayers::finish(first, rest, activate)
    }
}
