//! Problems that are solved by tiles. The GPU makes the passes over their rows, in `f32`, and the host does the rest.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use cubecl::prelude::*;

use super::bands::Bands;
use super::layout::{Lane, Sizes, lane_table};
use super::room::LayerShape;
use super::{Basis, DeviceLayer, fused, lbfgs};
use crate::cpu::TiledLayer;
use crate::gpu::{Buffer, CUBE, DeviceMatrix, Gpu};
use crate::rules::{self, CORRECT, LOSS};
use crate::tiled::{Pass, TiledRows, sampled_rows};
use crate::{DeviceError, Features, Matrix, Operator, Precision, Problem, Problems, Solution};

/// With a thread for each, this many rows fill a device.
const MOST_TILE_ROWS: usize = 1 << 16;
/// After a failure to allocate, the room is cut to a quarter this many times at most.
const RETRIES: usize = 4;
/// The most workgroups that share the rows of a pass, unless it has more tiles. Each leaves a sum for every output.
const MOST_WORKGROUPS: usize = 4096;

impl Gpu {
    /// The fits of number `index` of `problems`, on the layer that has this `number`.
    pub(crate) fn solve_tiled(
        &self,
        rows: usize,
        layer: &DeviceLayer,
        number: usize,
        problems: &Problems,
        index: usize,
    ) -> Result<Vec<Solution>, DeviceError> {
        let features = self.on_host(rows, layer)?;
        let sample = &features.values.to_outputs;
        let tiled = TiledLayer { number, features: &features, sample, meter: &self.meter, stop: &self.stop };
        let problem = (problems.make)(index);
        let coordinates = host_coordinates(layer.basis);
        let entry = |output: usize, place: usize| problem.start.row(output)[coordinates[place]];
        let problem = Problem { start: Matrix::from_fn(problems.outputs[index], coordinates.len(), entry), ..problem };

        // A path that is begun again must not report its fits twice.
        let reported = AtomicUsize::new(0);
        let on_fit = |index: usize, penalty: usize| {
            if reported.fetch_max(penalty + 1, Ordering::Relaxed) <= penalty {
                (problems.on_fit)(index, penalty);
            }
        };
        let problems = &Problems { on_fit: &on_fit, outputs: problems.outputs.clone(), ..*problems };
        let feature_bytes = LayerShape::new(rows, layer.basis).feature_bytes();
        let solve_within = |divisor: usize| {
            let feature_room = problems.feature_room.min(feature_bytes) / divisor;
            let mut bands = Bands::new(self, rows, std::slice::from_ref(layer), 1, feature_room);
            bands.load(false)?;
            let room = problems.room.min(self.capacity / 2) / divisor;
            tiled.solve(problems, index, &problem, &mut DeviceRows::new(self, &bands, &problem, room)?)
        };
        for retry in 0..RETRIES {
            match solve_within(1 << (2 * retry)) {
                Err(DeviceError::OutOfMemory) => self.release(),
                outcome => return outcome,
            }
        }
        solve_within(1 << (2 * RETRIES))
    }

    /// The layer's basis as the host applies it, with the sampled rows for values.
    fn on_host(&self, rows: usize, layer: &DeviceLayer) -> Result<Features, DeviceError> {
        let width = layer.basis.width();
        let runs = sampled_rows(rows);
        let sample = self.matrix([runs.len(), runs[0].len(), width])?;
        for (place, run) in runs.into_iter().enumerate() {
            (layer.write)(run, &sample.matrices(place..place + 1))?;
        }
        let squares = Vec::from_iter(host_coordinates(layer.basis).into_iter().map(|at| layer.basis.mean_squares[at]));
        // An axis that holds only rounding error is cleared, so that its weights stay 0.
        let mut axes = self.download(&layer.basis.axes)?;
        let of_axes = &squares[squares.len() - axes.shape()[0]..];
        axes.rows_mut().zip(of_axes).filter(|&(_, &square)| square == 0.0).for_each(|(axis, _)| axis.fill(0.0));
        Ok(Features {
            values: Operator::dense(&self.download(&sample)?, Precision::Full),
            basis: Some(crate::Basis { axes: Operator::dense(&axes, Precision::Full), means: vec![0.0; width] }),
            mean_squares: squares.into_iter().map(|square| if square > 0.0 { square } else { 1.0 }).collect(),
        })
    }
}

/// The coordinates of `basis` that the host has too, which are all but the padding.
fn host_coordinates(basis: &Basis) -> Vec<usize> {
    let [count, width] = basis.axes.shape();
    let first_axis = Basis::first_axis(width);
    (0..width).chain((first_axis..first_axis + count).filter(|_| count < width)).collect()
}

/// Some rows of one band.
struct Tile {
    within_band: Range<usize>,
    sizes: Sizes,
    labels: Buffer,
    row_weights: Buffer,
}

struct DeviceRows<'a> {
    gpu: &'a Gpu,
    bands: &'a Bands<'a>,
    /// The tiles of each band.
    tiles: Vec<Vec<Tile>>,
    /// The kernels of a stack see one lane, which steps from logits of 0 to those at the weights.
    table: Buffer,
    states: Buffer,
    /// Every tile uses these two in turn.
    logits: Buffer,
    work: DeviceMatrix,
    partial_sums: Buffer,
    curvatures: Buffer,
}

