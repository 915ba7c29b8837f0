//! The built-in kinds of probe. Each has a file here, and this one lists them.

mod attention;
mod bilinear;
mod depth;
mod knn;
mod linear;
mod low_rank;
mod mlp;
mod multimax;
mod random_features;
mod structural;
mod token_linear;

pub use attention::{AttentionConfig, AttentionProbes};
pub use bilinear::{BilinearConfig, BilinearProbes};
use burn::module::Module;
use burn::tensor::Tensor;
pub use depth::{DepthConfig, DepthProbes};
pub use knn::{KnnConfig, KnnProbes};
pub use linear::{LinearConfig, MeanDifferenceConfig, SparseConfig};
pub use low_rank::{LowRankConfig, LowRankProbes};
pub use mlp::{MlpConfig, MlpProbes};
pub use multimax::{MultiMaxConfig, MultiMaxProbes};
pub use random_features::{RandomFeatureConfig, RandomFeatureProbes};
pub use structural::{StructuralConfig, StructuralProbes};
pub use token_linear::{Aggregate, TokenLinearConfig, TokenLinearProbes};

use crate::layered::Layered;
pub use crate::spec::Temperature;
use crate::spec::{Definition, ProbeSpec, kinds};
use crate::{LinearProbes, ProbeConfig, Probes, SequenceProbes, Sequences, Targets, TreeMeasure};

kinds! {
    Linear = "linear" => linear::LINEAR,
    LowRank = "low-rank" => low_rank::LOW_RANK,
    Mlp = "mlp" => mlp::MLP,
    Bilinear = "bilinear" => bilinear::BILINEAR,
    RandomFeatures = "random-features" => random_features::RANDOM_FEATURES,
    MeanDifference = "mean-difference" => linear::MEAN_DIFFERENCE,
    Attention = "attention" => attention::ATTENTION,
    Multimax = "multimax" => multimax::MULTIMAX,
    TokenLinear = "token-linear" => token_linear::TOKEN_LINEAR,
    Sparse = "sparse" => linear::SPARSE,
    Knn = "knn" => knn::KNN,
    Structural = "structural" => structural::STRUCTURAL,
    Depth = "depth" => depth::DEPTH,
}

/// Gives each module its place in [`Architecture`] and in [`AnyProbes`]. Several kinds may share a module.
macro_rules! architectures {
    ($($name:ident: $config:ident $({ $($field:ident: $size:ty),+ })? => $probes:ident,)+) => {
        /// A probe's module with its size.
        #[doc(hidden)]
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[allow(missing_docs, reason = "each variant holds its kind's settings")]
        pub enum Architecture {
            $($name $(($($size),+))?,)+
        }

        /// A stack of whichever kind.
        #[derive(Module, Debug)]
        #[non_exhaustive]
        #[allow(missing_docs, clippy::large_enum_variant, reason = "each variant is its type, and there are few of them")]
        pub enum AnyProbes {
            $($name($probes),)+
            /// The one stack in this list reads each row, or each token, at length 1.
            #[doc(hidden)]
            OfUnitRows(Vec<AnyProbes>),
        }

        impl Probes for AnyProbes {
            fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
                match self {
                    $(Self::$name(probes) => probes.forward_columns(activations),)+
                    Self::OfUnitRows(stack) => stack[0].forward_columns(at_unit_length(activations)),
                }
            }

            fn forward_sequences(&self, sequences: &Sequences) -> Tensor<3> {
                match self {
                    $(Self::$name(probes) => probes.forward_sequences(sequences),)+
                    Self::OfUnitRows(stack) if stack[0].reads_tokens() => {
                        let tokens = at_unit_length(sequences.tokens.clone());
                        stack[0].forward_sequences(&Sequences { tokens, ..sequences.clone() })
                    }
                    Self::OfUnitRows(_) => {
                        self.forward_columns(sequences.mean(sequences.pad(sequences.tokens.clone()), None))
                    }
                }
            }

            fn loss(&self, outputs: Tensor<3>, targets: &Targets) -> Tensor<3> {
                match self {
                    $(Self::$name(probes) => probes.loss(outputs, targets),)+
                    Self::OfUnitRows(stack) => stack[0].loss(outputs, targets),
                }
            }

            fn take(&self, index: usize) -> Self {
                match self {
                    $(Self::$name(probes) => Self::$name(probes.take(index)),)+
                    Self::OfUnitRows(stack) => Self::OfUnitRows(vec![stack[0].take(index)]),
                }
            }
        }

        $(impl From<$config> for Architecture {
            fn from($config { $($($field),+)? }: $config) -> Self {
                Self::$name $(($($field),+))?
            }
        })+

        impl From<Architecture> for ProbeSpec {
            fn from(architecture: Architecture) -> Self {
                match architecture {
                    $(Architecture::$name $(($($field),+))? => $config { $($($field),+)? }.into(),)+
                }
            }
        }

        impl Architecture {
            /// Each layer's `[outputs, inputs]`.
            pub fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
                match self.clone() {
                    $(Self::$name $(($($field),+))? => $config { $($($field),+)? }.shapes(width, outputs),)+
                }
            }

            /// What it predicts of a sentence's tree, if it is a probe of trees.
            pub fn tree_measure(&self) -> Option<TreeMeasure> {
                match self {
                    $(Self::$name { .. } => $config::TREE_MEASURE,)+
                }
            }

            /// What stands before `weight` and `bias` in the names of each layer's saved tensors.
            pub fn prefixes(&self) -> Vec<String> {
                match self.clone() {
                    $(Self::$name $(($($field),+))? => $config { $($($field),+)? }.prefixes(),)+
                }
            }

            /// The stack, without dropout, that has `layers` of [`Self::shapes`].
            pub fn assemble(&self, layers: Vec<LinearProbes>) -> AnyProbes {
                match self.clone() {
                    $(Self::$name $(($($field),+))? => AnyProbes::$name($config { $($($field),+)? }.assemble(layers)),)+
                }
            }

            /// [`ProbeConfig::squared_norm`] of the stack that has these `layers`.
            pub fn squared_norm(&self, layers: Vec<LinearProbes>) -> Option<Tensor<1>> {
                match self.clone() {
                    $(Self::$name $(($($field),+))? => {
                        let config = $config { $($($field),+)? };
                        config.squared_norm(&config.assemble(layers))
                    })+
                }
            }

            /// The forward pass after the first layer, for a trainer that computes that layer itself.
            ///
            /// `activate` is an MLP's ReLU, with any dropout.
            pub fn finish(
                &self,
                first: Tensor<3>,
                rest: &[LinearProbes],
                mut activate: impl FnMut(Tensor<3>) -> Tensor<3>,
            ) -> Tensor<3> {
                match self.clone() {
                    $(Self::$name $(($($field),+))? => $config { $($($field),+)? }.finish(first, rest, &mut activate),)+
                }
            }
        }
    };
}

