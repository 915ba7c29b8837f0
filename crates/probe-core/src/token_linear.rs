//! A linear probe on every token, whose logits are then aggregated (Goldowsky-Dill et al. 2025).

use burn::module::Module;
use burn::tensor::Tensor;

use crate::layered::{Activate, Layered, SavedLayers};
use crate::token_layers::token_probes;
use crate::{LinearProbes, Sequences, TokenLayers};

/// How the logits of a sequence's tokens become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aggregate {
    /// Their mean.
    Mean,
    /// The largest.
    Max,
    /// The largest of a moving average that starts at the first logit, and moves half way to each later one.
    Ema,
    /// The largest mean of so many tokens in a row.
    Rolling(usize),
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

    fn recognise(saved: &SavedLayers) -> Option<Self> {
        let (name, ..) = TokenLayers::recognise(saved, "token_", |outputs| outputs)?;
        let plain = [Aggregate::Mean, Aggregate::Max, Aggregate::Ema].into_iter().find(|own| own.name() == name);
        let window = || name.strip_prefix("rolling")?.parse().ok().filter(|&window| window > 0);
        plain.or_else(|| window().map(Aggregate::Rolling)).map(|aggregate| Self { aggregate })
    }

    fn assemble(&self, layers: Vec<LinearProbes>) -> TokenLinearProbes {
        TokenLinearProbes { layers: TokenLayers::new(layers), aggregate: self.aggregate }
    }

    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], activate: Activate) -> Tensor<3> {
        TokenLayers::finish(first, rest, activate)
    }
}
