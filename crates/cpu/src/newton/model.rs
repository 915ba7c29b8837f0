//! A quadratic model of the loss, and the weights that minimise it plus the penalty.
//!
//! Vectors have an entry for each variable: for each output in turn, its intercept and then its weights.

use super::hessian::Hessian;
use super::penalty::Penalty;
use crate::simd::{add_scaled, dot, vectorized};

/// The most BFGS updates. Each adds one outer product and subtracts another.
const UPDATES: usize = 24;
/// The most sweeps over the variables, and the share of all progress below which a sweep is the last.
const EXPLICIT_SWEEPS: (usize, f64) = (300, 1e-5);
const IMPLICIT_SWEEPS: (usize, f64) = (30, 2e-3);
/// Under an L1 penalty the duality gap ends a fit, and not the model's minimum, so that may be as rough as this.
const ROUGH_SHARE: f64 = 1e-3;

/// One variable's entries in the vectors of those outer products, the added ones first.
type Factors = [f32; 2 * UPDATES];

pub(super) struct Model<'a> {
    hessians: Vec<Hessian<'a>>,
    factors: Vec<Factors>,
    updates: usize,
    /// What the updates add to each entry of the diagonal.
    corrections: Vec<f64>,
    /// The loss where the Hessians were taken.
    pub loss: f64,
}

#[inline(always)]
fn signed(mut factors: Factors) -> Factors {
    factors[UPDATES..].iter_mut().for_each(|factor| *factor = -*factor);
    factors
}

