//! Preconditioned L-BFGS with one cube for each lane; `cpu/lbfgs.rs` is the same method on slices.
//!
//! A thread owns every [`CUBE`]th feature in all outputs, so it never reads what another has written. Each keeps its
//! own copy of the lane's state, and all copies stay equal because they only see sums over the whole cube.

use cubecl::prelude::*;

use super::layout::{CUBE, Lane, Sizes, cube_sum, is_stepping, own_lane};
use crate::rules::{self, CAUTION, HISTORY, NEXT_SLOT, PAIRS, RECORD_LEN, STAGE, STATE_LEN, STEP};

// The buffer of vectors is `[plane, output of any lane, feature]`.
const WEIGHTS: usize = 0;
pub(super) const DIRECTION: usize = 1;
const LOSS_GRADIENT: usize = 2;
const GRADIENT: usize = 3;
const SPARE: usize = 4;
const STEPS: usize = 5;
const CHANGES: usize = STEPS + HISTORY;
pub(crate) const PLANES: usize = CHANGES + HISTORY;

/// One lane's part of the buffer of vectors.
#[derive(Clone, Copy, CubeType)]
struct Block {
    home: usize,
    outputs: usize,
    width: usize,
    columns: usize,
    /// Where its layer's mean squares begin among the constants.
    first_square: usize,
}

#[cube]
impl Block {
    fn of(lane: &Lane, sizes: &Sizes) -> Block {
        Block {
            home: lane.home,
            outputs: lane.outputs,
            width: sizes.width,
            columns: sizes.columns,
            first_square: lane.layer * sizes.width,
        }
    }

    fn at(&self, plane: usize, output: usize, feature: usize) -> usize {
        (plane * self.columns + self.home + output) * self.width + feature
    }

    /// This thread's share of `a · b`, with the intercepts' terms times `intercept_share`.
    fn dot(&self, vectors: &[f32], a: usize, b: usize, intercept_share: f32) -> f32 {
        let mut sum = 0.0f32;
        for feature in range_stepped(UNIT_POS as usize, self.width, CUBE) {
            let share = select(feature == 0, intercept_share, 1.0f32);
            for output in 0..self.outputs {
                sum += share * vectors[self.at(a, output, feature)] * vectors[self.at(b, output, feature)];
            }
        }
        sum
    }

    /// `target = scale · source`
    fn set_scaled(&self, vectors: &mut [f32], target: usize, scale: f32, source: usize) {
        for feature in range_stepped(UNIT_POS as usize, self.width, CUBE) {
            for output in 0..self.outputs {
                vectors[self.at(target, output, feature)] = scale * vectors[self.at(source, output, feature)];
            }
        }
    }

    /// `target += scale · source`, with the intercepts of `source` times `intercept_share`.
    fn add_scaled(&self, vectors: &mut [f32], target: usize, scale: f32, source: usize, intercept_share: f32) {
        for feature in range_stepped(UNIT_POS as usize, self.width, CUBE) {
            let share = select(feature == 0, intercept_share, 1.0f32);
            for output in 0..self.outputs {
                let term = share * scale * vectors[self.at(source, output, feature)];
                vectors[self.at(target, output, feature)] += term;
            }
        }
    }

    /// Makes a feature's values sum to 0, unless there is a single output.
    fn centre(&self, vectors: &mut [f32], plane: usize, feature: usize) {
        if self.outputs > 1 {
            let mut sum = 0.0f32;
            for output in 0..self.outputs {
                sum += vectors[self.at(plane, output, feature)];
            }
            for output in 0..self.outputs {
                vectors[self.at(plane, output, feature)] -= sum / self.outputs as f32;
            }
        }
    }
}

/// Copies each active lane's direction into the left factor of the product.
#[cube(launch)]
pub(super) fn pack_directions(table: &[u32], vectors: &[f32], directions: &mut [f32], sizes: &Sizes) {
    let lane = own_lane(table);
    let block = Block::of(&lane, sizes);
    for output in 0..lane.outputs {
        for feature in range_stepped(UNIT_POS as usize, sizes.width, CUBE) {
            directions[(lane.packed + output) * sizes.width_stride + feature] =
                vectors[block.at(DIRECTION, output, feature)];
        }
    }
}

