//! FISTA (Beck and Teboulle 2009) for a stack of linear probes under L1 penalties, with the restarts of O'Donoghue and
//! Candès (2015).
//!
//! A step runs ahead with its momentum, goes down the gradient there, and shrinks every weight towards 0. Its length is
//! one over the feature's mean square times a curvature, which each probe finds by backtracking.

use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use kernels::newton::Penalty;

use super::loss::{Evaluated, Loss, weights_of};
use super::path::{Assessment, Method};
use super::problem::Problem;
use super::stacks::{choose, dot, each, largest, read, total};
use crate::TrainError;

/// An iteration is this many steps. Each is far cheaper than the fused solver's Newton step, and gains far less.
const STEPS: usize = 10;
/// After a step that was short enough, the next assumes this share of the curvature.
const RELAXATION: f32 = 0.9;
const LEAST_CURVATURE: f32 = 1e-6;
/// A gain over the model with only intercepts counts as at least this share of the objective.
const LEAST_GAIN: f32 = 1e-2;
/// A loss that falls to 0 has no scale of its own, so it counts as at least this share of the first.
const LEAST_LOSS: f32 = 1e-4;
/// The duality gap counts the slopes of the intercepts as if those could be this far from their optimum.
const INTERCEPT_ERROR: f32 = 1e-2;

/// What the host knows of one probe.
#[derive(Clone, Copy)]
struct Lane {
    /// The loss of the model with only intercepts.
    prior_loss: f32,
    curvature: f32,
    /// The steps since the momentum was last dropped.
    age: f32,
}

pub(super) struct Fista<'a> {
    loss: Loss<'a>,
    current: Evaluated,
    previous: Tensor<3>,
    mean_squares: Tensor<3>,
    /// What 1 in each output stands for, as `[probes, outputs, 1]`. The L1 penalty is on weights in those units.
    units: Tensor<3>,
    /// The penalties on each output's standardised weights.
    l1: Tensor<3>,
    l2: Tensor<3>,
    lanes: Vec<Lane>,
}

impl<'a> Fista<'a> {
    /// Starts from the best model that has only intercepts.
    pub fn new(loss: Loss<'a>, mean_squares: Tensor<3>, problems: &[&Problem]) -> Result<Self, TrainError> {
        let device = loss.features.device;
        let (current, _) = loss.start()?;
        let outputs = problems[0].outputs();
        let spaces = problems.iter().map(|problem| problem.examples.target.space);
        let units = spaces.flat_map(|space| (0..outputs).map(|output| space.unit(output) as f32));
        let units = device.tensor(units.collect(), [problems.len(), outputs, 1]);
        let lane = |[prior_loss]: [f32; 1]| Lane { prior_loss, curvature: 1.0, age: 0.0 };
        Ok(Self {
            lanes: read(device, [current.loss.clone()])?.into_iter().map(lane).collect(),
            previous: current.point.clone(),
            l1: units.zeros_like(),
            l2: units.zeros_like(),
            units,
            mean_squares,
            current,
            loss,
        })
    }

    /// Before any step, each probe's weakest L1 penalty that leaves it without weights.
    pub fn steepest(&self) -> Result<Vec<f32>, TrainError> {
        let slopes = weights_of(&self.current.gradient).abs() * self.units.clone();
        Ok(self.loss.features.device.download(largest(slopes))?)
    }

    /// The point that minimises the penalty plus a parabola at `from` with these `curvatures`.
    fn shrink(&self, from: &Evaluated, curvatures: &Tensor<3>) -> Tensor<3> {
        let unpenalised = from.point.clone() - from.gradient.clone() / curvatures.clone();
        let weights = weights_of(&unpenalised);
        let curvatures = weights_of(curvatures);
        let sizes = relu(weights.clone().abs() - self.l1.clone() / curvatures.clone());
        let weights = sizes * weights.sign() / (self.l2.clone() / curvatures + 1.0);
        Tensor::cat(vec![unpenalised.narrow(2, 0, 1), weights], 2)
    }

