//! The one interface of everything that is fitted on a frozen layer.

use std::collections::BTreeMap;

use crate::{Latent, MethodError};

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
