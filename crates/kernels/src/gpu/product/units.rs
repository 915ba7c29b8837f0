//! The product on matrix units (cooperative matrices): `f16` operands and `f32` sums.
//!
//! The right factor is stored in `f16`. The left one is scaled into range and rounded once, before the product.

use cubecl::cmma::{self, MatrixIdent, MatrixLayout};
use cubecl::ir::{DeviceProperties, ElemType, FloatKind};
use cubecl::prelude::*;
use half::f16;

use super::{TILE, TILE_COLUMNS, TILE_ROWS, Tiling, partial_start, tile_corner};
use crate::DeviceError;
use crate::gpu::functions::Quad;
use crate::gpu::matrix::{Layout, place};
use crate::gpu::{Buffer, DeviceMatrix, Gpu};

type HalfQuad = Vector<f16, Const<4>>;
type Octet = Vector<f16, Const<8>>;
/// The bits of an [`Octet`]. Most of Vulkan's drivers have no vector of eight, so this is their load of 16 bytes.
type OctetBits = Vector<u32, Const<4>>;

/// What the largest value of an operand is scaled to: well within `f16`, which ends at 65,504.
pub(in crate::gpu) const LARGEST_HALF: f32 = 16_384.0;
/// Terms that are in shared memory at a time.
pub(super) const STEP: usize = 32;
/// Lines in shared memory are this much longer than their values, so that they begin in different banks.
const SKEW: usize = 8;
/// The subgroups of a workgroup share its tile as a square of two by two.
const SUBGROUPS: usize = 4;
const SUBGROUP_ROWS: usize = TILE_ROWS / 2;
const SUBGROUP_COLUMNS: usize = TILE_COLUMNS / 2;
const ROUNDING_THREADS: usize = 128;

/// The shape that an adapter's matrix units multiply, and the size of its subgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MatrixUnits {
    rows: usize,
    columns: usize,
    terms: usize,
    subgroup: usize,
}

