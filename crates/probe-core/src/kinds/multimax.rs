//! The MultiMax probe (Kramár et al. 2026), whose answer does not fade as a sequence grows.

use burn::module::Module;
use burn::tensor::Tensor;

use crate::layered::{Activate, Layered};
use crate::spec::{Definition, List, ProbeSpec, listed};
use crate::token_layers::token_probes;
use crate::{Kind, LinearProbes, Sequences, TokenLayers};

/// A stack of probes whose heads each take their largest value over the tokens.
#[derive(Module, Debug)]
pub struct MultiMaxProbes {
    /// A token has a value for each head and output.
    pub layers: TokenLayers,
}

impl MultiMaxProbes {
    fn pool(&self, scores: Tensor<4>, _: &Sequences) -> Tensor<3> {
        scores.max_dim(3).squeeze_dim(3)
    }
}

/// The settings of a MultiMax probe.
#[derive(Clone, Debug, PartialEq)]
pub struct MultiMaxConfig {
    /// The number of heads, which are summed.
    pub heads: usize,
    /// The widths of the ReLU layers that each token goes through first. There may be none.
    pub hidden: Vec<usize>,
}

token_probes!(MultiMaxConfig => MultiMaxProbes);

impl Layered for MultiMaxConfig {
    fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
        TokenLayers::shapes(&[&[width][..], &self.hidden].concat(), [0, self.heads * outputs], outputs)
    }

    fn prefixes(&self) -> Vec<String> {
        TokenLayers::prefixes(&self.hidden, "multimax".into())
    }

    fn assemble(&self, layers: Vec<LinearProbes>) -> MultiMaxProbes {
        MultiMaxProbes { layers: TokenLayers::new(layers) }
    }

    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], activate: Activate) -> Tensor<3> {
        TokenLayers::finish(first, rest, activate)
    }
}

pub(super) const MULTIMAX: Definition = Definition {
    is_linear: false,
    torch_activation: "ReLU",
    defaults: |_| ProbeSpec::with_heads(),
    architectures: |spec| {
        let with_heads = |heads| spec.networks().map(move |hidden| MultiMaxConfig { heads, hidden }.into());
        listed(&spec.heads).flat_map(with_heads).collect()
    },
};

impl From<MultiMaxConfig> for ProbeSpec {
    fn from(config: MultiMaxConfig) -> Self {
        Self {
            heads: Some(List::One(config.heads)),
            hidden: Some(vec![List::Many(config.hidden)]),
            ..Self::new(Kind::Multimax)
        }
    }
}
