//! The one interface of everything that is fitted on a frozen layer.

use std::collections::BTreeMap;

use crate::Latent;

/// Anything that is fitted on a frozen layer and gives directions and metrics.
pub trait Method {
    /// Fits on the latent's training rows. Metrics belong on its held-out rows.
    fn fit(&self, latent: &Latent) -> Result<Finding, MethodError>;
}

/// What a [`Method`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// In raw activation space, each as long as the layer is wide. The built-in methods' are orthonormal.
    pub directions: Vec<Vec<f64>>,
    /// By name.
    pub metrics: BTreeMap<String, f64>,
}

impl Finding {
    /// With no metrics yet.
    pub fn new(directions: Vec<Vec<f64>>) -> Self {
        Self { directions, metrics: BTreeMap::new() }
    }
}

/// Why a [`Method`] found nothing.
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
