//! Matrix products of 16-bit integers, which take half the memory and, on most processors, half the time.
//!
//! Each block of terms of a row or a column is scaled to one Euclidean length and rounded, which errs by about 1e-4 of
//! its typical entry. By Cauchy–Schwarz a block's sum then fits an `i32`, so it is exact on any instruction set.

pub(crate) mod groups;
mod instructions;
mod task;
#[cfg(test)]
mod tests;

use std::ops::Range;

use rayon::prelude::*;

use crate::column_blocks;
use crate::lines::{Lines, PANEL, PanelRow};
use crate::simd::vectorized;
use task::{BLOCK, GROUP, PAIRS, RoundedBlock, STRIP, Task};

/// Of a block. No entry can then pass the range of an `i16`.
const LENGTH: f64 = 32_700.0;
/// The most rows of one thread's task, whose sums then stay in cache.
pub(crate) const TASK_ROWS: usize = 24 * STRIP;

/// The right factor of a product, rounded.
///
/// Groups of columns follow one another. Within one, each block has its scales, and then its pairs of terms.
pub(crate) struct Rounded {
    pub depth: usize,
    pub width: usize,
    pub lines: Lines,
}

/// The lines that one panel of columns takes.
pub(crate) fn panel_len(depth: usize) -> usize {
    depth.div_ceil(BLOCK) + depth.div_ceil(2)
}

/// Whether `columns` of a factor this wide share no group with any other.
pub(crate) fn are_whole_groups(columns: &Range<usize>, width: usize) -> bool {
    columns.start.is_multiple_of(GROUP * PANEL) && (columns.end.is_multiple_of(GROUP * PANEL) || columns.end == width)
}

/// What entries are multiplied by before rounding, and what stands for 1 afterwards. NaN stays NaN.
#[inline(always)]
fn factor_and_scale(squares: f64) -> [f32; 2] {
    let length = squares.sqrt();
    if length < 1e-30 { [0.0; 2] } else { [(LENGTH / length) as f32, (length / LENGTH) as f32] }
}

#[inline(always)]
fn round(value: f32, factor: f32) -> u16 {
    // Adding 1.5 · 2²³ rounds to an integer and leaves it in the low bits.
    (value * factor + 12_582_912.0).to_bits() as u16
}

#[inline(always)]
fn round_block(values: &[f32; BLOCK]) -> RoundedBlock {
    let mut squares = [0.0; PANEL];
    for part in values.as_chunks::<PANEL>().0 {
        squares.iter_mut().zip(part).for_each(|(sum, &value)| *sum += f64::from(value) * f64::from(value));
    }
    let [factor, scale] = factor_and_scale(squares.iter().sum());
    let mut terms = [0; BLOCK];
    terms.iter_mut().zip(values).for_each(|(term, &value)| *term = round(value, factor));
    RoundedBlock { pairs: bytemuck::cast(terms), scale }
}

impl Rounded {
    /// Each group from column `first` on, with its number of panels.
    fn groups(&mut self, first: usize) -> impl IndexedParallelIterator<Item = (&mut [PanelRow], usize)> {
        let len = panel_len(self.depth);
        let lines = &mut self.lines[first / PANEL * len..self.width.div_ceil(PANEL) * len];
        lines.par_chunks_mut((GROUP * len).max(1)).map(move |group| {
            let panels = group.len() / len;
            (group, panels)
        })
    }

    /// Each group's lines for `rows`, which are whole blocks unless they are the last.
    pub fn lines_of(&self, rows: Range<usize>) -> Vec<&[PanelRow]> {
        assert!(rows.start.is_multiple_of(BLOCK) && (rows.end.is_multiple_of(BLOCK) || rows.end == self.depth));
        let len = panel_len(self.depth);
        let groups = self.lines[..self.width.div_ceil(PANEL) * len].chunks(GROUP * len);
        let [start, end] = [rows.start, rows.end].map(panel_len);
        groups.map(|group| &group[group.len() / len * start..group.len() / len * end]).collect()
    }

    /// Writes rows from `first` on. They are whole blocks, unless they are the last.
    pub fn set_rows(&mut self, first: usize, rows: &[&[f32]]) {
        assert!(first.is_multiple_of(BLOCK) && (rows.len().is_multiple_of(BLOCK) || first + rows.len() == self.depth));
        let width = self.width;
        self.groups(0).enumerate().for_each(|(index, (group, panels))| {
            let columns = index * GROUP * PANEL..width.min((index + 1) * GROUP * PANEL);
            let blocks = group.chunks_mut((1 + PAIRS) * panels).skip(first / BLOCK);
            for (block, rows) in blocks.zip(rows.chunks(BLOCK)) {
                vectorized(
                    #[inline(always)]
                    || round_columns(rows, columns.clone(), bytemuck::cast_slice_mut(block)),
                );
            }
        });
    }

