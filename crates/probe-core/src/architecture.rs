//! The list of built-in kinds. Each line gives a kind its place in [`Architecture`] and in [`AnyProbes`].

use burn::module::Module;
use burn::tensor::Tensor;

use crate::layered::Layered;
use crate::{
    BilinearConfig, BilinearProbes, LinearConfig, LinearProbes, LowRankConfig, LowRankProbes, MlpConfig, MlpProbes,
    Probes, RandomFeatureConfig, RandomFeatureProbes,
};

macro_rules! kinds {
    ($($name:ident: $config:ident $({ $field:ident: $size:ty })? => $probes:ident,)+) => {
        /// A kind of probe with its size.
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[allow(missing_docs, reason = "each variant holds its kind's settings")]
        pub enum Architecture {
            $($name $(($size))?,)+
        }

        /// A stack of whichever kind.
        #[derive(Module, Debug)]
        #[non_exhaustive]
        #[allow(missing_docs, clippy::large_enum_variant, reason = "each variant is its type, and there are few of them")]
        pub enum AnyProbes {
            $($name($probes),)+
        }

        impl Probes for AnyProbes {
            fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
                match self {
                    $(Self::$name(probes) => probes.forward_columns(activations),)+
                }
            }

            fn take(&self, index: usize) -> Self {
                match self {
                    $(Self::$name(probes) => Self::$name(probes.take(index)),)+
                }
            }
        }

        $(impl From<$config> for Architecture {
            fn from($config { $($field)? }: $config) -> Self {
                Self::$name $(($field))?
            }
        })+

        impl Architecture {
            /// Each layer's `[outputs, inputs]`.
            pub fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
                match self.clone() {
                    $(Self::$name $(($field))? => $config { $($field)? }.shapes(width, outputs),)+
                }
            }

            /// What stands before `weight` and `bias` in the names of each layer's saved tensors.
            pub fn prefixes(&self) -> Vec<String> {
                match self.clone() {
                    $(Self::$name $(($field))? => $config { $($field)? }.prefixes(),)+
                }
            }

            /// That of a saved probe, given how many outputs its layer with a prefix has, if there is one.
            pub fn recognise(outputs: impl Fn(&str) -> Option<usize>) -> Option<Self> {
                None$(.or_else(|| $config::recognise(&outputs).map(Self::from)))+
            }

            /// The stack, without dropout, that has `layers` of [`Self::shapes`].
            pub fn assemble(&self, layers: Vec<LinearProbes>) -> AnyProbes {
                match self.clone() {
                    $(Self::$name $(($field))? => AnyProbes::$name($config { $($field)? }.assemble(layers)),)+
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
                    $(Self::$name $(($field))? => $config { $($field)? }.finish(first, rest, &mut activate),)+
                }
            }
        }
    };
}

kinds! {
    Linear: LinearConfig => LinearProbes,
    LowRank: LowRankConfig { rank: usize } => LowRankProbes,
    Mlp: MlpConfig { hidden: Vec<usize> } => MlpProbes,
    Bilinear: BilinearConfig { rank: usize } => BilinearProbes,
    RandomFeatures: RandomFeatureConfig { features: usize } => RandomFeatureProbes,
}
