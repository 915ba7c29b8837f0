//! Batched solvers: label sets in; a fit and the reason it stopped, for each probe, out.

pub mod algebra;
mod by_tag;
mod cost;
mod error;
mod fast;
mod fitted;
mod grid;
mod input;
mod job;
mod massive;
mod neighbours;
mod observer;
mod pacing;
mod per_output;
mod placement;
mod ranking;
mod reference;
mod route;
mod schedule;
mod search;
mod token_linear;
pub mod trainer;
mod trees;
mod workspace;

pub use by_tag::multilabel_refusal;
pub use cost::cost;
pub use error::TrainError;
pub use fast::linear::design::{Design, Footprint};
pub use fast::mean_difference::mean_difference_bytes;
pub use fitted::fit::{Fit, Fits};
pub use fitted::labelled::Labelled;
pub use fitted::predictions::predictions;
pub use fitted::predictor::Predictor;
pub use fitted::probe::{Dense, Probe};
pub use fitted::scores::scores;
pub use fitted::sequences::{predict, scan_sequences};
pub use fitted::tiled::most_outputs_held;
pub use fitted::token_probe::TokenProbe;
pub use grid::{Grid, Optimizer, Setting, Sparsity};
pub use input::class_counts::class_intercepts;
pub use input::gathered::Joined;
pub use input::projection::Projection;
pub use input::raw_rows::RawRows;
#[cfg(feature = "gpu")]
pub use input::scaled::Resident;
pub use input::scaled::Scaled;
pub use input::scaling::Scaling;
pub use input::source::{Source, Tokens};
pub use input::target::Target;
pub use input::unit_rows::UnitRows;
pub use input::with_tokens::WithTokens;
use job::{Job, Streams};
pub use kernels::Status;
pub use neighbours::search_bytes;
pub use observer::Ended;
pub use pacing::Pacing;
pub use per_output::{OutputChoices, OutputPenalties, OutputRidge};
pub use placement::{designs_on_gpu, device_for, uses_reference};
pub use probe_core::spec::defaults;
pub use probe_core::{Aggregate, Architecture, Kind, List, ProbeSpec, Ranking};
pub use route::rank_features;
pub use schedule::batch_tokens;
pub use search::PathSearch;
pub use token_linear::TOKEN_LABEL_BYTES;
pub use trainer::{Layers, Trainer};
pub use trees::round::batch_sentences;
pub use workspace::Workspace;

#[cfg(test)]
#[path = "../../../tests/support/devices.rs"]
mod test_devices;