    fn step(&mut self) -> Result<(), TrainError> {
        let device = self.loss.features.device;
        let point = self.current.point.clone();
        let momentum = each(device, self.lanes.iter().map(|lane| lane.age / (lane.age + 3.0)));
        let ahead = self.loss.evaluate((point.clone() - self.previous.clone()) * momentum + point.clone())?;
        let curvatures = each(device, self.lanes.iter().map(|lane| lane.curvature)) * self.mean_squares.clone();
        let trial = self.loss.evaluate(self.shrink(&ahead, &curvatures))?;

        let step = trial.point.clone() - ahead.point;
        let pull = step.clone() * curvatures;
        let measured = dot(&step, &(trial.gradient.clone() - ahead.gradient));
        let figures = [measured, dot(&step, &pull), dot(&pull, &(trial.point.clone() - point.clone()))];
        let mut accepted = Vec::new();
        for (lane, [measured, assumed, agreement]) in self.lanes.iter_mut().zip(read(device, figures)?) {
            accepted.push(measured <= assumed);
            if measured <= assumed {
                lane.curvature = (RELAXATION * lane.curvature).max(LEAST_CURVATURE);
                // Momentum that has carried a probe uphill is dropped.
                lane.age = if agreement < 0.0 { 0.0 } else { lane.age + 1.0 };
            } else {
                lane.curvature *= 2.0;
            }
        }
        self.previous = choose(device, &accepted, point, &self.previous);
        self.current = trial.or(&self.current, &accepted, device);
        Ok(())
    }
}

impl Method for Fista<'_> {
    /// The gap is a duality gap. The dual point is the residuals, shrunk until no slope exceeds `l1` (Massias et al.
    /// 2018), or with an L2 penalty left as they are.
    fn assess(&mut self, penalties: &[Penalty]) -> Result<Vec<Assessment>, TrainError> {
        let device = self.loss.features.device;
        self.l1 = each(device, penalties.iter().map(|penalty| penalty.l1 as f32)) / self.units.clone();
        self.l2 = each(device, penalties.iter().map(|penalty| penalty.l2 as f32));
        let weights = weights_of(&self.current.point);
        let slopes = weights_of(&self.current.gradient);
        // Shrinking the residuals by a share costs at most that share of the loss, and at most its square times this.
        let stiffness = match self.loss.has_classes {
            true => self.loss.mean_of(&self.current.point, |losses| losses.clamp_max(60.0).exp() - 1.0)?,
            false => self.current.loss.clone(),
        };
        let figures = [
            self.current.loss.clone(),
            stiffness,
            total(weights.clone().abs() * self.l1.clone()) + dot(&weights, &weights) * self.l2.clone() * 0.5,
            dot(&slopes, &weights),
            largest(slopes.clone().abs() / self.l1.clone()),
            total(relu(slopes.abs() - self.l1.clone()).square()),
            total(self.current.gradient.clone().narrow(2, 0, 1).abs()),
        ];
        let mut assessments = Vec::new();
        for ((lane, penalties), figures) in self.lanes.iter().zip(penalties).zip(read(device, figures)?) {
            let [loss, stiffness, penalty, along, steepest, excess, of_intercepts] = figures;
            let kept = steepest.max(1.0).recip();
            let mut gap = penalty + kept * along + ((1.0 - kept) * loss).min((1.0 - kept).powi(2) * stiffness);
            if penalties.l2 > 0.0 {
                gap = gap.min(penalty + along + excess / (2.0 * penalties.l2 as f32));
            }
            let objective = loss + penalty;
            let gain = (lane.prior_loss - objective).max(LEAST_GAIN * objective);
            let scale = gain.min(objective).max(LEAST_LOSS * lane.prior_loss);
            assessments.push(Assessment { objective, gap: gap + INTERCEPT_ERROR * of_intercepts, scale });
        }
        Ok(assessments)
    }

    fn iterate(&mut self) -> Result<(), TrainError> {
        (0..STEPS).try_for_each(|_| self.step())
    }

    fn point(&self) -> Tensor<3> {
        self.current.point.clone()
    }

    fn retain(&mut self, kept: &[usize]) {
        let indices = self.loss.features.device.indices(kept);
        for tensor in self.current.tensors().into_iter().chain([&mut self.previous, &mut self.units]) {
            tensor.inplace(|tensor| tensor.select(0, indices.clone()));
        }
        self.lanes = kept.iter().map(|&place| self.lanes[place]).collect();
        self.loss.retain(kept);
    }
}
