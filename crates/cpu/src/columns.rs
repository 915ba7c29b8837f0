//! Features stored column by column, for the solver that works on a few of them at a time.

use std::io;
use std::ops::Range;
use std::path::Path;

use memmap2::MmapMut;
use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;

use crate::algebra::line::Line;
use crate::lines::{PANEL, zeroed_map};
use crate::product::multiply;
use crate::simd::{add_scaled, dot, sum, vectorized};
use crate::{Matrix, Packed, Sparse, column_blocks};

/// Terms that are summed in `f32`, before their sum joins an `f64`.
const STRETCH: usize = 2048;

/// `[rows, columns]` features. Of sparse ones, only those that have an entry get a column.
pub struct Columns {
    rows: usize,
    /// The feature that each column holds.
    features: Vec<u32>,
    /// What each column exceeds its feature by. An intercept takes that up, so sparse columns need no centring.
    offsets: Vec<f32>,
    store: Store,
}

enum Store {
    Dense(MmapMut),
    Sparse { starts: Vec<usize>, rows: Vec<u32>, values: Vec<f32> },
}

#[derive(Clone, Copy)]
pub(crate) enum Column<'a> {
    Dense(&'a [f32]),
    /// The rows that have an entry, and the entries.
    Sparse(&'a [u32], &'a [f32]),
}

impl Columns {
    /// Zeros to [`Self::fill`]: in memory, or in a file in `scratch` that vanishes with them.
    pub fn blank([rows, width]: [usize; 2], scratch: Option<&Path>) -> io::Result<Self> {
        let store = Store::Dense(zeroed_map(Self::bytes([rows, width]), scratch)?);
        Ok(Self { rows, features: (0..width as u32).collect(), offsets: vec![0.0; width], store })
    }

    /// The bytes that dense ones take.
    pub fn bytes([rows, width]: [usize; 2]) -> usize {
        size_of::<f32>() * stride(rows) * width
    }

    /// Writes the dense rows that `read` gives for each span of `tile_rows`, which is a multiple of 16.
    pub fn fill<E: Send>(
        &mut self,
        tile_rows: usize,
        read: &(dyn Fn(Range<usize>) -> Result<Matrix, E> + Sync),
    ) -> Result<(), E> {
        let (Store::Dense(map), rows) = (&mut self.store, self.rows) else { return Ok(()) };
        let columns = bytemuck::cast_slice_mut::<u8, f32>(map).chunks_exact_mut(stride(rows));
        // A few large shares, since each takes a list of pieces as long as the layer is wide.
        let share = rows.div_ceil(4 * rayon::current_num_threads()).next_multiple_of(tile_rows);
        let shares = column_blocks(columns.map(|column| &mut column[..rows]), share);
        let fill_share = |(index, mut pieces): (usize, Vec<&mut [f32]>)| {
            for first in (0..pieces[0].len()).step_by(tile_rows) {
                let start = index * share + first;
                write_transposed(&read(start..rows.min(start + tile_rows))?, &mut pieces, first);
            }
            Ok(())
        };
        // All are collected, so that the error is the first whichever thread is quicker.
        shares.into_par_iter().enumerate().map(fill_share).collect::<Vec<_>>().into_iter().collect()
    }

    /// The columns of `sparse` that have an entry.
    pub fn of_sparse(sparse: &Sparse) -> Self {
        let ([height, width], centres) = (sparse.shape(), sparse.centres());
        let mut counts = vec![0u32; width];
        sparse.entries().iter().flatten().for_each(|&(feature, _)| counts[feature as usize] += 1);
        let features: Vec<u32> = (0..width as u32).filter(|&feature| counts[feature as usize] > 0).collect();
        // The mean of a column that is mostly filled can swamp its spread, so such a column is centred after all.
        let is_full = |feature: u32| 2 * counts[feature as usize] as usize > height;

        let (mut starts, mut next) = (vec![0], vec![0; width]);
        for &feature in &features {
            let start = starts[starts.len() - 1];
            next[feature as usize] = start;
            starts.push(start + if is_full(feature) { height } else { counts[feature as usize] as usize });
        }
        let (mut rows, mut values) = (vec![0; starts[features.len()]], vec![0.0; starts[features.len()]]);
        for &feature in features.iter().filter(|&&feature| is_full(feature)) {
            let start = next[feature as usize];
            rows[start..][..height].iter_mut().zip(0..).for_each(|(out, row)| *out = row);
            values[start..][..height].fill(-centres[feature as usize]);
        }
        for (row, entries) in sparse.entries().iter().enumerate() {
            for &(feature, value) in entries {
                let next = &mut next[feature as usize];
                if is_full(feature) {
                    values[*next + row] += value;
                } else {
                    (rows[*next], values[*next]) = (row as u32, value);
                    *next += 1;
                }
            }
        }
        let offset = |&feature: &u32| if is_full(feature) { 0.0 } else { centres[feature as usize] };
        let offsets = features.iter().map(offset).collect();
        Self { rows: height, features, offsets, store: Store::Sparse { starts, rows, values } }
    }

