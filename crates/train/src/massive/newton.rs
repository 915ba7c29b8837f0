//! Newton's method, with the massive rows' chances as the dual variables of an interior-point method (as in Saunders'
//! PDCO; Chen, Donoho and Saunders 2001).
//!
//! A massive row's loss is nearly a hinge: flat on one side and a wall on the other. Plain Newton steps would meet the
//! walls one by one, and could not tell that one may be left. Here a barrier rounds them all, and is lowered step by
//! step. Positive dual chances also bound the gap, whatever the rows' size.

use kernels::Status;
use kernels::algebra::Mat;
use kernels::newton::Limits;

use super::loss::Loss;
use super::metric::Metric;
use super::objective::{Objective, Predicted};
use super::spread::Spread;
use super::step::{Hessian, Step, centred};
use crate::{TrainError, Workspace};

/// About what a solve takes for each output on each row, unless it goes by tiles.
pub(super) const BYTES_PER_OUTPUT: usize = 6 * size_of::<f64>();
/// A solve that takes more steps than this has stalled.
const MAX_STEPS: u32 = 200;
/// The barrier's part of the gap starts at this many objectives, and ends at this share of the allowed gap.
const FIRST_BARRIER: f64 = 30.0;
const LAST_BARRIER: f64 = 0.1;
/// A step goes at most this share of the way to where a dual variable would be 0.
const REACH: f64 = 0.95;
const MAX_HALVINGS: usize = 30;
/// A gap that rounding in the gradient can hide.
const GAP_FLOOR: f64 = 1e-12;

pub(super) struct Solved {
    pub point: Mat,
    pub steps: u32,
    pub status: Status,
    /// The gap that the tolerance allows there.
    pub allowed_gap: f64,
}

impl Objective<'_> {
    /// Goes on from `start`, or from the `prior` model of only intercepts if that is better.
    pub fn minimise(
        &self,
        workspace: Workspace,
        spread: &Spread,
        [start, prior]: [Mat; 2],
        limits: Limits,
    ) -> Result<Solved, TrainError> {
        let Self { ordinary, massive, .. } = self;
        let prior_loss = self.value(workspace, &prior)?;
        let mut point = centred(if self.value(workspace, &start)? <= prior_loss { start } else { prior });
        let total = self.ordinary_sum(workspace, |tile| {
            let curvatures = tile.curvatures(&tile.predictions_at(&point));
            (0..curvatures.ncols()).flat_map(|row| curvatures.column(row)).sum::<f64>()
        })?;
        let metric = Metric::new(workspace, spread, massive, (total / point.ncols() as f64).max(1e-9), self.l2)?;

        let mut kept_duals = None;
        let mut has_raised_barrier = false;
        let mut steps = 0;
        loop {
            let massive_logs = massive.logs(massive.outputs(&point));
            let penalty = self.penalty(&point);
            let objective = self.value(workspace, &point)?;
            let allowed_gap = (limits.tolerance * objective.min(penalty.max(prior_loss - objective))).max(GAP_FLOOR);
            // The first step is nearly Newton's own, which is enough if the fit was right or nearly so.
            let last_barrier = LAST_BARRIER * allowed_gap;
            let duals = kept_duals.get_or_insert_with(|| Duals::new(massive, &massive_logs, last_barrier));

            let predicted = Predicted::new(workspace, ordinary, &point)?;
            let shares = duals.shares();
            let mut gradient = predicted.gradient(workspace, |tile, predictions| tile.residuals(predictions))?;
            gradient += massive.gradient(&massive.residuals(&duals.aimed(&shares, &massive_logs)));
            gradient += self.penalty_gradient(&point);
            let hessian = Hessian { objective: self, metric: &metric, ordinary: &predicted, massive: &shares };
            let step = hessian.solve(workspace, &gradient, allowed_gap)?;
            let mut logs_ahead = massive.outputs(&step.change);
            logs_ahead.add_scaled(1.0, &massive_logs);
            let aimed = duals.aimed(&shares, &logs_ahead);

            let gap = duals.gap(&aimed, &massive_logs) + 0.5 * (step.curvature + step.unsolved);
            let status = match () {
                () if gap <= 0.5 * allowed_gap => Some(Status::Converged),
                () if steps >= limits.max_iterations => Some(Status::MaxIterations),
                () if steps >= MAX_STEPS || !step.curvature.is_finite() => Some(Status::Stalled),
                () => None,
            };
            if let Some(status) = status {
                return Ok(Solved { point, steps, status, allowed_gap });
            }

            let reach = duals.reach(&aimed);
            if reach < 0.5 && !has_raised_barrier {
                *duals = Duals::new(massive, &massive_logs, FIRST_BARRIER * objective);
                has_raised_barrier = true;
                continue;
            }
            let length = self.step_length(workspace, &point, &step, reach)?;
            point.add_scaled(length, &step.change);
            duals.advance(&aimed, length, last_barrier);
            steps += 1;
        }
    }

    /// Halves `reach` until the ordinary rows' slope along `step` rises little more than its curvature foretold.
    fn step_length(&self, workspace: Workspace, point: &Mat, step: &Step, reach: f64) -> Result<f64, TrainError> {
        let mut length = reach;
        for _ in 0..MAX_HALVINGS {
            let rise = self.ordinary_sum(workspace, |tile| {
                let changes = tile.part.outputs(&step.change);
                let slope = |outputs: Mat| tile.weighted(&tile.predictions(&tile.logs(outputs))).dot(&changes);
                let outputs = tile.outputs(point);
                let mut ahead = outputs.clone();
                ahead.add_scaled(length, &tile.listed_in_full(changes.clone()));
                slope(ahead) - slope(outputs)
            })?;
            if rise <= 1.5 * step.curvature {
                return Ok(length);
            }
            length *= 0.5;
        }
        Ok(0.0)
    }
}

