//! The features that any k-sparse fit has chosen of a sparse layer, kept in memory.
//!
//! Each set of them is reviewed by itself. Every read of the layer would cost its whole width, which can be millions.

use std::collections::HashMap;

use kernels::{Rows, Sparse};

use crate::input::gathered::Gathered;
use crate::{Source, TrainError};

pub(super) struct Chosen {
    /// The features are in rising order.
    features: Vec<u32>,
    values: Sparse,
    /// Where each of the layer's rows is among the values.
    places: HashMap<usize, usize>,
    total_variance: f64,
}

impl Chosen {
    pub fn new(source: &dyn Source, rows: &[usize], features: Vec<u32>) -> Result<Self, TrainError> {
        let gathered = Gathered { source, features };
        Ok(Self {
            values: gathered.read(rows)?.into_sparse(),
            places: rows.iter().copied().zip(0..).collect(),
            total_variance: gathered.total_variance(),
            features: gathered.features,
        })
    }

    /// These of its `features`, by their numbers in the layer.
    pub fn gather(&self, features: &[u32]) -> Gathered<'_> {
        let place = |&feature: &u32| self.features.partition_point(|&other| other < feature) as u32;
        Gathered { source: self, features: features.iter().map(place).collect() }
    }
}

impl Source for Chosen {
    fn width(&self) -> usize {
        self.features.len()
    }

    fn total_variance(&self) -> f64 {
        self.total_variance
    }

    fn is_sparse(&self) -> bool {
        true
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        Ok(Rows::Sparse(self.values.select(&Vec::from_iter(rows.iter().map(|row| self.places[row])))))
    }
}
