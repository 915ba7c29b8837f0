//! Running a study: the options, the share of memory, the order of the work, and the workers that do it.

pub(crate) mod budget;
mod devices;
pub(crate) mod episode_budget;
pub(crate) mod event;
pub(crate) mod finish;
pub(crate) mod machine;
mod neighbours;
pub(crate) mod options;
mod output_budget;
pub(crate) mod remote;
mod reporting;
pub(crate) mod run;
pub(crate) mod schedule;
pub(crate) mod stopwatch;
pub(crate) mod threads;
pub(crate) mod workers;
