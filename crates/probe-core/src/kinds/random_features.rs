//! A linear probe on random ReLU features (Rahimi and Recht 2008).

use burn::module::Module;
use burn::tensor::Tensor;
use burn::tensor::activation::relu;

use crate::layered::{Activate, Layered};
use crate::spec::{Definition, List, ProbeSpec, listed};
use crate::{Kind, LinearProbes, ProbeConfig, Probes, Start};

/// A stack of linear probes on one fixed, random ReLU layer.
#[derive(Module, Debug)]
pub struct RandomFeatureProbes {
    /// A stack of one, which every probe reads. Training leaves it as it is.
    pub projection: LinearProbes,
    /// From the features to the outputs.
    pub readout: LinearProbes,
}

impl Probes for RandomFeatureProbes {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        let LinearProbes { weight, bias } = &self.projection;
        let features = weight.val().matmul(activations) + bias.val().unsqueeze_dim(2);
        self.readout.forward_columns(relu(features))
    }

    fn take(&self, index: usize) -> Self {
        Self { projection: self.projection.take(0).no_grad(), readout: self.readout.take(index) }
    }
}

/// The settings of a random-feature probe.
#[derive(Clone, Debug, PartialEq)]
pub struct RandomFeatureConfig {
    /// The number of random features.
    pub features: usize,
}

impl ProbeConfig for RandomFeatureConfig {
    type Probes = RandomFeatureProbes;

    fn init(&self, start: &mut Start) -> RandomFeatureProbes {
        self.start(start)
    }
}

impl Layered for RandomFeatureConfig {
    fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
        vec![[self.features, width], [outputs, self.features]]
    }

    fn prefixes(&self) -> Vec<String> {
        vec!["projection.".into(), "readout.".into()]
    }

    fn assemble(&self, mut layers: Vec<LinearProbes>) -> RandomFeatureProbes {
        RandomFeatureProbes { projection: layers.remove(0).take(0).no_grad(), readout: layers.remove(0) }
    }

    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], _: Activate) -> Tensor<3> {
        rest[0].forward_columns(relu(first))
    }
}

pub(super) const RANDOM_FEATURES: Definition = Definition {
    is_linear: false,
    torch_activation: "ReLU",
    defaults: |_| ProbeSpec { features: Some(List::One(1024)), ..ProbeSpec::convex() },
    architectures: |spec| listed(&spec.features).map(|features| RandomFeatureConfig { features }.into()).collect(),
};

impl From<RandomFeatureConfig> for ProbeSpec {
    fn from(config: RandomFeatureConfig) -> Self {
        Self { features: Some(List::One(config.features)), ..Self::new(Kind::RandomFeatures) }
    }
}
