//! The mean loss of a stack of linear probes on the training rows, and its gradient by Burn's autodiff.
//!
//! A point is `[probes, outputs, 1 + width]`: each output's intercept, and then its weights. A solver adds the penalty
//! `l1 · Σ|weight| + l2/2 · Σ weight²`, which leaves the intercepts free.

use burn::tensor::Tensor;
use kernels::{Device, DeviceError};
use probe_core::{LinearProbes, Probes, Targets};

use super::features::Features;
use super::problem::{Labels, Problem};
use super::stacks::choose;
use crate::TrainError;
use crate::input::examples::Examples;

/// A class's share of the weight is kept this far from 0 and 1, so that its logit is finite.
const LEAST_SHARE: f32 = 1e-7;

pub(super) struct Loss<'a> {
    pub features: &'a Features<'a>,
    /// The labels of each tile. A probe's weights sum to 1 over all tiles.
    labels: Vec<Labels>,
    /// The place that each probe had when the stack was formed.
    places: Vec<usize>,
    pub has_classes: bool,
}

/// A point, with the loss there.
#[derive(Clone)]
pub(super) struct Evaluated {
    pub point: Tensor<3>,
    /// `[probes, 1, 1]`
    pub loss: Tensor<3>,
    pub gradient: Tensor<3>,
}

impl<'a> Loss<'a> {
    pub fn new(features: &'a Features<'a>, problems: &[&Problem]) -> Result<Self, TrainError> {
        let longest = features.spans().map(|span| span.len()).fold(1 + features.width, usize::max);
        features.device.allow(problems.len() * problems[0].outputs() * longest)?;
        let of_tile = |span| {
            let share = |examples: &Examples, place| examples.weight(place) / examples.train.len() as f32;
            Labels::of(features.device, problems, &Vec::from_iter(span), share)
        };
        let labels = features.spans().map(of_tile).collect();
        Ok(Self { features, labels, places: (0..problems.len()).collect(), has_classes: problems[0].classes.is_some() })
    }

    /// The best model that has only intercepts, and its loss's `[probes, outputs, 1]` curvature along each output.
    pub fn start(&self) -> Result<(Evaluated, Tensor<3>), TrainError> {
        let sums = self.labels.iter().map(|labels| labels.sum(labels.targets.tensor()));
        let means = sums.reduce(Tensor::add).expect("there is at least one training row");
        let [probes, outputs, _] = means.dims();
        let shares = means.clone().clamp(LEAST_SHARE, 1.0 - LEAST_SHARE);
        let logs = shares.clone().log();
        let intercepts = match outputs {
            _ if !self.has_classes => means,
            1 => logs - (1.0f32 - shares.clone()).log(),
            _ => logs.clone() - logs.mean_dim(1),
        };
        let curvatures = if self.has_classes { shares.clone() * (1.0f32 - shares) } else { shares.ones_like() };
        let weights = Tensor::zeros([probes, outputs, self.features.width], self.features.device.burn());
        Ok((self.evaluate(Tensor::cat(vec![intercepts, weights], 2))?, curvatures))
    }

    pub fn evaluate(&self, point: Tensor<3>) -> Result<Evaluated, TrainError> {
        let [probes, outputs, _] = point.dims();
        let mut loss = Tensor::zeros([probes, 1, 1], self.features.device.burn());
        let mut gradient = point.zeros_like();
        for (tile, labels) in self.tiles().zip(&self.labels) {
            let module = module(point.clone().autodiff());
            let of_tile = labels.sum(module.loss(module.forward_columns(tile?), &labels.targets));
            // No probe's loss depends on another's weights, so one backward pass serves them all.
            let gradients = of_tile.backward();
            let parts = module.bias.grad(&gradients).zip(module.weight.grad(&gradients));
            let (of_bias, of_weight) =
                parts.ok_or_else(|| DeviceError::failed("the backward pass gave no gradient"))?;
            gradient = gradient + Tensor::cat(vec![of_bias.unsqueeze_dim(2), of_weight], 2);
            loss = loss + of_tile.inner();
        }
        self.features.count_products(2 * probes * outputs);
        Ok(Evaluated { point, loss, gradient })
    }

    /// Each probe's mean of `term` of the rows' losses at `point`.
    pub fn mean_of(&self, point: &Tensor<3>, term: fn(Tensor<3>) -> Tensor<3>) -> Result<Tensor<3>, TrainError> {
        let module = module(point.clone());
        let mut mean = Tensor::zeros([self.places.len(), 1, 1], self.features.device.burn());
        for (tile, labels) in self.tiles().zip(&self.labels) {
            mean = mean + labels.sum(term(module.loss(module.forward_columns(tile?), &labels.targets)));
        }
        Ok(mean)
    }

    /// Keeps only the probes at the places `kept`.
    pub fn retain(&mut self, kept: &[usize]) {
        let indices = self.features.device.indices(kept);
        let kind = if self.has_classes { Targets::Classes } else { Targets::Values };
        for Labels { targets, weights } in &mut self.labels {
            *targets = kind(targets.tensor().select(0, indices.clone()));
            *weights = weights.clone().select(0, indices.clone());
        }
        self.places = kept.iter().map(|&place| self.places[place]).collect();
    }

    /// The remaining probes' part of a tensor that has one entry for each input.
    pub fn of_inputs(&self, values: Tensor<3>) -> Tensor<3> {
        let inputs = values.dims()[0];
        if inputs > self.places.len() { values.select(0, self.features.device.indices(&self.places)) } else { values }
    }

    fn tiles(&self) -> impl Iterator<Item = Result<Tensor<3>, TrainError>> {
        self.features.tiles().map(|tile| Ok(self.of_inputs(tile?)))
    }
}

/// The weights of a point or a gradient, without the intercepts.
pub(super) fn weights_of(point: &Tensor<3>) -> Tensor<3> {
    point.clone().narrow(2, 1, point.dims()[2] - 1)
}

fn module(point: Tensor<3>) -> LinearProbes {
    LinearProbes::new(weights_of(&point).detach(), point.narrow(2, 0, 1).squeeze_dim(2).detach())
}

impl Evaluated {
    /// Each probe's part of this if it is `chosen`, or else of `old`.
    pub fn or(self, old: &Self, chosen: &[bool], device: &Device) -> Self {
        let choose = |new, old| choose(device, chosen, new, old);
        Self {
            point: choose(self.point, &old.point),
            loss: choose(self.loss, &old.loss),
            gradient: choose(self.gradient, &old.gradient),
        }
    }

    pub fn tensors(&mut self) -> [&mut Tensor<3>; 3] {
        [&mut self.point, &mut self.loss, &mut self.gradient]
    }
}
