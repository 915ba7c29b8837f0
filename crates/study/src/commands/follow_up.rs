//! The statistics of what a front end has measured outside any results folder.

use analysis::{Decoded, Jackknife, Recovered, Truth};
use data::stream;
use geometry::{Figure, Manifold, Picture};
use kernels::Matrix;
use serde::Deserialize;

use crate::Error;

/// An interval has at most as many replicates as a study's has by default.
const REPLICATES: u64 = 1000;

/// What probes predicted of some rows in each layer, with an edit and without it.
#[derive(Debug, Deserialize)]
pub struct Recovery {
    truth: Truth,
    /// Each row's group, numbered from 0 without gaps.
    groups: Vec<usize>,
    layers: Vec<Decoded>,
}

impl Recovery {
    /// The scores of each layer, all on the same replicates.
    pub fn scores(&self) -> Vec<Recovered> {
        let jackknife = Jackknife::new(&self.groups, REPLICATES, stream(0, "recovery", "", 0));
        self.layers.iter().map(|decoded| self.truth.recovered(decoded, &jackknife)).collect()
    }
}

/// Where the `natural` rows of `layer` lie.
pub fn manifold(layer: &str, natural: &Matrix, folds: &[usize]) -> Result<Manifold, Error> {
    Manifold::new(natural, folds).map_err(Error::in_method(layer))
}

/// The checks of a picture that the user has made.
pub fn check_view(picture: Picture) -> Vec<Figure> {
    picture.checks(REPLICATES, stream(0, "view", "", 0))
}
