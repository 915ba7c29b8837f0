//! The solver's decisions about one problem: how far to step, and when to stop.
//!
//! `#[cube]` compiles each function both for the CPU and into the GPU kernels, so the devices share one set of rules.
//! That is why the state is a flat array of floats, and the code has no early returns.

#[cfg(feature = "gpu")]
use cubecl::prelude::*;

use crate::{Matrix, Problem, Solution, Status};

/// Pairs of steps and gradient changes that L-BFGS remembers.
pub(crate) const HISTORY: usize = 24;

/// The step being tried, or the one accepted once `SEARCHING` is 0.
pub(crate) const STEP: usize = 0;
pub(crate) const SEARCHING: usize = 1;
/// Steps known to fall short of the minimum along the line, and to overshoot it.
const SHORT_STEP: usize = 2;
const LONG_STEP: usize = 3;
const TRIALS: usize = 4;
/// The objective's slope at step 0, and the penalty's share of the slope there and of the curvature.
const START_SLOPE: usize = 5;
const PENALTY_SLOPE: usize = 6;
pub(crate) const PENALTY_CURVATURE: usize = 7;
/// Steps at this penalty.
const ITERATIONS: usize = 8;
/// Iterations since the objective or the gap last reached a new low.
const IDLE: usize = 9;
const LOWEST_OBJECTIVE: usize = 10;
const LOWEST_GAP: usize = 11;
/// The place of the current penalty in the problem's list.
pub(crate) const STAGE: usize = 12;
/// 1 once the starting weights have been evaluated.
const STARTED: usize = 13;
pub(crate) const LOSS: usize = 14;
pub(crate) const CORRECT: usize = 15;
const OBJECTIVE: usize = 16;
const PRIOR_LOSS: usize = 17;
pub(crate) const TOLERANCE: usize = 18;
const MAX_ITERATIONS: usize = 19;
/// The loss's curvature along the last step, over what the preconditioner's model gives. It falls as a fit gets sure.
pub(crate) const KAPPA: usize = 20;
/// How many pairs are remembered, and the slot that the next one takes.
pub(crate) const PAIRS: usize = 21;
pub(crate) const NEXT_SLOT: usize = 22;
/// The fit is not called converged in fewer iterations than this, because the estimate of its gap lacks a history.
const TRUSTED_FROM: usize = 23;
/// On a GPU, 1 while a lane that has just reached a new penalty sits out the products to pick its first direction.
#[cfg(feature = "gpu")]
pub(crate) const AIMING: usize = 24;
/// For each slot, its step's product with the change in the loss's gradient, and with itself less the intercepts.
const PAIR_CURVATURES: usize = 25;
const PAIR_SQUARES: usize = PAIR_CURVATURES + HISTORY;
pub(crate) const STATE_LEN: usize = PAIR_SQUARES + HISTORY;

pub(crate) const RUNNING: u32 = 0;
pub(crate) const CONVERGED: u32 = 1;
pub(crate) const STALLED: u32 = 2;
pub(crate) const OUT_OF_ITERATIONS: u32 = 3;
pub(crate) const DIVERGED: u32 = 4;

pub(crate) const RECORD_OBJECTIVE: usize = 0;
pub(crate) const RECORD_ITERATIONS: usize = 1;
pub(crate) const RECORD_VERDICT: usize = 2;
pub(crate) const RECORD_CORRECT: usize = 3;
const RECORD_KAPPA: usize = 4;
pub(crate) const RECORD_LEN: usize = 5;

/// Stands in for infinity, which shaders need not support.
const HUGE: f32 = 1e30;
const TINY: f32 = 1e-30;
const MAX_TRIALS: f32 = 40.0;
/// The most trials of a search in which each costs a pass over the rows.
const MAX_PASSES: f32 = 12.0;
/// The share by which the losses of two such passes may differ through rounding alone.
const LOSS_ROUNDING: f32 = 1e-5;
const MAX_IDLE: f32 = 30.0;
/// A gap that rounding in the gradient can hide. It ends fits whose gain is zero.
const GAP_FLOOR: f32 = 1e-12;
/// The error left in a fit lies where the loss is flatter than along its last step, so the stop assumes less curvature.
pub(crate) const CAUTION: f32 = 0.5;

