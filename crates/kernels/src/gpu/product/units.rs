//! The product on matrix units (cooperative matrices): `f16` operands and `f32` sums.
//!
//! The right factor is stored in `f16`. Each row of the left one is scaled into range as it is loaded.

use cubecl::cmma::{self, MatrixIdent, MatrixLayout};
use cubecl::ir::{DeviceProperties, ElemType, FloatKind};
use cubecl::prelude::*;
use half::f16;

use super::{Quad, TILE_COLUMNS, TILE_ROWS, Tiling, own_corner, own_partial};
use crate::DeviceError;
use crate::gpu::matrix::{Layout, place};
use crate::gpu::{Buffer, DeviceMatrix, Gpu};

type HalfQuad = Vector<f16, Const<4>>;

/// What the largest value of an operand is scaled to: well within `f16`, which ends at 65,504.
pub(in crate::gpu) const LARGEST_HALF: f32 = 16_384.0;
/// Terms that are in shared memory at a time.
const STEP: usize = 32;
/// Lines in shared memory are this much longer than their values, so that they begin in different banks.
const SKEW: usize = 8;
/// Subgroups that multiply, in a square of two by two.
const SUBGROUPS: usize = 4;
const OWN_ROWS: usize = TILE_ROWS / 2;
const OWN_COLUMNS: usize = TILE_COLUMNS / 2;
const SEARCHERS: usize = 64;

/// The shape that an adapter's matrix units multiply, and the size of its subgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MatrixUnits {
    rows: usize,
    columns: usize,
    terms: usize,
    subgroup: usize,
}

impl MatrixUnits {
    /// The largest shape on offer that divides a tile.
    pub(in crate::gpu) fn of(properties: &DeviceProperties) -> Option<Self> {
        let [half, single] = [FloatKind::F16, FloatKind::F32].map(ElemType::Float);
        let subgroup = properties.hardware.plane_size_max as usize;
        // A shader must know this size. CubeCL writes the built-in one without the capability that it needs.
        if properties.hardware.plane_size_min != properties.hardware.plane_size_max {
            return None;
        }
        let shapes = properties.features.matmul.cmma.iter();
        shapes
            .filter(|shape| [shape.a_type, shape.b_type, shape.cd_type] == [half, half, single])
            .map(|shape| Self { rows: shape.m as usize, columns: shape.n as usize, terms: shape.k as usize, subgroup })
            .filter(|units| OWN_ROWS.is_multiple_of(units.rows) && OWN_COLUMNS.is_multiple_of(units.columns))
            .filter(|units| STEP.is_multiple_of(units.terms) && units.terms.min(units.columns) >= 8)
            .filter(|_| SUBGROUPS * subgroup <= properties.hardware.max_units_per_cube as usize)
            .max_by_key(|units| units.rows * units.columns * units.terms)
    }

    /// The rows, columns and terms of one multiplication.
    pub(in crate::gpu) fn shape(self) -> [usize; 3] {
        [self.rows, self.columns, self.terms]
    }

    /// `left` is not transposed.
    pub(super) fn launch(
        self,
        gpu: &Gpu,
        count: CubeCount,
        [left, right]: [&DeviceMatrix; 2],
        maxima: &Buffer,
        partial: &Buffer,
        tiling: Tiling,
    ) {
        gpu.meter.count_matrix_units();
        // SAFETY: the loads read only within each layout, which lies in its buffer; `maxima` has a quad for each row,
        // and `partial` a tile for each workgroup.
        unsafe {
            multiply::launch_unchecked(
                gpu.launcher(),
                count,
                CubeDim::new_1d((SUBGROUPS * self.subgroup) as u32),
                left.buffer.arg(),
                right.buffer.halves_arg(),
                maxima.arg(),
                partial.arg(),
                left.layout.arg(),
                right.layout.arg(),
                tiling.arg(),
                right.is_transposed,
                self,
            );
        }
    }
}

/// For each row, the largest magnitude in each of four parts of it.
pub(super) fn row_maxima(gpu: &Gpu, matrix: &DeviceMatrix) -> Result<Buffer, DeviceError> {
    let rows = matrix.batch * matrix.layout.rows;
    let (maxima, cube) = (gpu.unwritten(4 * rows)?, CubeDim::new_1d(SEARCHERS as u32));
    let (values, layout) = (matrix.buffer.arg(), matrix.layout.arg());
    find_maxima::launch(gpu.launcher(), gpu.workgroups(rows, 4), cube, values, maxima.arg(), layout);
    Ok(maxima)
}

#[cube(launch)]
fn find_maxima(values: &[f32], maxima: &mut [f32], layout: &Layout) {
    let mut found = Shared::<[f32]>::new_slice(SEARCHERS);
    let row = CUBE_POS_X as usize;
    let mut largest = 0.0f32;
    for column in range_stepped(CUBE_POS_Y as usize * SEARCHERS + UNIT_POS as usize, layout.columns, 4 * SEARCHERS) {
        largest = f32::max(largest, f32::abs(values[place(layout, row / layout.rows, row % layout.rows, column)]));
    }
    found[UNIT_POS as usize] = largest;
    sync_cube();
    if UNIT_POS == 0 {
        for other in 1..SEARCHERS {
            largest = f32::max(largest, found[other]);
        }
        maxima[4 * row + CUBE_POS_Y as usize] = largest;
    }
}

/// What a row is divided by before it is rounded.
#[cube]
pub(super) fn row_scale(maxima: Quad) -> f32 {
    let largest = f32::max(
        f32::max(maxima.extract(0usize), maxima.extract(1usize)),
        f32::max(maxima.extract(2usize), maxima.extract(3usize)),
    );
    f32::max(largest, 1e-30) / LARGEST_HALF
}

