//! From a study file to a results folder.
//!
//! A [`Study`] is checked once. Its inputs become a plan; each layer and fold is a unit of work that needs no other;
//! and one reduce step, which needs no activations, makes everything that spans layers. So `settings`, `plan`, `unit`,
//! `reduce` and `output` each import only those before them. The report is for the front ends to make.

mod commands;
mod error;
mod making;
mod output;
mod plan;
mod reduce;
mod running;
mod saved_probe;
mod settings;
mod size;
mod unit;

pub use commands::bench;
pub use commands::compare::Similarity;
pub use commands::erase::Erasing;
pub use commands::export::Export;
pub use commands::follow_up::{Recovery, check_view, manifold};
pub use commands::forecast::Forecast;
pub use commands::intervention::{Intervention, seen_groups};
pub use commands::latent_space::{Labels, LatentSpace, ProbeResult};
pub use commands::merge::merge;
pub use commands::predict::Prediction;
pub use commands::predict_tokens::TokenScores;
pub use commands::predict_trees::PredictedTrees;
pub use commands::repeat::{GivenInputs, open_study, recorded_folder};
pub use commands::verify::{Verification, verify};
pub use data::guard_process;
pub use error::Error;
use error::StudyError;
pub use kernels::{Backend, Kernels};
pub use running::event::Event;
pub use running::finish::Finished;
pub use running::options::{RunOptions, stop_of};
pub use running::remote::{Collector, UnitFitter};
pub use running::run::run;
pub use running::threads::with_threads;
pub use saved_probe::{Choice, ProbeFile, SavedProbe, Stream, load_probe, load_probe_file};
pub use settings::{Columns, Study, Value, check_reading, composed_study, schema};
pub use size::Size;
