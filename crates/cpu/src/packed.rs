//! The right factor of a product, laid out for the inner loop, in memory or in a scratch file.

use std::io;
use std::ops::Range;
use std::path::Path;

use bytemuck::Zeroable;
use rayon::prelude::*;

use crate::lines::{Lines, PANEL, PanelRow};
use crate::rounded::{self, Rounded};
use crate::{Matrix, Sparse};

/// What a product's factors are rounded to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// `f32`
    Full,
    /// 16-bit integers, with a scale for each block of terms. An entry errs by about 1e-4 of its neighbours' size.
    Half,
}

/// The right factor of a product.
pub struct Packed {
    pub(crate) depth: usize,
    pub(crate) width: usize,
    pub(crate) store: Store,
}

pub(crate) enum Store {
    /// `[panel][depth]`, with zeros past the last column.
    Panels(Lines),
    Rounded(Rounded),
    /// The factor's transpose.
    Sparse(Sparse),
}

impl Precision {
    /// Packs the matrix that has these rows.
    pub fn pack_rows(self, rows: &[&[f32]]) -> Packed {
        let mut packed = self.on_heap(rows.len(), rows.first().map_or(0, |row| row.len()));
        packed.set_rows(0, rows);
        packed
    }

    /// Packs the matrix that has these columns.
    pub fn pack_columns(self, columns: &[&[f32]]) -> Packed {
        let mut packed = self.on_heap(columns.first().map_or(0, |column| column.len()), columns.len());
        packed.set_columns(0, columns);
        packed
    }

    fn on_heap(self, depth: usize, width: usize) -> Packed {
        self.holding(depth, width, Lines::on_heap(self.lines(depth, width)))
    }

    /// Zeros in memory, or in a nameless file in `scratch` whose pages the system may drop and read again.
    pub fn blank(self, depth: usize, width: usize, scratch: Option<&Path>) -> io::Result<Packed> {
        Ok(self.holding(depth, width, Lines::mapped(self.lines(depth, width), scratch)?))
    }

    /// What a dense factor takes.
    pub fn bytes(self, depth: usize, width: usize) -> usize {
        size_of::<PanelRow>() * self.lines(depth, width)
    }

    fn lines(self, depth: usize, width: usize) -> usize {
        width.div_ceil(PANEL) * if self == Self::Full { depth } else { rounded::panel_len(depth) }
    }

    fn holding(self, depth: usize, width: usize, lines: Lines) -> Packed {
        let store = match self {
            Self::Full => Store::Panels(lines),
            Self::Half => Store::Rounded(Rounded { depth, width, lines }),
        };
        Packed { depth, width, store }
    }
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

    /// Packs the matrix that has these rows.
    pub fn from_rows(rows: &[&[f32]]) -> Self {
        Precision::Full.pack_rows(rows)
    }

    /// Packs the matrix that has these columns.
    pub fn from_columns(columns: &[&[f32]]) -> Self {
        Precision::Full.pack_columns(columns)
    }

    /// The transpose of `sparse`, which stays sparse.
    pub fn from_transpose(sparse: Sparse) -> Self {
        let [width, depth] = sparse.shape();
        Self { depth, width, store: Store::Sparse(sparse) }
    }

    /// What it is rounded to.
    pub fn precision(&self) -> Precision {
        if matches!(self.store, Store::Rounded(_)) { Precision::Half } else { Precision::Full }
    }

    /// `[depth, width]`
    pub fn shape(&self) -> [usize; 2] {
        [self.depth, self.width]
    }

    /// Whether it was made from a [`Sparse`].
    pub fn is_sparse(&self) -> bool {
        matches!(self.store, Store::Sparse(_))
    }

