use burn::module::Module;
use burn::nn::DropoutConfig;
use burn::tensor::Tensor;
use burn::tensor::activation::relu;

use crate::{AnyProbes, BilinearProbes, LinearProbes, LowRankProbes, MlpProbes, Probes, RandomFeatureProbes};
use crate::{bilinear, mlp};

/// A kind of probe with its size.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Architecture {
    /// One layer.
    Linear,
    /// Of this rank.
    LowRank(usize),
    /// With hidden layers of these widths; at least one.
    Mlp(Vec<usize>),
    /// With this many products.
    Bilinear(usize),
    /// With this many features.
    RandomFeatures(usize),
}

impl Architecture {
    /// Each layer's `[outputs, inputs]`.
    pub fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
        match *self {
            Self::Linear => vec![[outputs, width]],
            Self::LowRank(size) | Self::RandomFeatures(size) => vec![[size, width], [outputs, size]],
            Self::Bilinear(rank) => vec![[2 * rank, width], [outputs, rank]],
            Self::Mlp(ref hidden) => {
                let sizes = [&[width][..], hidden, &[outputs]].concat();
                sizes.windows(2).map(|pair| [pair[1], pair[0]]).collect()
            }
        }
    }

    /// What stands before `weight` and `bias` in the names of each layer's saved tensors.
    pub fn prefixes(&self) -> Vec<String> {
        let before_readout = match self {
            Self::Linear => return vec![String::new()],
            Self::LowRank(_) => vec!["down.".into()],
            Self::Mlp(hidden) => (0..hidden.len()).map(|depth| format!("hidden{depth}.")).collect(),
            Self::Bilinear(_) => vec!["factors.".into()],
            Self::RandomFeatures(_) => vec!["projection.".into()],
        };
        [before_readout, vec!["readout.".into()]].concat()
    }

    /// The architecture of a saved probe, given how many outputs its layer with a prefix has, if there is one.
    pub fn recognise(outputs: impl Fn(&str) -> Option<usize>) -> Option<Self> {
        let hidden: Vec<usize> = (0..).map_while(|depth| outputs(&format!("hidden{depth}."))).collect();
        (outputs("").map(|_| Self::Linear))
            .or(outputs("down.").map(Self::LowRank))
            .or(outputs("factors.").map(|factors| Self::Bilinear(factors / 2)))
            .or(outputs("projection.").map(Self::RandomFeatures))
            .or((!hidden.is_empty()).then_some(Self::Mlp(hidden)))
    }

    /// The stack, without dropout, that has `layers` of [`Self::shapes`].
    pub fn assemble(&self, mut layers: Vec<LinearProbes>) -> AnyProbes {
        let mut next = || layers.remove(0);
        match self {
            Self::Linear => AnyProbes::Linear(next()),
            Self::LowRank(_) => AnyProbes::LowRank(LowRankProbes { down: next(), readout: next() }),
            Self::Mlp(_) => AnyProbes::Mlp(MlpProbes { layers, dropout: DropoutConfig::new(0.0).init() }),
            Self::Bilinear(_) => AnyProbes::Bilinear(BilinearProbes { factors: next(), readout: next() }),
            Self::RandomFeatures(_) => {
                AnyProbes::RandomFeatures(RandomFeatureProbes { projection: next().no_grad(), readout: next() })
            }
        }
    }

    /// The forward pass after the first layer, for a trainer that computes that layer itself.
    ///
    /// `activate` is an MLP's ReLU, with any dropout.
    pub fn finish(
        &self,
        first: Tensor<3>,
        rest: &[LinearProbes],
        activate: impl FnMut(Tensor<3>) -> Tensor<3>,
    ) -> Tensor<3> {
        match self {
            Self::Linear => first,
            Self::LowRank(_) => rest[0].forward_columns(first),
            Self::Mlp(_) => mlp::finish(first, rest, activate),
            Self::Bilinear(_) => rest[0].forward_columns(bilinear::products(first)),
            Self::RandomFeatures(_) => rest[0].forward_columns(relu(first)),
        }
    }
}
