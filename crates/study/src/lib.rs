//! From a study file to a results folder.
//!
//! A [`Study`] is checked once. Its inputs become a plan; each layer of the plan is a unit of work that needs no other;
//! and one reduce step, which needs no activations, makes everything that spans layers.

mod cautions;
mod check;
mod error;
mod output;
mod plan;
mod run;
mod scoring;
mod settings;
mod summary;
mod task;
mod unit;

pub use check::{Columns, Study};
pub use error::{Error, FolderError, StudyError};
pub use kernels::Backend;
pub use output::write_report;
pub use run::{Event, Results, RunOptions, run_observed};
pub use summary::SummaryRow;