    /// Writes whole columns, from column `first` on, which begins a group.
    pub fn set_columns(&mut self, first: usize, columns: &[&[f32]]) {
        assert!(first.is_multiple_of(GROUP * PANEL));
        self.groups(first).zip(columns.par_chunks(GROUP * PANEL)).for_each(|((group, panels), columns)| {
            for (index, block) in group.chunks_mut((1 + PAIRS) * panels).enumerate() {
                let (scales, lines) = block.split_at_mut(panels);
                for (panel, columns) in columns.chunks(PANEL).enumerate() {
                    let mut rounded = [RoundedBlock::ZERO; PANEL];
                    rounded.iter_mut().zip(columns).for_each(|(rounded, column)| *rounded = block_of(column, index));
                    scales[panel].0 = std::array::from_fn(|column| rounded[column].scale);
                    for (line, pair) in lines[panel..].iter_mut().step_by(panels).zip(0..PAIRS) {
                        line.0 = std::array::from_fn(|column| f32::from_bits(rounded[column].pairs[pair] as u32));
                    }
                }
            }
        });
    }

    /// As [`crate::product::multiply`], on at least one row, term and column.
    pub fn multiply(&self, left: &[&[f32]], out: &mut [&mut [f32]]) {
        self.multiply_by(left, out, |task| task.run());
    }

    fn multiply_by(&self, left: &[&[f32]], out: &mut [&mut [f32]], run: impl Fn(Task) + Sync) {
        // How the output is shared out changes no entry, so it may follow the thread count.
        let by_threads = (2 * rayon::current_num_threads()).div_ceil(out[0].len().div_ceil(GROUP * PANEL));
        let rows = left.len().div_ceil(left.len().div_ceil(TASK_ROWS).max(by_threads)).next_multiple_of(STRIP);
        let len = panel_len(self.depth);
        let lines = &self.lines[..self.width.div_ceil(PANEL) * len];
        left.par_chunks(rows).zip(out.par_chunks_mut(rows)).for_each(|(left, out)| {
            let mut rounded = Vec::new();
            let places = (0..self.depth.div_ceil(BLOCK) * left.len()).into_par_iter().with_min_len(BLOCK);
            let block = |place: usize| block_of(left[place % left.len()], place / left.len());
            places.map(block).collect_into_vec(&mut rounded);
            let parts = column_blocks(out.iter_mut().map(|row| &mut **row), GROUP * PANEL);
            parts.into_par_iter().zip(lines.par_chunks(GROUP * len)).with_max_len(4).for_each(|(out, group)| {
                run(Task { left: &rounded, group, panels: group.len() / len, out });
            });
        });
    }
}

fn block_of(vector: &[f32], index: usize) -> RoundedBlock {
    let (rest, mut padded) = (&vector[index * BLOCK..], None);
    let values = rest.first_chunk().unwrap_or_else(|| {
        let padded = padded.insert([0.0; BLOCK]);
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    vectorized(
        #[inline(always)]
        || round_block(values),
    )
}

/// Fills a group's `block` from these `columns` of its `rows`.
#[inline(always)]
fn round_columns(rows: &[&[f32]], columns: Range<usize>, block: &mut [u32]) {
    let (mut squares, mut factors) = ([0.0; GROUP * PANEL], [0.0; GROUP * PANEL]);
    for row in rows {
        let values = &row[columns.clone()];
        squares.iter_mut().zip(values).for_each(|(sum, &value)| *sum += f64::from(value) * f64::from(value));
    }
    let (scales, pairs) = block.split_at_mut(columns.len().next_multiple_of(PANEL));
    for ((scale, factor), squares) in scales.iter_mut().zip(&mut factors).zip(squares) {
        let both = factor_and_scale(squares);
        (*factor, *scale) = (both[0], both[1].to_bits());
    }
    for (out, rows) in pairs.chunks_exact_mut(scales.len()).zip(rows.chunks(2)) {
        let second = rows.get(1).map_or(&[0.0; GROUP * PANEL][..], |row| &row[columns.clone()]);
        for ((out, &factor), (&first, &second)) in
            out.iter_mut().zip(&factors).zip(rows[0][columns.clone()].iter().zip(second))
        {
            *out = u32::from(round(first, factor)) | u32::from(round(second, factor)) << 16;
        }
    }
}

/// Adds `scale` times `vector`, as a product at half precision rounds it, to `target`.
pub fn add_rounded(target: &mut [f32], scale: f32, vector: &[f32]) {
    for (index, target) in target.chunks_mut(BLOCK).enumerate() {
        let block = block_of(vector, index);
        let terms: &[i16] = bytemuck::cast_slice(&block.pairs);
        target.iter_mut().zip(terms).for_each(|(target, &term)| *target += scale * block.scale * f32::from(term));
    }
}