/// Learns from the step just taken and picks the next direction, passing every penalty whose fit has ended.
#[cube(launch)]
pub(super) fn turn(
    table: &[u32],
    states: &mut [f32],
    gradients: &[f32],
    curvatures: &[f32],
    constants: &[f32],
    vectors: &mut [f32],
    fits: &mut [f32],
    sizes: &Sizes,
) {
    let lane = own_lane(table);
    let mut scratch = Shared::<[f32]>::new_slice(CUBE);
    if !is_stepping(&*states, &lane) {
        terminate!();
    }
    let block = Block::of(&lane, sizes);
    let mut state = Array::<f32>::new(STATE_LEN);
    for field in 0..STATE_LEN {
        state[field] = states[lane.index * STATE_LEN + field];
    }

    let slot = state[NEXT_SLOT] as usize;
    let mut modelled = 0.0f32;
    for feature in range_stepped(UNIT_POS as usize, sizes.width, CUBE) {
        for output in 0..lane.outputs {
            let step = state[STEP] * vectors[block.at(DIRECTION, output, feature)];
            let gradient = gradients[(lane.packed + output) * sizes.width_stride + feature];
            vectors[block.at(STEPS + slot, output, feature)] = step;
            vectors[block.at(CHANGES + slot, output, feature)] =
                gradient - vectors[block.at(LOSS_GRADIENT, output, feature)];
            vectors[block.at(LOSS_GRADIENT, output, feature)] = gradient;
            vectors[block.at(WEIGHTS, output, feature)] += step;
            modelled += curvatures[lane.home + output] * constants[block.first_square + feature] * step * step;
        }
    }
    let curvature = cube_sum(&mut scratch, block.dot(&*vectors, STEPS + slot, CHANGES + slot, 1.0));
    let square = cube_sum(&mut scratch, block.dot(&*vectors, STEPS + slot, STEPS + slot, 0.0));
    rules::remember(state.as_mut_slice(), curvature, square, cube_sum(&mut scratch, modelled));

    while (state[STAGE] as usize) < lane.penalties {
        let stage = state[STAGE] as usize;
        let l2 = constants[lane.first_penalty + stage];
        aim(&block, vectors, &mut scratch, state.as_slice(), curvatures, constants, l2);

        block.set_scaled(vectors, SPARE, 1.0, GRADIENT);
        precondition(&block, vectors, SPARE, state.as_slice(), curvatures, constants, l2, CAUTION);
        let cautious = cube_sum(&mut scratch, block.dot(&*vectors, GRADIENT, SPARE, 1.0));
        let slope = cube_sum(&mut scratch, block.dot(&*vectors, GRADIENT, DIRECTION, 1.0));
        let penalty = cube_sum(&mut scratch, block.dot(&*vectors, WEIGHTS, WEIGHTS, 0.0)) * l2 * 0.5;
        let verdict = rules::judge(state.as_mut_slice(), penalty, slope, cautious);
        if verdict == rules::RUNNING {
            let penalty_slope = cube_sum(&mut scratch, block.dot(&*vectors, WEIGHTS, DIRECTION, 0.0)) * l2;
            let penalty_curvature = cube_sum(&mut scratch, block.dot(&*vectors, DIRECTION, DIRECTION, 0.0)) * l2;
            rules::begin_search(state.as_mut_slice(), slope, penalty_slope, penalty_curvature);
            break;
        }

        let fit = lane.first_fit + stage * (RECORD_LEN + lane.outputs * sizes.width);
        if UNIT_POS == 0 {
            rules::record(state.as_slice(), verdict, fits, fit);
        }
        for feature in range_stepped(UNIT_POS as usize, sizes.width, CUBE) {
            for output in 0..lane.outputs {
                fits[fit + RECORD_LEN + output * sizes.width + feature] = vectors[block.at(WEIGHTS, output, feature)];
            }
        }
        rules::next_penalty(state.as_mut_slice());
    }

    // Every thread must have read the old state before it is replaced.
    sync_storage();
    if UNIT_POS == 0 {
        for field in 0..STATE_LEN {
            states[lane.index * STATE_LEN + field] = state[field];
        }
    }
}

