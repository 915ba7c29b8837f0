//! Where each problem lies in a stack's buffers, as the host writes it and the kernels read it.

use cubecl::prelude::*;

use crate::Problem;
use crate::rules::{RECORD_LEN, SEARCHING, STAGE, STATE_LEN};

/// Threads in a cube; a power of two.
pub(super) const CUBE: usize = 256;

/// The sizes of a stack, and of the band of rows that a launch works on.
#[derive(Clone, Copy, CubeLaunch, CubeType)]
pub(super) struct Sizes {
    pub rows: usize,
    /// Rows of the band's padded features.
    pub row_stride: usize,
    pub width: usize,
    pub width_stride: usize,
    /// Outputs of all lanes, finished or not.
    pub columns: usize,
    /// Cubes that share one lane's rows in this band, in earlier bands, and in all of them.
    pub tiles: usize,
    pub first_tile: usize,
    pub all_tiles: usize,
}

impl Sizes {
    pub fn arg(self) -> SizesLaunch {
        let Self { rows, row_stride, width, width_stride, columns, tiles, first_tile, all_tiles } = self;
        SizesLaunch::new(rows, row_stride, width, width_stride, columns, tiles, first_tile, all_tiles)
    }
}

/// The place of one problem on one layer.
#[derive(Clone, Copy, CubeType)]
pub(super) struct Lane {
    pub index: usize,
    pub layer: usize,
    pub problem: usize,
    pub outputs: usize,
    /// Its first row in buffers that have one for every output.
    pub home: usize,
    /// Its first row in the products, where a layer's finished lanes leave no gap.
    pub packed: usize,
    pub penalties: usize,
    /// Offsets into the buffers of constants and of fits. A fit is a record and then its weights.
    pub first_penalty: usize,
    pub first_fit: usize,
}

const LANE_LEN: usize = 9;

impl Lane {
    /// The lanes, layer after layer, and the length of the buffer of fits.
    pub fn lay_out(problems: &[Problem], layers: usize, width: usize) -> (Vec<Self>, usize) {
        let (mut lanes, mut home, mut first_fit) = (Vec::new(), 0, 0);
        for layer in 0..layers {
            let mut first_penalty = layers * width;
            for (problem, Problem { start, penalties, .. }) in problems.iter().enumerate() {
                let (index, outputs, penalties) = (lanes.len(), start.shape()[0], penalties.len());
                lanes.push(Self {
                    index,
                    layer,
                    problem,
                    outputs,
                    home,
                    packed: 0,
                    penalties,
                    first_penalty,
                    first_fit,
                });
                home += outputs;
                first_penalty += penalties;
                first_fit += penalties * (RECORD_LEN + outputs * width);
            }
        }
        (lanes, first_fit)
    }
}

/// The table that [`own_lane`] reads, with each layer's `lanes` packed together in its `product_rows`.
pub(super) fn lane_table(lanes: &[Lane], product_rows: usize) -> Vec<u32> {
    let mut table = Vec::new();
    for of_layer in lanes.chunk_by(|a, b| a.layer == b.layer) {
        let mut packed = of_layer[0].layer * product_rows;
        for &Lane { index, layer, problem, outputs, home, penalties, first_penalty, first_fit, .. } in of_layer {
            let entry: [usize; LANE_LEN] =
                [index, layer, problem, outputs, home, packed, penalties, first_penalty, first_fit];
            table.extend(entry.map(|value| value as u32));
            packed += outputs;
        }
    }
    table
}

/// The lane that this cube works on.
#[cube]
pub(super) fn own_lane(table: &[u32]) -> Lane {
    let at = CUBE_POS_X as usize * LANE_LEN;
    Lane {
        index: table[at] as usize,
        layer: table[at + 1] as usize,
        problem: table[at + 2] as usize,
        outputs: table[at + 3] as usize,
        home: table[at + 4] as usize,
        packed: table[at + 5] as usize,
        penalties: table[at + 6] as usize,
        first_penalty: table[at + 7] as usize,
        first_fit: table[at + 8] as usize,
    }
}

/// Whether the lane has settled on a step and has a fit left to take it for.
#[cube]
pub(super) fn is_stepping(states: &[f32], lane: &Lane) -> bool {
    let at = lane.index * STATE_LEN;
    states[at + SEARCHING] == 0.0 && (states[at + STAGE] as usize) < lane.penalties
}

/// The sum of `value` over the cube, for every thread and in a fixed order. All threads must call it together.
#[cube]
pub(super) fn cube_sum(scratch: &mut [f32], value: f32) -> f32 {
    let unit = UNIT_POS as usize;
    scratch[unit] = value;
    sync_cube();
    let mut half = (CUBE / 2).runtime();
    while half > 0 {
        if unit < half {
            scratch[unit] += scratch[unit + half];
        }
        sync_cube();
        half /= 2;
    }
    let total = scratch[0];
    sync_cube();
    total
}
