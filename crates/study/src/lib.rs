//! From a study file to a results folder.
//!
//! A [`Study`] is checked once. Its inputs become a plan; each layer and fold is a unit of work that needs no other;
//! and one reduce step, which needs no activations, makes everything that spans layers. So `settings`, `plan`, `unit`,
//! `reduce` and `output` each import only those before them. The report is for the front ends to make.

mod applying;
pub mod bench;
mod budget;
mod compare;
mod convert;
mod erase;
mod error;
mod event;
mod export;
mod finish;
mod forecast;
mod intervention;
mod latent_space;
mod machine;
mod merge;
mod options;
mod output;
mod plan;
mod predict;
mod predict_tokens;
mod reduce;
mod remote;
mod run;
mod saved_probe;
mod schedule;
mod settings;
mod size;
mod stopwatch;
mod threads;
mod unit;
mod warnings;
mod workers;

pub use compare::Similarity;
pub use erase::Erasing;
pub use error::Error;
use error::StudyError;
pub use event::Event;
pub use export::Export;
pub use finish::Finished;
pub use forecast::Forecast;
pub use intervention::{Intervention, seen_groups};
pub use kernels::Backend;
pub use latent_space::{Labels, LatentSpace, ProbeResult};
pub use merge::merge;
pub use options::{RunOptions, stop_of};
pub use predict::Prediction;
pub use predict_tokens::TokenScores;
pub use remote::{Collector, UnitFitter};
pub use run::run;
pub use saved_probe::{Choice, SavedProbe, Stream, load_probe, load_probe_file};
pub use settings::{Columns, Study, Value, check_reading, composed_study, schema};
pub use size::Size;
pub use threads::with_threads;
