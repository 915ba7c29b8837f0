//! From a results folder to one self-contained HTML page, and its audit as JSON.

mod across_probes;
mod audit;
mod baselines;
mod depth;
mod effort;
mod evidence;
mod figure;
mod geometry;
mod grid;
mod intervention;
mod numbers;
mod page;
mod paragraph;
mod results;
mod section;
mod similarity;
mod study;
mod table;
mod transfer;

pub use audit::{UNCONVERGED_CONTROL, UNCONVERGED_PERMUTATION};
pub use numbers::p_value;
pub use page::{Report, render};
use results::Results;
pub use results::{FORMAT_VERSION, INTERVENTIONS, ReportError, SavedTask, begins_with, check_format, read_manifest};
pub use section::setting;
pub use table::{Row, TEXT_COLUMNS, read_table};
pub use transfer::{TransferFailure, TransferOutcome};
