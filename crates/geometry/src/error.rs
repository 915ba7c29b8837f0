//! Why a method has no answer.

use std::sync::OnceLock;

/// Why a [`crate::Method`] found nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MethodError {
    /// The data do not determine an answer, for this reason.
    #[error("undefined: {0}")]
    Undefined(String),
    /// Reading or computing failed.
    #[error(transparent)]
    Failed(Box<dyn std::error::Error + Send + Sync>),
}

pub(crate) fn undefined(reason: &str) -> MethodError {
    MethodError::Undefined(reason.into())
}

impl From<train::TrainError> for MethodError {
    fn from(cause: train::TrainError) -> Self {
        Self::Failed(cause.into())
    }
}

impl From<kernels::DeviceError> for MethodError {
    fn from(cause: kernels::DeviceError) -> Self {
        train::TrainError::from(cause).into()
    }
}

/// Sets apart what is undefined, which goes into a table with its reason, from what stops a run.
pub(crate) fn defined<T>(outcome: Result<T, MethodError>) -> Result<Result<T, String>, MethodError> {
    match outcome {
        Err(MethodError::Undefined(reason)) => Ok(Err(reason)),
        other => other.map(Ok),
    }
}

/// A value that is made once, unless making it fails.
pub(crate) fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T, MethodError>) -> Result<&T, MethodError> {
    cell.get().map_or_else(|| make().map(|made| cell.get_or_init(|| made)), Ok)
}