fn inner(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl<'a> Model<'a> {
    /// `hessians` has one for each output.
    pub fn new(hessians: Vec<Hessian<'a>>, loss: f64) -> Self {
        let variables = hessians.iter().map(|hessian| 1 + hessian.means.len()).sum();
        let factors = vec![[0.0; 2 * UPDATES]; variables];
        Self { hessians, factors, updates: 0, corrections: vec![0.0; variables], loss }
    }

    pub fn is_full(&self) -> bool {
        self.updates == UPDATES
    }

    /// Applies `change(variables, means)` to each output's part of `vector`.
    fn by_output(&self, vector: &[f64], change: impl Fn(&mut f64, &mut [f64], &[f64])) -> Vec<f64> {
        let mut changed = vector.to_vec();
        let mut rest = &mut changed[..];
        for hessian in &self.hessians {
            if let Some([intercept, weights @ ..]) = rest.split_off_mut(..1 + hessian.means.len()) {
                change(intercept, weights, &hessian.means);
            }
        }
        changed
    }

    /// A gradient by the variables of the centred columns.
    fn centred_gradient(&self, gradient: &[f64]) -> Vec<f64> {
        self.by_output(gradient, |intercept, slopes, means| {
            slopes.iter_mut().zip(means).for_each(|(slope, mean)| *slope -= mean * *intercept);
        })
    }

    /// A move in those variables, or with a `sign` of −1 the reverse.
    fn centred_move(&self, step: &[f64], sign: f64) -> Vec<f64> {
        self.by_output(step, |intercept, weights, means| {
            *intercept += sign * weights.iter().zip(means).map(|(weight, mean)| weight * mean).sum::<f64>();
        })
    }

    /// The move from `variables` to the model's minimum.
    pub fn direction(&mut self, variables: &[f64], gradient: &[f64], penalty: Penalty) -> Vec<f64> {
        let gradient = self.centred_gradient(gradient);
        let moves = match penalty.l1 > 0.0 {
            true => self.coordinate_descent(variables, &gradient, penalty),
            false => self.conjugate_gradients(variables, &gradient, penalty.l2),
        };
        self.centred_move(&moves, -1.0)
    }

    fn sweep_limits(&self) -> (usize, f64) {
        if self.hessians.iter().all(Hessian::is_explicit) { EXPLICIT_SWEEPS } else { IMPLICIT_SWEEPS }
    }

    /// With the Hessians' diagonals as the preconditioner.
    fn conjugate_gradients(&mut self, variables: &[f64], gradient: &[f64], l2: f64) -> Vec<f64> {
        let (mut penalties, mut inverses) = (Vec::new(), Vec::new());
        for hessian in &self.hessians {
            for (diagonal, l2) in
                [(hessian.total, 0.0)].into_iter().chain(hessian.diagonal.iter().map(|&entry| (entry, l2)))
            {
                penalties.push(l2);
                inverses.push(if diagonal > 0.0 { (diagonal + l2).recip() } else { 0.0 });
            }
        }
        let (count, (sweeps, least_share)) = (variables.len(), self.sweep_limits());
        let mut residual: Vec<f64> = (0..count).map(|at| -gradient[at] - penalties[at] * variables[at]).collect();
        let (mut moves, mut search) = (vec![0.0; count], vec![0.0; count]);
        let (mut last_size, mut progress) = (f64::INFINITY, 0.0);
        for _ in 0..sweeps {
            let size: f64 = residual.iter().zip(&inverses).map(|(entry, inverse)| entry * entry * inverse).sum();
            for ((search, residual), inverse) in search.iter_mut().zip(&residual).zip(&inverses) {
                *search = residual * inverse + size / last_size * *search;
            }
            let mut product = self.product(&search);
            product.iter_mut().zip(&search).zip(&penalties).for_each(|((entry, search), l2)| *entry += l2 * search);
            let length = size / inner(&search, &product);
            if !length.is_finite() || length <= 0.0 {
                break;
            }
            moves.iter_mut().zip(&search).for_each(|(moved, search)| *moved += length * search);
            residual.iter_mut().zip(product).for_each(|(entry, product)| *entry -= length * product);
            (last_size, progress) = (size, progress + length * size);
            if length * size <= least_share * progress {
                break;
            }
        }
        moves
    }

    fn coordinate_descent(&mut self, variables: &[f64], gradient: &[f64], penalty: Penalty) -> Vec<f64> {
        let (mut proposed, (sweeps, least_share)) = (variables.to_vec(), self.sweep_limits());
        self.hessians.iter_mut().for_each(Hessian::reset);
        let (mut projections, mut progress): (Factors, _) = ([0.0; 2 * UPDATES], 0.0);
        vectorized(
            #[inline(always)]
            || {
                for _ in 0..sweeps {
                    let (mut at, before) = (0, progress);
                    for hessian in &mut self.hessians {
                        for place in 0..=hessian.means.len() {
                            let (diagonal, slope, penalty) = match place.checked_sub(1) {
                                Some(place) => (hessian.diagonal[place], hessian.slope(place), penalty),
                                None => {
                                    let slope = hessian.total * (proposed[at] - variables[at]);
                                    (hessian.total, slope, Penalty { l1: 0.0, l2: 0.0 })
                                }
                            };
                            let learnt = if self.updates > 0 { dot(&self.factors[at], &projections) } else { 0.0 };
                            let curvature = (diagonal + self.corrections[at]).max(1e-3 * diagonal);
                            let best =
                                penalty.minimum(proposed[at], gradient[at] + slope + f64::from(learnt), curvature);
                            let change = best - proposed[at];
                            if change != 0.0 && diagonal > 0.0 {
                                proposed[at] = best;
                                progress += (curvature + penalty.l2) * change * change;
                                if place > 0 {
                                    hessian.advance(place - 1, change);
                                }
                                add_scaled(&mut projections, change as f32, &signed(self.factors[at]));
                            }
                            at += 1;
                        }
                    }
                    if progress - before <= least_share.max(ROUGH_SHARE) * progress {
                        break;
                    }
                }
            },
        );
        proposed.iter().zip(variables).map(|(new, old)| new - old).collect()
    }

    /// The model's matrix times a `step` in the centred variables.
    fn product(&mut self, step: &[f64]) -> Vec<f64> {
        let (mut expected, mut projections): (_, Factors) = (Vec::with_capacity(step.len()), [0.0; 2 * UPDATES]);
        vectorized(
            #[inline(always)]
            || {
                for hessian in &mut self.hessians {
                    let output_step = &step[expected.len()..][..1 + hessian.means.len()];
                    hessian.reset();
                    for (place, &change) in output_step[1..].iter().enumerate().filter(|(_, change)| **change != 0.0) {
                        hessian.advance(place, change);
                    }
                    expected.push(hessian.total * output_step[0]);
                    for place in 0..output_step.len() - 1 {
                        expected.push(hessian.slope(place));
                    }
                }
                for (&factors, &step) in self.factors.iter().zip(step) {
                    add_scaled(&mut projections, step as f32, &signed(factors));
                }
                for (expected, factors) in expected.iter_mut().zip(&self.factors) {
                    *expected += f64::from(dot(factors, &projections));
                }
            },
        );
        expected
    }

    /// The BFGS update for a `step` that changed the gradient by `change`.
    pub fn learn(&mut self, step: &[f64], change: &[f64]) {
        let (step, change) = (self.centred_move(step, 1.0), self.centred_gradient(change));
        let expected = self.product(&step);
        let (found, modelled) = (inner(&change, &step), inner(&expected, &step));
        if modelled > 0.0 && found > 1e-3 * modelled {
            let roots = [found.sqrt(), modelled.sqrt()];
            for (at, (factors, correction)) in self.factors.iter_mut().zip(&mut self.corrections).enumerate() {
                let (added, removed) = (change[at] / roots[0], expected[at] / roots[1]);
                (factors[self.updates], factors[UPDATES + self.updates]) = (added as f32, removed as f32);
                *correction += added * added - removed * removed;
            }
        }
        self.updates += 1;
    }
}
