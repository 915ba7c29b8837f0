//! What every stack of probes can do.

use burn::module::Module;
use burn::tensor::Tensor;

use crate::{Sequences, Targets};

/// A stack of probes of one kind and shape.
///
/// A probe of two classes has one output, the logit of the second class. Any other has one output for each class, or
/// for each column of values.
pub trait Probes: Module {
    /// Maps `[inputs, width, rows]` activations, a column for each row, to `[probes, outputs, rows]`.
    ///
    /// The probes are shared out evenly and in order among the inputs, so with one input all of them read it.
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3>;

    /// Probe number `index`, as a stack of one with parameters of its own.
    fn take(&self, index: usize) -> Self;

    /// Maps `[rows, width]` activations to `[rows, probes, outputs]`.
    fn forward(&self, activations: Tensor<2>) -> Tensor<3> {
        self.forward_columns(activations.transpose().unsqueeze()).permute([2, 0, 1])
    }

    /// Maps sequences to `[probes, outputs, sequences]`. By default a probe reads the mean of their tokens.
    ///
    /// A kind that replaces this also sets [`crate::ProbeConfig::READS_TOKENS`].
    fn forward_sequences(&self, sequences: &Sequences) -> Tensor<3> {
        self.forward_columns(sequences.mean(sequences.pad(sequences.tokens.clone()), None))
    }

    /// Maps its outputs to each row's loss, as `[probes, 1, rows]`. A loss should not be negative.
    ///
    /// Training minimises the mean of this over the training rows, and stops by its mean over the validation rows.
    fn loss(&self, outputs: Tensor<3>, targets: &Targets) -> Tensor<3> {
        targets.loss(outputs)
    }
}