    /// The `chosen` sparse columns, on only the rows where one has an entry and then `blank` rows without any.
    ///
    /// It also lists the former rows. `None` if that would leave out few.
    pub(crate) fn condensed(&self, chosen: &[u32], blank: usize) -> Option<(Self, Vec<usize>)> {
        let (mut places, mut kept) = (vec![u32::MAX; self.rows], Vec::new());
        let (mut starts, mut rows, mut values) = (vec![0], Vec::new(), Vec::new());
        for &column in chosen {
            let Column::Sparse(column_rows, column_values) = self.column(column) else { return None };
            for &row in column_rows {
                let place = &mut places[row as usize];
                if *place == u32::MAX {
                    *place = kept.len() as u32;
                    kept.push(row as usize);
                }
                rows.push(*place);
            }
            values.extend_from_slice(column_values);
            starts.push(rows.len());
        }
        let columns = Self {
            rows: kept.len() + blank,
            features: chosen.iter().map(|&column| self.feature(column)).collect(),
            offsets: chosen.iter().map(|&column| self.offset(column)).collect(),
            store: Store::Sparse { starts, rows, values },
        };
        (columns.rows < self.rows / 8 * 7).then_some((columns, kept))
    }

    pub(crate) fn is_dense(&self) -> bool {
        matches!(self.store, Store::Dense(_))
    }

    /// `[rows, columns]`
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.features.len()]
    }

    /// How many values are stored.
    pub fn entries(&self) -> usize {
        if let Store::Sparse { values, .. } = &self.store { values.len() } else { self.rows * self.features.len() }
    }

    /// The feature that a column holds.
    pub fn feature(&self, column: u32) -> u32 {
        self.features[column as usize]
    }

    pub(crate) fn offset(&self, column: u32) -> f32 {
        self.offsets[column as usize]
    }

    #[inline(always)]
    pub(crate) fn column(&self, column: u32) -> Column<'_> {
        let column = column as usize;
        match &self.store {
            Store::Dense(map) => Column::Dense(&bytemuck::cast_slice(map)[column * stride(self.rows)..][..self.rows]),
            Store::Sparse { starts, rows, values } => {
                let span = starts[column]..starts[column + 1];
                Column::Sparse(&rows[span.clone()], &values[span])
            }
        }
    }

    /// `[vectors, columns]`: each column's product with each of `vectors`, which share the pass over it.
    pub fn products(&self, vectors: &[&[f32]]) -> Matrix {
        let mut out = Matrix::zeros(self.features.len(), vectors.len());
        let (right, columns) = (Packed::from_columns(vectors), (0..self.features.len() as u32).into_par_iter());
        if self.is_dense() {
            let left = columns.map(|column| self.column(column).values()).collect();
            multiply(left, &right, out.rows_mut().collect());
            return out.transposed();
        }
        out.par_rows_mut().zip(columns).for_each(|(out, column)| {
            let Column::Sparse(rows, values) = self.column(column) else { return };
            vectorized(
                #[inline(always)]
                || {
                    for (out, panel) in out.chunks_mut(PANEL).zip(right.panels().chunks_exact(self.rows)) {
                        let mut sums = [0.0; PANEL];
                        for (&row, &value) in rows.iter().zip(values) {
                            add_scaled(&mut sums, value, &panel[row as usize].0);
                        }
                        out.copy_from_slice(&sums[..out.len()]);
                    }
                },
            );
        });
        out.transposed()
    }

    /// Each column's variance under `row_weights`, which sum to 1.
    pub fn variances(&self, row_weights: &[f32]) -> Vec<f32> {
        let variance = |column| {
            let [mean, square] = vectorized(
                #[inline(always)]
                || self.column(column).moments(row_weights),
            );
            (square - mean * mean) as f32
        };
        (0..self.features.len() as u32).into_par_iter().map(variance).collect()
    }
}

/// An odd number of cache lines, so that the same rows of many columns do not share a set of the cache.
fn stride(rows: usize) -> usize {
    (rows.div_ceil(PANEL) | 1) * PANEL
}

/// Writes each column of `tile` to its piece, from `first` on.
fn write_transposed(tile: &Matrix, pieces: &mut [&mut [f32]], first: usize) {
    let rows: Vec<&[f32]> = tile.rows().collect();
    vectorized(
        #[inline(always)]
        || {
            // A square at a time, so that each cache line of the tile is read once.
            let mut square = [[0.0; PANEL]; PANEL];
            for (left, pieces) in (0..).step_by(PANEL).zip(pieces.chunks_mut(PANEL)) {
                for (top, rows) in (first..).step_by(PANEL).zip(rows.chunks(PANEL)) {
                    for (line, row) in square.iter_mut().zip(rows) {
                        copy_line(&row[left..], line);
                    }
                    for (column, piece) in pieces.iter_mut().enumerate() {
                        let line: [f32; PANEL] = std::array::from_fn(|row| square[row][column % PANEL]);
                        copy_line(&line, &mut piece[top..][..rows.len()]);
                    }
                }
            }
        },
    );
}

