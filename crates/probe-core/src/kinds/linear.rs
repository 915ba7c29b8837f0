//! The kinds that are one linear layer: logistic or ridge regression, its sparse forms, and the difference of means.

use burn::tensor::Tensor;

use crate::layered::{Activate, Layered};
use crate::spec::{Definition, List, ProbeSpec, Ranking};
use crate::{Kind, LinearProbes, ProbeConfig, Start};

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

    fn assemble(&self, mut layers: Vec<LinearProbes>) -> LinearProbes {
        layers.remove(0)
    }

    fn finish(&self, first: Tensor<3>, _: &[LinearProbes], _: Activate) -> Tensor<3> {
        first
    }
}

/// By default, features are chosen again on this many halves of the training groups.
const RESAMPLES: u64 = 10;

pub(super) const LINEAR: Definition = Definition {
    is_linear: true,
    torch_activation: "Identity",
    defaults: |given| match &given.l1 {
        None => ProbeSpec::convex(),
        Some(l1) => ProbeSpec {
            l1: Some(l1.clone()),
            l2: Some(List::Many(vec![0.0])),
            resamples: Some(RESAMPLES),
            ..ProbeSpec::convex()
        },
    },
    architectures: |_| vec![LinearConfig.into()],
};

pub(super) const MEAN_DIFFERENCE: Definition = Definition { defaults: |_| ProbeSpec::default(), ..LINEAR };

pub(super) const SPARSE: Definition = Definition {
    defaults: |_| ProbeSpec {
        k: Some(List::Many(vec![1, 2, 4, 8, 16, 32, 64, 128])),
        ranking: Some(Ranking::default()),
        resamples: Some(RESAMPLES),
        ..ProbeSpec::convex()
    },
    ..LINEAR
};

impl From<LinearConfig> for ProbeSpec {
    fn from(_: LinearConfig) -> Self {
        Self::new(Kind::Linear)
    }
}

/// The settings of a probe along the difference of class means, which has none of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct MeanDifferenceConfig;

impl From<MeanDifferenceConfig> for ProbeSpec {
    fn from(_: MeanDifferenceConfig) -> Self {
        Self::new(Kind::MeanDifference)
    }
}

/// The settings of k-sparse probes: linear probes on the first k features of a ranking.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SparseConfig {
    /// The numbers of features. Each is fitted at every penalty.
    pub k: Vec<usize>,
    /// What the features are ranked by, for each label set apart.
    pub ranking: Ranking,
}

impl SparseConfig {
    /// Ranks by the difference of means.
    pub fn new(k: impl IntoIterator<Item = usize>) -> Self {
        Self { k: k.into_iter().collect(), ranking: Ranking::default() }
    }
}

impl From<SparseConfig> for ProbeSpec {
    fn from(config: SparseConfig) -> Self {
        Self { k: Some(List::Many(config.k)), ranking: Some(config.ranking), ..Self::new(Kind::Sparse) }
    }
}
