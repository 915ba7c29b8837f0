//! L-BFGS (Nocedal and Wright 2006, section 7.2) for a stack of linear probes under L2 penalties.
//!
//! Its first model of the Hessian is diagonal: an output's curvature times a coordinate's mean square, plus the penalty.
//! An iteration tries one step for each probe. A probe whose step was too long stays where it is, and tries a shorter
//! one next. The loss is convex, so even that step has told it something true about the curvature.

use std::collections::VecDeque;
use std::time::Instant;

use burn::tensor::Tensor;
use kernels::newton::Penalty;

use super::loss::{Evaluated, Loss};
use super::path::{Assessment, Method};
use super::stacks::{dot, each, read};
use crate::TrainError;

/// How many steps are remembered.
const HISTORY: usize = 10;
/// The error left in a fit lies where the loss is flatter than along its last step, so the stop assumes less curvature.
const CAUTION: f32 = 0.5;
/// The model's curvature stays above this share of the most that the loss can have.
const LEAST_CURVATURE: f32 = 1e-3;
/// The share of an objective that its sums in `f32` may be wrong by.
const ROUNDING: f32 = 1e-6;
const TINY: f32 = 1e-30;

/// A step, and what it did to the loss's gradient. The penalty has no part in that, so it holds along the whole path.
struct Pair {
    step: Tensor<3>,
    change: Tensor<3>,
}

/// What the host knows of one probe.
#[derive(Clone, Copy)]
struct Lane {
    /// The loss of the model with only intercepts.
    prior_loss: f32,
    objective: f32,
    /// The share of the curvature at the start that the loss had along the last step. It falls as a fit gets sure.
    kappa: f32,
    /// The share of the direction that the next step takes.
    reach: f32,
}

pub(super) struct Lbfgs<'a> {
    loss: Loss<'a>,
    current: Evaluated,
    /// The diagonal of the loss's Hessian at the start.
    curvatures: Tensor<3>,
    /// `[1, 1, 1 + width]`, with 0 for the intercept and 1 for each weight.
    is_weight: Tensor<3>,
    /// The penalty on each entry of a point, as `[probes, 1, 1 + width]`.
    l2: Tensor<3>,
    direction: Tensor<3>,
    /// The newest pair comes first.
    history: VecDeque<Pair>,
    lanes: Vec<Lane>,
    /// The meter has been told of the time until this.
    timed: Instant,
}

impl<'a> Lbfgs<'a> {
    /// Starts from the best model that has only intercepts.
    pub fn new(loss: Loss<'a>, mean_squares: Tensor<3>) -> Result<Self, TrainError> {
        let timed = Instant::now();
        let device = loss.features.device;
        let columns = 1 + loss.features.width;
        let (current, curvatures) = loss.start()?;
        let lane = |[prior_loss]: [f32; 1]| Lane { prior_loss, objective: prior_loss, kappa: 1.0, reach: 1.0 };
        let is_weight = device.tensor((0..columns).map(|column| f32::from(column > 0)).collect(), [1, 1, columns]);
        // Some of the other outputs' curvature steadies a rare class.
        let curvatures = curvatures.clone() * 0.9 + curvatures.mean_dim(1) * 0.1;
        Ok(Self {
            lanes: read(device, [current.loss.clone()])?.into_iter().map(lane).collect(),
            curvatures: curvatures * mean_squares,
            l2: is_weight.zeros_like(),
            is_weight,
            direction: current.point.zeros_like(),
            history: VecDeque::new(),
            current,
            loss,
            timed,
        })
    }

    /// Divides `vector` by a diagonal Hessian. A softmax ignores a shift of all logits, so that part is left out.
    fn divide(&self, vector: Tensor<3>, diagonal: &Tensor<3>) -> Tensor<3> {
        if !self.loss.has_classes || vector.dims()[1] == 1 {
            return vector / diagonal.clone();
        }
        let centred = |vector: Tensor<3>| vector.clone() - vector.mean_dim(1);
        centred(centred(vector) / diagonal.clone())
    }

    /// The two-loop recursion, which multiplies `vector` by the inverse of the Hessian that the history implies.
    fn solve(&self, mut vector: Tensor<3>, diagonal: &Tensor<3>) -> Tensor<3> {
        let mut corrections = Vec::new();
        for Pair { step, change } in &self.history {
            let change = step.clone() * self.l2.clone() + change.clone();
            let curvature = dot(step, &change);
            // A pair that rounding has left without curvature is passed over.
            let rho = curvature.clone().recip().mask_fill(curvature.lower_elem(TINY), 0.0);
            let alpha = dot(step, &vector) * rho.clone();
            vector = vector - change.clone() * alpha.clone();
            corrections.push((step, change, rho, alpha));
        }
        vector = self.divide(vector, diagonal);
        if let Some((_, change, rho, _)) = corrections.first() {
            // The diagonal is scaled to agree with the newest pair.
            let excess = dot(change, &self.divide(change.clone(), diagonal)) * rho.clone();
            vector = vector / excess.clone().mask_fill(excess.lower_elem(TINY), 1.0);
        }
        for (step, change, rho, alpha) in corrections.into_iter().rev() {
            let beta = dot(&change, &vector) * rho;
            vector = vector + step.clone() * (alpha - beta);
        }
        vector
    }

