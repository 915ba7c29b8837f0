//! What a probe is: its keys, and a Burn module for each kind. Each module holds a stack of probes.

mod config;
mod layer;
mod layered;
mod loss;
mod probes;
mod sequences;
mod start;
mod token_layers;
mod trees;

pub mod kinds;
pub mod spec;

pub use config::ProbeConfig;
pub use kinds::*;
pub use layer::LinearProbes;
pub use loss::Targets;
pub use probes::Probes;
pub use sequences::Sequences;
pub use spec::{List, ProbeSpec, Ranking, Search};
pub use start::{Start, draw_layer};
pub use token_layers::{SequenceProbes, TokenLayers};
pub use trees::{TreeMeasure, TreeTargets};
