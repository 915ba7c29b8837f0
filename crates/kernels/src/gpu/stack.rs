//! The buffers of one stack, and the launches of an iteration.

use std::ops::Range;

use cubecl::prelude::*;

use super::buffer::{Buffer, transposed};
use super::layout::{CUBE, Lane, Sizes, lane_table};
use super::{ALIGNMENT, PLANES, Resident, fused, lbfgs};
use crate::rules::{self, RECORD_LEN, STAGE, STATE_LEN};
use crate::{DeviceError, Matrix, Problem, Solution};

const ITERATIONS_PER_READ: usize = 4;
/// Trials of the line search in one iteration. A search that needs more carries on in the next.
const SEARCH_TRIALS: usize = 3;
const ROWS_PER_TILE: usize = 4 * CUBE;
const MAX_TILES: usize = 64;

/// The buffers that have a value for each row, for one band of rows.
struct Band {
    rows: Range<usize>,
    sizes: Sizes,
    labels: Buffer,
    row_weights: Buffer,
    /// With a row for each output of every lane.
    logits: Buffer,
    /// Laid out as the products are.
    work: Buffer,
}

pub(crate) struct GpuStack<'a> {
    resident: &'a Resident<'a>,
    bands: Vec<Band>,
    /// The first band's, for kernels that read no rows.
    sizes: Sizes,
    lanes: Vec<Lane>,
    active: Vec<Lane>,
    table: Buffer,
    /// Each layer's rows in the products, which have only the outputs of active lanes.
    product_rows: usize,
    pub(crate) states: Buffer,
    /// Every layer's mean squares, then every problem's penalties.
    constants: Buffer,
    vectors: Buffer,
    curvatures: Buffer,
    directions: Buffer,
    gradients: Buffer,
    /// The share of a band after the first in the gradients.
    further_gradients: Buffer,
    /// Each tile's share of the sums over rows.
    partial_sums: Buffer,
    fits: Buffer,
}

impl<'a> GpuStack<'a> {
    pub(crate) fn new(resident: &'a Resident, problems: &[Problem]) -> Result<Self, DeviceError> {
        let Resident { allocator, layers, band_rows, .. } = resident;
        let width = layers[0].mean_squares.len();
        let (lanes, fits_len) = Lane::lay_out(problems, layers.len(), width);
        let columns: usize = lanes.iter().map(|lane| lane.outputs).sum();
        let product_rows = (columns / layers.len()).next_multiple_of(ALIGNMENT);
        let (tiles, width_stride) =
            (band_rows.div_ceil(ROWS_PER_TILE).min(MAX_TILES), width.next_multiple_of(ALIGNMENT));
        let all_tiles = tiles * resident.bands().count();

        let band = |(index, rows): (usize, Range<usize>)| {
            let (row_stride, first_tile) = (*band_rows, index * tiles);
            let labels: Vec<_> = problems.iter().map(|problem| &problem.labels[rows.clone()]).collect();
            let weights: Vec<_> = problems.iter().map(|problem| &problem.row_weights[rows.clone()]).collect();
            Ok(Band {
                sizes: Sizes {
                    rows: rows.len(),
                    row_stride,
                    width,
                    width_stride,
                    columns,
                    tiles,
                    first_tile,
                    all_tiles,
                },
                labels: allocator.upload(&labels.concat())?,
                row_weights: allocator.upload(&weights.concat())?,
                logits: allocator.zeros(columns * rows.len())?,
                work: allocator.zeros(layers.len() * product_rows * row_stride)?,
                rows,
            })
        };
        let bands: Vec<Band> = resident.bands().enumerate().map(band).collect::<Result<_, DeviceError>>()?;

        let of_lanes = || lanes.iter().map(|lane| &problems[lane.problem]);
        let mut vectors = vec![0.0; PLANES * columns * width];
        let starts = of_lanes().flat_map(|problem| problem.start.values());
        vectors[lbfgs::DIRECTION * columns * width..].iter_mut().zip(starts).for_each(|(out, &start)| *out = start);
        let squares = layers.iter().map(|features| &features.mean_squares[..]);
        let constants: Vec<&[f32]> = squares.chain(problems.iter().map(|problem| &problem.penalties[..])).collect();
        let operand_len = layers.len() * product_rows * width_stride;
        Ok(Self {
            table: allocator.upload(&lane_table(&lanes, product_rows))?,
            states: allocator.upload(&of_lanes().flat_map(rules::initial_state).collect::<Vec<_>>())?,
            constants: allocator.upload(&constants.concat())?,
            vectors: allocator.upload(&vectors)?,
            curvatures: allocator.zeros(columns)?,
            directions: allocator.zeros(operand_len)?,
            gradients: allocator.zeros(operand_len)?,
            further_gradients: allocator.zeros(if bands.len() > 1 { operand_len } else { 1 })?,
            partial_sums: allocator.zeros((2 * lanes.len() + columns) * all_tiles)?,
            fits: allocator.zeros(fits_len)?,
            active: lanes.clone(),
            sizes: bands[0].sizes,
            resident,
            bands,
            lanes,
            product_rows,
        })
    }

