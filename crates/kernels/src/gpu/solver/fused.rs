//! The passes over the logits. A workgroup takes one tile of one lane's rows, and a thread takes whole rows.

use cubecl::prelude::*;

use super::layout::{Lane, Sizes, is_stepping, lane_at, workgroup_lane, workgroup_output};
use crate::Problem;
use crate::gpu::CUBE;
use crate::gpu::functions::{cube_sums, ln_1p, quad};
use crate::rules::{self, CORRECT, LOSS, SEARCHING, STATE_LEN, STEP};

const LEAST_SQUARES: usize = Problem::LEAST_SQUARES;

/// Where the tiles put their shares of a lane's sum number `which`: 0 and 1, then one for each output.
#[cube]
fn partials_at(lane: &Lane, which: usize, sizes: &Sizes) -> usize {
    (2 * lane.index + lane.home + which) * sizes.all_tiles
}

/// Stores this tile's shares of the lane's sums 0 and 1. All threads must call it together.
#[cube]
fn store_partials(partial_sums: &mut [f32], lane: &Lane, first: f32, second: f32, sizes: &Sizes) {
    let totals = cube_sums(quad(first, second, 0.0, 0.0), CUBE);
    if UNIT_POS == 0 {
        let tile = sizes.first_tile + CUBE_POS_Y as usize;
        partial_sums[partials_at(lane, 0, sizes) + tile] = totals.extract(0usize);
        partial_sums[partials_at(lane, 1, sizes) + tile] = totals.extract(1usize);
    }
}

#[cube]
fn add_partials(partial_sums: &[f32], lane: &Lane, which: usize, sizes: &Sizes) -> f32 {
    let mut total = 0.0f32;
    for tile in 0..sizes.all_tiles {
        total += partial_sums[partials_at(lane, which, sizes) + tile];
    }
    total
}

#[cube]
fn first_row() -> usize {
    CUBE_POS_Y as usize * CUBE + UNIT_POS as usize
}

#[cube]
fn sigmoid(logit: f32) -> f32 {
    let odds = f32::exp(-f32::abs(logit));
    select(logit > 0.0, 1.0f32, odds) / (1.0 + odds)
}

/// The first and second derivative of the loss along the direction, at the step being tried.
#[cube(launch)]
pub(super) fn derivatives(
    table: &[u32],
    states: &[f32],
    labels: &[u32],
    row_weights: &[f32],
    logits: &[f32],
    changes: &[f32],
    partial_sums: &mut [f32],
    sizes: &Sizes,
) {
    let lane = workgroup_lane(table);
    let rows = select(states[lane.index * STATE_LEN + SEARCHING] > 0.0, sizes.rows, 0usize);
    let step = states[lane.index * STATE_LEN + STEP];
    let mut slope = 0.0f32;
    let mut curvature = 0.0f32;
    for row in range_stepped(first_row(), rows, sizes.tiles * CUBE) {
        let label = labels[lane.problem * sizes.rows + row] as usize;
        let weight = row_weights[lane.problem * sizes.rows + row];
        let logit_at = lane.home * sizes.rows + row;
        let change_at = lane.packed * sizes.row_stride + row;
        if lane.classes == LEAST_SQUARES {
            let change = changes[change_at];
            slope += weight * (logits[logit_at] + step * change - f32::reinterpret(label as u32)) * change;
            curvature += weight * change * change;
        } else if lane.outputs == 1 {
            let sign = select(label == 0, 1.0f32, -1.0f32);
            let change = changes[change_at];
            let wrong_logit = sign * (logits[logit_at] + step * change);
            slope += weight * sign * sigmoid(wrong_logit) * change;
            curvature += weight * sigmoid(wrong_logit) * sigmoid(-wrong_logit) * change * change;
        } else {
            let mut top = logits[logit_at] + step * changes[change_at];
            for class in 1..lane.outputs {
                top = f32::max(
                    top,
                    logits[logit_at + class * sizes.rows] + step * changes[change_at + class * sizes.row_stride],
                );
            }
            let label_change = changes[change_at + label * sizes.row_stride];
            let mut total = 0.0f32;
            let mut first = 0.0f32;
            let mut second = 0.0f32;
            for class in 0..lane.outputs {
                let change = changes[change_at + class * sizes.row_stride];
                let odds = f32::exp(logits[logit_at + class * sizes.rows] + step * change - top);
                total += odds;
                first += odds * (change - label_change);
                second += odds * (change - label_change) * (change - label_change);
            }
            slope += weight * first / total;
            curvature += weight * (second - first * first / total) / total;
        }
    }
    store_partials(partial_sums, &lane, slope, curvature, sizes);
}

/// One trial of each lane's line search, with a thread for each lane.
#[cube(launch)]
pub(super) fn refine_steps(table: &[u32], states: &mut [f32], partial_sums: &[f32], sizes: &Sizes) {
    if ABSOLUTE_POS < table[0] as usize {
        let lane = lane_at(table, ABSOLUTE_POS);
        let state = &mut states[lane.index * STATE_LEN..(lane.index + 1) * STATE_LEN];
        if state[SEARCHING] > 0.0 {
            let slope = add_partials(partial_sums, &lane, 0, sizes);
            rules::refine_step(state, slope, add_partials(partial_sums, &lane, 1, sizes));
        }
    }
}

