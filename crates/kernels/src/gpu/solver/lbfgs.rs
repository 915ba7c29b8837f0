//! Preconditioned L-BFGS over many workgroups; `cpu/lbfgs.rs` is the same method on slices.
//!
//! The two-loop recursion runs on a table of the history's inner products (Chen, Wang and Zhou 2014, "Large-scale
//! L-BFGS using MapReduce"). So the passes over the vectors need no order among themselves, and only the few numbers
//! of the recursion are worked out on one thread. The kernels stand in the order of their launches.

use cubecl::prelude::*;

use super::layout::{Lane, Sizes, is_stepping, is_turning, lane_at, workgroup_lane, workgroup_output};
use crate::gpu::CUBE;
use crate::gpu::functions::{Quad, cube_sums, quad};
use crate::rules::{self, AIMING, CAUTION, HISTORY, NEXT_SLOT, PAIRS, RECORD_LEN, STAGE, STATE_LEN, STEP};

/// Threads of a workgroup that takes a chunk of one lane's coordinates. A thread has them in all outputs.
pub(super) const CHUNK: usize = 64;

/// The history's products are taken in groups of four pairs, which share their reads of the other factors.
///
/// The groups are on the fast axis of the grid, so that those of one lane run together and meet in the cache.
pub(super) const PAIR_GROUPS: usize = HISTORY / 4;
const _: () = assert!(HISTORY.is_multiple_of(4));

// The buffer of vectors is `[plane, output of any lane, coordinate]`.
const WEIGHTS: usize = 0;
const DIRECTION: usize = 1;
const LOSS_GRADIENT: usize = 2;
const STEPS: usize = 3;
const CHANGES: usize = STEPS + HISTORY;
pub(super) const PLANES: usize = CHANGES + HISTORY;

// A lane's table, by slot. Products with the weights, and of steps with steps, leave the intercepts out.
const STEP_GRADIENT: usize = 0;
const STEP_WEIGHTS: usize = HISTORY;
const CHANGE_DIRECTION: usize = 2 * HISTORY;
/// The first loop's coefficients, and then the second's.
const COEFFICIENTS: usize = 3 * HISTORY;
/// By the older slot and then the newer.
const STEP_CHANGE: usize = 4 * HISTORY;
const STEP_STEP: usize = STEP_CHANGE + HISTORY * HISTORY;
const SCALE: usize = STEP_STEP + HISTORY * HISTORY;
const CAUTIOUS: usize = SCALE + 1;
const SQUARED_WEIGHTS: usize = SCALE + 2;
pub(super) const TABLE_LEN: usize = SCALE + 3;

#[cube]
fn at(lane: &Lane, sizes: &Sizes, plane: usize, output: usize, coordinate: usize) -> usize {
    (plane * sizes.outputs + lane.home + output) * sizes.coordinates + coordinate
}

#[cube]
fn fit_at(lane: &Lane, sizes: &Sizes, stage: usize, output: usize, coordinate: usize) -> usize {
    (lane.first_fit + stage * sizes.layer_outputs + output) * sizes.coordinate_stride + coordinate
}

#[cube]
fn first_coordinate() -> usize {
    CUBE_POS_Y as usize * CHUNK + UNIT_POS as usize
}

/// 0 for an intercept, which is not penalised, and else 1.
#[cube]
fn penalised(coordinate: usize) -> f32 {
    select(coordinate == 0, 0.0f32, 1.0f32)
}

#[cube]
fn stage_of(states: &[f32], lane: &Lane) -> usize {
    usize::min(states[lane.index * STATE_LEN + STAGE] as usize, lane.last_stage - 1)
}

/// All threads must call it together.
#[cube]
fn store_chunk(chunk_sums: &mut [Quad], lane: &Lane, sizes: &Sizes, values: Quad) {
    let totals = cube_sums(values, CHUNK);
    if UNIT_POS == 0 {
        chunk_sums[lane.index * sizes.chunks + CUBE_POS_Y as usize] = totals;
    }
}

