//! The solver's arithmetic on wgpu.
//!
//! Features, weights, history and stop flags all stay on the device. An iteration is a fixed number of launches,
//! whatever the stack's width, and the host reads one small buffer every few iterations to drop finished problems.

#![allow(clippy::too_many_arguments, reason = "a kernel takes each buffer as an argument")]

pub(crate) mod buffer;
mod fused;
mod layout;
mod lbfgs;

use cubecl::prelude::*;

use crate::rules::{self, RECORD_LEN, STAGE, STATE_LEN};
use crate::{Device, DeviceError, Matrix, Problem, Solution, Stack};
use buffer::{Allocator, Buffer};
use layout::{CUBE, Lane, Sizes, lane_table};
pub(crate) use lbfgs::PLANES;

const ITERATIONS_PER_READ: usize = 4;
/// Trials of the line search in one iteration. A search that needs more carries on in the next.
const SEARCH_TRIALS: usize = 3;
/// Rows and features are padded to a multiple of this, so that the products can use vector loads.
const ALIGNMENT: usize = 32;
/// Products are this wide at least. Autotuning runs again for each power of two, so a stack shrinks in those steps.
const MIN_COLUMNS: usize = 32;
const ROWS_PER_TILE: usize = 4 * CUBE;
const MAX_TILES: usize = 64;

pub(crate) struct Features {
    allocator: Allocator,
    /// `[padded rows, padded width]`
    values: Buffer,
    rows: usize,
    mean_squares: Vec<f32>,
}

impl Features {
    pub(crate) fn new(
        device: &Device,
        values: Matrix,
        mean_squares: Vec<f32>,
        limit: usize,
    ) -> Result<Self, DeviceError> {
        let (allocator, [rows, width]) = (Allocator::new(device, limit)?, values.shape());
        let padded = padded(values.rows(), width, rows.next_multiple_of(ALIGNMENT));
        drop(values);
        Ok(Self { values: allocator.upload(&padded)?, allocator, rows, mean_squares })
    }
}

/// `rows`, with zeros up to an aligned width and to `height` rows.
fn padded<'a>(rows: impl Iterator<Item = &'a [f32]>, width: usize, height: usize) -> Vec<f32> {
    let stride = width.next_multiple_of(ALIGNMENT);
    let mut values = vec![0.0; height * stride];
    values.chunks_exact_mut(stride).zip(rows).for_each(|(out, row)| out[..width].copy_from_slice(row));
    values
}

pub(crate) struct GpuStack<'a> {
    features: &'a Features,
    sizes: Sizes,
    lanes: Vec<Lane>,
    /// The unfinished lanes, each with the number of its fits that have been reported.
    active: Vec<(Lane, usize)>,
    table: Buffer,
    pub(crate) states: Buffer,
    labels: Buffer,
    row_weights: Buffer,
    /// The mean squares, then every lane's penalties.
    constants: Buffer,
    /// With a row for each output of every lane.
    logits: Buffer,
    vectors: Buffer,
    curvatures: Buffer,
    /// The operands of the products, with rows only for the outputs of active lanes.
    directions: Buffer,
    work: Buffer,
    gradients: Buffer,
    /// Each tile's share of the sums over rows.
    partial_sums: Buffer,
    fits: Buffer,
}

impl<'a> GpuStack<'a> {
    pub(crate) fn new(features: &'a Features, problems: Vec<Problem>) -> Result<Self, DeviceError> {
        let Features { allocator, rows, mean_squares, .. } = features;
        let (rows, width) = (*rows, mean_squares.len());
        let (lanes, fits_len) = Lane::lay_out(&problems, width);
        let columns = lanes.iter().map(|lane| lane.outputs).sum();
        let sizes = Sizes {
            rows,
            row_stride: rows.next_multiple_of(ALIGNMENT),
            width,
            width_stride: width.next_multiple_of(ALIGNMENT),
            columns,
            tiles: rows.div_ceil(ROWS_PER_TILE).min(MAX_TILES),
        };
        let product_rows = product_rows(columns, columns);

        let mut vectors = vec![0.0; PLANES * columns * width];
        let starts = problems.iter().flat_map(|problem| problem.start.values());
        vectors[lbfgs::DIRECTION * columns * width..].iter_mut().zip(starts).for_each(|(out, &start)| *out = start);
        let gather = |part: fn(&Problem) -> &[f32]| problems.iter().flat_map(part).copied().collect::<Vec<f32>>();
        Ok(Self {
            table: allocator.upload(&lane_table(lanes.iter()))?,
            states: allocator.upload(&problems.iter().flat_map(rules::initial_state).collect::<Vec<_>>())?,
            labels: allocator
                .upload(&problems.iter().flat_map(|problem| &problem.labels).copied().collect::<Vec<_>>())?,
            row_weights: allocator.upload(&gather(|problem| &problem.row_weights))?,
            constants: allocator.upload(&[mean_squares.clone(), gather(|problem| &problem.penalties)].concat())?,
            logits: allocator.zeros(columns * rows)?,
            vectors: allocator.upload(&vectors)?,
            curvatures: allocator.zeros(columns)?,
            directions: allocator.zeros(product_rows * sizes.width_stride)?,
            work: allocator.zeros(product_rows * sizes.row_stride)?,
            gradients: allocator.zeros(product_rows * sizes.width_stride)?,
            partial_sums: allocator.zeros((2 * lanes.len() + columns) * sizes.tiles)?,
            fits: allocator.zeros(fits_len)?,
            active: lanes.iter().map(|&lane| (lane, 0)).collect(),
            features,
            sizes,
            lanes,
        })
    }

