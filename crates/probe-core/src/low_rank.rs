use burn::module::Module;
use burn::tensor::Tensor;

use crate::{LinearProbes, Probes};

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