/// The state of a problem whose weights are zero and whose first step, of length 1, leads to its starting weights.
pub(crate) fn initial_state(problem: &Problem) -> [f32; STATE_LEN] {
    let mut state = [0.0; STATE_LEN];
    state[STEP] = 1.0;
    state[KAPPA] = 1.0;
    state[PRIOR_LOSS] = problem.prior_loss;
    state[TOLERANCE] = problem.tolerance;
    state[MAX_ITERATIONS] = problem.max_iterations as f32;
    begin_penalty(&mut state);
    state
}

/// The state in which a fit that `record` describes is taken up again from its weights, to be judged at full precision.
#[cfg(feature = "gpu")]
pub(crate) fn resumed_state(problem: &Problem, stage: usize, record: &[f32]) -> [f32; STATE_LEN] {
    let mut state = initial_state(problem);
    state[STAGE] = stage as f32;
    state[KAPPA] = record[RECORD_KAPPA];
    state[ITERATIONS] = record[RECORD_ITERATIONS];
    if record[RECORD_VERDICT] as u32 != CONVERGED {
        state[TRUSTED_FROM] = record[RECORD_ITERATIONS] + HISTORY as f32;
    }
    state
}

#[cfg_attr(feature = "gpu", cube)]
fn begin_penalty(state: &mut [f32]) {
    state[ITERATIONS] = 0.0;
    state[IDLE] = 0.0;
    state[LOWEST_OBJECTIVE] = HUGE;
    state[LOWEST_GAP] = HUGE;
}

/// Starts a line search, given the objective's slope and the penalty's slope and curvature along the direction.
#[cfg_attr(feature = "gpu", cube)]
pub(crate) fn begin_search(state: &mut [f32], slope: f32, penalty_slope: f32, penalty_curvature: f32) {
    state[STEP] = 1.0;
    state[SEARCHING] = 1.0;
    state[SHORT_STEP] = 0.0;
    state[LONG_STEP] = HUGE;
    state[TRIALS] = 0.0;
    state[START_SLOPE] = slope;
    state[PENALTY_SLOPE] = penalty_slope;
    state[PENALTY_CURVATURE] = penalty_curvature;
    state[ITERATIONS] += 1.0;
}

/// One step of a bracketed Newton search, given the loss's derivatives at `STEP`.
///
/// It never compares objectives: near the optimum they differ by less than an `f32` resolves, and slopes do not.
#[cfg_attr(feature = "gpu", cube)]
pub(crate) fn refine_step(state: &mut [f32], loss_slope: f32, loss_curvature: f32) {
    let step = state[STEP];
    let slope = loss_slope + state[PENALTY_SLOPE] + step * state[PENALTY_CURVATURE];
    let curvature = f32::max(loss_curvature + state[PENALTY_CURVATURE], TINY);
    let newton = step - slope / curvature;
    if slope < 0.0 {
        state[SHORT_STEP] = step;
    } else {
        state[LONG_STEP] = step;
    }
    state[TRIALS] += 1.0;

    let longest = f32::min(state[LONG_STEP], step * 8.0);
    if f32::abs(slope) <= f32::min(step * curvature * 0.25, -state[START_SLOPE] * 0.5) {
        state[STEP] = newton;
        state[SEARCHING] = 0.0;
    } else if state[TRIALS] >= MAX_TRIALS {
        state[STEP] = state[SHORT_STEP];
        state[SEARCHING] = 0.0;
    } else if newton > state[SHORT_STEP] && newton < longest {
        state[STEP] = newton;
    } else {
        state[STEP] = state[SHORT_STEP] + (longest - state[SHORT_STEP]) * 0.3;
    }
}

/// The loss's share of the slope at step 0.
pub(crate) fn start_loss_slope(state: &[f32]) -> f32 {
    state[START_SLOPE] - state[PENALTY_SLOPE]
}

