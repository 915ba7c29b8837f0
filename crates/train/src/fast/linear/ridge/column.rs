//! One column of a ridge regression, on its way down its penalties.
//!
//! It solves `(XᵀX/n + l2) w = Xᵀy/n` over its labelled rows. Whoever drives it multiplies [`Column::next_vector`] by
//! XᵀX and hands back the product, so that many columns share each pass over the features.

use std::sync::Arc;

use kernels::Status;

use crate::fast::linear::rotated::Rotated;
use crate::input::target::Path;

/// The curvature along an axis is taken to be at least this share of its mean square. That allows for axes that
/// rounding has left correlated, and for rows that are missing.
const LEAST_CURVATURE: f64 = 1e-4;
/// A gap that rounding in the gradient can hide.
const GAP_FLOOR: f64 = 1e-12;
/// The share of the targets' mean square by which a closed form's objective may be off.
const OBJECTIVE_ERROR: f64 = 1e-6;
/// Conjugate gradients track their residual, which can fall where the true one cannot. They restart this often.
const MAX_RESTARTS: u32 = 8;

/// The fit at one penalty, in standardised units.
pub(super) struct Solved {
    pub weights: Vec<f32>,
    pub objective: f64,
    pub r2: f64,
    pub iterations: u32,
    pub status: Status,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The weights are the closed form at the weakest penalty, which is where that is least exact.
    ClosedForm,
    /// The true residual of the weights is wanted.
    Residual,
    /// The curvature along the direction is wanted.
    Step,
}

pub(super) struct Column<'a> {
    path: &'a Path<'a>,
    mean_squares: &'a [f32],
    /// The weights of the design's rows, unless all are 1. A row without a label has 0.
    pub row_weights: Option<Arc<[f32]>>,
    /// The sum of the rows' weights.
    count: f32,
    /// The targets' mean and mean square.
    moments: [f64; 2],
    xty: Vec<f32>,
    weights: Vec<f32>,
    residual: Vec<f32>,
    direction: Vec<f32>,
    /// The residual times its preconditioned self.
    size: f64,
    phase: Phase,
    iterations: u32,
    restarts: u32,
    pub solved: Vec<Solved>,
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// The intercept comes first, and is not penalised.
fn penalty_at(feature: usize, l2: f64) -> f32 {
    if feature == 0 { 0.0 } else { l2 as f32 }
}

impl<'a> Column<'a> {
    /// `weighted` is `wanted` times the rows' weights, and `xty` is its product with the features.
    pub fn new(
        design: &'a Rotated,
        path: &'a Path,
        row_weights: Option<Arc<[f32]>>,
        [wanted, weighted]: [&[f32]; 2],
        xty: &[f32],
    ) -> Self {
        let total = |values: &[f32]| values.iter().copied().map(f64::from).sum::<f64>();
        let count = row_weights.as_deref().map_or(wanted.len() as f64, total) as f32;
        let moments = [total(weighted), dot(weighted, wanted)].map(|sum| sum / f64::from(count));
        let xty: Vec<f32> = xty.iter().map(|sum| sum / count).collect();
        let mut column = Self {
            path,
            mean_squares: &design.features.mean_squares,
            count,
            moments,
            weights: vec![0.0; xty.len()],
            residual: xty.clone(),
            direction: Vec::new(),
            xty,
            size: 0.0,
            phase: Phase::ClosedForm,
            iterations: 0,
            restarts: 0,
            solved: Vec::new(),
            row_weights,
        };
        if design.is_exact() && column.row_weights.is_none() {
            column.weights = column.preconditioned(&column.xty, path.l2[path.l2.len() - 1]);
        } else if count > 0.0 {
            column.judge();
        }
        column
    }

    /// A column without labels has no fits.
    pub fn is_done(&self) -> bool {
        self.count == 0.0 || self.solved.len() == self.path.l2.len()
    }

    pub fn next_vector(&self) -> &[f32] {
        if self.phase == Phase::Step { &self.direction } else { &self.weights }
    }

