//! Probes as Burn modules. Each module holds a stack of probes, and has a file with its settings and its start.

mod architecture;
mod attention;
mod bilinear;
mod config;
mod layer;
mod layered;
mod linear;
mod loss;
mod low_rank;
mod mlp;
mod multimax;
mod probes;
mod random_features;
mod sequences;
mod start;
mod token_layers;
mod token_linear;

pub use architecture::{AnyProbes, Architecture};
pub use attention::{AttentionConfig, AttentionProbes};
pub use bilinear::{BilinearConfig, BilinearProbes};
pub use config::ProbeConfig;
pub use layer::LinearProbes;
pub use layered::SavedLayers;
pub use linear::LinearConfig;
pub use loss::Targets;
pub use low_rank::{LowRankConfig, LowRankProbes};
pub use mlp::{MlpConfig, MlpProbes};
pub use multimax::{MultiMaxConfig, MultiMaxProbes};
pub use probes::Probes;
pub use random_features::{RandomFeatureConfig, RandomFeatureProbes};
pub use sequences::Sequences;
pub use start::{Start, draw_layer};
pub use token_layers::{SequenceProbes, TokenLayers};
pub use token_linear::{Aggregate, TokenLinearConfig, TokenLinearProbes};
