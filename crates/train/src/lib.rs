//! Batched solvers: label sets in; a fit and the reason it stopped, for each probe, out.

pub mod algebra;
pub mod defaults;
mod error;
mod fast;
mod fitted;
mod grid;
mod input;
mod job;
mod observer;
mod route;
pub mod trainer;
mod workspace;

pub use error::TrainError;
pub use fast::linear::design::{Design, Footprint};
pub use fast::linear::search::PathSearch;
pub use fast::network::batch_tokens;
pub use fast::sparse::rank_features;
pub use fitted::fit::Fit;
pub use fitted::labelled::Labelled;
pub use fitted::probe::{Dense, Probe};
pub use fitted::scores::scores;
pub use fitted::sequences::{predict, scan_sequences};
pub use fitted::token_probe::TokenProbe;
pub use grid::{Grid, Optimizer, Ranking, Setting, Sparsity};
pub use input::gathered::Joined;
pub use input::projection::Projection;
pub use input::source::{Source, Tokens};
pub use input::target::Target;
pub use input::with_tokens::WithTokens;
pub use job::{Job, Streams};
pub use kernels::Status;
pub use observer::Ended;
pub use probe_core::{Aggregate, Architecture};
pub use workspace::Workspace;