/// For a search in which each trial costs a pass: whether the step that gave this loss and this slope of the loss is kept.
///
/// If it is not, `STEP` is the next to try. The conditions are Wolfe's, which keep the history's curvatures positive.
pub(crate) fn keeps_step(state: &mut [f32], loss: f32, loss_slope: f32) -> bool {
    let step = state[STEP];
    let slope = loss_slope + state[PENALTY_SLOPE] + step * state[PENALTY_CURVATURE];
    let rise = loss - state[LOSS] + step * (state[PENALTY_SLOPE] + 0.5 * step * state[PENALTY_CURVATURE]);
    let is_lower = slope <= 0.0 || rise <= LOSS_ROUNDING * state[LOSS];
    let is_flat = f32::abs(slope) <= -0.9 * state[START_SLOPE];
    if state[SEARCHING] == 0.0 || step == 0.0 || (is_flat && is_lower) {
        state[SEARCHING] = 0.0;
        return true;
    }
    let secant = (loss_slope - start_loss_slope(state)) / step;
    refine_step(state, loss_slope, secant);
    // No step is kept untried, but for the longest that is known to be safe.
    state[SEARCHING] = f32::from(state[TRIALS] < MAX_PASSES);
    if state[SEARCHING] == 0.0 {
        state[STEP] = state[SHORT_STEP];
    }
    false
}

/// How many times the gap that is allowed the lowest one so far is, about, unless none is known yet.
pub(crate) fn gap_in_tolerances(state: &[f32]) -> Option<f32> {
    let gap = state[LOWEST_GAP];
    let final_gain = f32::max(state[PRIOR_LOSS] - state[OBJECTIVE], 0.0) + gap;
    (gap < HUGE).then(|| gap / f32::max(state[TOLERANCE] * f32::min(state[OBJECTIVE], final_gain), GAP_FLOOR))
}

/// The share of its most iterations that the fit has taken.
pub(crate) fn share_of_iterations(state: &[f32]) -> f32 {
    (state[ITERATIONS] - 1.0) / state[MAX_ITERATIONS]
}

/// The share of the intercept-only model's loss that the fit has explained.
pub(crate) fn explained_share(state: &[f32]) -> f32 {
    (1.0 - state[LOSS] / state[PRIOR_LOSS]).clamp(0.0, 1.0)
}

/// Takes note of the pair just written to `NEXT_SLOT`. `modelled` is `Σ output curvature · mean square · step²`.
///
/// A pair holds the change in the loss's gradient alone, so it stays true when the penalty changes.
#[cfg_attr(feature = "gpu", cube)]
pub(crate) fn remember(state: &mut [f32], curvature: f32, square: f32, modelled: f32) {
    let slot = state[NEXT_SLOT] as usize;
    if state[STARTED] > 0.0 && curvature > TINY {
        state[PAIR_CURVATURES + slot] = curvature;
        state[PAIR_SQUARES + slot] = square;
        state[NEXT_SLOT] = ((slot + 1) % HISTORY) as f32;
        state[PAIRS] = f32::min(state[PAIRS] + 1.0, HISTORY as f32);
        state[KAPPA] = f32::clamp(curvature / f32::max(modelled, TINY), 1e-3, 1.0);
    } else {
        state[PAIRS] = 0.0;
    }
    state[STARTED] = 1.0;
}

/// The slot of the pair that is `age` steps older than the newest.
#[cfg_attr(feature = "gpu", cube)]
pub(crate) fn pair_slot(state: &[f32], age: usize) -> usize {
    (state[NEXT_SLOT] as usize + HISTORY - 1 - age) % HISTORY
}

/// A pair's step times its change in the objective's gradient.
#[cfg_attr(feature = "gpu", cube)]
pub(crate) fn pair_curvature(state: &[f32], slot: usize, l2: f32) -> f32 {
    state[PAIR_CURVATURES + slot] + l2 * state[PAIR_SQUARES + slot]
}

