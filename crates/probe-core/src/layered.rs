//! Kinds of probe that are chains of linear layers.

use burn::tensor::Tensor;

use crate::layer::LinearProbes;
use crate::{ProbeConfig, Start};

/// The activation of a hidden layer, with any dropout.
pub(crate) type Activate<'a> = &'a mut dyn FnMut(Tensor<3>) -> Tensor<3>;

pub(crate) fn hidden_prefixes(hidden: &[usize]) -> impl Iterator<Item = String> {
    (0..hidden.len()).map(|depth| format!("hidden{depth}."))
}

/// A kind that is a chain of linear layers. The fused solvers can train it, and a results folder can hold it.
pub(crate) trait Layered: ProbeConfig {
    /// Each layer's `[outputs, inputs]`.
    fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]>;

    /// What stands before `weight` and `bias` in the names of each layer's saved tensors.
    fn prefixes(&self) -> Vec<String>;

    /// The stack, without dropout, that has layers of [`Self::shapes`].
    fn assemble(&self, layers: Vec<LinearProbes>) -> Self::Probes;

    /// The forward pass after the first layer, for a trainer that computes that layer itself.
    fn finish(&self, first: Tensor<3>, rest: &[LinearProbes], activate: Activate) -> Tensor<3>;

    /// Random hidden layers, and a readout that gives the model with only intercepts.
    fn start(&self, start: &mut Start) -> Self::Probes {
        let mut shapes = self.shapes(start.width(), start.outputs());
        let [_, inputs] = shapes.pop().unwrap_or_default();
        let hidden = shapes.into_iter().enumerate().map(|(depth, [units, inputs])| match depth {
            0 => start.first_layer(units),
            _ => start.hidden_layer(inputs, units),
        });
        let mut layers: Vec<LinearProbes> = hidden.collect();
        layers.push(start.readout(inputs));
        self.assemble(layers)
    }
}