architectures! {
    Linear: LinearConfig => LinearProbes,
    LowRank: LowRankConfig { rank: usize } => LowRankProbes,
    Mlp: MlpConfig { hidden: Vec<usize> } => MlpProbes,
    Bilinear: BilinearConfig { rank: usize } => BilinearProbes,
    RandomFeatures: RandomFeatureConfig { features: usize } => RandomFeatureProbes,
    Attention: AttentionConfig { heads: usize, hidden: Vec<usize>, window: Option<usize> } => AttentionProbes,
    MultiMax: MultiMaxConfig { heads: usize, hidden: Vec<usize> } => MultiMaxProbes,
    TokenLinear: TokenLinearConfig { aggregate: Aggregate } => TokenLinearProbes,
    Knn: KnnConfig { k: usize, temperature: Temperature } => KnnProbes,
    Structural: StructuralConfig { rank: usize } => StructuralProbes,
    Depth: DepthConfig { rank: usize } => DepthProbes,
}

impl Architecture {
    /// Whether a probe of it can have layers of these `shapes`, of which there is at least one.
    pub fn admits(&self, shapes: &[[usize; 2]]) -> bool {
        match self {
            Self::Knn(..) => KnnConfig::admits(shapes),
            _ => shapes == self.shapes(shapes[0][1], shapes[shapes.len() - 1][0]),
        }
    }

    /// For a kind that reads every token, the part of it that scores one: all its layers but the last.
    pub fn token_network(&self) -> Option<Self> {
        match self {
            Self::Attention(_, hidden, _) | Self::MultiMax(_, hidden) if !hidden.is_empty() => {
                Some(Self::Mlp(hidden.clone()))
            }
            Self::Attention(..) | Self::MultiMax(..) | Self::TokenLinear(_) => Some(Self::Linear),
            _ => None,
        }
    }

    /// Whether it reads every token of a sequence, and not one vector.
    pub fn reads_tokens(&self) -> bool {
        self.token_network().is_some()
    }
}

impl AnyProbes {
    /// As [`SequenceProbes::forward_sequence`], if it is of a kind that reads every token.
    pub fn forward_sequence(&self, tokens: Tensor<2>) -> Option<Tensor<2>> {
        match self {
            Self::Attention(probes) => Some(probes.forward_sequence(tokens)),
            Self::MultiMax(probes) => Some(probes.forward_sequence(tokens)),
            Self::TokenLinear(probes) => Some(probes.forward_sequence(tokens)),
            Self::OfUnitRows(stack) => stack[0].forward_sequence(at_unit_length(tokens)),
            _ => None,
        }
    }

    fn reads_tokens(&self) -> bool {
        matches!(self, Self::Attention(_) | Self::MultiMax(_) | Self::TokenLinear(_))
    }
}

/// Divides each vector by its length. The features are along axis 1, and a vector of zeros becomes NaN.
fn at_unit_length<const D: usize>(activations: Tensor<D>) -> Tensor<D> {
    let lengths = (activations.clone() * activations.clone()).sum_dim(1).sqrt();
    activations / lengths
}