#[cube]
fn add_chunks(chunk_sums: &[Quad], lane: &Lane, sizes: &Sizes) -> Quad {
    let mut totals = Quad::new(0.0f32);
    for chunk in 0..sizes.chunks {
        totals += chunk_sums[lane.index * sizes.chunks + chunk];
    }
    totals
}

/// Zero weights, with a direction that leads to those among the fits at the lane's penalty.
#[cube(launch)]
pub(super) fn begin(table: &[u32], states: &[f32], fits: &[f32], vectors: &mut [f32], sizes: &Sizes) {
    let (lane, output) = workgroup_output(table);
    for coordinate in range_stepped(first_coordinate(), sizes.coordinates, sizes.chunks * CHUNK) {
        vectors[at(&lane, sizes, WEIGHTS, output, coordinate)] = 0.0;
        vectors[at(&lane, sizes, LOSS_GRADIENT, output, coordinate)] = 0.0;
        vectors[at(&lane, sizes, DIRECTION, output, coordinate)] =
            fits[fit_at(&lane, sizes, stage_of(states, &lane), output, coordinate)];
    }
}

/// Copies each active lane's direction into the left factor of the product.
#[cube(launch)]
pub(super) fn pack_directions(table: &[u32], vectors: &[f32], directions: &mut [f32], sizes: &Sizes) {
    let (lane, output) = workgroup_output(table);
    for coordinate in range_stepped(first_coordinate(), sizes.coordinates, sizes.chunks * CHUNK) {
        directions[(lane.packed + output) * sizes.coordinate_stride + coordinate] =
            vectors[at(&lane, sizes, DIRECTION, output, coordinate)];
    }
}

/// Moves the weights as the logits have been moved, and writes the step and the change in the gradient to the history.
#[cube(launch)]
pub(super) fn take_step(
    table: &[u32],
    states: &[f32],
    gradients: &[f32],
    curvatures: &[f32],
    constants: &[f32],
    vectors: &mut [f32],
    chunk_sums: &mut [Quad],
    sizes: &Sizes,
) {
    let lane = workgroup_lane(table);
    let end = select(is_stepping(states, &lane), sizes.coordinates, 0usize);
    let slot = states[lane.index * STATE_LEN + NEXT_SLOT] as usize;
    let length = states[lane.index * STATE_LEN + STEP];
    let mut modelled = 0.0f32;
    for coordinate in range_stepped(first_coordinate(), end, sizes.chunks * CHUNK) {
        let mean_square = constants[lane.layer * sizes.coordinates + coordinate];
        for output in 0..lane.outputs {
            let step = length * vectors[at(&lane, sizes, DIRECTION, output, coordinate)];
            let found = gradients[(lane.packed + output) * sizes.coordinate_stride + coordinate];
            // An empty coordinate never has a gradient, so its weight stays 0.
            let gradient = select(mean_square > 0.0, found, 0.0f32);
            vectors[at(&lane, sizes, STEPS + slot, output, coordinate)] = step;
            vectors[at(&lane, sizes, CHANGES + slot, output, coordinate)] =
                gradient - vectors[at(&lane, sizes, LOSS_GRADIENT, output, coordinate)];
            vectors[at(&lane, sizes, LOSS_GRADIENT, output, coordinate)] = gradient;
            vectors[at(&lane, sizes, WEIGHTS, output, coordinate)] += step;
            modelled += curvatures[lane.home + output] * mean_square * step * step;
        }
    }
    store_chunk(chunk_sums, &lane, sizes, quad(modelled, 0.0, 0.0, 0.0));
}

