//! What a stack's outputs are held to, and the loss of every built-in probe.

use burn::tensor::Tensor;
use burn::tensor::activation::softplus;

use crate::TreeTargets;

/// The labels of some rows, as `[probes, outputs, rows]`. A row without a label has zeros, and training ignores its loss.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "one is made for a step, and never stored")]
pub enum Targets {
    /// An output has 1 in the rows of its class, and 0 in the others. A lone output stands for the second of two classes.
    Classes(Tensor<3>),
    /// An output has one column of values, standardised.
    Values(Tensor<3>),
    /// The rows are the words of sentences, and each sentence has a loss.
    Trees(TreeTargets),
}

impl Targets {
    /// The `[probes, outputs, rows]` numbers, whatever they stand for.
    pub fn tensor(&self) -> Tensor<3> {
        let (Self::Classes(tensor) | Self::Values(tensor) | Self::Trees(TreeTargets { gold: tensor, .. })) = self;
        tensor.clone()
    }

    /// The `[probes, 1, rows]` cross-entropy of logits, or half the squared error of values, summed over the columns.
    ///
    /// For trees it is [`TreeTargets::mean_error`].
    pub fn loss(&self, outputs: Tensor<3>) -> Tensor<3> {
        match self.clone() {
            Self::Trees(trees) => trees.mean_error(outputs),
            Self::Values(values) => (outputs - values).square().sum_dim(1) * 0.5,
            Self::Classes(is_second) if outputs.dims()[1] == 1 => softplus(outputs * (is_second * -2.0 + 1.0), 1.0),
            Self::Classes(is_label) => cross_entropy(outputs, is_label),
        }
    }
}

/// `ln(1 + Σ exp(rival − label))`. Unlike `log_softmax`, this keeps the digits of a row whose class is nearly certain.
fn cross_entropy(logits: Tensor<3>, is_label: Tensor<3>) -> Tensor<3> {
    let margins = logits.clone() - (logits * is_label.clone()).sum_dim(1);
    // Taking out the largest margin keeps the exponentials finite.
    let largest = margins.clone().detach().max_dim(1).clamp_min(0.0);
    let rivals = ((margins - largest.clone()).exp() * (1.0f32 - is_label)).sum_dim(1);
    (rivals + ((-largest.clone()).exp() - 1.0)).log1p() + largest
}
