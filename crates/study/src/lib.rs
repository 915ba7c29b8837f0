//! From a study file to a results folder.
//!
//! A [`Study`] is checked once. Its inputs become a plan; each layer and fold is a unit of work that needs no other;
//! and one reduce step, which needs no activations, makes everything that spans layers.

mod applying;
pub mod bench;
mod budget;
mod cautions;
mod compare;
mod erase;
mod error;
mod forecast;
mod intervention;
mod latent_space;
mod machine;
mod merge;
mod output;
mod plan;
mod predict;
mod reduce;
mod remote;
mod run;
mod saved_probe;
mod schedule;
mod settings;
mod shard;
mod sheet;
mod size;
mod store;
mod threads;
mod unit;
mod workers;

pub use compare::Similarity;
pub use erase::Erasing;
pub use error::Error;
use error::StudyError;
pub use forecast::Forecast;
pub use intervention::{Intervention, seen_groups};
pub use kernels::Backend;
pub use latent_space::{Labels, LatentSpace, ProbeResult};
pub use merge::merge;
pub use output::write_report;
pub use predict::Prediction;
pub use reduce::SummaryRow;
pub use remote::{Collector, UnitFitter};
pub use run::{Event, Results, RunOptions, run_observed, stop_of};
pub use saved_probe::{Choice, SavedProbe, load_probe};
pub use settings::{Columns, SCHEMA, Study, check_flags, composed_study};
pub use shard::Shard;
pub use size::Size;
pub use threads::with_threads;