/// Sets the gradient, and from it the direction by the two-loop recursion.
#[cube]
fn aim(
    block: &Block,
    vectors: &mut [f32],
    scratch: &mut [f32],
    state: &[f32],
    curvatures: &[f32],
    constants: &[f32],
    l2: f32,
) {
    let count = state[PAIRS] as usize;
    block.set_scaled(vectors, GRADIENT, 1.0, LOSS_GRADIENT);
    block.add_scaled(vectors, GRADIENT, l2, WEIGHTS, 0.0);
    block.set_scaled(vectors, DIRECTION, -1.0, GRADIENT);

    let mut alphas = Array::<f32>::new(HISTORY);
    for age in 0..count {
        let slot = rules::pair_slot(state, age);
        let alpha = cube_sum(scratch, block.dot(&*vectors, STEPS + slot, DIRECTION, 1.0))
            / rules::pair_curvature(state, slot, l2);
        block.add_scaled(vectors, DIRECTION, -alpha, CHANGES + slot, 1.0);
        block.add_scaled(vectors, DIRECTION, -alpha * l2, STEPS + slot, 0.0);
        alphas[age] = alpha;
    }
    precondition(block, vectors, DIRECTION, state, curvatures, constants, l2, 1.0);
    if count > 0 {
        let slot = rules::pair_slot(state, 0);
        block.set_scaled(vectors, SPARE, 1.0, CHANGES + slot);
        block.add_scaled(vectors, SPARE, l2, STEPS + slot, 0.0);
        precondition(block, vectors, SPARE, state, curvatures, constants, l2, 1.0);
        let scale =
            rules::pair_curvature(state, slot, l2) / cube_sum(scratch, change_dot(block, &*vectors, slot, SPARE, l2));
        block.set_scaled(vectors, DIRECTION, scale, DIRECTION);
    }
    for done in 0..count {
        let age = count - 1 - done;
        let slot = rules::pair_slot(state, age);
        let beta = cube_sum(scratch, change_dot(block, &*vectors, slot, DIRECTION, l2))
            / rules::pair_curvature(state, slot, l2);
        block.add_scaled(vectors, DIRECTION, alphas[age] - beta, STEPS + slot, 1.0);
    }
}

/// This thread's share of a pair's change in the objective's gradient times `plane`.
#[cube]
fn change_dot(block: &Block, vectors: &[f32], slot: usize, plane: usize, l2: f32) -> f32 {
    block.dot(vectors, CHANGES + slot, plane, 1.0) + l2 * block.dot(vectors, STEPS + slot, plane, 0.0)
}

/// Divides a plane by the modelled Hessian, with `share` of the loss's curvature.
#[cube]
fn precondition(
    block: &Block,
    vectors: &mut [f32],
    plane: usize,
    state: &[f32],
    curvatures: &[f32],
    mean_squares: &[f32],
    l2: f32,
    share: f32,
) {
    let mut mean = 0.0f32;
    for output in 0..block.outputs {
        mean += curvatures[block.home + output] / block.outputs as f32;
    }
    for feature in range_stepped(UNIT_POS as usize, block.width, CUBE) {
        block.centre(vectors, plane, feature);
        for output in 0..block.outputs {
            let curvature = share * rules::output_curvature(state, curvatures[block.home + output], mean);
            vectors[block.at(plane, output, feature)] /=
                curvature * mean_squares[block.first_square + feature] + select(feature == 0, 0.0f32, l2);
        }
        block.centre(vectors, plane, feature);
    }
}
