//! Matrix products against a factor that is packed once and used many times.
//!
//! General libraries repack both factors on every call and size their blocks from the machine's caches. Here the
//! features never change, and fixed blocks give each entry one order of summation.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use crate::lines::{PANEL, PanelRow, prefetch};
use crate::packed::{Packed, Precision, Store};
use crate::{Matrix, column_blocks};

/// Rows of the left factor that the inner loop holds in registers.
const STRIP: usize = 6;
/// Terms summed in registers at a time: that much of a panel stays in the first-level cache.
const DEPTH: usize = 256;
/// The most rows and panels of one thread's task, which then stays in the second-level cache.
const TASK_ROWS: usize = 24 * STRIP;
const TASK_PANELS: usize = 16;
/// With the widest vectors, this many panels together fill the registers.
const WIDE_PANELS: usize = 4;

/// `left · right`, on all threads of the current pool.
pub fn product(left: &Matrix, right: &Packed) -> Matrix {
    let mut out = Matrix::zeros(left.shape()[0], right.width);
    if right.width > 0 {
        multiply(left.rows().collect(), right, out.rows_mut().collect());
    }
    out
}

/// `xᵀ · x`, of which only the lower triangle is sure to be filled.
pub fn lower_gram(x: &Matrix, precision: Precision) -> Matrix {
    const BAND: usize = STRIP * PANEL;
    let (left, right, width) = (x.transposed(), precision.pack_rows(&x.rows().collect::<Vec<_>>()), x.shape()[1]);
    let mut out = Matrix::zeros(width, width);
    let mut rows: Vec<_> = left.rows().zip(out.rows_mut()).collect();
    rows.par_chunks_mut(BAND).enumerate().rev().with_max_len(1).for_each(|(band, rows)| {
        let (left, out) = rows.iter_mut().map(|(left, out)| (*left, &mut out[..width.min((band + 1) * BAND)])).unzip();
        multiply(left, &right, out);
    });
    out
}

/// Overwrites each row of `out` with that row of `left` times `right`, or times as many of its columns as fit.
pub fn multiply(left: Vec<&[f32]>, right: &Packed, mut out: Vec<&mut [f32]>) {
    let width = out.first().map_or(0, |row| row.len());
    assert!(left.len() == out.len() && left.iter().all(|row| row.len() == right.depth));
    assert!(width <= right.width && out.iter().all(|row| row.len() == width));
    if let Store::Sparse(sparse) = &right.store {
        return sparse.apply(left, out);
    }
    if left.is_empty() || width == 0 || right.depth == 0 {
        return out.iter_mut().for_each(|row| row.fill(0.0));
    }
    if let Store::Rounded(rounded) = &right.store {
        return rounded.multiply(&left, &mut out);
    }
    // How the output is shared out changes no entry, so it may follow the thread count.
    let row_tasks = left.len().div_ceil(TASK_ROWS);
    let rows = left.len().div_ceil(row_tasks).next_multiple_of(STRIP);
    let panels = (width.div_ceil(PANEL) * row_tasks / (3 * rayon::current_num_threads())).clamp(1, TASK_PANELS);
    let panels = if panels > WIDE_PANELS { panels - panels % WIDE_PANELS } else { panels };
    left.par_chunks(rows).zip(out.par_chunks_mut(rows)).for_each(|(left, out)| {
        let blocks = column_blocks(out.iter_mut().map(|row| &mut **row), panels * PANEL);
        let tasks = blocks.into_par_iter().zip(right.panels().par_chunks(panels * right.depth)).with_max_len(1);
        tasks.for_each(|(out, panels)| Arch::new().dispatch(Task { left, panels, out }));
    });
}

struct Task<'a> {
    left: &'a [&'a [f32]],
    /// `[panel][depth]`
    panels: &'a [PanelRow],
    out: Vec<&'a mut [f32]>,
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match S::F32_LANES {
            16 => self.run::<S, 1, WIDE_PANELS>(simd),
            8 => self.run::<S, 2, 1>(simd),
            4 => self.run::<S, 4, 1>(simd),
            _ => self.run::<S, PANEL, 1>(simd),
        }
    }
}