/// Moves the logits by the accepted step, and turns `work` from their change into `row_weight · (p − y)`.
#[cube(launch)]
pub(super) fn step(
    table: &[u32],
    states: &[f32],
    labels: &[u32],
    row_weights: &[f32],
    logits: &mut [f32],
    work: &mut [f32],
    partial_sums: &mut [f32],
    sizes: &Sizes,
) {
    let lane = workgroup_lane(table);
    let rows = select(is_stepping(states, &lane), sizes.rows, 0usize);
    let step = states[lane.index * STATE_LEN + STEP];
    let mut loss = 0.0f32;
    let mut correct = 0.0f32;
    for row in range_stepped(first_row(), rows, sizes.tiles * CUBE) {
        let label = labels[lane.problem * sizes.rows + row] as usize;
        let weight = row_weights[lane.problem * sizes.rows + row];
        let logit_at = lane.home * sizes.rows + row;
        let work_at = lane.packed * sizes.row_stride + row;
        let mut top = logits[logit_at] + step * work[work_at];
        let mut predicted = 0usize;
        logits[logit_at] = top;
        if lane.classes == LEAST_SQUARES {
            let error = top - f32::reinterpret(label as u32);
            work[work_at] = weight * error;
            loss += weight * error * error * 0.5;
        } else if lane.outputs == 1 {
            let sign = select(label == 0, 1.0f32, -1.0f32);
            predicted = select(top > 0.0, 1usize, 0usize);
            work[work_at] = weight * sign * sigmoid(sign * top);
            loss += weight * (f32::max(sign * top, 0.0) + ln_1p(f32::exp(-f32::abs(top))));
        } else {
            for class in 1..lane.outputs {
                let logit = logits[logit_at + class * sizes.rows] + step * work[work_at + class * sizes.row_stride];
                logits[logit_at + class * sizes.rows] = logit;
                if logit > top {
                    top = logit;
                    predicted = class;
                }
            }
            // The other classes are summed apart from the row's own, so that 1 − p keeps its digits.
            let mut rivals = 0.0f32;
            for class in 0..lane.outputs {
                rivals += select(class == label, 0.0f32, f32::exp(logits[logit_at + class * sizes.rows] - top));
            }
            let shortfall = top - logits[logit_at + label * sizes.rows];
            let total = f32::exp(-shortfall) + rivals;
            for class in 0..lane.outputs {
                let error = select(class == label, -rivals, f32::exp(logits[logit_at + class * sizes.rows] - top));
                work[work_at + class * sizes.row_stride] = weight * error / total;
            }
            loss += weight * select(predicted == label, ln_1p(rivals), shortfall + f32::ln(total));
        }
        if predicted == label && weight > 0.0 {
            correct += 1.0;
        }
    }
    store_partials(partial_sums, &lane, loss, correct, sizes);
}

/// Each output's mean p(1 − p). A residual over its row's weight is p or 1 − p, either of which gives that.
#[cube(launch)]
pub(super) fn output_curvatures(
    table: &[u32],
    row_weights: &[f32],
    work: &[f32],
    partial_sums: &mut [f32],
    sizes: &Sizes,
) {
    let (lane, output) = workgroup_output(table);
    let mut curvature = 0.0f32;
    for row in range_stepped(first_row(), sizes.rows, sizes.tiles * CUBE) {
        let weight = row_weights[lane.problem * sizes.rows + row];
        let residual = f32::abs(work[(lane.packed + output) * sizes.row_stride + row]);
        if weight > 0.0 {
            curvature +=
                select(lane.classes == LEAST_SQUARES, weight, residual * f32::max(1.0 - residual / weight, 0.0));
        }
    }
    let totals = cube_sums(quad(curvature, 0.0, 0.0, 0.0), CUBE);
    if UNIT_POS == 0 {
        let tile = sizes.first_tile + CUBE_POS_Y as usize;
        partial_sums[partials_at(&lane, 2 + output, sizes) + tile] = totals.extract(0usize);
    }
}

/// Totals what the tiles of [`step`] and [`output_curvatures`] found.
#[cube(launch)]
pub(super) fn add_up_step(
    table: &[u32],
    states: &mut [f32],
    partial_sums: &[f32],
    curvatures: &mut [f32],
    sizes: &Sizes,
) {
    let lane = workgroup_lane(table);
    if is_stepping(&*states, &lane) {
        if UNIT_POS == 0 {
            states[lane.index * STATE_LEN + LOSS] = add_partials(partial_sums, &lane, 0, sizes);
            states[lane.index * STATE_LEN + CORRECT] = add_partials(partial_sums, &lane, 1, sizes);
        }
        for output in range_stepped(UNIT_POS as usize, lane.outputs, CUBE_DIM as usize) {
            curvatures[lane.home + output] = add_partials(partial_sums, &lane, 2 + output, sizes);
        }
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(
    derivatives::Derivatives,
    refine_steps::RefineSteps,
    step::Step,
    output_curvatures::OutputCurvatures,
    add_up_step::AddUpStep
);