/// A workgroup multiplies four steps of the history by the new pair, the gradient and the weights.
#[cube(launch)]
pub(super) fn step_products(table: &[u32], states: &[f32], vectors: &[f32], tables: &mut [f32], sizes: &Sizes) {
    let lane = lane_at(table, CUBE_POS_Y as usize);
    let first_age = 4 * CUBE_POS_X as usize;
    let newest = states[lane.index * STATE_LEN + NEXT_SLOT] as usize;
    // The new pair is not counted among the remembered ones yet.
    let count = select(is_stepping(states, &lane), 1 + states[lane.index * STATE_LEN + PAIRS] as usize, 0usize);
    let end = select(first_age < count, lane.outputs * sizes.coordinates, 0usize);
    let mut sums = Array::<Quad>::new(4usize);
    #[unroll]
    for member in 0..4usize {
        sums[member] = Quad::new(0.0f32);
    }
    for entry in range_stepped(UNIT_POS as usize, end, CUBE) {
        let share = penalised(entry % sizes.coordinates);
        let others = quad(
            vectors[at(&lane, sizes, CHANGES + newest, 0, entry)],
            share * vectors[at(&lane, sizes, STEPS + newest, 0, entry)],
            vectors[at(&lane, sizes, LOSS_GRADIENT, 0, entry)],
            share * vectors[at(&lane, sizes, WEIGHTS, 0, entry)],
        );
        #[unroll]
        for member in 0..4usize {
            let slot = (newest + HISTORY - first_age - member) % HISTORY;
            sums[member] += Quad::new(vectors[at(&lane, sizes, STEPS + slot, 0, entry)]) * others;
        }
    }
    // A slot that holds no pair yet gives a sum of anything, which is not stored.
    #[unroll]
    for member in 0..4usize {
        let totals = cube_sums(sums[member], CUBE);
        if first_age + member < count && UNIT_POS == 0 {
            let slot = (newest + HISTORY - first_age - member) % HISTORY;
            let first = lane.index * TABLE_LEN;
            tables[first + STEP_CHANGE + slot * HISTORY + newest] = totals.extract(0usize);
            tables[first + STEP_STEP + slot * HISTORY + newest] = totals.extract(1usize);
            tables[first + STEP_GRADIENT + slot] = totals.extract(2usize);
            tables[first + STEP_WEIGHTS + slot] = totals.extract(3usize);
        }
    }
}

/// An older step times a newer change in the objective's gradient.
#[cube]
fn step_change(products: &[f32], older: usize, newer: usize, l2: f32) -> f32 {
    products[STEP_CHANGE + older * HISTORY + newer] + l2 * products[STEP_STEP + older * HISTORY + newer]
}

/// A thread takes note of its lane's new pair, and runs the first loop.
#[cube(launch)]
pub(super) fn first_loop(
    table: &[u32],
    states: &mut [f32],
    constants: &[f32],
    chunk_sums: &[Quad],
    tables: &mut [f32],
    sizes: &Sizes,
) {
    if ABSOLUTE_POS < table[0] as usize {
        let lane = lane_at(table, ABSOLUTE_POS);
        if is_turning(&*states, &lane) {
            let l2 = constants[lane.first_penalty + stage_of(&*states, &lane)];
            let state = &mut states[lane.index * STATE_LEN..(lane.index + 1) * STATE_LEN];
            let products = &mut tables[lane.index * TABLE_LEN..(lane.index + 1) * TABLE_LEN];
            if state[AIMING] == 0.0 {
                let diagonal = state[NEXT_SLOT] as usize * (HISTORY + 1);
                let modelled = add_chunks(chunk_sums, &lane, sizes).extract(0usize);
                rules::remember(state, products[STEP_CHANGE + diagonal], products[STEP_STEP + diagonal], modelled);
            }
            for age in 0..state[PAIRS] as usize {
                let slot = rules::pair_slot(&*state, age);
                let mut overlap = -products[STEP_GRADIENT + slot] - l2 * products[STEP_WEIGHTS + slot];
                for younger in 0..age {
                    let newer = rules::pair_slot(&*state, younger);
                    overlap -= products[COEFFICIENTS + newer] * step_change(&*products, slot, newer, l2);
                }
                products[COEFFICIENTS + slot] = overlap / rules::pair_curvature(&*state, slot, l2);
            }
        }
    }
}

