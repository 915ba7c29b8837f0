//! What every stack of probes can do.

use burn::module::Module;
use burn::tensor::Tensor;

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
}
