//! What makes a kind of probe trainable.

use burn::module::{Module, ModuleVisitor, Param};
use burn::tensor::Tensor;

use crate::{Probes, Start, TreeMeasure};

/// The settings of a kind of probe. Implement it to train a module of your own.
///
/// A parameter's first axis must number the probes. One with three axes or more is a weight, which is penalised and
/// decays. One with fewer is a bias, which does neither.
pub trait ProbeConfig {
    /// The module.
    type Probes: Probes;

    /// Whether training gives it every token of a sequence, through [`Probes::forward_sequences`].
    const READS_TOKENS: bool = false;

    /// What it predicts of a sentence's tree, if it is a probe of trees. Only a study trains such a kind.
    const TREE_MEASURE: Option<TreeMeasure> = None;

    /// A stack that is ready for training.
    fn init(&self, start: &mut Start) -> Self::Probes;

    /// What `l2 / 2` multiplies in the objective, summed over the stack.
    fn squared_norm(&self, probes: &Self::Probes) -> Option<Tensor<1>> {
        let mut squares = Squares(None);
        probes.visit(&mut squares);
        squares.0
    }
}

struct Squares(Option<Tensor<1>>);

impl ModuleVisitor for Squares {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if D >= 3 {
            let squares = param.val().square().sum();
            self.0 = Some(self.0.take().map_or(squares.clone(), |others| others + squares));
        }
    }
}
