//! The model of the Hessian that preconditions L-BFGS, and that estimates the gap.
//!
//! Each coordinate stands alone. Along one, a softmax has the curvature `diag(a) − a·aᵀ / Σa` times the mean square,
//! where the classes' shares `a` give each its measured p(1 − p). That is exact at the start of a path, so a strong
//! penalty takes a single step.

use cpu_kernels::simd::{add_scaled, dot};

use crate::problem::Weighting;
use crate::rules::{self, CAUTION};
use crate::{Basis, Features};

/// What a sketch leaves can hide directions with no curvature but the penalty's. There the stop assumes at most this
/// many times the penalty's, so that the gap is at most this many tolerances, unless that would flatten the model by more.
const HIDDEN_FACTOR: f32 = 10.0;
/// Rounds of finding the classes' shares, and the least part of one that its own curvature may be.
const SHARE_ROUNDS: usize = 3;
const LEAST_OWN_PART: f32 = 0.3;
const TINY: f32 = 1e-30;

pub(super) struct Model<'a> {
    /// Each class's share, or a lone output's mean p(1 − p).
    shares: Vec<f32>,
    mean_squares: &'a [f32],
    /// Each output's origin in turn, unless that is the mean of all rows.
    centres: Option<&'a [f32]>,
    /// Whether those are only guessed, so that the stop takes no notice of them.
    has_guessed_centres: bool,
    /// How many of the first coordinates a sketch has left correlated.
    unresolved: usize,
}

impl<'a> Model<'a> {
    /// `curvatures` has each output's mean p(1 − p).
    pub fn new(curvatures: &[f32], features: &'a Features, weighting: Option<&'a Weighting>) -> Self {
        let mut shares = curvatures.to_vec();
        for _ in (0..SHARE_ROUNDS).filter(|_| curvatures.len() > 1) {
            let total = shares.iter().sum::<f32>().max(TINY);
            for (share, curvature) in shares.iter_mut().zip(curvatures) {
                *share = curvature / (1.0 - *share / total).max(LEAST_OWN_PART);
            }
        }
        Self {
            shares,
            mean_squares: weighting.map_or(&features.mean_squares, |weighting| &weighting.mean_squares),
            centres: weighting.map(|weighting| weighting.centres.values()),
            has_guessed_centres: false,
            unresolved: features.basis.as_ref().map_or(0, Basis::unresolved),
        }
    }

    /// The same model about `guessed` centres, if there are any.
    pub fn about(self, guessed: &'a [f32]) -> Self {
        if guessed.is_empty() { self } else { Self { centres: Some(guessed), has_guessed_centres: true, ..self } }
    }

    /// The loss's curvature along `step`, before the solver's κ corrects it.
    #[inline(always)]
    pub fn curvature_along(&self, step: &[f32]) -> f32 {
        let width = self.mean_squares.len();
        let mut moved = vec![0.0; width];
        let mut sums = vec![0.0; width];
        let mut squares = vec![0.0; width];
        for (output, (step, &share)) in step.chunks_exact(width).zip(&self.shares).enumerate() {
            moved.copy_from_slice(step);
            moved[0] += self.centres.map_or(0.0, |centres| dot(&centres[output * width..][..width], step));
            add_scaled(&mut sums, share, &moved);
            squares.iter_mut().zip(&moved).for_each(|(square, moved)| *square += share * moved * moved);
        }
        if self.shares.len() > 1 {
            let total = self.shares.iter().sum::<f32>().max(TINY);
            squares.iter_mut().zip(&sums).for_each(|(square, sum)| *square -= sum * sum / total);
        }
        dot(&squares, self.mean_squares)
    }

    /// The estimate of `gᵀH⁻¹g` that a fit must pass to stop.
    #[inline(always)]
    pub fn cautious_square(&self, gradient: &[f32], state: &[f32], l2: f32) -> f32 {
        self.inverse_square(gradient, state, l2, true)
    }

    /// `vector` times its preconditioned self.
    #[inline(always)]
    pub fn inverse_square(&self, vector: &[f32], state: &[f32], l2: f32, is_cautious: bool) -> f32 {
        let mut preconditioned = vector.to_vec();
        self.precondition(&mut preconditioned, state, l2, is_cautious);
        dot(vector, &preconditioned)
    }

    /// Divides `vector` by the modelled Hessian, or by the flatter one that the stop assumes.
    ///
    /// Softmax ignores a shift of all logits and the optimum has none, so that part is removed before and after.
    #[inline(always)]
    pub fn precondition(&self, vector: &mut [f32], state: &[f32], l2: f32, is_cautious: bool) {
        let width = self.mean_squares.len();
        let centres = self.centres.filter(|_| !(is_cautious && self.has_guessed_centres));
        if let Some(centres) = centres {
            centre_intercepts(vector, width);
            for (row, centre) in vector.chunks_exact_mut(width).zip(centres.chunks_exact(width)) {
                add_scaled(row, -row[0], centre);
            }
        }
        centre(vector, width);
        self.divide(vector, state, l2, is_cautious);
        centre(vector, width);
        if let Some(centres) = centres {
            for (row, centre) in vector.chunks_exact_mut(width).zip(centres.chunks_exact(width)) {
                row[0] -= dot(row, centre);
            }
            centre_intercepts(vector, width);
        }
    }