/// One entry of `plane`, which holds a gradient of the loss, with the penalty's share from the weights or the step.
#[cube]
fn with_penalty(
    vectors: &[f32],
    lane: &Lane,
    sizes: &Sizes,
    plane: usize,
    source: usize,
    entry: usize,
    l2: f32,
) -> f32 {
    vectors[at(lane, sizes, plane, 0, entry)] + l2 * vectors[at(lane, sizes, source, 0, entry)]
}

/// Writes the first loop's vector, divided by the modelled Hessian, over the direction. It also sums the newest change
/// and the gradient, each times its preconditioned self, and the squares of the weights.
///
/// Softmax ignores a shift of all logits and the optimum has none, so that part is removed before and after.
#[cube(launch)]
pub(super) fn precondition(
    table: &[u32],
    states: &[f32],
    curvatures: &[f32],
    constants: &[f32],
    tables: &[f32],
    vectors: &mut [f32],
    chunk_sums: &mut [Quad],
    sizes: &Sizes,
) {
    let lane = workgroup_lane(table);
    let end = select(is_turning(states, &lane), sizes.coordinates, 0usize);
    let state = &states[lane.index * STATE_LEN..(lane.index + 1) * STATE_LEN];
    let count = state[PAIRS] as usize;
    let newest = rules::pair_slot(state, 0);
    let centring = select(lane.outputs > 1, 1.0 / lane.outputs as f32, 0.0f32);
    let mut mean_curvature = 0.0f32;
    for output in 0..lane.outputs {
        mean_curvature += curvatures[lane.home + output] / lane.outputs as f32;
    }

    let mut sums = Quad::new(0.0f32);
    for coordinate in range_stepped(first_coordinate(), end, sizes.chunks * CHUNK) {
        let l2 = constants[lane.first_penalty + stage_of(states, &lane)] * penalised(coordinate);
        let stored = constants[lane.layer * sizes.coordinates + coordinate];
        let mean_square = select(stored > 0.0, stored, 1.0f32);
        let mut totals = Quad::new(0.0f32);
        for output in 0..lane.outputs {
            let entry = output * sizes.coordinates + coordinate;
            let gradient = with_penalty(&*vectors, &lane, sizes, LOSS_GRADIENT, WEIGHTS, entry, l2);
            let mut value = -gradient;
            let mut newest_change = 0.0f32;
            for age in 0..count {
                let slot = rules::pair_slot(state, age);
                let change = with_penalty(&*vectors, &lane, sizes, CHANGES + slot, STEPS + slot, entry, l2);
                value -= tables[lane.index * TABLE_LEN + COEFFICIENTS + slot] * change;
                newest_change = select(age == 0, change, newest_change);
            }
            vectors[at(&lane, sizes, DIRECTION, 0, entry)] = value;
            totals += quad(value, gradient, newest_change, 0.0);
        }

        let means = totals * Quad::new(centring);
        let mut total = 0.0f32;
        for output in 0..lane.outputs {
            let entry = output * sizes.coordinates + coordinate;
            let curvature =
                rules::output_curvature(state, curvatures[lane.home + output], mean_curvature) * mean_square;
            let value = (vectors[at(&lane, sizes, DIRECTION, 0, entry)] - means.extract(0usize)) / (curvature + l2);
            vectors[at(&lane, sizes, DIRECTION, 0, entry)] = value;
            total += value;

            let gradient =
                with_penalty(&*vectors, &lane, sizes, LOSS_GRADIENT, WEIGHTS, entry, l2) - means.extract(1usize);
            let mut change = 0.0f32;
            if count > 0 {
                change = with_penalty(&*vectors, &lane, sizes, CHANGES + newest, STEPS + newest, entry, l2)
                    - means.extract(2usize);
            }
            let weight = penalised(coordinate) * vectors[at(&lane, sizes, WEIGHTS, 0, entry)];
            let cautious = gradient * gradient / (curvature * CAUTION + l2);
            sums += quad(change * change / (curvature + l2), cautious, weight * weight, 0.0);
        }
        for output in 0..lane.outputs {
            vectors[at(&lane, sizes, DIRECTION, output, coordinate)] -= total * centring;
        }
    }
    store_chunk(chunk_sums, &lane, sizes, sums);
}

