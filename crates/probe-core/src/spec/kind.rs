//! What a kind of probe says of itself, and the enum that names the kinds.

use super::ProbeSpec;
use crate::{Architecture, Kind, TreeMeasure};

/// All that studies, the report and Python need to know of a kind, beside its module.
pub(crate) struct Definition {
    /// Whether its logits are a linear function of a row, or of each token.
    pub is_linear: bool,
    /// The class in `torch.nn`, or in the package's `torch_probe.py`, that stands between its layers.
    pub torch_activation: &'static str,
    /// Each key that it takes, at its default, given the keys that the user wrote. Any other key is refused.
    pub defaults: fn(&ProbeSpec) -> ProbeSpec,
    /// Each size that a complete spec lists.
    pub architectures: fn(&ProbeSpec) -> Vec<Architecture>,
}

/// Makes [`Kind`] from each kind's name and [`Definition`]. The first is the default.
macro_rules! kinds {
    ($($variant:ident = $name:literal => $definition:path,)+) => {
        /// A kind of probe.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        #[non_exhaustive]
        #[allow(missing_docs, reason = "each is the `kind` of its name")]
        pub enum Kind {
            $(#[serde(rename = $name)] $variant,)+
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// Its name in study files and tables.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            pub(crate) fn definition(self) -> Definition {
                match self {
                    $(Self::$variant => $definition,)+
                }
            }
        }
    };
}
pub(crate) use kinds;

impl Default for Kind {
    fn default() -> Self {
        Self::ALL[0]
    }
}

impl Kind {
    /// Whether its logits are a linear function of a row, or of each token.
    pub fn is_linear(self) -> bool {
        self.definition().is_linear
    }

    /// Whether it reads every token of a sequence, and not one vector.
    pub fn reads_tokens(self) -> bool {
        (self.definition().architectures)(&self.defaults())[0].reads_tokens()
    }

    /// What it predicts of a sentence's tree, if it is a probe of trees.
    pub fn tree_measure(self) -> Option<TreeMeasure> {
        (self.definition().architectures)(&self.defaults())[0].tree_measure()
    }

    /// Each key that it takes, at its default.
    pub fn defaults(self) -> ProbeSpec {
        ProbeSpec { kind: self, ..(self.definition().defaults)(&ProbeSpec::new(self)) }
    }

    /// The name of the torch module that stands between its layers.
    pub fn torch_activation(self) -> &'static str {
        self.definition().torch_activation
    }
}