    /// Divides each coordinate of a centred `vector` by its own curvature, by Sherman and Morrison's formula.
    #[inline(always)]
    fn divide(&self, vector: &mut [f32], state: &[f32], l2: f32, is_cautious: bool) {
        let width = self.mean_squares.len();
        let mean = self.shares.iter().sum::<f32>() / self.shares.len() as f32;
        let caution = if is_cautious { CAUTION } else { 1.0 };
        let doubted = if is_cautious { self.unresolved.max(1) } else { 1 };
        // The loss's part of each entry's curvature, over the whole.
        let mut parts = vec![1.0; vector.len()];
        for ((row, parts), &share) in
            vector.chunks_exact_mut(width).zip(parts.chunks_exact_mut(width)).zip(&self.shares)
        {
            // The other classes steady a rare one only as far as the fit has left its start.
            let steadying = share + rules::explained_share(state) * (mean - share);
            let curvature = caution * rules::output_curvature(state, share, steadying);
            row[0] /= curvature;
            for (part, mean_square) in parts[1..].iter_mut().zip(&self.mean_squares[1..]) {
                *part = curvature * mean_square;
            }
            for part in &mut parts[1..doubted] {
                *part = ((HIDDEN_FACTOR * l2).max((*part + l2) / HIDDEN_FACTOR) - l2).min(*part);
            }
            for (value, part) in row[1..].iter_mut().zip(&mut parts[1..]) {
                let inverse = 1.0 / (*part + l2);
                *value *= inverse;
                *part *= inverse;
            }
        }
        if self.shares.len() > 1 {
            let mut factors = column_sums(vector, width);
            factors.iter_mut().zip(column_sums(&parts, width)).for_each(|(factor, total)| *factor /= total.max(TINY));
            for (row, parts) in vector.chunks_exact_mut(width).zip(parts.chunks_exact(width)) {
                row.iter_mut().zip(parts).zip(&factors).for_each(|((value, part), factor)| *value -= part * factor);
            }
        }
    }
}

#[inline(always)]
fn column_sums(vector: &[f32], width: usize) -> Vec<f32> {
    let mut sums = vec![0.0; width];
    for row in vector.chunks_exact(width) {
        add_scaled(&mut sums, 1.0, row);
    }
    sums
}

/// Makes each column sum to 0, unless there is a single output.
#[inline(always)]
fn centre(vector: &mut [f32], width: usize) {
    let outputs = vector.len() / width;
    if outputs > 1 {
        let sums = column_sums(vector, width);
        for row in vector.chunks_exact_mut(width) {
            add_scaled(row, -1.0 / outputs as f32, &sums);
        }
    }
}

/// Makes the first column of several outputs sum to 0.
#[inline(always)]
fn centre_intercepts(vector: &mut [f32], width: usize) {
    let mean = vector.iter().step_by(width).sum::<f32>() / (vector.len() / width) as f32;
    vector.iter_mut().step_by(width).for_each(|intercept| *intercept -= mean);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Matrix, Operator, Precision, Problem};

    #[test]
    fn at_the_start_of_a_path_it_inverts_the_softmaxs_hessian() {
        let chances = [0.4, 0.3, 0.2, 0.08, 0.02];
        let (mean_squares, l2) = (vec![1.0, 30.0, 0.01], 0.5);
        let start = Matrix::zeros(5, 3);
        let problem = Problem {
            labels: Vec::new(),
            row_weights: Vec::new(),
            classes: 5,
            start: start.clone(),
            prior_loss: 1.0,
            penalties: vec![l2],
            tolerance: 1e-4,
            max_iterations: 1,
        };
        let mut state = rules::initial_state(&problem);
        state[rules::LOSS] = problem.prior_loss;

        let mut step: Vec<f32> = (0..15).map(|at| (at as f32).sin()).collect();
        centre(&mut step, 3);
        let of_loss = |class: usize, at: usize| {
            let mean: f32 = (0..5).map(|other| chances[other] * step[3 * other + at]).sum();
            mean_squares[at] * chances[class] * (step[3 * class + at] - mean)
        };
        let curvature = dot(&step, Matrix::from_fn(5, 3, of_loss).values());
        let entry = |class: usize, at: usize| of_loss(class, at) + if at > 0 { l2 * step[3 * class + at] } else { 0.0 };
        let mut gradient = Matrix::from_fn(5, 3, entry).into_values();

        let features = Features { values: Operator::dense(&start, Precision::Full), basis: None, mean_squares };
        let model = Model::new(&chances.map(|chance| chance * (1.0 - chance)), &features, None);
        model.precondition(&mut gradient, &state, l2, false);
        assert!(gradient.iter().zip(&step).all(|(found, step)| (found - step).abs() < 0.05), "{gradient:?}, {step:?}");
        assert!((model.curvature_along(&step) / curvature - 1.0).abs() < 0.05);
    }
}