/// A workgroup multiplies four changes of the history by what [`precondition`] wrote.
#[cube(launch)]
pub(super) fn change_products(
    table: &[u32],
    states: &[f32],
    constants: &[f32],
    vectors: &[f32],
    tables: &mut [f32],
    sizes: &Sizes,
) {
    let lane = lane_at(table, CUBE_POS_Y as usize);
    let first_age = 4 * CUBE_POS_X as usize;
    let state = &states[lane.index * STATE_LEN..(lane.index + 1) * STATE_LEN];
    let count = select(is_turning(states, &lane), state[PAIRS] as usize, 0usize);
    let end = select(first_age < count, lane.outputs * sizes.coordinates, 0usize);
    let strength = constants[lane.first_penalty + stage_of(states, &lane)];
    let mut slots = Array::<usize>::new(4usize);
    #[unroll]
    for member in 0..4usize {
        slots[member] = rules::pair_slot(state, first_age + member);
    }
    let mut sums = Quad::new(0.0f32);
    for entry in range_stepped(UNIT_POS as usize, end, CUBE) {
        let l2 = strength * penalised(entry % sizes.coordinates);
        let changes = quad(
            with_penalty(vectors, &lane, sizes, CHANGES + slots[0], STEPS + slots[0], entry, l2),
            with_penalty(vectors, &lane, sizes, CHANGES + slots[1], STEPS + slots[1], entry, l2),
            with_penalty(vectors, &lane, sizes, CHANGES + slots[2], STEPS + slots[2], entry, l2),
            with_penalty(vectors, &lane, sizes, CHANGES + slots[3], STEPS + slots[3], entry, l2),
        );
        sums += changes * Quad::new(vectors[at(&lane, sizes, DIRECTION, 0, entry)]);
    }
    let totals = cube_sums(sums, CUBE);
    #[unroll]
    for member in 0..4usize {
        if first_age + member < count && UNIT_POS == 0 {
            tables[lane.index * TABLE_LEN + CHANGE_DIRECTION + slots[member]] = totals.extract(member);
        }
    }
}

/// A thread runs its lane's second loop, which gives the share of each step of the history in the new direction.
#[cube(launch)]
pub(super) fn second_loop(
    table: &[u32],
    states: &[f32],
    constants: &[f32],
    chunk_sums: &[Quad],
    tables: &mut [f32],
    sizes: &Sizes,
) {
    if ABSOLUTE_POS < table[0] as usize {
        let lane = lane_at(table, ABSOLUTE_POS);
        if is_turning(states, &lane) {
            let l2 = constants[lane.first_penalty + stage_of(states, &lane)];
            let state = &states[lane.index * STATE_LEN..(lane.index + 1) * STATE_LEN];
            let products = &mut tables[lane.index * TABLE_LEN..(lane.index + 1) * TABLE_LEN];
            let sums = add_chunks(chunk_sums, &lane, sizes);
            let count = state[PAIRS] as usize;
            // Scaled so that the preconditioner agrees with the newest pair.
            let newest = rules::pair_curvature(state, rules::pair_slot(state, 0), l2);
            let scale = select(count > 0, newest / sums.extract(0usize), 1.0f32);
            products[SCALE] = scale;
            products[CAUTIOUS] = sums.extract(1usize);
            products[SQUARED_WEIGHTS] = sums.extract(2usize);
            for done in 0..count {
                let slot = rules::pair_slot(state, count - 1 - done);
                let mut overlap = scale * products[CHANGE_DIRECTION + slot];
                for earlier in 0..done {
                    let older = rules::pair_slot(state, count - 1 - earlier);
                    overlap += products[COEFFICIENTS + older] * step_change(&*products, older, slot, l2);
                }
                products[COEFFICIENTS + slot] -= overlap / rules::pair_curvature(state, slot, l2);
            }
        }
    }
}

