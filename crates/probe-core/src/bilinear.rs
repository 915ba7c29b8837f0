use burn::module::Module;
use burn::tensor::Tensor;

use crate::{LinearProbes, Probes};

/// A stack of linear readouts of `(Az + a) ⊙ (Bz + b)`.
#[derive(Module, Debug)]
pub struct BilinearProbes {
    /// From the activations to `2 · rank` numbers: `Az + a`, then `Bz + b`.
    pub factors: LinearProbes,
    /// From their `rank` products to the outputs.
    pub readout: LinearProbes,
}

/// The first half of each probe's factors times the second.
pub(crate) fn products(factors: Tensor<3>) -> Tensor<3> {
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
