//! The linear probe: logistic regression for classes, and ridge regression for values.

use burn::tensor::Tensor;

use crate::layered::{Activate, Layered, SavedLayers};
use crate::{LinearProbes, ProbeConfig, Start};

/// The settings of a linear probe, which has none of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct LinearConfig;

impl ProbeConfig for LinearConfig {
    type Probes = LinearProbes;

    fn init(&self, start: &mut Start) -> LinearProbes {
        self.start(start)
    }
}

impl Layered for LinearConfig {
    fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
        vec![[outputs, width]]
    }

    fn prefixes(&self) -> Vec<String> {
        vec![String::new()]
    }

    fn recognise(saved: &SavedLayers) -> Option<Self> {
        saved.get("").map(|_| Self)
    }

    fn assemble(&self, mut layers: Vec<LinearProbes>) -> LinearProbes {
        layers.remove(0)
    }

    fn finish(&self, first: Tensor<3>, _: &[LinearProbes], _: Activate) -> Tensor<3> {
        first
    }
}
