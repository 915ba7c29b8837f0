//! The launches of one iteration.

use cubecl::prelude::*;

use super::{Band, Stack};
use crate::DeviceError;
use crate::gpu::solver::{fused, lbfgs};
use crate::gpu::{Buffer, CUBE, DeviceMatrix};

/// Trials of the line search in one iteration. A search that needs more carries on in the next.
const SEARCH_TRIALS: usize = 3;
/// Threads of a workgroup in which each has a lane to itself. They seldom agree on a branch, so there are few.
/// With fewer still, NVIDIA's compiler unrolls their loops until it spills.
const LANE_THREADS: usize = 64;

/// Launches `kernel` on `buffers` and then the `sizes`.
macro_rules! launch {
    ($stack:expr, $module:ident::$kernel:ident, $grid:expr, $sizes:expr, $($buffer:expr),+) => {{
        let (count, threads): (CubeCount, usize) = $grid;
        let cube = CubeDim::new_1d(threads as u32);
        $module::$kernel::launch($stack.gpu.launcher(), count, cube, $(Buffer::arg($buffer)),+, $sizes.arg());
    }};
}

impl Stack<'_> {
    /// Points every active lane from zero weights at its weights among the fits.
    pub(super) fn aim_at_fits(&self) {
        let Self { table, states, fits, vectors, sizes, .. } = self;
        launch!(self, lbfgs::begin, self.per_output_chunk(), sizes, table, states, &fits.buffer, vectors);
    }

    /// Moves every lane along its direction, and finds the loss and its gradient there.
    pub(in crate::gpu::solver) fn step(&self) -> Result<(), DeviceError> {
        let Self { gpu, table, vectors, sizes, .. } = self;
        // The products have only the outputs of active lanes.
        let by_layer = self.active.chunk_by(|a, b| a.layer == b.layer);
        let fullest = by_layer.map(|lanes| lanes.iter().map(|lane| lane.outputs).sum()).max().unwrap_or(1);
        let active = |matrix: &DeviceMatrix| matrix.rows(0..fullest);
        let (packed, spare) = (active(&self.packed), active(&self.spare));

        launch!(self, lbfgs::pack_directions, self.per_output_chunk(), sizes, table, vectors, &packed.buffer);
        let directions = self.axes.to_features(&packed, &spare)?;
        for band in &self.bands {
            gpu.multiply(&directions, &self.features.get(&band.rows)?.t(), &active(&band.work))?;
        }
        self.search_and_step();
        self.axes.to_coordinates(&packed, &spare, |gradients| {
            self.bands.iter().try_for_each(|band| {
                let (residuals, features) = (active(&band.work), self.features.get(&band.rows)?);
                match band.rows.start {
                    0 => gpu.multiply(&residuals, &features, gradients),
                    _ => gpu.add_product(&residuals, &features, gradients, 1.0),
                }
            })
        })
    }

    fn search_and_step(&self) {
        let Self { table, states, partial_sums, curvatures, .. } = self;
        let per_tile = |count: usize| (self.gpu.workgroups(count, self.sizes.tiles), CUBE);
        let lanes = self.active.len();
        for _ in 0..SEARCH_TRIALS {
            for Band { labels, row_weights, logits, work, sizes, .. } in &self.bands {
                let (grid, changes) = (per_tile(lanes), &work.buffer);
                launch!(
                    self,
                    fused::derivatives,
                    grid,
                    sizes,
                    table,
                    states,
                    labels,
                    row_weights,
                    logits,
                    changes,
                    partial_sums
                );
            }
            launch!(self, fused::refine_steps, self.per_lane_thread(), self.sizes, table, states, partial_sums);
        }
        for Band { labels, row_weights, logits, work, sizes, .. } in &self.bands {
            let (grid, work) = (per_tile(lanes), &work.buffer);
            launch!(self, fused::step, grid, sizes, table, states, labels, row_weights, logits, work, partial_sums);
            let grid = per_tile(self.active_outputs());
            launch!(self, fused::output_curvatures, grid, sizes, table, row_weights, work, partial_sums);
        }
        let grid = (self.gpu.lane_workgroups(lanes), lbfgs::CHUNK);
        launch!(self, fused::add_up_step, grid, self.sizes, table, states, partial_sums, curvatures);
    }

    /// Learns from the step just taken, and picks every lane's next direction or ends its fit.
    pub(in crate::gpu::solver) fn turn(&self) {
        let Self { table, states, curvatures, constants, vectors, tables, chunk_sums, records, sizes, .. } = self;
        let (gradients, fits) = (&self.packed.buffer, &self.fits.buffer);
        let chunks = || (self.gpu.workgroups(self.active.len(), sizes.chunks), lbfgs::CHUNK);
        let pairs = || (self.gpu.workgroups(lbfgs::PAIR_GROUPS, self.active.len()), CUBE);
        let lanes = || self.per_lane_thread();
        launch!(
            self,
            lbfgs::take_step,
            chunks(),
            sizes,
            table,
            states,
            gradients,
            curvatures,
            constants,
            vectors,
            chunk_sums
        );
        launch!(self, lbfgs::step_products, pairs(), sizes, table, states, vectors, tables);
        launch!(self, lbfgs::first_loop, lanes(), sizes, table, states, constants, chunk_sums, tables);
        launch!(
            self,
            lbfgs::precondition,
            chunks(),
            sizes,
            table,
            states,
            curvatures,
            constants,
            tables,
            vectors,
            chunk_sums
        );
        launch!(self, lbfgs::change_products, pairs(), sizes, table, states, constants, vectors, tables);
        launch!(self, lbfgs::second_loop, lanes(), sizes, table, states, constants, chunk_sums, tables);
        launch!(
            self,
            lbfgs::form_direction,
            chunks(),
            sizes,
            table,
            states,
            constants,
            tables,
            vectors,
            fits,
            chunk_sums
        );
        launch!(self, lbfgs::judge, lanes(), sizes, table, states, constants, tables, chunk_sums, records);
    }

    fn per_output_chunk(&self) -> (CubeCount, usize) {
        (self.gpu.workgroups(self.active_outputs(), self.sizes.chunks), lbfgs::CHUNK)
    }

    fn per_lane_thread(&self) -> (CubeCount, usize) {
        (self.gpu.lane_workgroups(self.active.len().div_ceil(LANE_THREADS)), LANE_THREADS)
    }
}
