//! Batched solvers: label sets in; a fit and the reason it stopped, for each probe, out.

mod basis;
mod linear;
mod target;

pub use basis::Design;
pub use kernels::Status;
pub use linear::{Fit, fit_linear};
pub use target::{PenaltyPath, Target};

/// Why a layer could not be fitted.
#[derive(Debug, thiserror::Error)]
pub enum TrainError {
    /// The eigensolver gave up.
    #[error("the eigendecomposition of the features did not converge")]
    Basis,
    /// The device failed.
    #[error(transparent)]
    Device(#[from] kernels::DeviceError),
}