/// The preconditioner takes the loss's curvature for a weight to be this times its feature's mean square.
///
/// `own` is the output's mean p(1 − p), and `mean` that of all outputs. Some of the mean steadies rare classes.
#[cfg_attr(feature = "gpu", cube)]
pub(crate) fn output_curvature(state: &[f32], curvature: f32, mean: f32) -> f32 {
    state[KAPPA] * f32::max(curvature * 0.9 + mean * 0.1, GAP_FLOOR)
}

/// Whether the fit goes on, given the penalty `l2/2 · ‖W‖²` and two estimates of `gᵀH⁻¹g`: the slope of the L-BFGS
/// direction, and `cautious`, from the preconditioner with [`CAUTION`] times its curvature.
#[cfg_attr(feature = "gpu", cube)]
pub(crate) fn judge(state: &mut [f32], penalty: f32, slope: f32, cautious: f32) -> u32 {
    let gap = f32::max(-slope, cautious) * 0.5;
    let objective = state[LOSS] + penalty;
    // A small gain is lost in the rounding of the loss, but by strong convexity it is at least the penalty.
    let gain = f32::max(0.999_999 * state[PRIOR_LOSS] - objective, penalty);
    state[OBJECTIVE] = objective;
    state[IDLE] += 1.0;
    if objective < state[LOWEST_OBJECTIVE] || gap < state[LOWEST_GAP] {
        state[IDLE] = 0.0;
    }
    state[LOWEST_OBJECTIVE] = f32::min(state[LOWEST_OBJECTIVE], objective);
    state[LOWEST_GAP] = f32::min(state[LOWEST_GAP], gap);

    let allowed = state[TOLERANCE] * f32::min(objective, gain);
    let is_close = gap <= GAP_FLOOR || (gap <= allowed && state[ITERATIONS] >= state[TRUSTED_FROM]);
    let is_finite = objective < HUGE && cautious < HUGE && f32::abs(slope) < HUGE;
    // A product, because a kernel's variable cannot start from a constant.
    let mut verdict = DIVERGED * (!is_finite) as u32;
    if is_finite {
        if is_close {
            verdict = CONVERGED;
        } else if state[IDLE] >= MAX_IDLE {
            verdict = STALLED;
        } else if state[ITERATIONS] >= state[MAX_ITERATIONS] {
            verdict = OUT_OF_ITERATIONS;
        } else {
            verdict = RUNNING;
        }
    }
    verdict
}

/// Writes the figures of the fit that has just ended at `records[at..]`.
#[cfg_attr(feature = "gpu", cube)]
pub(crate) fn record(state: &[f32], verdict: u32, records: &mut [f32], at: usize) {
    records[at + RECORD_OBJECTIVE] = state[OBJECTIVE];
    records[at + RECORD_ITERATIONS] = state[ITERATIONS];
    records[at + RECORD_VERDICT] = verdict as f32;
    records[at + RECORD_CORRECT] = state[CORRECT];
    records[at + RECORD_KAPPA] = state[KAPPA];
}

#[cfg_attr(feature = "gpu", cube)]
pub(crate) fn next_penalty(state: &mut [f32]) {
    state[STAGE] += 1.0;
    begin_penalty(state);
}

/// Reads what [`record`] wrote.
pub(crate) fn solution(problem: usize, penalty: usize, weights: Matrix, record: &[f32]) -> Solution {
    // A shader that is compiled with fast arithmetic need not notice NaN itself.
    let is_finite = record[RECORD_OBJECTIVE].is_finite() && weights.values().iter().all(|value| value.is_finite());
    let status = match record[RECORD_VERDICT] as u32 {
        CONVERGED if is_finite => Status::Converged,
        STALLED if is_finite => Status::Stalled,
        OUT_OF_ITERATIONS if is_finite => Status::MaxIterations,
        _ => Status::Diverged,
    };
    Solution {
        problem,
        penalty,
        weights,
        objective: record[RECORD_OBJECTIVE],
        iterations: record[RECORD_ITERATIONS] as u32,
        status,
        correct: record[RECORD_CORRECT] as usize,
        kappa: record[RECORD_KAPPA],
        weighting: None,
    }
}
