//! The product in `f32`, on any adapter. Each thread keeps 8 × 8 sums in registers.

use cubecl::prelude::*;

use super::{TILE_COLUMNS, TILE_ROWS, Tiling, partial_start, tile_corner};
use crate::gpu::functions::{Quad, quad};
use crate::gpu::matrix::{Layout, place};
use crate::gpu::{Buffer, DeviceMatrix, Gpu};

const THREADS: usize = 128;
/// Terms that are in shared memory at a time.
const STEP: usize = 16;
const ROW_QUADS: usize = TILE_ROWS / 4;
const COLUMN_QUADS: usize = TILE_COLUMNS / 4;

pub(super) fn launch(
    gpu: &Gpu,
    count: CubeCount,
    left: &DeviceMatrix,
    right: &DeviceMatrix,
    partial: &Buffer,
    tiling: Tiling,
) {
    // SAFETY: `load` reads only within each layout, which lies in its buffer, and `partial` has a tile for each
    // workgroup.
    unsafe {
        multiply::launch_unchecked(
            gpu.launcher(),
            count,
            CubeDim::new_1d(THREADS as u32),
            left.buffer.arg(),
            right.buffer.arg(),
            partial.arg(),
            left.layout.arg(),
            right.layout.arg(),
            tiling.arg(),
            u32::from(!left.is_transposed),
            u32::from(right.is_transposed),
        );
    }
}

/// Copies [`STEP`] terms of `4 · quads` rows or columns of a factor, from `first` on, to `shared` as `[term, quad]`.
///
/// A thread takes a block of 4 × 4, and transposes it if the factor's stored rows run along the terms.
#[cube]
fn load(
    values: &[Quad],
    layout: &Layout,
    shared: &mut [Quad],
    batch: usize,
    first: usize,
    first_term: usize,
    runs_along_terms: bool,
    #[comptime] quads: usize,
) {
    let unit = UNIT_POS as usize;
    if unit < quads * (STEP / 4) {
        let group = select(runs_along_terms, unit / (STEP / 4), unit % quads);
        let term = 4 * select(runs_along_terms, unit % (STEP / 4), unit / quads);
        let row = select(runs_along_terms, first + 4 * group, first_term + term);
        let column = select(runs_along_terms, first_term + term, first + 4 * group);
        let mut block = Array::<Quad>::new(4usize);
        #[unroll]
        for line in 0..4usize {
            let mut loaded = Quad::new(0.0f32);
            if row + line < layout.rows && column < layout.columns {
                loaded = values[place(layout, batch, row + line, column) / 4];
            }
            block[line] = loaded;
        }
        #[unroll]
        for line in 0..4usize {
            let turned =
                quad(block[0].extract(line), block[1].extract(line), block[2].extract(line), block[3].extract(line));
            shared[(term + line) * quads + group] = if runs_along_terms { turned } else { block[line] };
        }
    }
}

#[cube(launch_unchecked)]
fn multiply(
    left: &[Quad],
    right: &[Quad],
    partial: &mut [Quad],
    left_layout: &Layout,
    right_layout: &Layout,
    tiling: &Tiling,
    left_runs_along_terms: u32,
    right_runs_along_terms: u32,
) {
    let corner = tile_corner(tiling);
    let mut left_tile = Shared::<[Quad]>::new_slice(STEP * ROW_QUADS);
    let mut right_tile = Shared::<[Quad]>::new_slice(STEP * COLUMN_QUADS);
    // A thread's two quads of columns are half a tile apart, so that neighbours read neighbouring memory.
    let down = UNIT_POS as usize / (COLUMN_QUADS / 2);
    let across = UNIT_POS as usize % (COLUMN_QUADS / 2);
    let mut sums = Array::<Quad>::new(16usize);
    #[unroll]
    for at in 0..16usize {
        sums[at] = Quad::new(0.0f32);
    }

    let start = CUBE_POS_Y as usize * tiling.stretch;
    for term in range_stepped(start, usize::min(start + tiling.stretch, tiling.depth), STEP) {
        load(left, left_layout, &mut left_tile, corner.batch, corner.row, term, left_runs_along_terms == 1, ROW_QUADS);
        let along = right_runs_along_terms == 1;
        load(right, right_layout, &mut right_tile, corner.batch, corner.column, term, along, COLUMN_QUADS);
        sync_cube();
        for within in 0..STEP {
            let near = right_tile[within * COLUMN_QUADS + across];
            let far = right_tile[within * COLUMN_QUADS + across + COLUMN_QUADS / 2];
            #[unroll]
            for half in 0..2usize {
                let factors = left_tile[within * ROW_QUADS + 2 * down + half];
                #[unroll]
                for line in 0..4usize {
                    let factor = Quad::new(factors.extract(line));
                    sums[8 * half + 2 * line] = fma(factor, near, sums[8 * half + 2 * line]);
                    sums[8 * half + 2 * line + 1] = fma(factor, far, sums[8 * half + 2 * line + 1]);
                }
            }
        }
        sync_cube();
    }

    #[unroll]
    for line in 0..8usize {
        let at = partial_start(tiling) / 4 + (8 * down + line) * COLUMN_QUADS + across;
        partial[at] = sums[2 * line];
        partial[at + COLUMN_QUADS / 2] = sums[2 * line + 1];
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(multiply::Multiply);