impl<'a> DeviceRows<'a> {
    fn new(gpu: &'a Gpu, bands: &'a Bands, problem: &Problem, room: usize) -> Result<Self, DeviceError> {
        let [outputs, coordinates] = problem.start.shape();
        // Half of the room is for a tile's logits and residuals.
        let bytes = (room / 4).min(gpu.binding_limit);
        let tile_rows = (bytes / size_of::<f32>() / outputs).min(MOST_TILE_ROWS).min(problem.labels.len());
        let tile_rows = (tile_rows / CUBE).max(1) * CUBE;
        let count: usize = bands.ranges().map(|band| band.len().div_ceil(tile_rows)).sum();
        let workgroups = (MOST_WORKGROUPS / count).clamp(1, tile_rows / CUBE);
        let work = gpu.matrix([1, outputs, tile_rows])?;

        let mut sizes = Sizes {
            rows: tile_rows,
            row_stride: tile_rows,
            coordinates,
            coordinate_stride: coordinates,
            outputs,
            layer_outputs: outputs,
            penalties: 1,
            chunks: 1,
            tiles: workgroups,
            first_tile: 0,
            all_tiles: workgroups * count,
        };
        let mut tiles = Vec::new();
        for band in bands.ranges() {
            let mut of_band = Vec::new();
            for first in band.clone().step_by(tile_rows) {
                let rows = first..band.end.min(first + tile_rows);
                of_band.push(Tile {
                    within_band: rows.start - band.start..rows.end - band.start,
                    sizes: Sizes { rows: rows.len(), ..sizes },
                    labels: gpu.upload(problem.labels[rows.clone()].to_vec())?,
                    row_weights: gpu.upload(problem.row_weights[rows].to_vec())?,
                });
                sizes.first_tile += workgroups;
            }
            tiles.push(of_band);
        }
        Ok(Self {
            table: gpu.upload(lane_table(&Lane::lay_out(std::slice::from_ref(problem), 1, coordinates), outputs))?,
            states: gpu.upload(rules::initial_state(problem).to_vec())?,
            logits: gpu.unwritten(outputs * tile_rows)?,
            partial_sums: gpu.zeros((2 + outputs) * sizes.all_tiles)?,
            curvatures: gpu.zeros(outputs)?,
            gpu,
            bands,
            tiles,
            work,
        })
    }

    /// Adds the gradient of `tile`, whose rows are `features`, to `gradient`, and leaves its other sums among the partial ones.
    fn add_tile(
        &self,
        tile: &Tile,
        features: &DeviceMatrix,
        weights: &DeviceMatrix,
        gradient: &DeviceMatrix,
    ) -> Result<(), DeviceError> {
        let Self { gpu, table, states, logits, partial_sums, .. } = self;
        let Tile { sizes, labels, row_weights, .. } = tile;
        gpu.clear(logits);
        let work = self.work.columns(0..sizes.rows);
        gpu.multiply(weights, &features.t(), &work)?;
        let cube = CubeDim::new_1d(CUBE as u32);
        fused::step::launch(
            gpu.launcher(),
            gpu.workgroups(1, sizes.tiles),
            cube,
            table.arg(),
            states.arg(),
            labels.arg(),
            row_weights.arg(),
            logits.arg(),
            work.buffer.arg(),
            partial_sums.arg(),
            sizes.arg(),
        );
        fused::output_curvatures::launch(
            gpu.launcher(),
            gpu.workgroups(sizes.outputs, sizes.tiles),
            cube,
            table.arg(),
            row_weights.arg(),
            work.buffer.arg(),
            partial_sums.arg(),
            sizes.arg(),
        );
        gpu.add_product(&work, features, gradient, 1.0)
    }
}

impl TiledRows for DeviceRows<'_> {
    fn pass(&mut self, weights: &Matrix) -> Result<Pass, DeviceError> {
        let gpu = self.gpu;
        let [outputs, width] = weights.shape();
        let weights = gpu.upload_matrix(weights)?;
        let gradient = gpu.matrix([1, outputs, width])?;
        for (band, tiles) in self.bands.ranges().zip(&self.tiles) {
            gpu.stop.check()?;
            let features = self.bands.get(&band)?;
            for tile in tiles {
                self.add_tile(tile, &features.rows(tile.within_band.clone()), &weights, &gradient)?;
            }
        }
        fused::add_up_step::launch(
            gpu.launcher(),
            gpu.lane_workgroups(1),
            CubeDim::new_1d(lbfgs::CHUNK as u32),
            self.table.arg(),
            self.states.arg(),
            self.partial_sums.arg(),
            self.curvatures.arg(),
            self.tiles[0][0].sizes.arg(),
        );
        let state = gpu.read(&self.states)?;
        let curvatures = gpu.read(&self.curvatures)?;
        Ok(Pass { loss: state[LOSS], correct: state[CORRECT], curvatures, gradient: gpu.download(&gradient)? })
    }
}
