use burn::module::Module;
use burn::tensor::Tensor;

use crate::{BilinearProbes, LinearProbes, LowRankProbes, MlpProbes, Probes, RandomFeatureProbes};

/// A stack of whichever kind.
#[derive(Module, Debug)]
#[non_exhaustive]
#[allow(missing_docs, clippy::large_enum_variant, reason = "each variant is its type, and there are few of them")]
pub enum AnyProbes {
    Linear(LinearProbes),
    LowRank(LowRankProbes),
    Mlp(MlpProbes),
    Bilinear(BilinearProbes),
    RandomFeatures(RandomFeatureProbes),
}

impl Probes for AnyProbes {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        match self {
            Self::Linear(probes) => probes.forward_columns(activations),
            Self::LowRank(probes) => probes.forward_columns(activations),
            Self::Mlp(probes) => probes.forward_columns(activations),
            Self::Bilinear(probes) => probes.forward_columns(activations),
            Self::RandomFeatures(probes) => probes.forward_columns(activations),
        }
    }

    fn take(&self, index: usize) -> Self {
        match self {
            Self::Linear(probes) => Self::Linear(probes.take(index)),
            Self::LowRank(probes) => Self::LowRank(probes.take(index)),
            Self::Mlp(probes) => Self::Mlp(probes.take(index)),
            Self::Bilinear(probes) => Self::Bilinear(probes.take(index)),
            Self::RandomFeatures(probes) => Self::RandomFeatures(probes.take(index)),
        }
    }
}