    /// Takes XᵀX times [`Self::next_vector`].
    pub fn advance(&mut self, product: &[f32]) {
        let l2 = self.path.l2[if self.phase == Phase::ClosedForm { self.path.l2.len() - 1 } else { self.solved.len() }];
        let terms = product.iter().zip(self.next_vector()).enumerate();
        let hessian_product: Vec<f32> =
            terms.map(|(at, (sum, value))| sum / self.count + penalty_at(at, l2) * value).collect();
        if self.phase == Phase::Step {
            return self.step(&hessian_product, l2);
        }
        self.residual = self.xty.iter().zip(hessian_product).map(|(xty, product)| xty - product).collect();
        if self.phase == Phase::ClosedForm {
            if self.is_close(l2) && dot(&self.weights, &self.residual).abs() <= OBJECTIVE_ERROR * self.moments[1] {
                return self.take_closed_forms();
            }
            self.weights.fill(0.0);
            self.residual.clone_from(&self.xty);
        }
        self.judge();
    }

    fn preconditioned(&self, vector: &[f32], l2: f64) -> Vec<f32> {
        let terms = vector.iter().zip(self.mean_squares).enumerate();
        terms.map(|(at, (value, square))| value / (square + penalty_at(at, l2))).collect()
    }

    /// Whether a bound on the gap to the optimum is within the tolerance of the gain.
    fn is_close(&self, l2: f64) -> bool {
        let term = |(at, (&residual, &square)): (usize, (&f32, &f32))| {
            f64::from(residual).powi(2) / (f64::from(penalty_at(at, l2)) + LEAST_CURVATURE * f64::from(square))
        };
        let bound: f64 = self.residual.iter().zip(self.mean_squares).enumerate().map(term).sum();
        bound <= (self.path.target.grid.tolerance * dot(&self.weights, &self.xty)).max(GAP_FLOOR)
    }

    fn take_closed_forms(&mut self) {
        self.residual.fill(0.0);
        for &l2 in &self.path.l2 {
            self.weights = self.preconditioned(&self.xty, l2);
            self.finish(l2, Status::Converged);
        }
    }

    /// Given the true residual, passes every penalty whose fit has ended, and begins conjugate gradients at the next.
    fn judge(&mut self) {
        while let Some(&l2) = self.path.l2.get(self.solved.len()) {
            let status = match () {
                () if self.is_close(l2) => Status::Converged,
                () if !self.residual.iter().all(|value| value.is_finite()) => Status::Diverged,
                () if self.iterations >= self.path.target.grid.max_iterations => Status::MaxIterations,
                () if self.restarts >= MAX_RESTARTS => Status::Stalled,
                () => {
                    self.direction = self.preconditioned(&self.residual, l2);
                    self.size = dot(&self.residual, &self.direction);
                    self.restarts += 1;
                    self.phase = Phase::Step;
                    return;
                }
            };
            self.finish(l2, status);
            let change = l2 - self.path.l2.get(self.solved.len()).unwrap_or(&l2);
            for (at, (residual, weight)) in self.residual.iter_mut().zip(&self.weights).enumerate() {
                *residual += penalty_at(at, change) * weight;
            }
        }
    }

    fn step(&mut self, hessian_product: &[f32], l2: f64) {
        let curvature = dot(&self.direction, hessian_product);
        let length = if curvature > 0.0 { (self.size / curvature) as f32 } else { 0.0 };
        self.weights.iter_mut().zip(&self.direction).for_each(|(weight, change)| *weight += length * change);
        self.residual.iter_mut().zip(hessian_product).for_each(|(residual, change)| *residual -= length * change);
        self.iterations += 1;
        if length == 0.0 || self.is_close(l2) || self.iterations >= self.path.target.grid.max_iterations {
            self.phase = Phase::Residual;
            return;
        }
        let scaled = self.preconditioned(&self.residual, l2);
        let size = dot(&self.residual, &scaled);
        let carried = (size / std::mem::replace(&mut self.size, size)) as f32;
        self.direction
            .iter_mut()
            .zip(scaled)
            .for_each(|(direction, scaled)| *direction = scaled + carried * *direction);
    }

    fn finish(&mut self, l2: f64, status: Status) {
        let [mean, square] = self.moments;
        // The mean squared error and twice the penalty add up to this.
        let left = (square - dot(&self.weights, &self.xty) - dot(&self.weights, &self.residual)).max(0.0);
        let error = (left - l2 * dot(&self.weights[1..], &self.weights[1..])).max(0.0);
        let objective = 0.5 * left;
        let r2 = 1.0 - error / (square - mean * mean);
        self.solved.push(Solved { weights: self.weights.clone(), objective, r2, iterations: self.iterations, status });
        (self.iterations, self.restarts) = (0, 0);
    }
}