#[cube(launch_unchecked)]
fn multiply(
    left: &[Quad],
    right: &[HalfQuad],
    maxima: &[Quad],
    partial: &mut [f32],
    left_layout: &Layout,
    right_layout: &Layout,
    tiling: &Tiling,
    #[comptime] is_transposed: bool,
    #[comptime] units: MatrixUnits,
) {
    let m = comptime!(units.rows);
    let n = comptime!(units.columns);
    let k = comptime!(units.terms);
    // The right factor keeps its stored orientation in shared memory.
    let lines = comptime!(if is_transposed { TILE_COLUMNS } else { STEP });
    let line = comptime!(if is_transposed { STEP } else { TILE_COLUMNS });
    let right_order = comptime!(if is_transposed { MatrixLayout::ColMajor } else { MatrixLayout::RowMajor });
    let left_stride = comptime!(STEP + SKEW);
    let right_stride = comptime!(line + SKEW);
    let left_len = comptime!(TILE_ROWS * left_stride / 4);
    let right_len = comptime!(lines * right_stride / 4);
    let mut left_tile = Shared::<[HalfQuad]>::new_aligned_slice(left_len, 32usize);
    let mut right_tile = Shared::<[HalfQuad]>::new_aligned_slice(right_len, 32usize);

    let corner = own_corner(tiling);
    let subgroup = UNIT_POS as usize / comptime!(units.subgroup);
    let own_row = subgroup / 2 * OWN_ROWS;
    let own_column = subgroup % 2 * OWN_COLUMNS;
    let downs = comptime!(OWN_ROWS / m);
    let acrosses = comptime!(OWN_COLUMNS / n);
    let mut sums = Sequence::<cmma::Matrix<f32>>::new();
    #[unroll]
    for _ in 0..downs * acrosses {
        sums.push(cmma::Matrix::<f32>::from_value(MatrixIdent::Accumulator, m, n, k, MatrixLayout::Undefined, 0.0));
    }

    let start = CUBE_POS_Y as usize * tiling.stretch;
    for term in range_stepped(start, usize::min(start + tiling.stretch, tiling.depth), STEP) {
        for quad in range_stepped(UNIT_POS as usize, TILE_ROWS * STEP / 4, CUBE_DIM as usize) {
            let row = corner.row + 4 * quad / STEP;
            let column = term + 4 * quad % STEP;
            let mut loaded = Quad::new(0.0f32);
            if row < left_layout.rows && column < left_layout.columns {
                let factor = 1.0 / row_scale(maxima[corner.batch * left_layout.rows + row]);
                loaded = left[place(left_layout, corner.batch, row, column) / 4] * Quad::new(factor);
            }
            left_tile[(4 * quad / STEP * left_stride + 4 * quad % STEP) / 4] = HalfQuad::cast_from(loaded);
        }
        for quad in range_stepped(UNIT_POS as usize, TILE_COLUMNS * STEP / 4, CUBE_DIM as usize) {
            let row = 4 * quad / line + if is_transposed { corner.column } else { term };
            let column = 4 * quad % line + if is_transposed { term } else { corner.column };
            let mut loaded = HalfQuad::cast_from(Quad::new(0.0f32));
            if row < right_layout.rows && column < right_layout.columns {
                loaded = right[place(right_layout, corner.batch, row, column) / 4];
            }
            right_tile[(4 * quad / line * right_stride + 4 * quad % line) / 4] = loaded;
        }
        sync_cube();
        if subgroup < SUBGROUPS {
            for within in range_stepped(0usize, STEP, k) {
                let mut lefts = Sequence::<cmma::Matrix<f16>>::new();
                #[unroll]
                for down in 0..downs {
                    let at = ((own_row + down * m) * left_stride + within) / 4;
                    // SAFETY: it is loaded before it is read.
                    let mut fragment =
                        unsafe { cmma::Matrix::<f16>::uninitialized(MatrixIdent::A, m, n, k, MatrixLayout::RowMajor) };
                    cmma::load(&mut fragment, &left_tile[at..left_len], comptime!(left_stride as u32));
                    lefts.push(fragment);
                }
                #[unroll]
                for across in 0..acrosses {
                    let column = own_column + across * n;
                    let at =
                        if is_transposed { column * right_stride + within } else { within * right_stride + column };
                    // SAFETY: it is loaded before it is read.
                    let mut fragment =
                        unsafe { cmma::Matrix::<f16>::uninitialized(MatrixIdent::B, m, n, k, right_order) };
                    cmma::load(&mut fragment, &right_tile[at / 4..right_len], comptime!(right_stride as u32));
                    #[unroll]
                    for down in 0..downs {
                        let sum = sums.index(down * acrosses + across);
                        cmma::execute(lefts.index(down), &fragment, sum, sum);
                    }
                }
            }
        }
        sync_cube();
    }

    if subgroup < SUBGROUPS {
        let end = own_partial(tiling) + TILE_ROWS * TILE_COLUMNS;
        #[unroll]
        for down in 0..downs {
            #[unroll]
            for across in 0..acrosses {
                let at = own_partial(tiling) + (own_row + down * m) * TILE_COLUMNS + own_column + across * n;
                let sum = sums.index(down * acrosses + across);
                cmma::store(&mut partial[at..end], sum, comptime!(TILE_COLUMNS as u32), MatrixLayout::RowMajor);
            }
        }
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(find_maxima::FindMaxima, multiply::Multiply);