/// Adds up the direction, and sums its products with the gradient, the weights and itself. It also notes the weights
/// among the fits, where they stay if the fit ends now.
#[cube(launch)]
pub(super) fn form_direction(
    table: &[u32],
    states: &[f32],
    constants: &[f32],
    tables: &[f32],
    vectors: &mut [f32],
    fits: &mut [f32],
    chunk_sums: &mut [Quad],
    sizes: &Sizes,
) {
    let lane = workgroup_lane(table);
    let end = select(is_turning(states, &lane), sizes.coordinates, 0usize);
    let state = &states[lane.index * STATE_LEN..(lane.index + 1) * STATE_LEN];
    let stage = stage_of(states, &lane);
    let mut sums = Quad::new(0.0f32);
    for coordinate in range_stepped(first_coordinate(), end, sizes.chunks * CHUNK) {
        let share = penalised(coordinate);
        for output in 0..lane.outputs {
            let entry = output * sizes.coordinates + coordinate;
            let mut value = tables[lane.index * TABLE_LEN + SCALE] * vectors[at(&lane, sizes, DIRECTION, 0, entry)];
            for age in 0..state[PAIRS] as usize {
                let slot = rules::pair_slot(state, age);
                value += tables[lane.index * TABLE_LEN + COEFFICIENTS + slot]
                    * vectors[at(&lane, sizes, STEPS + slot, 0, entry)];
            }
            vectors[at(&lane, sizes, DIRECTION, 0, entry)] = value;

            let weight = vectors[at(&lane, sizes, WEIGHTS, 0, entry)];
            let l2 = share * constants[lane.first_penalty + stage];
            let gradient = with_penalty(&*vectors, &lane, sizes, LOSS_GRADIENT, WEIGHTS, entry, l2);
            fits[fit_at(&lane, sizes, stage, output, coordinate)] = weight;
            sums += Quad::new(value) * quad(gradient, share * weight, share * value, 0.0);
        }
    }
    store_chunk(chunk_sums, &lane, sizes, sums);
}

/// A thread begins its lane's next line search, or ends its fit.
#[cube(launch)]
pub(super) fn judge(
    table: &[u32],
    states: &mut [f32],
    constants: &[f32],
    tables: &[f32],
    chunk_sums: &[Quad],
    records: &mut [f32],
    sizes: &Sizes,
) {
    if ABSOLUTE_POS < table[0] as usize {
        let lane = lane_at(table, ABSOLUTE_POS);
        if is_turning(&*states, &lane) {
            let stage = stage_of(&*states, &lane);
            let l2 = constants[lane.first_penalty + stage];
            let state = &mut states[lane.index * STATE_LEN..(lane.index + 1) * STATE_LEN];
            let sums = add_chunks(chunk_sums, &lane, sizes);
            let penalty = tables[lane.index * TABLE_LEN + SQUARED_WEIGHTS] * l2 * 0.5;
            let slope = sums.extract(0usize);
            let verdict = rules::judge(state, penalty, slope, tables[lane.index * TABLE_LEN + CAUTIOUS]);
            if verdict == rules::RUNNING {
                rules::begin_search(state, slope, l2 * sums.extract(1usize), l2 * sums.extract(2usize));
                state[AIMING] = 0.0;
            } else {
                rules::record(&*state, verdict, records, (lane.index * sizes.penalties + stage) * RECORD_LEN);
                rules::next_penalty(state);
                state[AIMING] = 1.0;
            }
        }
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(
    begin::Begin,
    pack_directions::PackDirections,
    take_step::TakeStep,
    step_products::StepProducts,
    first_loop::FirstLoop,
    precondition::Precondition,
    change_products::ChangeProducts,
    second_loop::SecondLoop,
    form_direction::FormDirection,
    judge::Judge
);