    /// Moves every lane along its direction, and finds the loss and its gradient there.
    pub(crate) fn step(&self) -> Result<(), DeviceError> {
        let (client, Self { table, states, sizes, partial_sums, .. }) = (self.features.allocator.client(), self);
        let per_tile = CubeCount::Static(self.active.len() as u32, sizes.tiles as u32, 1);
        let cube = CubeDim::new_1d(CUBE as u32);
        let columns = product_rows(self.active.iter().map(|(lane, _)| lane.outputs).sum(), sizes.columns);
        let x = self.features.values.matrix(sizes.row_stride, sizes.width_stride);
        let work = self.work.matrix(columns, sizes.row_stride);

        lbfgs::pack_directions::launch(
            client,
            self.per_lane(),
            cube,
            table.arg(),
            self.vectors.arg(),
            self.directions.arg(),
            sizes.arg(),
        );
        buffer::multiply(
            self.directions.matrix(columns, sizes.width_stride),
            buffer::transposed(x.clone()),
            work.clone(),
        )?;
        for _ in 0..SEARCH_TRIALS {
            fused::derivatives::launch(
                client,
                per_tile.clone(),
                cube,
                table.arg(),
                states.arg(),
                self.labels.arg(),
                self.row_weights.arg(),
                self.logits.arg(),
                self.work.arg(),
                partial_sums.arg(),
                sizes.arg(),
            );
            fused::refine_steps::launch(
                client,
                self.per_lane(),
                CubeDim::new_single(),
                table.arg(),
                states.arg(),
                partial_sums.arg(),
                sizes.arg(),
            );
        }
        fused::step::launch(
            client,
            per_tile,
            cube,
            table.arg(),
            states.arg(),
            self.labels.arg(),
            self.row_weights.arg(),
            self.logits.arg(),
            self.work.arg(),
            partial_sums.arg(),
            sizes.arg(),
        );
        fused::add_up_step::launch(
            client,
            self.per_lane(),
            cube,
            table.arg(),
            states.arg(),
            partial_sums.arg(),
            self.curvatures.arg(),
            sizes.arg(),
        );
        buffer::multiply(work, x, self.gradients.matrix(columns, sizes.width_stride))
    }

    fn turn(&self) {
        lbfgs::turn::launch(
            self.features.allocator.client(),
            self.per_lane(),
            CubeDim::new_1d(CUBE as u32),
            self.table.arg(),
            self.states.arg(),
            self.gradients.arg(),
            self.curvatures.arg(),
            self.constants.arg(),
            self.vectors.arg(),
            self.fits.arg(),
            self.sizes.arg(),
        );
    }

    fn per_lane(&self) -> CubeCount {
        CubeCount::Static(self.active.len() as u32, 1, 1)
    }

    /// The gradient of the loss after [`Self::step`], for each output of each lane.
    #[cfg(test)]
    pub(crate) fn loss_gradients(&self) -> Vec<f32> {
        let values = self.gradients.read().unwrap();
        let rows = values.chunks(self.sizes.width_stride).take(self.sizes.columns);
        rows.flat_map(|row| &row[..self.sizes.width]).copied().collect()
    }
}

/// How many rows the products have while `active` of a stack's `all` outputs are left.
fn product_rows(active: usize, all: usize) -> usize {
    active.next_power_of_two().max(MIN_COLUMNS).min(all.next_multiple_of(MIN_COLUMNS))
}

impl Stack for GpuStack<'_> {
    fn advance(&mut self) -> Result<Vec<(usize, usize)>, DeviceError> {
        for _ in 0..ITERATIONS_PER_READ {
            self.step()?;
            self.turn();
        }
        let states = self.states.read()?;
        let (mut ended, before) = (Vec::new(), self.active.len());
        self.active.retain_mut(|(lane, reported)| {
            let stage = states[lane.index * STATE_LEN + STAGE] as usize;
            ended.extend((*reported..stage).map(|penalty| (lane.index, penalty)));
            *reported = stage;
            stage < lane.penalties
        });
        if (1..before).contains(&self.active.len()) {
            self.table = self.features.allocator.upload(&lane_table(self.active.iter().map(|(lane, _)| lane)))?;
        }
        Ok(ended)
    }

    fn is_done(&self) -> bool {
        self.active.is_empty()
    }

    fn into_solutions(self: Box<Self>) -> Result<Vec<Solution>, DeviceError> {
        let (fits, width) = (self.fits.read()?, self.sizes.width);
        let mut solutions = Vec::new();
        for lane in &self.lanes {
            let of_lane = fits[lane.first_fit..].chunks(RECORD_LEN + lane.outputs * width).take(lane.penalties);
            solutions.extend(of_lane.enumerate().map(|(penalty, fit)| {
                let (record, weights) = fit.split_at(RECORD_LEN);
                Solution::from_record(lane.index, penalty, Matrix::new(lane.outputs, width, weights.to_vec()), record)
            }));
        }
        Ok(solutions)
    }
}
