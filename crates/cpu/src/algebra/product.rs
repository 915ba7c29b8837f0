//! The product of two [`Mat`]s.

use std::ops::Mul;

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::Mat;

/// Columns of the result that the inner loop holds in registers, and that one thread's task has.
const STRIP: usize = 6;
const TASK_COLUMNS: usize = 16 * STRIP;
/// Terms summed in registers at a time.
const DEPTH: usize = 128;

impl Mul for &Mat {
    type Output = Mat;

    fn mul(self, right: Self) -> Mat {
        let (rows, depth) = (self.nrows(), self.ncols());
        assert_eq!(depth, right.nrows());
        let mut out = Mat::zeros(rows, right.ncols());
        if rows > 0 && depth > 0 {
            let tasks =
                out.values.par_chunks_mut(rows * TASK_COLUMNS).zip(right.values.par_chunks(depth * TASK_COLUMNS));
            tasks.for_each(|(out, right)| Arch::new().dispatch(Task { left: self, right, out }));
        }
        out
    }
}

impl Mul<&Mat> for Mat {
    type Output = Self;

    fn mul(self, right: &Self) -> Self {
        &self * right
    }
}

/// Some whole columns of the right factor, and of the result.
struct Task<'a> {
    left: &'a Mat,
    right: &'a [f64],
    out: &'a mut [f64],
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // With narrower vectors there are also fewer registers.
        if S::F64_LANES == 8 { self.run::<S, 4>(simd) } else { self.run::<S, 2>(simd) }
    }
}

impl Task<'_> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
    fn run<S: Simd, const VECTORS: usize>(self, simd: S) {
        let (rows, depth, tile_rows) = (self.left.nrows(), self.left.ncols(), VECTORS * S::F64_LANES);
        let zero = [simd.splat_f64s(0.0); VECTORS];
        let mut tile = [zero; DEPTH];
        for start in (0..depth).step_by(DEPTH) {
            let tile = &mut tile[..DEPTH.min(depth - start)];
            for first in (0..rows).step_by(tile_rows) {
                let tile_span = first..rows.min(first + tile_rows);
                for (term, line) in tile.iter_mut().enumerate() {
                    let line: &mut [f64] = bytemuck::cast_slice_mut(line);
                    let values = &self.left.column(start + term)[tile_span.clone()];
                    // A copy of constant length needs no call.
                    match values.len() == tile_rows {
                        true => line.copy_from_slice(&values[..tile_rows]),
                        false => line[..values.len()].copy_from_slice(values),
                    }
                }
                for (right, out) in self.right.chunks(STRIP * depth).zip(self.out.chunks_mut(STRIP * rows)) {
                    // A last, narrow strip repeats its last column.
                    let factors: [&[f64]; STRIP] = std::array::from_fn(|column| {
                        &right[(column * depth).min(right.len() - depth) + start..][..tile.len()]
                    });
                    let mut sums = [zero; STRIP];
                    for term in 0..tile.len() {
                        for column in 0..STRIP {
                            let factor = simd.splat_f64s(factors[column][term]);
                            for vector in 0..VECTORS {
                                sums[column][vector] =
                                    simd.mul_add_f64s(factor, tile[term][vector], sums[column][vector]);
                            }
                        }
                    }
                    for (out, sums) in out.chunks_mut(rows).zip(sums) {
                        let sums: &[f64] = bytemuck::cast_slice(&sums);
                        out[tile_span.clone()].iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
                    }
                }
            }
        }
    }
}
