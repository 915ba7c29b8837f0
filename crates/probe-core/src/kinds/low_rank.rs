//! The linear probe of limited rank (Hewitt and Liang 2019).

use burn::module::Module;
use burn::tensor::Tensor;

use crate::layered::{Activate, Layered};
use crate::spec::{Definition, List, ProbeSpec, defaults, listed};
use crate::{Kind, LinearProbes, ProbeConfig, Probes, Start};

/// A stack of linear probes whose weights are the product of two thin factors.
#[derive(Module, Debug)]
pub struct LowRankProbes {
    /// From the activations to `rank` numbers.
    pub down: LinearProbes,
    /// From those to the outputs.
    pub readout: LinearProbes,
}

impl Probes for LowRankProbes {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        self.readout.forward_columns(self.down.forward_columns(activations))
    }

    fn take(&self, index: usize) -> Self {
        Self { down: self.down.take(index), readout: self.readout.take(index) }
    }
}

/// The settings of a low-rank probe.
#[derive(Clone, Debug, PartialEq)]
pub struct LowRankConfig {
    /// The number of directions that it may read.
    pub rank: usize,
}

impl ProbeConfig for LowRankConfig {
    type Probes = LowRankProbes;

    fn init(&self, start: &mut Start) -> LowRankProbes {
        self.start(start)
    }

    /// The penalty is on the product of the factors, as it would be on a linear probe's weights.
    ///
    /// It covers the first factor's biases too, which the readout's own make needless.
    fn squared_norm(&self, probes: &LowRankProbes) -> Option<Tensor<1>> {
        let down = Tensor::cat(vec![probes.down.weight.val(), probes.down.bias.val().unsqueeze_dim(2)], 2);
        let whole = probes.readout.weight.val().matmul(down);
        Some((whole.clone() * whole).sum())
    }
}

impl Layered for LowRankConfig {
    fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
        vec![[self.rank, width], [outputs, self.rank]]
    }

    fn prefixes(&self) -> Vec<String> {
        vec!["down.".into(), "readout.".into()]
    }

    fn assemble(&self, mut layers: Vec<LinearProbes>) -> LowRankProbes {
        LowRankProbes { down: layers.remove(0), readout: layers.remove(0) }
    }

    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], _: Activate) -> Tensor<3> {
        rest[0].forward_columns(first)
    }
}

pub(super) const LOW_RANK: Definition = Definition {
    is_linear: true,
    torch_activation: "Identity",
    defaults: |_| ProbeSpec {
        rank: Some(List::One(4)),
        l2: Some(List::Many(defaults::PENALTIES.into())),
        weight_decay: Some(List::One(0.0)),
        // A rank that constrains nothing is fitted as a linear probe.
        tolerance: Some(defaults::TOLERANCE),
        ..ProbeSpec::network()
    },
    architectures: |spec| listed(&spec.rank).map(|rank| LowRankConfig { rank }.into()).collect(),
};

impl From<LowRankConfig> for ProbeSpec {
    fn from(config: LowRankConfig) -> Self {
        Self { rank: Some(List::One(config.rank)), ..Self::new(Kind::LowRank) }
    }
}
