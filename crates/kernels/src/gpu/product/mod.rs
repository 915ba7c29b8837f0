//! Batched matrix products.
//!
//! A workgroup sums one tile of the result over one stretch of the terms, and a second kernel adds up the stretches
//! in order. So a product with few tiles, such as XᵀR, still fills the device, and its bits repeat.

#[cfg(test)]
mod tests;
mod tiled;
mod units;

use std::sync::atomic::Ordering;

use cubecl::prelude::*;
pub(super) use units::LARGEST_HALF;
pub(crate) use units::MatrixUnits;

use super::buffer::from_server;
use super::matrix::{Layout, place};
use super::{CUBE, DeviceMatrix, FULL_LAUNCH, Gpu};
use crate::DeviceError;

const TILE_ROWS: usize = 64;
const TILE_COLUMNS: usize = 128;
const TILE: usize = TILE_ROWS * TILE_COLUMNS;
/// With fewer terms in a stretch, writing a tile costs more than summing it.
const SHORTEST_STRETCH: usize = 128;
const LONGEST_STRETCH: usize = 4096;
/// Multiplications that are submitted together. A slow GPU does them long before a driver's watchdog would end it.
const SUBMITTED_WORK: u64 = 1 << 36;
const MOST_WORKGROUPS: usize = 4096;

/// How a product is cut up, and which of its tiles a launch begins with.
#[derive(Clone, Copy, CubeLaunch, CubeType)]
struct Tiling {
    first_tile: usize,
    tiles_down: usize,
    tiles_across: usize,
    stretches: usize,
    stretch: usize,
    depth: usize,
}

impl Tiling {
    /// `most_stretches` is how many tiles of partial sums there is room for.
    fn new(batch: usize, [rows, columns]: [usize; 2], depth: usize, most_stretches: usize) -> Self {
        let tiles_down = rows.div_ceil(TILE_ROWS);
        let tiles_across = columns.div_ceil(TILE_COLUMNS);
        let wanted = FULL_LAUNCH.div_ceil(batch * tiles_down * tiles_across).max(depth.div_ceil(LONGEST_STRETCH));
        let stretch = depth.div_ceil(wanted.min(most_stretches)).max(SHORTEST_STRETCH).next_multiple_of(units::STEP);
        Self { first_tile: 0, tiles_down, tiles_across, stretches: depth.div_ceil(stretch), stretch, depth }
    }

    fn arg(self) -> TilingLaunch {
        let Self { first_tile, tiles_down, tiles_across, stretches, stretch, depth } = self;
        TilingLaunch::new(first_tile, tiles_down, tiles_across, stretches, stretch, depth)
    }
}

/// Where a tile lies in the result.
#[derive(Clone, Copy, CubeType)]
struct Corner {
    batch: usize,
    row: usize,
    column: usize,
}

/// Neighbouring workgroups share a tile of the right factor, which is the large one.
#[cube]
fn tile_corner(tiling: &Tiling) -> Corner {
    let tile = tiling.first_tile + CUBE_POS_X as usize;
    Corner {
        batch: tile / (tiling.tiles_down * tiling.tiles_across),
        row: tile % tiling.tiles_down * TILE_ROWS,
        column: tile / tiling.tiles_down % tiling.tiles_across * TILE_COLUMNS,
    }
}

/// Where this workgroup's sums go among the partial ones.
#[cube]
fn partial_start(tiling: &Tiling) -> usize {
    (CUBE_POS_X as usize * tiling.stretches + CUBE_POS_Y as usize) * TILE
}

impl DeviceMatrix {
    /// `[rows, columns]` as a factor of a product, which may be transposed.
    fn factor_shape(&self) -> [usize; 2] {
        let [rows, columns] = self.shape();
        if self.is_transposed { [columns, rows] } else { [rows, columns] }
    }
}

impl Gpu {
    /// `left · right` in a new matrix.
    pub fn product(&self, left: &DeviceMatrix, right: &DeviceMatrix) -> Result<DeviceMatrix, DeviceError> {
        let out = self.matrix([left.batch, left.factor_shape()[0], right.factor_shape()[1]])?;
        self.multiply(left, right, &out).map(|()| out)
    }

