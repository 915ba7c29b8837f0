//! One label set's weights, and the steps that take them to the optimum on their working set.

use std::collections::HashSet;
use std::ops::Range;

use rayon::prelude::*;

use super::hessian::Hessian;
use super::loss::{Labels, Loss, Point};
use super::model::Model;
use super::pass::advance;
use super::penalty::Penalty;
use crate::simd::vectorized;
use crate::{Columns, IsStopped, Matrix};

/// The most values in the Hessians of all outputs together.
const HESSIAN_VALUES: usize = 1 << 23;
/// The Hessians are taken again once the loss has changed by this share.
const STALE_SHARE: f64 = 0.15;
/// A step must give this share of the decrease that its slope promises.
const SUFFICIENT_DECREASE: f64 = 1e-2;
const MAX_HALVINGS: usize = 30;
/// The share of the objective that sums in `f32` may be wrong by.
const ROUNDING: f64 = 3e-7;
/// A fit has stalled when this many steps in a row lowered neither the objective nor the gap.
const PATIENCE: u32 = 30;
/// A gain over the intercept-only model counts as at least this share of the objective.
const LEAST_GAIN: f64 = 1e-2;
/// The fewest columns that may join an output's working set at once.
const LEAST_GROWTH: usize = 32;

/// When to stop.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The gap to the optimum, relative to the objective or to its gain over the intercepts alone if that is less.
    pub tolerance: f64,
    /// The most steps at one penalty.
    pub max_iterations: u32,
}

/// Why a fit ended.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Ending {
    Converged,
    Stalled,
    MaxIterations,
}

/// A linear probe on some columns.
pub struct Weights {
    /// The feature of each column. There is at least one, if need be with weights of 0.
    pub features: Vec<u32>,
    /// `[outputs, columns]`
    pub weight: Matrix,
    /// For the features that the columns were made from.
    pub bias: Vec<f32>,
}

/// The fit of one label set.
pub struct Solver<'a> {
    columns: &'a Columns,
    loss: Loss,
    /// The columns that each output may have weights for.
    working: Vec<Vec<u32>>,
    /// For each output in turn, its intercept and then those weights.
    variables: Vec<f64>,
    /// Of the loss, by the variables.
    gradient: Vec<f64>,
    point: Point,
    prior_loss: f64,
    model: Option<Model<'a>>,
    /// The steps since [`Self::take_iterations`].
    iterations: u32,
}

impl<'a> Solver<'a> {
    /// Starts from the best model without weights, which has these `intercepts`.
    pub fn new(columns: &'a Columns, loss: Loss, intercepts: &[f32]) -> Self {
        let working = vec![Vec::new(); intercepts.len()];
        let variables: Vec<f64> = intercepts.iter().copied().map(f64::from).collect();
        let zeros = Matrix::zeros(intercepts.len(), columns.shape()[0]);
        let (point, gradient) = advance((columns, &working), &loss, zeros, &variables);
        Self { columns, loss, working, variables, gradient, prior_loss: point.loss, point, model: None, iterations: 0 }
    }

    /// About the bytes that one keeps between its rounds, with its gradient by all of `columns`.
    pub fn bytes([rows, columns]: [usize; 2], outputs: usize) -> usize {
        rows * (12 + 20 * outputs) + 12 * outputs * columns
    }

    /// About the most further bytes that a round takes on a working set of `columns`.
    pub fn working_bytes([rows, columns]: [usize; 2], outputs: usize) -> usize {
        let hessians = (outputs * columns * columns).min(HESSIAN_VALUES) + 2048 * columns.min(HESSIAN_VALUES.isqrt());
        4 * hessians + outputs * (16 * rows + 300 * columns)
    }

    /// The loss's derivative by each output on each row. Their products with the columns are its gradient.
    pub fn residuals(&self) -> impl Iterator<Item = &[f32]> {
        self.point.residuals.rows()
    }

    /// The loss plus `penalty`.
    pub fn objective(&self, penalty: Penalty) -> f64 {
        self.point.loss + self.penalty_at(&self.variables, penalty)
    }

    /// How many rows are classified rightly.
    pub fn correct(&self) -> f64 {
        self.loss.correct(&self.point)
    }

    /// For values, the mean over the outputs of their R².
    pub fn explained(&self) -> f64 {
        self.loss.explained(&self.point)
    }

    /// The steps since this was last called.
    pub fn take_iterations(&mut self) -> u32 {
        std::mem::take(&mut self.iterations)
    }