impl Task<'_> {
    /// A panel's row is `VECTORS` registers wide, and `GROUP` panels are taken together where there are as many.
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize, const GROUP: usize>(mut self, simd: S) {
        let (depth, panels) = (self.left[0].len(), self.out[0].len().div_ceil(PANEL));
        // Blocks of equal length, so that none is too short to repay its stores.
        let block = depth.div_ceil((depth / DEPTH).max(1)).max(1);
        for start in (0..depth).step_by(block) {
            let terms = start..depth.min(start + block);
            for first in (0..panels - panels % GROUP).step_by(GROUP) {
                self.add_panels::<S, VECTORS, GROUP>(simd, first, terms.clone());
            }
            for first in panels - panels % GROUP..panels {
                self.add_panels::<S, VECTORS, 1>(simd, first, terms.clone());
            }
        }
    }

    #[inline(always)]
    fn add_panels<S: Simd, const VECTORS: usize, const GROUP: usize>(
        &mut self,
        simd: S,
        first: usize,
        terms: std::ops::Range<usize>,
    ) {
        let depth = self.left[0].len();
        let mut panels: [&[PanelRow]; GROUP] = [&[]; GROUP];
        for (offset, panel) in panels.iter_mut().enumerate() {
            *panel = &self.panels[(first + offset) * depth..][terms.clone()];
        }
        // A narrow product waits on memory. So each strip fetches one panel of the next group while it works on this.
        let is_last = (first + 2 * GROUP) * depth > self.panels.len();
        let next = if is_last { terms.end } else { (first + GROUP) * depth + terms.start };
        for (strip, (left, out)) in self.left.chunks(STRIP).zip(self.out.chunks_mut(STRIP)).enumerate() {
            let at = Place {
                start: terms.start,
                column: first * PANEL,
                ahead: self.panels.as_ptr().wrapping_add(next + strip % GROUP * depth),
            };
            match left.len() {
                1 => add_strip::<S, VECTORS, GROUP, 1>(simd, left, panels, out, at),
                2 => add_strip::<S, VECTORS, GROUP, 2>(simd, left, panels, out, at),
                3 => add_strip::<S, VECTORS, GROUP, 3>(simd, left, panels, out, at),
                4 => add_strip::<S, VECTORS, GROUP, 4>(simd, left, panels, out, at),
                5 => add_strip::<S, VECTORS, GROUP, 5>(simd, left, panels, out, at),
                _ => add_strip::<S, VECTORS, GROUP, STRIP>(simd, left, panels, out, at),
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Place {
    start: usize,
    column: usize,
    /// What will be needed next. It need not be a valid address.
    ahead: *const PanelRow,
}

/// `out[.., column..] += left[.., start..] · panels`, where the first block of terms overwrites.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
fn add_strip<S: Simd, const VECTORS: usize, const GROUP: usize, const ROWS: usize>(
    simd: S,
    left: &[&[f32]],
    panels: [&[PanelRow]; GROUP],
    out: &mut [&mut [f32]],
    Place { start, column, ahead }: Place,
) {
    let terms = panels[0].len();
    assert!(panels.iter().all(|panel| panel.len() == terms));
    let mut rows: [&[f32]; ROWS] = [&[]; ROWS];
    for row in 0..ROWS {
        rows[row] = &left[row][start..][..terms];
    }
    let zero = [[simd.splat_f32s(0.0); VECTORS]; GROUP];
    let mut sums = [zero; ROWS];
    for term in 0..terms {
        prefetch(ahead.wrapping_add(term));
        let mut right = zero;
        for panel in 0..GROUP {
            // SAFETY: every panel has `terms` rows, as asserted above.
            right[panel] = bytemuck::cast(unsafe { panels[panel].get_unchecked(term) }.0);
        }
        for row in 0..ROWS {
            // SAFETY: each of `rows` was cut to `terms` above.
            let factor = simd.splat_f32s(unsafe { *rows[row].get_unchecked(term) });
            for panel in 0..GROUP {
                for vector in 0..VECTORS {
                    let sum = &mut sums[row][panel][vector];
                    *sum = simd.mul_add_f32s(factor, right[panel][vector], *sum);
                }
            }
        }
    }
    for row in 0..ROWS {
        for panel in 0..GROUP {
            let (sums, out) = (sums[row][panel], &mut out[row][column + panel * PANEL..]);
            if let Some(whole) = out.first_chunk_mut::<PANEL>() {
                let mut totals = if start == 0 { zero[0] } else { bytemuck::cast(*whole) };
                for vector in 0..VECTORS {
                    totals[vector] = simd.add_f32s(totals[vector], sums[vector]);
                }
                *whole = bytemuck::cast(totals);
            } else {
                if start == 0 {
                    out.fill(0.0);
                }
                out.iter_mut().zip(bytemuck::cast::<_, [f32; PANEL]>(sums)).for_each(|(out, sum)| *out += sum);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wavy(rows: usize, columns: usize) -> Matrix {
        Matrix::from_fn(rows, columns, |row, column| ((row * 31 + column * 17 + rows) as f32).sin())
    }

    #[test]
    fn ragged_shapes_match_f64() {
        for (rows, depth, width) in [(1, 1, 1), (2, 0, 3), (3, 5, 0), (4, 700, 33), (11, 257, 16), (151, 40, 300)] {
            let (left, right) = (wavy(rows, depth), wavy(depth, width));
            let flipped = right.transposed();
            let found = product(&left, &Packed::new(&right));
            assert_eq!(found, product(&left, &Packed::transposed(&flipped)));
            for (row, column) in (0..rows).flat_map(|row| (0..width).map(move |column| (row, column))) {
                let terms = left.row(row).iter().zip(flipped.row(column));
                let exact: f64 = terms.map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
                assert!((f64::from(found.row(row)[column]) - exact).abs() < 2e-4, "{rows}×{depth}×{width}");
            }
        }
    }

    #[test]
    fn the_layouts_for_other_vector_widths_agree() {
        let (left, right) = (wavy(7, 600), Packed::new(&wavy(600, 90)));
        let (rows, native): (Vec<_>, _) = (left.rows().collect(), product(&left, &right));
        let layouts: [fn(Task); 2] =
            [|task| task.with_simd(pulp::Scalar128b), |task| task.run::<_, 4, WIDE_PANELS>(pulp::Scalar128b)];
        for run in layouts {
            let mut scalar = Matrix::zeros(7, 90);
            run(Task { left: &rows, panels: right.panels(), out: scalar.rows_mut().collect() });
            assert_eq!(scalar, native);
        }
    }

    #[test]
    fn the_lower_gram_is_that_part_of_the_whole_product() {
        let x = wavy(40, 230);
        let (lower, whole) = (lower_gram(&x, Precision::Full), product(&x.transposed(), &Packed::new(&x)));
        assert!((0..230).all(|row| lower.row(row)[..=row] == whole.row(row)[..=row]));
    }
}
