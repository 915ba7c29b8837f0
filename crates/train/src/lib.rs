//! Batched solvers: label sets in; a fit and the reason it stopped, for each probe, out.

pub mod algebra;
mod axes;
mod census;
mod convex;
pub mod defaults;
mod design;
mod error;
mod fit;
#[cfg(feature = "gpu")]
mod gpu;
mod grid;
mod job;
mod logistic;
mod mean_difference;
mod network;
mod predict;
mod probe;
mod projection;
mod ridge;
mod rotated;
mod routes;
mod search;
mod sketch;
mod source;
mod target;
pub mod trainer;
mod unrotated;
mod workspace;

pub use design::{Design, Footprint};
pub use error::TrainError;
pub use fit::Fit;
pub use grid::{Grid, Optimizer, Setting};
pub use job::{Job, Streams};
pub use kernels::Status;
pub use predict::predict;
pub use probe::{Dense, Probe};
pub use probe_core::Architecture;
pub use projection::Projection;
pub use search::{Ended, PathSearch};
pub use source::Source;
pub use target::Target;
pub use workspace::Workspace;