    /// Every fit with its layer. `on_fit(problem, penalty)` is called soon after each one ends.
    pub(super) fn run(mut self, on_fit: impl Fn(usize, usize)) -> Result<Vec<(usize, Solution)>, DeviceError> {
        let Resident { allocator, layers, .. } = self.resident;
        let mut stages = vec![0; self.lanes.len()];
        while !self.active.is_empty() {
            allocator.stop.check()?;
            for _ in 0..ITERATIONS_PER_READ {
                let outputs = self.active.iter().map(|lane| lane.outputs).sum();
                allocator.meter.count_iteration(outputs, layers[0].values.shape());
                self.step()?;
                self.turn();
            }
            let (states, before) = (allocator.read(&self.states)?, self.active.len());
            self.active.retain(|lane| {
                let stage = states[lane.index * STATE_LEN + STAGE] as usize;
                (std::mem::replace(&mut stages[lane.index], stage)..stage)
                    .for_each(|ended| on_fit(lane.problem, ended));
                stage < lane.penalties
            });
            if (1..before).contains(&self.active.len()) {
                self.repack()?;
            }
        }

        let (fits, width, mut solutions) = (allocator.read(&self.fits)?, self.sizes.width, Vec::new());
        for lane in &self.lanes {
            let of_lane = fits[lane.first_fit..].chunks(RECORD_LEN + lane.outputs * width).take(lane.penalties);
            solutions.extend(of_lane.enumerate().map(|(penalty, fit)| {
                let (record, weights) = fit.split_at(RECORD_LEN);
                let weights = Matrix::new(lane.outputs, width, weights.to_vec());
                (lane.layer, Solution::from_record(lane.problem, penalty, weights, record))
            }));
        }
        Ok(solutions)
    }

    /// Autotuning runs again for each power of two, so the products shrink in those steps.
    fn repack(&mut self) -> Result<(), DeviceError> {
        let by_layer = self.active.chunk_by(|a, b| a.layer == b.layer);
        let fullest = by_layer.map(|lanes| lanes.iter().map(|lane| lane.outputs).sum()).max().unwrap_or(1usize);
        self.product_rows = self.product_rows.min(fullest.next_power_of_two().max(ALIGNMENT));
        self.table = self.resident.allocator.upload(&lane_table(&self.active, self.product_rows))?;
        Ok(())
    }

    /// Moves every lane along its direction, and finds the loss and its gradient there.
    pub(crate) fn step(&self) -> Result<(), DeviceError> {
        let (Resident { allocator, layers, band_rows, .. }, sizes) = (self.resident, self.sizes);
        let operand = |buffer: &Buffer, len| buffer.matrices([layers.len(), self.product_rows, len]);
        let features = |band: &Band| {
            self.resident.band(&band.rows).map(|values| values.matrices([layers.len(), *band_rows, sizes.width_stride]))
        };

        let (client, cube) = (allocator.launcher(), CubeDim::new_1d(CUBE as u32));
        let [table, vectors, directions] = [&self.table, &self.vectors, &self.directions].map(Buffer::arg);
        lbfgs::pack_directions::launch(client, self.per_lane(), cube, table, vectors, directions, sizes.arg());
        for band in &self.bands {
            let directions = operand(&self.directions, sizes.width_stride);
            allocator.multiply(directions, transposed(features(band)?), operand(&band.work, *band_rows))?;
        }
        self.search_and_step();
        for band in &self.bands {
            let out = if band.rows.start == 0 { &self.gradients } else { &self.further_gradients };
            allocator.multiply(operand(&band.work, *band_rows), features(band)?, operand(out, sizes.width_stride))?;
            if band.rows.start > 0 {
                let len = layers.len() * self.product_rows * sizes.width_stride;
                let (count, cube) = out.threads(len);
                fused::accumulate::launch(allocator.launcher(), count, cube, self.gradients.arg(), out.arg(), len);
            }
        }
        Ok(())
    }

    fn search_and_step(&self) {
        let (allocator, cube) = (&self.resident.allocator, CubeDim::new_1d(CUBE as u32));
        let per_tile = || CubeCount::Static(self.active.len() as u32, self.sizes.tiles as u32, 1);
        let shared = || [&self.table, &self.states, &self.partial_sums].map(Buffer::arg);
        let own = |band: &Band| [&band.labels, &band.row_weights, &band.logits, &band.work].map(Buffer::arg);
        for _ in 0..SEARCH_TRIALS {
            for band in &self.bands {
                let ([table, states, sums], [labels, weights, logits, work]) = (shared(), own(band));
                let (client, sizes) = (allocator.launcher(), band.sizes.arg());
                fused::derivatives::launch(
                    client,
                    per_tile(),
                    cube,
                    table,
                    states,
                    labels,
                    weights,
                    logits,
                    work,
                    sums,
                    sizes,
                );
            }
            let ([table, states, sums], single) = (shared(), CubeDim::new_single());
            fused::refine_steps::launch(
                allocator.launcher(),
                self.per_lane(),
                single,
                table,
                states,
                sums,
                self.sizes.arg(),
            );
        }
        for band in &self.bands {
            let ([table, states, sums], [labels, weights, logits, work]) = (shared(), own(band));
            let (client, sizes) = (allocator.launcher(), band.sizes.arg());
            fused::step::launch(client, per_tile(), cube, table, states, labels, weights, logits, work, sums, sizes);
        }
        let ([table, states, sums], curvatures, sizes) = (shared(), self.curvatures.arg(), self.sizes.arg());
        fused::add_up_step::launch(allocator.launcher(), self.per_lane(), cube, table, states, sums, curvatures, sizes);
    }

    fn turn(&self) {
        lbfgs::turn::launch(
            self.resident.allocator.launcher(),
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

    /// The gradient of the loss after [`Self::step`], for each output of each lane of a lone layer.
    #[cfg(test)]
    pub(crate) fn loss_gradients(&self) -> Vec<f32> {
        let values = self.gradients.read().unwrap();
        let rows = values.chunks(self.sizes.width_stride).take(self.sizes.columns);
        rows.flat_map(|row| &row[..self.sizes.width]).copied().collect()
    }
}
