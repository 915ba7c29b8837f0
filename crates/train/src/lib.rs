//! Batched solvers: label sets in; a fit and the reason it stopped, for each probe, out.

pub mod algebra;
mod axes;
mod census;
mod convex;
pub mod defaults;
mod design;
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
mod source;
pub mod trainer;
mod workspace;

pub use design::{Design, Footprint};
pub use grid::{Grid, Optimizer, Setting};
pub use job::{Fit, Job, Streams, Target};
pub use kernels::Status;
pub use predict::predict;
pub use probe::{Dense, Probe};
pub use probe_core::Architecture;
pub use projection::Projection;
pub use source::Source;
pub use workspace::Workspace;

/// Why a layer could not be fitted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrainError {
    /// What was given to a [`trainer::Trainer`] cannot be fitted.
    #[error("{argument}: {cause}")]
    Invalid {
        /// The input or the setting at fault.
        argument: &'static str,
        /// What is wrong with it.
        cause: String,
    },
    /// The eigensolver gave up.
    #[error("the eigendecomposition of the features did not converge")]
    Basis,
    /// There was no room for a layer's rows.
    #[error("cannot set aside {bytes} bytes for its rows, in memory or beside the results: {cause}")]
    Scratch {
        /// How many.
        bytes: usize,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The device failed.
    #[error(transparent)]
    Device(#[from] kernels::DeviceError),
    /// A [`Source`] could not give its rows.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
}
