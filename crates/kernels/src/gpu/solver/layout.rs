//! Where each problem lies in a stack's buffers, as the host writes it and the kernels read it.

use cubecl::prelude::*;

use crate::Problem;
use crate::rules::{AIMING, SEARCHING, STAGE, STATE_LEN};

/// The sizes of a stack, and of the band of rows that a launch works on.
#[derive(Clone, Copy, CubeLaunch, CubeType)]
pub(super) struct Sizes {
    pub rows: usize,
    pub row_stride: usize,
    pub coordinates: usize,
    pub coordinate_stride: usize,
    /// Outputs of all lanes, finished or not, and of those of one layer.
    pub outputs: usize,
    pub layer_outputs: usize,
    /// The most penalties of any lane.
    pub penalties: usize,
    /// Workgroups that share one lane's coordinates.
    pub chunks: usize,
    /// Workgroups that share one lane's rows in this band, in earlier bands, and in all of them.
    pub tiles: usize,
    pub first_tile: usize,
    pub all_tiles: usize,
}

impl Sizes {
    pub fn arg(self) -> SizesLaunch {
        SizesLaunch::new(
            self.rows,
            self.row_stride,
            self.coordinates,
            self.coordinate_stride,
            self.outputs,
            self.layer_outputs,
            self.penalties,
            self.chunks,
            self.tiles,
            self.first_tile,
            self.all_tiles,
        )
    }
}

/// The place of one problem on one layer.
#[derive(Clone, Copy, CubeType)]
pub(super) struct Lane {
    pub index: usize,
    pub layer: usize,
    pub problem: usize,
    pub classes: usize,
    pub outputs: usize,
    /// Its first row in buffers that have one for every output.
    pub home: usize,
    /// Its first row in the products, where a layer's finished lanes leave no gap.
    pub packed: usize,
    /// It stops before the penalty at this place.
    pub last_stage: usize,
    /// Where its penalties begin among the constants.
    pub first_penalty: usize,
    /// Its first row among the fits, which are `[layer, penalty, output]`.
    pub first_fit: usize,
}

const LANE_LEN: usize = 10;

impl Lane {
    /// The lanes, layer after layer. The constants begin with each layer's `coordinates` mean squares.
    pub fn lay_out(problems: &[Problem], layers: usize, coordinates: usize) -> Vec<Self> {
        let layer_outputs: usize = problems.iter().map(|problem| problem.start.shape()[0]).sum();
        let most_penalties = problems.iter().map(|problem| problem.penalties.len()).max().unwrap_or(0);
        let mut lanes = Vec::new();
        for layer in 0..layers {
            let (mut first_penalty, mut before) = (layers * coordinates, 0);
            for (problem, Problem { start, penalties, classes, .. }) in problems.iter().enumerate() {
                lanes.push(Self {
                    index: lanes.len(),
                    layer,
                    problem,
                    classes: *classes,
                    outputs: start.shape()[0],
                    home: layer * layer_outputs + before,
                    packed: 0,
                    last_stage: penalties.len(),
                    first_penalty,
                    first_fit: layer * most_penalties * layer_outputs + before,
                });
                before += start.shape()[0];
                first_penalty += penalties.len();
            }
        }
        lanes
    }
}

/// The table that the kernels read: the number of lanes, the lanes, then the lane and the number of each output.
///
/// Each layer's lanes are packed together at the start of its `layer_outputs` rows of the products.
pub(super) fn lane_table(lanes: &[Lane], layer_outputs: usize) -> Vec<u32> {
    let mut table = vec![lanes.len()];
    for of_layer in lanes.chunk_by(|a, b| a.layer == b.layer) {
        let mut packed = of_layer[0].layer * layer_outputs;
        for &Lane { index, layer, problem, classes, outputs, home, last_stage, first_penalty, first_fit, .. } in
            of_layer
        {
            let entry: [usize; LANE_LEN] =
                [index, layer, problem, classes, outputs, home, packed, last_stage, first_penalty, first_fit];
            table.extend(entry);
            packed += outputs;
        }
    }
    for (place, lane) in lanes.iter().enumerate() {
        table.extend((0..lane.outputs).flat_map(|output| [place, output]));
    }
    table.into_iter().map(|value| value as u32).collect()
}

#[cube]
pub(super) fn lane_at(table: &[u32], place: usize) -> Lane {
    let at = 1 + place * LANE_LEN;
    Lane {
        index: table[at] as usize,
        layer: table[at + 1] as usize,
        problem: table[at + 2] as usize,
        classes: table[at + 3] as usize,
        outputs: table[at + 4] as usize,
        home: table[at + 5] as usize,
        packed: table[at + 6] as usize,
        last_stage: table[at + 7] as usize,
        first_penalty: table[at + 8] as usize,
        first_fit: table[at + 9] as usize,
    }
}

/// In a launch with workgroups for each lane, the one that this works on.
#[cube]
pub(super) fn workgroup_lane(table: &[u32]) -> Lane {
    lane_at(table, CUBE_POS_X as usize)
}

/// In a launch with workgroups for each output, the lane that this works on and the output's number in it.
#[cube]
pub(super) fn workgroup_output(table: &[u32]) -> (Lane, usize) {
    let at = 1 + table[0] as usize * LANE_LEN + 2 * CUBE_POS_X as usize;
    (lane_at(table, table[at] as usize), table[at + 1] as usize)
}

/// Whether the lane picks a direction in this iteration: it has settled on a step, and has a fit left.
#[cube]
pub(super) fn is_turning(states: &[f32], lane: &Lane) -> bool {
    let at = lane.index * STATE_LEN;
    states[at + SEARCHING] == 0.0 && (states[at + STAGE] as usize) < lane.last_stage
}

/// Whether it also takes a step first.
#[cube]
pub(super) fn is_stepping(states: &[f32], lane: &Lane) -> bool {
    is_turning(states, lane) && states[lane.index * STATE_LEN + AIMING] == 0.0
}
