//! Matrix products against a factor that is packed once and used many times.
//!
//! General libraries repack both factors on every call and size their blocks from the machine's caches. Here the
//! features never change, and fixed blocks give each entry one order of summation.

use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use super::column_blocks;
use crate::{Matrix, Sparse};

/// Columns of the right factor that the inner loop holds in registers.
const PANEL: usize = 16;
/// Rows of the left factor that the inner loop holds in registers.
const STRIP: usize = 6;
/// Terms summed in registers at a time: that much of a panel stays in the first-level cache.
const DEPTH: usize = 256;
/// The most rows and panels of one thread's task, which then stays in the second-level cache.
const TASK_ROWS: usize = 24 * STRIP;
const TASK_PANELS: usize = 16;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct PanelRow([f32; PANEL]);

/// The right factor of a product.
pub struct Packed {
    depth: usize,
    width: usize,
    /// `[panel][depth]`, with zeros past the last column.
    panels: Vec<Vec<PanelRow>>,
    /// In place of the panels, the transpose of a sparse factor.
    sparse: Option<Sparse>,
}

impl Packed {
    /// Packs `matrix`.
    pub fn new(matrix: &Matrix) -> Self {
        Self { width: matrix.shape()[1], ..Self::from_rows(&matrix.rows().collect::<Vec<_>>()) }
    }

    /// Packs the transpose of `matrix`.
    pub fn transposed(matrix: &Matrix) -> Self {
        Self { depth: matrix.shape()[1], ..Self::from_columns(&matrix.rows().collect::<Vec<_>>()) }
    }

    pub(crate) fn from_rows(rows: &[&[f32]]) -> Self {
        Self::by_panel(rows.len(), rows.first().map_or(0, |row| row.len()), |first, count, panel| {
            for (packed, row) in panel.iter_mut().zip(rows) {
                packed.0[..count].copy_from_slice(&row[first..first + count]);
            }
        })
    }

    pub(crate) fn from_columns(columns: &[&[f32]]) -> Self {
        Self::by_panel(columns.first().map_or(0, |column| column.len()), columns.len(), |first, count, panel| {
            for offset in 0..count {
                for (packed, &value) in panel.iter_mut().zip(columns[first + offset]) {
                    packed.0[offset] = value;
                }
            }
        })
    }

    pub(crate) fn from_transpose(sparse: Sparse) -> Self {
        let [width, depth] = sparse.shape();
        Self { depth, width, panels: Vec::new(), sparse: Some(sparse) }
    }

    fn by_panel(depth: usize, width: usize, fill: impl Fn(usize, usize, &mut [PanelRow]) + Sync) -> Self {
        let panels = (0..width).into_par_iter().step_by(PANEL).map(|first| {
            let mut panel = vec![PanelRow([0.0; PANEL]); depth];
            fill(first, PANEL.min(width - first), &mut panel);
            panel
        });
        Self { depth, width, panels: panels.collect(), sparse: None }
    }
}

/// `left · right`, on all threads of the current pool.
pub fn product(left: &Matrix, right: &Packed) -> Matrix {
    let mut out = Matrix::zeros(left.shape()[0], right.width);
    if right.width > 0 && right.depth > 0 {
        multiply(left.rows().collect(), right, out.rows_mut().collect());
    }
    out
}

/// Overwrites each row of `out` with that row of `left` times `right`.
pub(crate) fn multiply(left: Vec<&[f32]>, right: &Packed, mut out: Vec<&mut [f32]>) {
    assert!(left.len() == out.len() && left.iter().all(|row| row.len() == right.depth));
    assert!(out.iter().all(|row| row.len() == right.width));
    if let Some(sparse) = &right.sparse {
        return sparse.apply(left, out);
    }
    if left.is_empty() {
        return;
    }
    // How the output is shared out changes no entry, so it may follow the thread count.
    let row_tasks = left.len().div_ceil(TASK_ROWS);
    let rows = left.len().div_ceil(row_tasks).next_multiple_of(STRIP);
    let panels = (right.panels.len() * row_tasks / (6 * rayon::current_num_threads())).clamp(1, TASK_PANELS);
    left.par_chunks(rows).zip(out.par_chunks_mut(rows)).for_each(|(left, out)| {
        let blocks = column_blocks(out.iter_mut().map(|row| &mut **row), panels * PANEL);
        let tasks = blocks.into_par_iter().zip(right.panels.par_chunks(panels)).with_max_len(1);
        tasks.for_each(|(out, panels)| Arch::new().dispatch(Task { left, panels, out }));
    });
}