/// Copies as many values as both have. A whole line is one move.
#[inline(always)]
fn copy_line(from: &[f32], to: &mut [f32]) {
    match (from.first_chunk::<PANEL>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) => *to = *from,
        _ => to.iter_mut().zip(from).for_each(|(to, from)| *to = *from),
    }
}

/// The inner product of two long vectors.
struct LongDot<'a>(&'a [f32], &'a [f32]);

impl WithSimd for LongDot<'_> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let mut total = 0.0;
        for (a, b) in self.0.chunks(STRETCH).zip(self.1.chunks(STRETCH)) {
            let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<PANEL>(), b.as_chunks::<PANEL>());
            let ((a, a_odd), (b, b_odd)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
            // Several lines of sums, so that no addition waits for the last.
            let [mut p, mut q, mut r, mut s] = [Line::<f32, PANEL>::zero(); 4];
            for (a, b) in a.iter().zip(b) {
                p = p.plus_product(simd, Line(a[0]), Line(b[0]));
                q = q.plus_product(simd, Line(a[1]), Line(b[1]));
                r = r.plus_product(simd, Line(a[2]), Line(b[2]));
                s = s.plus_product(simd, Line(a[3]), Line(b[3]));
            }
            for (&a, &b) in a_odd.iter().zip(b_odd) {
                p = p.plus_product(simd, Line(a), Line(b));
            }
            let lanes = p.plus_scaled(simd, q, 1.0).plus_scaled(simd, r.plus_scaled(simd, s, 1.0), 1.0);
            total += f64::from(sum(&lanes.0) + dot(a_rest, b_rest));
        }
        total
    }
}

impl<'a> Column<'a> {
    /// All that are stored.
    #[inline(always)]
    pub fn values(self) -> &'a [f32] {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        values
    }

    /// Those rows of a dense column. A sparse one is only ever taken whole.
    #[inline(always)]
    pub fn within(self, rows: &Range<usize>) -> Self {
        if let Self::Dense(values) = self { Self::Dense(&values[rows.clone()]) } else { self }
    }

    #[inline(always)]
    pub fn dot(self, vector: &[f32]) -> f64 {
        match self {
            Self::Dense(values) => Arch::new().dispatch(LongDot(values, vector)),
            Self::Sparse(rows, values) => {
                let ((rows, last_rows), (values, last_values)) = (rows.as_chunks::<4>(), values.as_chunks::<4>());
                let mut sums = [0.0; 4];
                for (rows, values) in rows.iter().zip(values) {
                    for lane in 0..4 {
                        sums[lane] += f64::from(values[lane] * vector[rows[lane] as usize]);
                    }
                }
                for (&row, value) in last_rows.iter().zip(last_values) {
                    sums[0] += f64::from(value * vector[row as usize]);
                }
                sums.iter().sum()
            }
        }
    }

    /// `out += scale · column`
    #[inline(always)]
    pub fn add_to(self, out: &mut [f32], scale: f32) {
        match self {
            Self::Dense(values) => add_scaled(out, scale, values),
            Self::Sparse(rows, values) => {
                for (&row, value) in rows.iter().zip(values) {
                    out[row as usize] += scale * value;
                }
            }
        }
    }

    /// `out += scale · row_weights ∘ column`
    #[inline(always)]
    pub fn add_weighted_to(self, out: &mut [f32], scale: f32, row_weights: &[f32]) {
        match self {
            Self::Dense(values) => {
                for ((out, value), weight) in out.iter_mut().zip(values).zip(row_weights) {
                    *out += scale * value * weight;
                }
            }
            Self::Sparse(rows, values) => {
                for (&row, value) in rows.iter().zip(values) {
                    out[row as usize] += scale * value * row_weights[row as usize];
                }
            }
        }
    }

    /// The weighted sums of its values and of their squares.
    #[inline(always)]
    pub fn moments(self, row_weights: &[f32]) -> [f64; 2] {
        let mut totals = [0.0; 2];
        match self {
            Self::Dense(values) => {
                let mut weighted = [0.0; STRETCH];
                for (values, weights) in values.chunks(STRETCH).zip(row_weights.chunks(STRETCH)) {
                    for ((out, value), weight) in weighted.iter_mut().zip(values).zip(weights) {
                        *out = value * weight;
                    }
                    totals[0] += Column::Dense(values).dot(weights);
                    totals[1] += Column::Dense(values).dot(&weighted[..values.len()]);
                }
            }
            Self::Sparse(rows, values) => {
                for (&row, &value) in rows.iter().zip(values) {
                    let weighted = f64::from(value) * f64::from(row_weights[row as usize]);
                    totals = [totals[0] + weighted, totals[1] + weighted * f64::from(value)];
                }
            }
        }
        totals
    }
}
