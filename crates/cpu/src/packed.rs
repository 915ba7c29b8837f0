//! The right factor of a product, laid out for the inner loop, in memory or in a scratch file.

use std::io::{self, Read, Write};
use std::path::Path;

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;
use rayon::prelude::*;

use crate::{Matrix, Sparse};

/// Columns that lie side by side: one cache line.
pub(crate) const PANEL: usize = 16;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct PanelRow(pub [f32; PANEL]);

/// The right factor of a product.
pub struct Packed {
    pub(crate) depth: usize,
    pub(crate) width: usize,
    store: Store,
}

/// Panels are `[panel][depth]`, with zeros past the last column.
enum Store {
    Heap(Vec<PanelRow>),
    Mapped(MmapMut),
    /// The factor's transpose.
    Sparse(Sparse),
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
        let mut packed = Self::on_heap(rows.len(), rows.first().map_or(0, |row| row.len()));
        packed.set_rows(0, rows);
        packed
    }

    /// Packs the matrix that has these columns.
    pub fn from_columns(columns: &[&[f32]]) -> Self {
        let mut packed = Self::on_heap(columns.first().map_or(0, |column| column.len()), columns.len());
        packed.set_columns(0, columns);
        packed
    }

    /// The transpose of `sparse`, which stays sparse.
    pub fn from_transpose(sparse: Sparse) -> Self {
        let [width, depth] = sparse.shape();
        Self { depth, width, store: Store::Sparse(sparse) }
    }

    fn on_heap(depth: usize, width: usize) -> Self {
        Self { depth, width, store: Store::Heap(vec![PanelRow::zeroed(); depth * width.div_ceil(PANEL)]) }
    }

    /// Zeros in memory, or in a nameless file in `scratch` whose pages the system may drop and read again.
    pub fn blank(depth: usize, width: usize, scratch: Option<&Path>) -> io::Result<Self> {
        let len = (depth * width.div_ceil(PANEL)).max(1) * size_of::<PanelRow>();
        let map = if let Some(folder) = scratch {
            let file = tempfile::tempfile_in(folder)?;
            // Written out now, so that a full disk is an error here and not a signal at a later store.
            let mut out = io::BufWriter::with_capacity(1 << 20, &file);
            io::copy(&mut io::repeat(0).take(len as u64), &mut out)?;
            out.flush()?;
            // SAFETY: the file has no name, so nothing else can change it.
            unsafe { MmapMut::map_mut(&file)? }
        } else {
            MmapMut::map_anon(len)?
        };
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { depth, width, store: Store::Mapped(map) })
    }

    /// `[depth, width]`
    pub fn shape(&self) -> [usize; 2] {
        [self.depth, self.width]
    }

    /// Writes whole rows, from row `first` on.
    pub fn set_rows(&mut self, first: usize, rows: &[&[f32]]) {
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

    /// Writes whole columns, from column `first` on, which begins a panel.
    pub fn set_columns(&mut self, first: usize, columns: &[&[f32]]) {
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

    /// Sets a row of a dense factor to 0.
    pub fn clear_row(&mut self, row: usize) {
        let depth = self.depth;
        self.panels_mut().chunks_exact_mut(depth).for_each(|panel| panel[row] = PanelRow::zeroed());
    }

    /// Sets a column of a dense factor to 0.
    pub fn clear_column(&mut self, column: usize) {
        let depth = self.depth;
        self.panels_mut()[column / PANEL * depth..][..depth].iter_mut().for_each(|row| row.0[column % PANEL] = 0.0);
    }

    /// Copies one row of a dense factor to the start of `out`.
    pub fn copy_row(&self, row: usize, out: &mut [f32]) {
        for (out, panel) in out[..self.width].chunks_mut(PANEL).zip(self.panels().chunks_exact(self.depth)) {
            out.copy_from_slice(&panel[row].0[..out.len()]);
        }
    }

    pub(crate) fn sparse(&self) -> Option<&Sparse> {
        if let Store::Sparse(sparse) = &self.store { Some(sparse) } else { None }
    }

    pub(crate) fn panels(&self) -> &[PanelRow] {
        match &self.store {
            Store::Heap(panels) => panels,
            Store::Mapped(map) => bytemuck::cast_slice(map),
            Store::Sparse(_) => &[],
        }
    }

    fn panels_mut(&mut self) -> &mut [PanelRow] {
        match &mut self.store {
            Store::Heap(panels) => panels,
            Store::Mapped(map) => bytemuck::cast_slice_mut(map),
            Store::Sparse(_) => &mut [],
        }
    }
}