    /// The columns that have a weight other than 0, by their largest weight.
    pub fn support(&self) -> Vec<u32> {
        let mut weights: Vec<(u32, f64)> = (0..self.working.len()).flat_map(|output| self.nonzero(output)).collect();
        weights.sort_unstable_by(|a, b| b.1.abs().total_cmp(&a.1.abs()).then(a.0.cmp(&b.0)));
        let mut seen = HashSet::new();
        weights.into_iter().map(|(column, _)| column).filter(|&column| seen.insert(column)).collect()
    }

    /// The weights of `columns`, which include the support.
    pub fn weights(&self, columns: &[u32]) -> Weights {
        let mut places: Vec<(u32, usize)> = columns.iter().copied().zip(0..).collect();
        places.sort_unstable();
        let mut features: Vec<u32> = columns.iter().map(|&column| self.columns.feature(column)).collect();
        features.resize(columns.len().max(1), 0);
        let (mut values, mut bias) = (vec![0.0; self.working.len() * features.len()], Vec::new());
        for (output, span) in self.spans().into_iter().enumerate() {
            let mut intercept = self.variables[span.start];
            for (column, weight) in self.nonzero(output) {
                let place = places[places.partition_point(|&(other, _)| other < column)].1;
                values[output * features.len() + place] = weight as f32;
                intercept += weight * f64::from(self.columns.offset(column));
            }
            bias.push(intercept as f32);
        }
        Weights { weight: Matrix::new(self.working.len(), features.len(), values), bias, features }
    }

    /// Lets every output have weights for `columns`, which begin with those that it has them for.
    pub fn widen(&mut self, columns: &[u32]) {
        let with_weights = |span: Range<usize>| {
            let weights = self.variables[span.start + 1..span.end].iter().copied().chain(std::iter::repeat(0.0));
            columns.iter().copied().zip(weights).collect()
        };
        self.work_on(self.spans().into_iter().map(with_weights).collect());
    }

    /// Steps to the optimum on the working set, under a penalty without an L1 part.
    pub fn solve(&mut self, l2: f64, limits: Limits, is_stopped: IsStopped) -> Ending {
        self.descend(Penalty { l1: 0.0, l2 }, limits, 0.0, is_stopped)
    }

    /// One round towards the optimum on all columns, given each output's `gradient` by all of them.
    ///
    /// It ends the fit if the duality gap is small enough. Otherwise the columns that most want a weight join those
    /// that have one, and the optimum on them is found. Then it needs the gradient again.
    pub fn pursue(
        &mut self,
        gradient: &[&[f32]],
        penalty: Penalty,
        limits: Limits,
        is_stopped: IsStopped,
    ) -> Option<Ending> {
        let (mut chosen, mut left_out) = (Vec::new(), 0.0);
        for (output, slopes) in gradient.iter().enumerate() {
            let mut members: Vec<(u32, f64)> = self.nonzero(output).collect();
            members.sort_unstable_by_key(|&(column, _)| column);
            let size = |column: u32| f64::from(slopes[column as usize].abs());
            let is_new = |column: &u32| members.binary_search_by_key(column, |&(column, _)| column).is_err();
            // Those that nearly want a weight often do by the end of the round.
            let near = (0..slopes.len() as u32).filter(|&column| size(column) > 0.95 * penalty.l1);
            let (mut wanting, room) = (near.filter(is_new).collect::<Vec<_>>(), members.len().max(LEAST_GROWTH));
            if wanting.len() > room {
                wanting.select_nth_unstable_by(room, |&a, &b| size(b).total_cmp(&size(a)).then(a.cmp(&b)));
                wanting[room..].sort_unstable();
                left_out += wanting.drain(room..).map(|column| penalty.excess(size(column))).sum::<f64>();
            }
            members.extend(wanting.into_iter().map(|column| (column, 0.0)));
            members.sort_unstable_by_key(|&(column, _)| column);
            chosen.push(members);
        }
        self.work_on(chosen);
        let allowed = self.allowed_gap(penalty, limits);
        let gap = self.duality_gap(penalty, left_out, allowed);
        if gap <= allowed {
            return Some(Ending::Converged);
        }
        let before = self.iterations;
        // While columns wait outside, a rough optimum serves to choose among them.
        let ending = self.descend(penalty, limits, if left_out > 0.0 { 0.02 * gap } else { 0.0 }, is_stopped);
        self.model = None;
        (ending == Ending::MaxIterations || (ending == Ending::Stalled && left_out == 0.0) || self.iterations == before)
            .then_some(ending)
    }

