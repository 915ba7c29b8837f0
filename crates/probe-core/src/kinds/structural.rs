//! The structural probe, which reads the distances in a sentence's tree (Hewitt and Manning 2019).

use burn::module::Module;
use burn::tensor::Tensor;

use crate::layered::{Activate, Layered};
use crate::spec::{Definition, List, ProbeSpec, listed};
use crate::{Kind, LinearProbes, ProbeConfig, Probes, Start, Targets, TreeMeasure};

/// A stack of probes that take `‖B(h − h′)‖²` for the number of edges between two words.
#[derive(Module, Debug)]
pub struct StructuralProbes {
    /// From a word's activations `h` to its point `Bh`. The bias only takes away the mean, and is not trained.
    pub projection: LinearProbes,
}

impl Probes for StructuralProbes {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        self.projection.forward_columns(activations)
    }

    /// Each sentence's mean absolute error over its pairs of words.
    fn loss(&self, points: Tensor<3>, targets: &Targets) -> Tensor<3> {
        let Targets::Trees(trees) = targets else { return targets.loss(points) };
        let points = trees.by_sentence(points).swap_dims(1, 2);
        let squares = points.clone().square().sum_dim(2);
        let products = points.clone().swap_dims(2, 3).matmul(points);
        let distances = squares.clone().swap_dims(2, 3) + squares - products * 2.0;
        trees.mean_error(distances.flatten(2, 3))
    }

    fn take(&self, index: usize) -> Self {
        Self { projection: self.projection.take(index) }
    }
}

/// The settings of a structural probe.
#[derive(Clone, Debug, PartialEq)]
pub struct StructuralConfig {
    /// The dimensions that words are projected to.
    pub rank: usize,
}

impl ProbeConfig for StructuralConfig {
    type Probes = StructuralProbes;

    const TREE_MEASURE: Option<TreeMeasure> = Some(TreeMeasure::Distances);

    fn init(&self, start: &mut Start) -> StructuralProbes {
        self.assemble(vec![start.first_layer(self.rank)])
    }
}

impl Layered for StructuralConfig {
    fn shapes(&self, width: usize, _: usize) -> Vec<[usize; 2]> {
        vec![[self.rank, width]]
    }

    fn prefixes(&self) -> Vec<String> {
        vec!["projection.".into()]
    }

    fn assemble(&self, mut layers: Vec<LinearProbes>) -> StructuralProbes {
        StructuralProbes { projection: layers.remove(0) }
    }

    fn finish(&self, first: Tensor<3>, _: &[LinearProbes], _: Activate) -> Tensor<3> {
        first
    }
}

pub(super) const STRUCTURAL: Definition = Definition {
    is_linear: false,
    torch_activation: "Identity",
    defaults: |_| ProbeSpec::of_trees(),
    architectures: |spec| listed(&spec.rank).map(|rank| StructuralConfig { rank }.into()).collect(),
};

impl From<StructuralConfig> for ProbeSpec {
    fn from(config: StructuralConfig) -> Self {
        Self { rank: Some(List::One(config.rank)), ..Self::new(Kind::Structural) }
    }
}
