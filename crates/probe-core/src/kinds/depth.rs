//! The depth probe, which reads how deep each word lies in its sentence's tree (Hewitt and Manning 2019).

use burn::module::Module;
use burn::tensor::Tensor;

use crate::layered::{Activate, Layered};
use crate::spec::{Definition, List, ProbeSpec, listed};
use crate::{Kind, LinearProbes, ProbeConfig, Probes, Start, Targets, TreeMeasure};

/// A stack of probes that take `‖Bh‖²` for the number of edges between a word and the root.
#[derive(Module, Debug)]
pub struct DepthProbes {
    /// From a word's activations `h` to its point `Bh`. The bias only takes away the mean, and is not trained.
    pub projection: LinearProbes,
}

impl Probes for DepthProbes {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        self.projection.forward_columns(activations)
    }

    /// Each sentence's mean absolute error over its words.
    fn loss(&self, points: Tensor<3>, targets: &Targets) -> Tensor<3> {
        let Targets::Trees(trees) = targets else { return targets.loss(points) };
        trees.mean_error(trees.by_sentence(points.square().sum_dim(1)).squeeze_dim(1))
    }

    fn take(&self, index: usize) -> Self {
        Self { projection: self.projection.take(index) }
    }
}

/// The settings of a depth probe.
#[derive(Clone, Debug, PartialEq)]
pub struct DepthConfig {
    /// The dimensions that words are projected to.
    pub rank: usize,
}

impl ProbeConfig for DepthConfig {
    type Probes = DepthProbes;

    const TREE_MEASURE: Option<TreeMeasure> = Some(TreeMeasure::Depths);

    fn init(&self, start: &mut Start) -> DepthProbes {
        self.assemble(vec![start.first_layer(self.rank)])
    }
}

impl Layered for DepthConfig {
    fn shapes(&self, width: usize, _: usize) -> Vec<[usize; 2]> {
        vec![[self.rank, width]]
    }

    fn prefixes(&self) -> Vec<String> {
        vec!["projection.".into()]
    }

    fn assemble(&self, mut layers: Vec<LinearProbes>) -> DepthProbes {
        DepthProbes { projection: layers.remove(0) }
    }

    fn finish(&self, first: Tensor<3>, _: &[LinearProbes], _: Activate) -> Tensor<3> {
        first
    }
}

pub(super) const DEPTH: Definition = Definition {
    is_linear: false,
    torch_activation: "Identity",
    defaults: |_| ProbeSpec::of_trees(),
    architectures: |spec| listed(&spec.rank).map(|rank| DepthConfig { rank }.into()).collect(),
};

impl From<DepthConfig> for ProbeSpec {
    fn from(config: DepthConfig) -> Self {
        Self { rank: Some(List::One(config.rank)), ..Self::new(Kind::Depth) }
    }
}
