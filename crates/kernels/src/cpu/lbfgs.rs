//! Preconditioned L-BFGS for one problem. Every vector is `[outputs, width]`, and column 0 holds the intercepts.

use super::model::Model;
use crate::Matrix;
use crate::rules::{self, HISTORY, NEXT_SLOT, PAIRS, STEP};
use cpu_kernels::simd::{add_scaled, dot};

pub(crate) struct Lbfgs {
    pub width: usize,
    pub weights: Vec<f32>,
    pub direction: Vec<f32>,
    /// Where the product writes the loss's gradient after a step.
    pub new_loss_gradient: Vec<f32>,
    loss_gradient: Vec<f32>,
    pairs: [Pair; HISTORY],
}

/// Empty until its slot is first used.
#[derive(Default)]
struct Pair {
    step: Vec<f32>,
    loss_gradient_change: Vec<f32>,
}

/// The figures that the rules need about the weights and the new direction.
pub(super) struct Aim {
    pub penalty: f32,
    pub slope: f32,
    pub cautious: f32,
    pub penalty_slope: f32,
    pub penalty_curvature: f32,
}

impl Lbfgs {
    /// Zero weights, with a direction that leads to `start`.
    pub(super) fn towards(start: &Matrix) -> Self {
        let zeros = vec![0.0; start.values().len()];
        Self {
            width: start.shape()[1],
            weights: zeros.clone(),
            direction: start.values().to_vec(),
            new_loss_gradient: zeros.clone(),
            loss_gradient: zeros,
            pairs: Default::default(),
        }
    }

    /// Moves the weights as the logits have been moved, and remembers what that did to the gradient.
    #[inline(always)]
    pub(super) fn take_step(&mut self, state: &mut [f32], model: &Model) {
        let (length, pair) = (state[STEP], &mut self.pairs[state[NEXT_SLOT] as usize]);
        pair.step.clear();
        pair.step.extend(self.direction.iter().map(|value| length * value));
        pair.loss_gradient_change.clone_from(&self.new_loss_gradient);
        add_scaled(&mut pair.loss_gradient_change, -1.0, &self.loss_gradient);
        add_scaled(&mut self.weights, 1.0, &pair.step);
        std::mem::swap(&mut self.loss_gradient, &mut self.new_loss_gradient);

        let modelled = model.curvature_along(&pair.step);
        let square = penalised_dot(&pair.step, &pair.step, self.width);
        rules::remember(state, dot(&pair.step, &pair.loss_gradient_change), square, modelled);
    }

    /// Sets the direction by the two-loop recursion.
    #[inline(always)]
    pub(super) fn aim(&mut self, state: &[f32], model: &Model, l2: f32) -> Aim {
        let (width, count) = (self.width, state[PAIRS] as usize);
        let pair = |age| {
            let slot = rules::pair_slot(state, age);
            (&self.pairs[slot], rules::pair_curvature(state, slot, l2))
        };
        let mut gradient = self.loss_gradient.clone();
        add_penalised(&mut gradient, l2, &self.weights, width);
        let direction = &mut self.direction;
        direction.iter_mut().zip(&gradient).for_each(|(direction, gradient)| *direction = -gradient);

        let mut alphas = [0.0; HISTORY];
        for (age, alpha) in alphas.iter_mut().enumerate().take(count) {
            let (pair, curvature) = pair(age);
            *alpha = dot(&pair.step, direction) / curvature;
            add_scaled(direction, -*alpha, &pair.loss_gradient_change);
            add_penalised(direction, -*alpha * l2, &pair.step, width);
        }
        model.precondition(direction, state, l2, false);
        if count > 0 {
            // Scaled so that the preconditioner agrees with the newest pair.
            let (newest, curvature) = pair(0);
            let mut change = newest.loss_gradient_change.clone();
            add_penalised(&mut change, l2, &newest.step, width);
            let scale = curvature / model.inverse_square(&change, state, l2, false);
            direction.iter_mut().for_each(|value| *value *= scale);
        }
        for age in (0..count).rev() {
            let (pair, curvature) = pair(age);
            let overlap = dot(&pair.loss_gradient_change, direction) + l2 * penalised_dot(&pair.step, direction, width);
            add_scaled(direction, alphas[age] - overlap / curvature, &pair.step);
        }

        Aim {
            penalty: 0.5 * l2 * penalised_dot(&self.weights, &self.weights, width),
            slope: dot(&gradient, direction),
            cautious: model.cautious_square(&gradient, state, l2),
            penalty_slope: l2 * penalised_dot(&self.weights, direction, width),
            penalty_curvature: l2 * penalised_dot(direction, direction, width),
        }
    }
}

#[inline(always)]
pub(super) fn penalised_dot(a: &[f32], b: &[f32], width: usize) -> f32 {
    let mut sum = 0.0;
    for (a, b) in a.chunks_exact(width).zip(b.chunks_exact(width)) {
        sum += dot(&a[1..], &b[1..]);
    }
    sum
}

#[inline(always)]
pub(super) fn add_penalised(target: &mut [f32], scale: f32, source: &[f32], width: usize) {
    for (target, source) in target.chunks_exact_mut(width).zip(source.chunks_exact(width)) {
        add_scaled(&mut target[1..], scale, &source[1..]);
    }
}
