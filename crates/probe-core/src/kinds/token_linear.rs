//! A linear probe on every token, whose logits are then aggregated (Goldowsky-Dill et al. 2025).

use burn::module::Module;
use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::layered::{Activate, Layered};
use crate::spec::{Definition, List, ProbeSpec, listed};
use crate::token_layers::token_probes;
use crate::{Kind, LinearProbes, Sequences, TokenLayers};

/// How the logits of a sequence's tokens become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Aggregate {
    /// Their mean.
    Mean,
    /// The largest.
    Max,
    /// The largest of a moving average that starts at the first logit, and moves half way to each later one.
    Ema,
    /// The largest mean of so many tokens in a row. A study gives their number as its `window`.
    Rolling(#[serde(skip, default = "default_window")] usize),
}

fn default_window() -> usize {
    10
}

impl schemars::JsonSchema for Aggregate {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Aggregate".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let names = [Self::Mean, Self::Max, Self::Ema, Self::Rolling(1)].map(Self::name);
        schemars::json_schema!({ "type": "string", "enum": names })
    }
}

impl Aggregate {
    /// As a study spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::Max => "max",
            Self::Ema => "ema",
            Self::Rolling(_) => "rolling",
        }
    }

    /// The tokens of a rolling mean.
    pub fn window(self) -> Option<usize> {
        if let Self::Rolling(window) = self { Some(window) } else { None }
    }
}

/// A stack of linear probes on tokens.
#[derive(Module, Debug)]
pub struct TokenLinearProbes {
    /// A token has a logit for each output.
    pub layers: TokenLayers,
    /// How those become the sequence's.
    #[module(skip)]
    pub aggregate: Aggregate,
}

impl TokenLinearProbes {
    fn pool(&self, logits: Tensor<4>, sequences: &Sequences) -> Tensor<3> {
        match self.aggregate {
            Aggregate::Max => logits.max_dim(3).squeeze_dim(3),
            Aggregate::Mean | Aggregate::Rolling(_) => sequences.mean(logits, self.aggregate.window()),
            Aggregate::Ema => {
                let mut averages = logits.split(1, 3);
                for token in 1..averages.len() {
                    averages[token] = (averages[token].clone() + averages[token - 1].clone()) / 2.0;
                }
                (Tensor::cat(averages, 3) + sequences.mask()).max_dim(3).squeeze_dim(3)
            }
        }
    }
}

/// The settings of a token-linear probe.
#[derive(Clone, Debug, PartialEq)]
pub struct TokenLinearConfig {
    /// How the logits of the tokens become the sequence's.
    pub aggregate: Aggregate,
}

token_probes!(TokenLinearConfig => TokenLinearProbes);

impl Layered for TokenLinearConfig {
    fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
        TokenLayers::shapes(&[width], [0, outputs], outputs)
    }

    fn prefixes(&self) -> Vec<String> {
        let window = self.aggregate.window().map_or(String::new(), |window| window.to_string());
        TokenLayers::prefixes(&[], format!("token_{}{window}", self.aggregate.name()))
    }

    fn assemble(&self, layers: Vec<LinearProbes>) -> TokenLinearProbes {
        TokenLinearProbes { layers: TokenLayers::new(layers), aggregate: self.aggregate }
    }

    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], activate: Activate) -> Tensor<3> {
        TokenLayers::finish(first, rest, activate)
    }
}

pub(super) const TOKEN_LINEAR: Definition = Definition {
    is_linear: true,
    torch_activation: "Identity",
    defaults: |given| ProbeSpec {
        aggregate: Some(List::One(Aggregate::Mean)),
        window: listed(&given.aggregate).find_map(Aggregate::window).map(List::One),
        ..ProbeSpec::convex()
    },
    architectures: |spec| {
        let aggregates = listed(&spec.aggregate).flat_map(|aggregate| match aggregate {
            Aggregate::Rolling(_) => listed(&spec.window).map(Aggregate::Rolling).collect(),
            _ => vec![aggregate],
        });
        aggregates.map(|aggregate| TokenLinearConfig { aggregate }.into()).collect()
    },
};

impl From<TokenLinearConfig> for ProbeSpec {
    fn from(config: TokenLinearConfig) -> Self {
        let window = config.aggregate.window().map(List::One);
        Self { aggregate: Some(List::One(config.aggregate)), window, ..Self::new(Kind::TokenLinear) }
    }
}