    /// `out = left · right`, for each matrix of a batch.
    ///
    /// A factor's columns begin at a multiple of 4, and are followed by zeros up to the next. `out` may be another
    /// part of a factor's buffer.
    pub fn multiply(&self, left: &DeviceMatrix, right: &DeviceMatrix, out: &DeviceMatrix) -> Result<(), DeviceError> {
        self.accumulate(left, right, out, 1.0, false)
    }

    /// `out += scale · left · right`
    pub fn add_product(
        &self,
        left: &DeviceMatrix,
        right: &DeviceMatrix,
        out: &DeviceMatrix,
        scale: f32,
    ) -> Result<(), DeviceError> {
        self.accumulate(left, right, out, scale, true)
    }

    fn accumulate(
        &self,
        left: &DeviceMatrix,
        right: &DeviceMatrix,
        out: &DeviceMatrix,
        scale: f32,
        keeps: bool,
    ) -> Result<(), DeviceError> {
        let [rows, depth] = left.factor_shape();
        let [right_depth, columns] = right.factor_shape();
        assert_eq!([right_depth, rows, columns], [depth, out.layout.rows, out.layout.columns], "the shapes differ");
        self.meter.count_flops(2 * out.batch * rows * columns * depth, false);
        let in_memory = self.binding_limit.min(self.capacity / 8) / (size_of::<f32>() * TILE);
        let in_memory = in_memory.clamp(1, MOST_WORKGROUPS);
        let tiling = Tiling::new(out.batch, [rows, columns], depth, in_memory);
        let tiles = out.batch * tiling.tiles_down * tiling.tiles_across;

        let tile_work = (TILE * depth) as u64;
        let most = (in_memory / tiling.stretches).min((SUBMITTED_WORK / tile_work) as usize).max(1);
        let at_once = tiles.div_ceil(tiles.div_ceil(most));
        let partial = self.unwritten(at_once * tiling.stretches * TILE)?;
        let units = self.units.filter(|_| right.half_scale.is_some());
        // Only the matrix units scale rows, but a kernel's arguments must all exist.
        let (left, scales) =
            if units.is_some() { units::rounded(self, left, tiling)? } else { (left.clone(), self.unwritten(1)?) };

        for first_tile in (0..tiles).step_by(at_once) {
            let tiling = Tiling { first_tile, ..tiling };
            let count = at_once.min(tiles - first_tile);
            let workgroups = self.workgroups(count, tiling.stretches);
            match units {
                Some(units) => units.launch(self, workgroups, &left, right, &partial, tiling),
                None => tiled::launch(self, workgroups, &left, right, &partial, tiling),
            }
            add_stretches::launch(
                self.launcher(),
                self.workgroups(count, TILE / CUBE),
                CubeDim::new_1d(CUBE as u32),
                partial.arg(),
                scales.arg(),
                out.buffer.arg(),
                out.layout.arg(),
                tiling.arg(),
                scale * right.half_scale.unwrap_or(1.0),
                u32::from(keeps),
                u32::from(units.is_some()),
            );
            self.submit_after(count as u64 * tile_work)?;
        }
        Ok(())
    }

    fn submit_after(&self, work: u64) -> Result<(), DeviceError> {
        if self.context.queued.fetch_add(work, Ordering::Relaxed) + work < SUBMITTED_WORK / 2 {
            return Ok(());
        }
        self.context.queued.store(0, Ordering::Relaxed);
        self.meter.waiting(|| self.client().flush()).map_err(from_server)
    }
}

#[cube(launch)]
fn add_stretches(
    partial: &[f32],
    scales: &[f32],
    out: &mut [f32],
    layout: &Layout,
    tiling: &Tiling,
    scale: f32,
    keeps: u32,
    has_row_scales: u32,
) {
    let corner = tile_corner(tiling);
    let within = CUBE_POS_Y as usize * CUBE + UNIT_POS as usize;
    let row = corner.row + within / TILE_COLUMNS;
    let column = corner.column + within % TILE_COLUMNS;
    if row < layout.rows && column < layout.columns {
        let mut sum = 0.0f32;
        for stretch in 0..tiling.stretches {
            let mut term = partial[(CUBE_POS_X as usize * tiling.stretches + stretch) * TILE + within];
            if has_row_scales == 1 {
                term *= scales[(corner.batch * layout.rows + row) * tiling.stretches + stretch];
            }
            sum += term;
        }
        sum *= scale;
        let at = place(layout, corner.batch, row, column);
        if keeps == 1 {
            sum += out[at];
        }
        out[at] = sum;
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(add_stretches::AddStretches);