    fn penalty(&self, point: &Tensor<3>) -> Tensor<3> {
        dot(point, &(point.clone() * self.l2.clone())) * 0.5
    }

    /// The objective's gradient.
    fn gradient(&self, at: &Evaluated) -> Tensor<3> {
        at.point.clone() * self.l2.clone() + at.gradient.clone()
    }
}

impl Method for Lbfgs<'_> {
    /// The gap is the larger of two estimates of `gᵀH⁻¹g / 2`: one from the history, and one from a flatter diagonal.
    fn assess(&mut self, penalties: &[Penalty]) -> Result<Vec<Assessment>, TrainError> {
        let device = self.loss.features.device;
        self.l2 = each(device, penalties.iter().map(|penalty| penalty.l2 as f32)) * self.is_weight.clone();
        let curvatures = self.curvatures.clone() * each(device, self.lanes.iter().map(|lane| lane.kappa));
        let gradient = self.gradient(&self.current);
        self.direction = -self.solve(gradient.clone(), &(curvatures.clone() + self.l2.clone()));
        let cautious = dot(&gradient, &self.divide(gradient.clone(), &(curvatures * CAUTION + self.l2.clone())));

        let figures =
            [self.current.loss.clone(), self.penalty(&self.current.point), dot(&gradient, &self.direction), cautious];
        let assess = |(lane, [loss, penalty, slope, cautious]): (&mut Lane, [f32; 4])| {
            lane.objective = loss + penalty;
            // A small gain is lost in the rounding of the loss, but by strong convexity it is at least the penalty.
            let gain = ((1.0 - ROUNDING) * lane.prior_loss - lane.objective).max(penalty);
            Assessment { objective: lane.objective, gap: 0.5 * cautious.max(-slope), scale: lane.objective.min(gain) }
        };
        let figures = read(device, figures)?;
        device.meter.count_time(std::mem::replace(&mut self.timed, Instant::now()).elapsed());
        Ok(self.lanes.iter_mut().zip(figures).map(assess).collect())
    }

    fn iterate(&mut self) -> Result<(), TrainError> {
        let features = self.loss.features;
        let device = features.device;
        let step = self.direction.clone() * each(device, self.lanes.iter().map(|lane| lane.reach));
        let trial = self.loss.evaluate(self.current.point.clone() + step.clone())?;
        let change = trial.gradient.clone() - self.current.gradient.clone();
        device.meter.count_iteration(self.lanes.len() * step.dims()[1], [features.rows.len(), features.width]);

        let modelled = dot(&step, &(step.clone() * self.curvatures.clone()));
        let slope = dot(&step, &self.gradient(&trial));
        let figures = [trial.loss.clone(), self.penalty(&trial.point), slope, dot(&step, &change), modelled];
        let mut accepted = Vec::new();
        for (lane, [loss, penalty, slope, measured, modelled]) in self.lanes.iter_mut().zip(read(device, figures)?) {
            // A step that still goes downhill at its end has lowered a convex objective, even if rounding hides that.
            let is_accepted = slope <= 0.0 || loss + penalty <= (1.0 + ROUNDING) * lane.objective;
            lane.reach = if is_accepted { 1.0 } else { 0.5 * lane.reach };
            // The curvature of a cross-entropy falls at least about as fast as its value.
            let most = if self.loss.has_classes { (loss / lane.prior_loss).clamp(1e-12, 1.0) } else { 1.0 };
            if measured > TINY {
                lane.kappa = (measured / modelled).min(most).max(LEAST_CURVATURE * most);
            }
            accepted.push(is_accepted);
        }
        self.current = trial.or(&self.current, &accepted, device);
        self.history.truncate(HISTORY - 1);
        self.history.push_front(Pair { step, change });
        Ok(())
    }

    fn point(&self) -> Tensor<3> {
        self.current.point.clone()
    }

    fn retain(&mut self, kept: &[usize]) {
        let indices = self.loss.features.device.indices(kept);
        let pairs = self.history.iter_mut().flat_map(|pair| [&mut pair.step, &mut pair.change]);
        for tensor in pairs.chain(self.current.tensors()).chain([&mut self.curvatures]) {
            tensor.inplace(|tensor| tensor.select(0, indices.clone()));
        }
        self.lanes = kept.iter().map(|&place| self.lanes[place]).collect();
        self.loss.retain(kept);
    }
}
