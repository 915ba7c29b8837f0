//! Probes as Burn modules. Each module holds a stack of probes, and has a file with its settings and its start.

mod architecture;
mod bilinear;
mod config;
mod layer;
mod layered;
mod linear;
mod low_rank;
mod mlp;
mod probes;
mod random_features;
mod start;

pub use architecture::{AnyProbes, Architecture};
pub use bilinear::{BilinearConfig, BilinearProbes};
pub use config::ProbeConfig;
pub use layer::LinearProbes;
pub use linear::LinearConfig;
pub use low_rank::{LowRankConfig, LowRankProbes};
pub use mlp::{MlpConfig, MlpProbes};
pub use probes::Probes;
pub use random_features::{RandomFeatureConfig, RandomFeatureProbes};
pub use start::{Start, draw_layer};