    /// A copy of some columns, as they are rounded. Each range begins and ends at a multiple of 64, or at the last column.
    pub fn columns(&self, ranges: &[Range<usize>]) -> Self {
        let lines = match &self.store {
            Store::Panels(lines) | Store::Rounded(Rounded { lines, .. }) => lines,
            Store::Sparse(sparse) => {
                return Self::from_transpose(sparse.select(&Vec::from_iter(ranges.iter().cloned().flatten())));
            }
        };
        let panel_len = self.precision().lines(self.depth, PANEL);
        let of_range = |range: &Range<usize>| {
            assert!(rounded::are_whole_groups(range, self.width));
            &lines[range.start / PANEL * panel_len..range.end.div_ceil(PANEL) * panel_len]
        };
        let lines = ranges.iter().map(of_range).collect::<Vec<_>>().concat();
        self.precision().holding(self.depth, ranges.iter().map(Range::len).sum(), Lines::Heap(lines))
    }

    /// A copy of some rows, as they are rounded. They begin and end at a multiple of 256, or at the last row.
    pub fn rows(&self, rows: Range<usize>) -> Self {
        let pieces: Vec<&[PanelRow]> = match &self.store {
            Store::Panels(lines) => lines.chunks_exact(self.depth).map(|panel| &panel[rows.clone()]).collect(),
            Store::Rounded(rounded) => rounded.lines_of(rows.clone()),
            Store::Sparse(sparse) => return Self::from_transpose(sparse.column_range(rows)),
        };
        self.precision().holding(rows.len(), self.width, Lines::Heap(pieces.concat()))
    }

    /// Writes whole rows, from row `first` on. At half precision that is a multiple of 256.
    pub fn set_rows(&mut self, first: usize, rows: &[&[f32]]) {
        if let Store::Rounded(rounded) = &mut self.store {
            return rounded.set_rows(first, rows);
        }
        let (depth, width) = (self.depth.max(1), self.width);
        self.panels_mut().par_chunks_exact_mut(depth).enumerate().for_each(|(index, panel)| {
            let columns = index * PANEL..width.min((index + 1) * PANEL);
            for (packed, row) in panel[first..].iter_mut().zip(rows) {
                match row[columns.start..].first_chunk() {
                    Some(whole) => packed.0 = *whole,
                    None => packed.0[..columns.len()].copy_from_slice(&row[columns.clone()]),
                }
            }
        });
    }

    /// Writes whole columns, from column `first` on, which is a multiple of 16, or at half precision of 64.
    pub fn set_columns(&mut self, first: usize, columns: &[&[f32]]) {
        if let Store::Rounded(rounded) = &mut self.store {
            return rounded.set_columns(first, columns);
        }
        assert!(first.is_multiple_of(PANEL));
        let depth = self.depth.max(1);
        let panels = self.panels_mut()[first / PANEL * depth..].par_chunks_exact_mut(depth);
        panels.zip(columns.par_chunks(PANEL)).for_each(|(panel, columns)| {
            // A square at a time, so that both sides stay in the first-level cache.
            for (square, packed) in panel.chunks_mut(4 * PANEL).enumerate() {
                for (offset, column) in columns.iter().enumerate() {
                    let values = &column[square * 4 * PANEL..];
                    packed.iter_mut().zip(values).for_each(|(packed, &value)| packed.0[offset % PANEL] = value);
                }
            }
        });
    }

    /// Sets a row of a dense `f32` factor to 0.
    pub fn clear_row(&mut self, row: usize) {
        let depth = self.depth;
        self.panels_mut().chunks_exact_mut(depth).for_each(|panel| panel[row] = PanelRow::zeroed());
    }

    /// Sets a column of a dense `f32` factor to 0.
    pub fn clear_column(&mut self, column: usize) {
        let depth = self.depth;
        self.panels_mut()[column / PANEL * depth..][..depth].iter_mut().for_each(|row| row.0[column % PANEL] = 0.0);
    }

    /// Copies one row of a dense `f32` factor to the start of `out`.
    pub fn copy_row(&self, row: usize, out: &mut [f32]) {
        for (out, panel) in out[..self.width].chunks_mut(PANEL).zip(self.panels().chunks_exact(self.depth)) {
            out.copy_from_slice(&panel[row].0[..out.len()]);
        }
    }

    pub(crate) fn panels(&self) -> &[PanelRow] {
        if let Store::Panels(panels) = &self.store { panels } else { &[] }
    }

    fn panels_mut(&mut self) -> &mut [PanelRow] {
        if let Store::Panels(panels) = &mut self.store { panels } else { &mut [] }
    }
}
