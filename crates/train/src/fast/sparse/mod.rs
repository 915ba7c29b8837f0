//! Linear probes that read few features: the first k of a ranking, or those that an L1 penalty leaves.
//!
//! Rotation would mix the features, so these use no design. They are fitted on the CPU, whatever the device.

mod fitting;
mod path;
mod problem;
mod ranking;
mod scoring;

pub(crate) use fitting::{fit, rank_features};
pub(crate) use scoring::predict;