/// The massive rows' dual variables. At the barrier's optimum, a chance's logarithm less its slack is its logit but for a
/// shift, and its product with the slack is the barrier. A squared error has no walls, so its dual is the prediction.
struct Duals<'a> {
    loss: &'a Loss<'a>,
    chances: Mat,
    slacks: Mat,
    barrier: f64,
    /// The barrier adds this many times itself to the gap.
    mass: f64,
}

impl<'a> Duals<'a> {
    /// About those of the barrier that adds `gap`.
    fn new(loss: &'a Loss, logs: &Mat, gap: f64) -> Self {
        let mass = (loss.classes as f64 * loss.weights.iter().sum::<f64>()).max(1e-12);
        let barrier = gap / mass;
        let mut chances = logs.clone();
        for row in 0..logs.ncols() {
            let chances = chances.column_mut(row);
            chances.iter_mut().for_each(|log| *log = libm::exp(log.min(0.0)) + barrier / (1.0 + log.abs()));
            let total: f64 = chances.iter().sum();
            chances.iter_mut().for_each(|chance| *chance /= total);
        }
        let slacks = Mat::from_fn(logs.nrows(), logs.ncols(), |class, row| barrier / chances[(class, row)]);
        Self { loss, chances, slacks, barrier, mass }
    }

    /// Each class on each row that has a weight and walls.
    fn places(&self) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        let loss = self.loss;
        let rows = (0..loss.weights.len()).filter(move |&row| loss.classes > 1 && loss.weights[row] > 0.0);
        rows.flat_map(move |row| (0..loss.classes).map(move |class| (class, row)))
    }

    /// The classes' shares of each row's curvature.
    fn shares(&self) -> Mat {
        let share = |class, row| self.chances[(class, row)] / (1.0 + self.slacks[(class, row)]);
        Mat::from_fn(self.chances.nrows(), self.chances.ncols(), share)
    }

    /// The chances that Newton's step leads to, if it leads to these logits.
    fn aimed(&self, shares: &Mat, logits: &Mat) -> Mat {
        if self.loss.classes == 1 {
            return logits.clone();
        }
        let misfits = Mat::from_fn(logits.nrows(), logits.ncols(), |class, row| {
            let chance = self.chances[(class, row)];
            logits[(class, row)] - libm::log(chance) + self.barrier / chance
        });
        let mut aimed = self.loss.response(shares, misfits);
        aimed.add_scaled(1.0, &self.chances);
        aimed
    }

    /// The massive rows' part of the duality gap between the `aimed` chances and the fit's own `logs`.
    fn gap(&self, aimed: &Mat, logs: &Mat) -> f64 {
        if self.loss.classes == 1 {
            let errors = aimed - logs.clone();
            return 0.5 * self.loss.weighted(&errors).dot(&errors);
        }
        let term = |place: (usize, usize)| match aimed[place] {
            chance if chance > 0.0 => self.loss.weights[place.1] * chance * (libm::log(chance) - logs[place]),
            _ => f64::INFINITY,
        };
        self.places().map(term).sum()
    }

    /// The slack that goes with an `aimed` chance.
    fn aimed_slack(&self, aimed: &Mat, place: (usize, usize)) -> f64 {
        let chance = self.chances[place];
        (self.barrier - self.slacks[place] * (aimed[place] - chance)) / chance
    }

    /// The share of the way to `aimed` that keeps every variable positive.
    fn reach(&self, aimed: &Mat) -> f64 {
        let fall = |place| {
            let slack_share = self.aimed_slack(aimed, place) / self.slacks[place];
            1.0 - slack_share.min(aimed[place] / self.chances[place])
        };
        REACH / self.places().map(fall).fold(REACH, f64::max)
    }

    /// Goes `length` of the way to `aimed`. The longer that is, the lower the barrier falls, until it adds `least_gap`.
    fn advance(&mut self, aimed: &Mat, length: f64, least_gap: f64) {
        let mut gap = 0.0;
        for place in self.places() {
            self.slacks[place] += length * (self.aimed_slack(aimed, place) - self.slacks[place]);
            self.chances[place] += length * (aimed[place] - self.chances[place]);
            gap += self.loss.weights[place.1] * self.chances[place] * self.slacks[place];
        }
        self.barrier = (gap * (1.0 - length).powi(2).max(0.1)).max(least_gap) / self.mass;
    }
}