impl MatrixUnits {
    /// The largest shape on offer that divides a tile, and of several such the squarest.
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
            .filter(|units| SUBGROUP_ROWS.is_multiple_of(units.rows) && SUBGROUP_COLUMNS.is_multiple_of(units.columns))
            .filter(|units| STEP.is_multiple_of(units.terms) && units.terms.min(units.columns) >= 8)
            .filter(|_| SUBGROUPS * subgroup <= properties.hardware.max_units_per_cube as usize)
            // Every thread loads the same number of octets.
            .filter(|_| (TILE_ROWS * STEP / 8).is_multiple_of(SUBGROUPS * subgroup))
            .max_by_key(|units| (units.rows * units.columns * units.terms, units.rows.min(units.columns)))
    }

    /// The rows, columns and terms of one multiplication.
    pub(in crate::gpu) fn shape(self) -> [usize; 3] {
        [self.rows, self.columns, self.terms]
    }

    /// `left` is what [`rounded`] gave.
    pub(super) fn launch(
        self,
        gpu: &Gpu,
        count: CubeCount,
        left: &DeviceMatrix,
        right: &DeviceMatrix,
        partial: &Buffer,
        tiling: Tiling,
    ) {
        gpu.meter.count_matrix_units();
        // SAFETY: `fetch` reads only within each layout, which lies in its buffer, and `partial` has a tile for each
        // workgroup.
        unsafe {
            multiply::launch_unchecked(
                gpu.launcher(),
                count,
                CubeDim::new_1d((SUBGROUPS * self.subgroup) as u32),
                left.buffer.arg(),
                right.buffer.arg(),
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

/// A left factor in `f16`, with zeros up to a whole step, and what each stretch of each row has been divided by.
///
/// The factor is not transposed.
pub(super) fn rounded(gpu: &Gpu, left: &DeviceMatrix, tiling: Tiling) -> Result<(DeviceMatrix, Buffer), DeviceError> {
    let rows = left.batch * left.layout.rows;
    let stride = tiling.depth.next_multiple_of(STEP);
    let halves = gpu.unwritten(rows * stride / 2)?;
    let scales = gpu.unwritten(rows * tiling.stretches)?;
    round_stretches::launch(
        gpu.launcher(),
        gpu.workgroups(rows, tiling.stretches),
        CubeDim::new_1d(ROUNDING_THREADS as u32),
        left.buffer.arg(),
        halves.halves_arg(),
        scales.arg(),
        left.layout.arg(),
        tiling.arg(),
        stride,
    );
    Ok((DeviceMatrix::over(halves, [left.batch, left.layout.rows, stride], stride), scales))
}

/// A workgroup finds the largest magnitude in one stretch of one row, and then rounds that stretch.
#[cube(launch)]
fn round_stretches(
    values: &[Quad],
    halves: &mut [HalfQuad],
    scales: &mut [f32],
    layout: &Layout,
    tiling: &Tiling,
    stride: usize,
) {
    let mut maxima = Shared::<[Quad]>::new_slice(ROUNDING_THREADS);
    let unit = UNIT_POS as usize;
    let row = CUBE_POS_X as usize;
    let row_start = place(layout, row / layout.rows, row % layout.rows, 0usize);
    let start = CUBE_POS_Y as usize * tiling.stretch;
    let end = usize::min(start + tiling.stretch, stride);
    let mut largest = Quad::new(1e-30f32);
    for column in range_stepped(start + 4 * unit, usize::min(end, layout.columns), 4 * ROUNDING_THREADS) {
        largest = Quad::max(largest, Quad::abs(values[(row_start + column) / 4]));
    }
    maxima[unit] = largest;
    sync_cube();
    if unit < 8 {
        for other in range_stepped(unit + 8, ROUNDING_THREADS, 8) {
            largest = Quad::max(largest, maxima[other]);
        }
        maxima[unit] = largest;
    }
    sync_cube();
    for other in 0..8usize {
        largest = Quad::max(largest, maxima[other]);
    }
    let scale = f32::max(
        f32::max(largest.extract(0usize), largest.extract(1usize)),
        f32::max(largest.extract(2usize), largest.extract(3usize)),
    ) / LARGEST_HALF;
    if unit == 0 {
        scales[row * tiling.stretches + CUBE_POS_Y as usize] = scale;
    }
    for column in range_stepped(start + 4 * unit, end, 4 * ROUNDING_THREADS) {
        let mut scaled = Quad::new(0.0f32);
        if column < layout.columns {
            scaled = values[(row_start + column) / 4] * Quad::new(1.0 / scale);
        }
        halves[(row * stride + column) / 4] = HalfQuad::cast_from(scaled);
    }
}

/// One step's part of a factor as it is stored, and the threads that move it to shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Block {
    lines: usize,
    line_len: usize,
    threads: usize,
}

impl Block {
    fn octets_per_thread(self) -> usize {
        self.lines * self.line_len / 8 / self.threads
    }

    /// The values from one line to the next in shared memory.
    fn stride(self) -> usize {
        self.line_len + SKEW
    }

    fn shared_octets(self) -> usize {
        self.lines * self.stride() / 8
    }
}

/// Loads this thread's share of the block that begins at `row` and `column` into its registers.
///
/// Past a factor's edge it loads the last values again, so that no load waits for a branch. The products of those
/// either lie outside of the result or meet the left factor's zeros.
#[cube]
fn fetch(
    values: &[OctetBits],
    layout: &Layout,
    fetched: &mut Array<OctetBits>,
    batch: usize,
    row: usize,
    column: usize,
    #[comptime] block: Block,
) {
    #[unroll]
    for turn in 0..comptime!(block.octets_per_thread()) {
        let first = 8 * (UNIT_POS as usize + turn * comptime!(block.threads));
        let octet_row = usize::min(row + first / comptime!(block.line_len), layout.rows - 1);
        let octet_column = usize::min(column + first % comptime!(block.line_len), layout.columns - 1);
        fetched[turn] = values[place(layout, batch, octet_row, octet_column) / 8];
    }
}

/// Writes what [`fetch`] loaded to shared memory.
#[cube]
fn share(fetched: &Array<OctetBits>, shared: &mut [Octet], #[comptime] block: Block) {
    let line_len = comptime!(block.line_len);
    #[unroll]
    for turn in 0..comptime!(block.octets_per_thread()) {
        let first = 8 * (UNIT_POS as usize + turn * comptime!(block.threads));
        shared[(first / line_len * comptime!(block.stride()) + first % line_len) / 8] =
            Octet::reinterpret(fetched[turn]);
    }
}

#[cube(launch_unchecked)]
fn multiply(
    left: &[OctetBits],
    right: &[OctetBits],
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
    let threads = comptime!(SUBGROUPS * units.subgroup);
    let left_block = comptime!(Block { lines: TILE_ROWS, line_len: STEP, threads });
    // The right factor keeps its stored orientation in shared memory.
    let right_block = comptime!(match is_transposed {
        true => Block { lines: TILE_COLUMNS, line_len: STEP, threads },
        false => Block { lines: STEP, line_len: TILE_COLUMNS, threads },
    });
    let right_order = comptime!(if is_transposed { MatrixLayout::ColMajor } else { MatrixLayout::RowMajor });
    let left_stride = comptime!(left_block.stride());
    let right_stride = comptime!(right_block.stride());
    let left_len = comptime!(left_block.shared_octets());
    let right_len = comptime!(right_block.shared_octets());
    let mut left_tile = Shared::<[Octet]>::new_aligned_slice(left_len, 32usize);
    let mut right_tile = Shared::<[Octet]>::new_aligned_slice(right_len, 32usize);
    let mut next_left = Array::<OctetBits>::new(comptime!(left_block.octets_per_thread()));
    let mut next_right = Array::<OctetBits>::new(comptime!(right_block.octets_per_thread()));

    let corner = tile_corner(tiling);
    let subgroup = UNIT_POS as usize / comptime!(units.subgroup);
    let first_row = subgroup / 2 * SUBGROUP_ROWS;
    let first_column = subgroup % 2 * SUBGROUP_COLUMNS;
    let downs = comptime!(SUBGROUP_ROWS / m);
    let acrosses = comptime!(SUBGROUP_COLUMNS / n);
    let mut sums = Sequence::<cmma::Matrix<f32>>::new();
    #[unroll]
    for _ in 0..downs * acrosses {
        sums.push(cmma::Matrix::<f32>::from_value(MatrixIdent::Accumulator, m, n, k, MatrixLayout::Undefined, 0.0));
    }

    let start = CUBE_POS_Y as usize * tiling.stretch;
    let end = usize::min(start + tiling.stretch, tiling.depth);
    let right_row = if is_transposed { corner.column } else { start };
    let right_column = if is_transposed { start } else { corner.column };
    fetch(left, left_layout, &mut next_left, corner.batch, corner.row, start, left_block);
    fetch(right, right_layout, &mut next_right, corner.batch, right_row, right_column, right_block);
    for term in range_stepped(start, end, STEP) {
        share(&next_left, &mut left_tile, left_block);
        share(&next_right, &mut right_tile, right_block);
        sync_cube();
        // The next step is on its way while this one is multiplied. Without the branch, NVIDIA's assembler moves these
        // loads behind the multiplying to save registers.
        let next = term + STEP;
        if next < end {
            let right_row = if is_transposed { corner.column } else { next };
            let right_column = if is_transposed { next } else { corner.column };
            fetch(left, left_layout, &mut next_left, corner.batch, corner.row, next, left_block);
            fetch(right, right_layout, &mut next_right, corner.batch, right_row, right_column, right_block);
        }
        for within in range_stepped(0usize, STEP, k) {
            let mut lefts = Sequence::<cmma::Matrix<f16>>::new();
            #[unroll]
            for down in 0..downs {
                let at = (first_row + down * m) * left_stride + within;
                // SAFETY: it is loaded before it is read.
                let mut fragment =
                    unsafe { cmma::Matrix::<f16>::uninitialized(MatrixIdent::A, m, n, k, MatrixLayout::RowMajor) };
                cmma::load(&mut fragment, &left_tile[at / 8..left_len], comptime!(left_stride as u32));
                lefts.push(fragment);
            }
            #[unroll]
            for across in 0..acrosses {
                let column = first_column + across * n;
                let at = if is_transposed { column * right_stride + within } else { within * right_stride + column };
                // SAFETY: it is loaded before it is read.
                let mut fragment = unsafe { cmma::Matrix::<f16>::uninitialized(MatrixIdent::B, m, n, k, right_order) };
                cmma::load(&mut fragment, &right_tile[at / 8..right_len], comptime!(right_stride as u32));
                #[unroll]
                for down in 0..downs {
                    let sum = sums.index(down * acrosses + across);
                    cmma::execute(lefts.index(down), &fragment, sum, sum);
                }
            }
        }
        sync_cube();
    }

    let tile_start = partial_start(tiling);
    #[unroll]
    for down in 0..downs {
        #[unroll]
        for across in 0..acrosses {
            let at = tile_start + (first_row + down * m) * TILE_COLUMNS + first_column + across * n;
            let sum = sums.index(down * acrosses + across);
            cmma::store(
                &mut partial[at..tile_start + TILE],
                sum,
                comptime!(TILE_COLUMNS as u32),
                MatrixLayout::RowMajor,
            );
        }
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(round_stretches::RoundStretches, multiply::Multiply);
