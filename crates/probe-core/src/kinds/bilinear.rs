//! The bilinear probe, which reads products of two linear functions.

use burn::module::Module;
use burn::tensor::Tensor;

use crate::layered::{Activate, Layered};
use crate::spec::{Definition, List, ProbeSpec, listed};
use crate::{Kind, LinearProbes, ProbeConfig, Probes, Start};

/// A stack of linear readouts of `(Az + a) ⊙ (Bz + b)`.
#[derive(Module, Debug)]
pub struct BilinearProbes {
    /// From the activations to `2 · rank` numbers: `Az + a`, then `Bz + b`.
    pub factors: LinearProbes,
    /// From their `rank` products to the outputs.
    pub readout: LinearProbes,
}

/// The first half of each probe's factors times the second.
fn products(factors: Tensor<3>) -> Tensor<3> {
    let rank = factors.dims()[1] / 2;
    factors.clone().narrow(1, 0, rank) * factors.narrow(1, rank, rank)
}

impl Probes for BilinearProbes {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        self.readout.forward_columns(products(self.factors.forward_columns(activations)))
    }

    fn take(&self, index: usize) -> Self {
        Self { factors: self.factors.take(index), readout: self.readout.take(index) }
    }
}

/// The settings of a bilinear probe.
#[derive(Clone, Debug, PartialEq)]
pub struct BilinearConfig {
    /// The number of products.
    pub rank: usize,
}

impl ProbeConfig for BilinearConfig {
    type Probes = BilinearProbes;

    fn init(&self, start: &mut Start) -> BilinearProbes {
        self.start(start)
    }
}

impl Layered for BilinearConfig {
    fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
        vec![[2 * self.rank, width], [outputs, self.rank]]
    }

    fn prefixes(&self) -> Vec<String> {
        vec!["factors.".into(), "readout.".into()]
    }

    fn assemble(&self, mut layers: Vec<LinearProbes>) -> BilinearProbes {
        BilinearProbes { factors: layers.remove(0), readout: layers.remove(0) }
    }

    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], _: Activate) -> Tensor<3> {
        rest[0].forward_columns(products(first))
    }
}

pub(super) const BILINEAR: Definition = Definition {
    is_linear: false,
    torch_activation: "PairProducts",
    defaults: |_| ProbeSpec { rank: Some(List::One(32)), ..ProbeSpec::network() },
    architectures: |spec| listed(&spec.rank).map(|rank| BilinearConfig { rank }.into()).collect(),
};

impl From<BilinearConfig> for ProbeSpec {
    fn from(config: BilinearConfig) -> Self {
        Self { rank: Some(List::One(config.rank)), ..Self::new(Kind::Bilinear) }
    }
}
