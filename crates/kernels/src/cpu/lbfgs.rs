//! Preconditioned L-BFGS for one problem. Every vector is `[outputs, width]`, and column 0 holds the intercepts.

use crate::rules::{self, CAUTION, HISTORY, NEXT_SLOT, PAIRS, STEP};
use crate::{Basis, Features, Matrix};
use cpu_kernels::simd::{add_scaled, dot};

/// What a sketch leaves can hide directions with no curvature but the penalty's. There the stop assumes at most this
/// many times the penalty's, so that the gap is at most this many tolerances, unless that would flatten the model by more.
const HIDDEN_FACTOR: f32 = 10.0;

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

/// What the preconditioner is made from.
#[derive(Clone, Copy)]
pub(super) struct Model<'a> {
    /// Each output's mean p(1 − p).
    curvatures: &'a [f32],
    mean_squares: &'a [f32],
    /// How many of the first coordinates a sketch has left correlated.
    unresolved: usize,
    /// For each output, where its curvature is taken to lie, with 0 for the intercept. If empty, that is the origin.
    centres: &'a [f32],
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
    pub(super) fn take_step(&mut self, state: &mut [f32], model: Model) {
        let (length, pair) = (state[STEP], &mut self.pairs[state[NEXT_SLOT] as usize]);
        pair.step.clear();
        pair.step.extend(self.direction.iter().map(|value| length * value));
        pair.loss_gradient_change.clone_from(&self.new_loss_gradient);
        add_scaled(&mut pair.loss_gradient_change, -1.0, &self.loss_gradient);
        add_scaled(&mut self.weights, 1.0, &pair.step);
        std::mem::swap(&mut self.loss_gradient, &mut self.new_loss_gradient);

        let (mut modelled, mut squares) = (0.0, vec![0.0; self.width]);
        for (output, (step, curvature)) in pair.step.chunks_exact(self.width).zip(model.curvatures).enumerate() {
            squares.iter_mut().zip(step).for_each(|(square, step)| *square = step * step);
            if let Some(centre) = model.centre(output) {
                let at_centre = step[0] + dot(step, centre);
                squares[0] = at_centre * at_centre;
            }
            modelled += curvature * dot(&squares, model.mean_squares);
        }
        let square = penalised_dot(&pair.step, &pair.step, self.width);
        rules::remember(state, dot(&pair.step, &pair.loss_gradient_change), square, modelled);
    }

    /// Sets the direction by the two-loop recursion.
    #[inline(always)]
    pub(super) fn aim(&mut self, state: &[f32], model: Model, l2: f32) -> Aim {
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

impl<'a> Model<'a> {
    pub fn new(curvatures: &'a [f32], features: &'a Features) -> Self {
        let unresolved = features.basis.as_ref().map_or(0, Basis::unresolved);
        Self { curvatures, mean_squares: &features.mean_squares, unresolved, centres: &[] }
    }

    /// The same model about each output's own centre, for directions. The stop takes no notice of those.
    pub fn about(self, centres: &'a [f32]) -> Self {
        Self { centres, ..self }
    }

    #[inline(always)]
    fn centre(self, output: usize) -> Option<&'a [f32]> {
        self.centres.chunks_exact(self.mean_squares.len()).nth(output)
    }

    /// The estimate of `gᵀH⁻¹g` that a fit must pass to stop.
    #[inline(always)]
    pub fn cautious_square(self, gradient: &[f32], state: &[f32], l2: f32) -> f32 {
        self.inverse_square(gradient, state, l2, true)
    }

    /// Divides `vector` by the modelled Hessian, or by the flatter one that the stop assumes.
    ///
    /// Softmax ignores a shift of all logits and the optimum has none, so that part is removed before and after.
    #[inline(always)]
    fn precondition(self, vector: &mut [f32], state: &[f32], l2: f32, is_cautious: bool) {
        let width = self.mean_squares.len();
        let mean = self.curvatures.iter().sum::<f32>() / self.curvatures.len() as f32;
        centre(vector, width);
        for (output, (row, &of_output)) in vector.chunks_exact_mut(width).zip(self.curvatures).enumerate() {
            let output_centre = self.centre(output).filter(|_| !is_cautious);
            if let Some(output_centre) = output_centre {
                add_scaled(row, -row[0], output_centre);
            }
            let share = if is_cautious { CAUTION } else { 1.0 };
            let curvature = share * rules::output_curvature(state, of_output, mean);
            row[0] /= curvature;
            let doubted = if is_cautious { self.unresolved.max(1) } else { 1 };
            for (value, mean_square) in row[1..doubted].iter_mut().zip(&self.mean_squares[1..]) {
                let modelled = curvature * mean_square + l2;
                *value /= (HIDDEN_FACTOR * l2).max(modelled / HIDDEN_FACTOR).min(modelled);
            }
            for (value, mean_square) in row[doubted..].iter_mut().zip(&self.mean_squares[doubted..]) {
                *value /= curvature * mean_square + l2;
            }
            if let Some(output_centre) = output_centre {
                row[0] -= dot(row, output_centre);
            }
        }
        centre(vector, width);
    }

    /// `vector` times its preconditioned self.
    #[inline(always)]
    fn inverse_square(self, vector: &[f32], state: &[f32], l2: f32, is_cautious: bool) -> f32 {
        let mut preconditioned = vector.to_vec();
        self.precondition(&mut preconditioned, state, l2, is_cautious);
        dot(vector, &preconditioned)
    }
}

/// Makes each column sum to 0, unless there is a single output.
#[inline(always)]
fn centre(vector: &mut [f32], width: usize) {
    let outputs = vector.len() / width;
    if outputs > 1 {
        let mut sums = vec![0.0; width];
        for row in vector.chunks_exact(width) {
            add_scaled(&mut sums, 1.0, row);
        }
        for row in vector.chunks_exact_mut(width) {
            add_scaled(row, -1.0 / outputs as f32, &sums);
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