struct Task<'a> {
    left: &'a [&'a [f32]],
    panels: &'a [Vec<PanelRow>],
    out: Vec<&'a mut [f32]>,
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        match S::F32_LANES {
            16 => self.run::<S, 1>(simd),
            8 => self.run::<S, 2>(simd),
            4 => self.run::<S, 4>(simd),
            _ => self.run::<S, PANEL>(simd),
        }
    }
}

impl Task<'_> {
    /// A panel's row is `VECTORS` registers wide.
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(mut self, simd: S) {
        self.out.iter_mut().for_each(|row| row.fill(0.0));
        let depth = self.left[0].len();
        // Blocks of equal length, so that none is too short to repay its stores.
        let block = depth.div_ceil((depth / DEPTH).max(1)).max(1);
        for start in (0..depth).step_by(block) {
            for (index, panel) in self.panels.iter().enumerate() {
                let panel = &panel[start..depth.min(start + block)];
                for (left, out) in self.left.chunks(STRIP).zip(self.out.chunks_mut(STRIP)) {
                    let at = [start, index * PANEL];
                    match left.len() {
                        1 => add_strip::<S, VECTORS, 1>(simd, left, panel, out, at),
                        2 => add_strip::<S, VECTORS, 2>(simd, left, panel, out, at),
                        3 => add_strip::<S, VECTORS, 3>(simd, left, panel, out, at),
                        4 => add_strip::<S, VECTORS, 4>(simd, left, panel, out, at),
                        5 => add_strip::<S, VECTORS, 5>(simd, left, panel, out, at),
                        _ => add_strip::<S, VECTORS, STRIP>(simd, left, panel, out, at),
                    }
                }
            }
        }
    }
}

/// `out[.., column..] += left[.., start..] · panel`
#[inline(always)]
fn add_strip<S: Simd, const VECTORS: usize, const ROWS: usize>(
    simd: S,
    left: &[&[f32]],
    panel: &[PanelRow],
    out: &mut [&mut [f32]],
    [start, column]: [usize; 2],
) {
    let mut rows: [&[f32]; ROWS] = [&[]; ROWS];
    for row in 0..ROWS {
        rows[row] = &left[row][start..][..panel.len()];
    }
    let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
    for (term, right) in panel.iter().enumerate() {
        let right: [S::f32s; VECTORS] = bytemuck::cast(right.0);
        for row in 0..ROWS {
            // SAFETY: each of `rows` was cut to the length of `panel` above.
            let factor = simd.splat_f32s(unsafe { *rows[row].get_unchecked(term) });
            for vector in 0..VECTORS {
                sums[row][vector] = simd.mul_add_e_f32s(factor, right[vector], sums[row][vector]);
            }
        }
    }
    for row in 0..ROWS {
        let sums: [f32; PANEL] = bytemuck::cast(sums[row]);
        match out[row][column..].first_chunk_mut::<PANEL>() {
            Some(whole) => *whole = std::array::from_fn(|lane| whole[lane] + sums[lane]),
            None => out[row][column..].iter_mut().zip(sums).for_each(|(out, sum)| *out += sum),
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
        let (left, right) = (wavy(7, 600), Packed::new(&wavy(600, 20)));
        let mut scalar = Matrix::zeros(7, 20);
        let rows: Vec<_> = left.rows().collect();
        Task { left: &rows, panels: &right.panels, out: scalar.rows_mut().collect() }.with_simd(pulp::Scalar128b);
        let native = product(&left, &right);
        assert!(scalar.values().iter().zip(native.values()).all(|(a, b)| (a - b).abs() < 2e-4));
    }
}