    /// Where each output's variables lie.
    fn spans(&self) -> Vec<Range<usize>> {
        let span =
            |next: &mut usize, columns: &Vec<u32>| Some(std::mem::replace(next, *next + 1 + columns.len())..*next);
        self.working.iter().scan(0, span).collect()
    }

    fn nonzero(&self, output: usize) -> impl Iterator<Item = (u32, f64)> {
        let weights = self.variables[self.spans()[output].clone()][1..].iter().copied();
        self.working[output].iter().copied().zip(weights).filter(|&(_, weight)| weight != 0.0)
    }

    /// The entries of `vector` that stand for weights.
    fn weights_in<'b>(&self, vector: &'b [f64]) -> impl Iterator<Item = f64> + use<'b> {
        self.spans().into_iter().flat_map(|span| vector[span.start + 1..span.end].iter().copied())
    }

    fn penalty_at(&self, variables: &[f64], penalty: Penalty) -> f64 {
        self.weights_in(variables).map(|weight| penalty.of(weight)).sum()
    }

    /// `chosen` has each output's columns with their weights, which give the same outputs as before.
    fn work_on(&mut self, chosen: Vec<Vec<(u32, f64)>>) {
        let variables = self.spans().into_iter().zip(&chosen).flat_map(|(span, members)| {
            [self.variables[span.start]].into_iter().chain(members.iter().map(|&(_, weight)| weight))
        });
        self.variables = variables.collect();
        self.working =
            chosen.into_iter().map(|members| members.into_iter().map(|(column, _)| column).collect()).collect();
        (self.point, self.gradient) = self.after(&vec![0.0; self.variables.len()]);
        self.model = None;
    }

    /// The point that `step` leads to, and the gradient there.
    fn after(&self, step: &[f64]) -> (Point, Vec<f64>) {
        advance((self.columns, &self.working), &self.loss, self.point.outputs.clone(), step)
    }

    fn fresh_model(&self) -> Model<'a> {
        let hessian = |(output, working): (usize, &Vec<u32>)| {
            let columns = working.iter().map(|&column| self.columns.column(column)).collect();
            let (residuals, room) = (self.point.residuals.row(output), HESSIAN_VALUES / self.working.len());
            vectorized(
                #[inline(always)]
                || Hessian::new(columns, self.loss.curvatures(residuals), room),
            )
        };
        Model::new(self.working.par_iter().enumerate().map(hessian).collect(), self.point.loss)
    }

    fn allowed_gap(&self, penalty: Penalty, limits: Limits) -> f64 {
        let objective = self.objective(penalty);
        let scale = (self.prior_loss - objective).clamp(LEAST_GAIN * objective, objective);
        // A loss that falls to 0, as on classes that a plane parts, has no scale of its own.
        limits.tolerance * scale.max(1e-4 * self.prior_loss)
    }

    /// The dual point is the residuals, shrunk until no slope exceeds `l1` (Massias et al. 2018), or with an L2 part
    /// left as they are. `left_out` is the sum of [`Penalty::excess`] over columns that are not in the working set.
    ///
    /// A gap above `allowed` may be understated.
    fn duality_gap(&self, penalty: Penalty, left_out: f64, allowed: f64) -> f64 {
        let slopes = || self.weights_in(&self.gradient);
        let along: f64 = slopes().zip(self.weights_in(&self.variables)).map(|(slope, weight)| slope * weight).sum();
        // The dual also wants residuals that sum to 0, and this is about what it costs that they do not quite.
        let intercepts: f64 = self.spans().iter().map(|span| self.gradient[span.start].abs()).sum();
        let penalty_term = self.penalty_at(&self.variables, penalty) + 1e-2 * intercepts * self.unit();

        let kept = (penalty.l1 / slopes().map(f64::abs).fold(0.0, f64::max)).min(1.0);
        let mut shrunk = penalty_term + kept * along;
        if shrunk <= allowed {
            shrunk += self.loss.gap(&self.point, 1.0 - kept);
        }
        let excess = left_out + slopes().map(|slope| penalty.excess(slope)).sum::<f64>();
        if penalty.l2 > 0.0 { shrunk.min(penalty_term + along + excess / (2.0 * penalty.l2)) } else { shrunk }
    }

    /// The size of an output.
    fn unit(&self) -> f64 {
        if let Labels::Values(_) = self.loss.labels { (2.0 * self.prior_loss).sqrt() } else { 1.0 }
    }

    /// Steps until the gap on the working set is within the tolerance, or is `good_enough`.
    ///
    /// Once it `is_stopped`, it ends as if its iterations had run out.
    fn descend(&mut self, penalty: Penalty, limits: Limits, good_enough: f64, is_stopped: IsStopped) -> Ending {
        let (mut least_gap, mut least_objective, mut idle) = (f64::INFINITY, f64::INFINITY, 0);
        while self.iterations < limits.max_iterations && !is_stopped() {
            let is_current = |model: &Model| {
                let is_quadratic = matches!(self.loss.labels, Labels::Values(_));
                !model.is_full() && (is_quadratic || (model.loss - self.point.loss).abs() < STALE_SHARE * model.loss)
            };
            let kept = self.model.take().filter(is_current);
            let (is_fresh, mut model) = (kept.is_none(), kept.unwrap_or_else(|| self.fresh_model()));
            let mut direction = model.direction(&self.variables, &self.gradient, penalty);
            if penalty.l1 == 0.0 {
                self.centre_softmax(&mut direction);
            }
            let ahead: Vec<f64> =
                self.variables.iter().zip(&direction).map(|(variable, step)| variable + step).collect();
            let promised = self.penalty_at(&self.variables, penalty)
                - self.penalty_at(&ahead, penalty)
                - self.gradient.iter().zip(&direction).map(|(slope, step)| slope * step).sum::<f64>();
            // The model knows least about how the classes of a softmax interact, so there the estimate needs a margin.
            let margin = if self.working.len() > 1 { 8.0 } else { 2.0 };
            if penalty.l1 == 0.0 && margin * promised <= self.allowed_gap(penalty, limits) {
                // A rare feature's curvature can vanish while the loss hardly changes, which an old model misses.
                if !is_fresh && !self.columns.is_dense() {
                    continue;
                }
                self.model = Some(model);
                return Ending::Converged;
            }

            self.iterations += 1;
            let earlier = self.gradient.clone();
            let Some(size) = self.search(&direction, promised, penalty) else {
                if is_fresh {
                    return Ending::Stalled;
                }
                continue;
            };
            // A short step shows that the Hessians no longer hold.
            if size > 0.3 || is_fresh {
                let step: Vec<f64> = direction.iter().map(|step| size * step).collect();
                model.learn(&step, &self.gradient.iter().zip(earlier).map(|(new, old)| new - old).collect::<Vec<_>>());
                self.model = Some(model);
            }

            let (objective, mut gap) = (self.objective(penalty), promised);
            if penalty.l1 > 0.0 {
                // Half, since the columns outside the working set may add a little.
                let allowed = (0.5 * self.allowed_gap(penalty, limits)).max(good_enough);
                gap = self.duality_gap(penalty, 0.0, allowed);
                if gap <= allowed {
                    return Ending::Converged;
                }
            }
            let has_gained = gap < 0.9 * least_gap || objective < least_objective * (1.0 - ROUNDING);
            idle = if has_gained { 0 } else { idle + 1 };
            if idle == PATIENCE {
                return Ending::Stalled;
            }
            (least_gap, least_objective) = (least_gap.min(gap), least_objective.min(objective));
        }
        Ending::MaxIterations
    }

    /// A softmax ignores what all outputs have in common, so under an L2 penalty that is best left at 0.
    fn centre_softmax(&self, direction: &mut [f64]) {
        let (outputs, stride) = (self.working.len(), 1 + self.working[0].len());
        if outputs > 1 && matches!(self.loss.labels, Labels::Classes(_)) {
            for place in 0..stride {
                let mean = direction[place..].iter().step_by(stride).sum::<f64>() / outputs as f64;
                direction[place..].iter_mut().step_by(stride).for_each(|step| *step -= mean);
            }
        }
    }

    /// Moves along `direction`, halving the step until the objective falls enough, and returns its size.
    fn search(&mut self, direction: &[f64], promised: f64, penalty: Penalty) -> Option<f64> {
        let before = self.objective(penalty);
        for size in std::iter::successors(Some(1.0), |size| Some(size / 2.0)).take(MAX_HALVINGS) {
            let step: Vec<f64> = direction.iter().map(|step| size * step).collect();
            let (point, gradient) = self.after(&step);
            let moved: Vec<f64> = self.variables.iter().zip(step).map(|(variable, step)| variable + step).collect();
            let after = point.loss + self.penalty_at(&moved, penalty);
            if after <= before * (1.0 + ROUNDING) - SUFFICIENT_DECREASE * size * promised {
                (self.variables, self.point, self.gradient) = (moved, point, gradient);
                return Some(size);
            }
        }
        None
    }
}
