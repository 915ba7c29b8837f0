//! A product that is never held whole: a few rows, rounded once, times each group of columns in turn.

use super::task::{BLOCK, GROUP, RoundedBlock, Task};
use super::{LENGTH, Rounded, block_of, panel_len};
use crate::lines::{Lines, PANEL};

/// The columns of one group.
pub(crate) const GROUP_COLUMNS: usize = GROUP * PANEL;

/// A left factor, rounded.
pub(crate) struct RoundedRows {
    /// `[block][row]`
    blocks: Vec<RoundedBlock>,
    rows: usize,
}

impl RoundedRows {
    /// There is at least one row.
    pub fn new(rows: &[&[f32]]) -> Self {
        let of_block = |index| rows.iter().map(move |row| block_of(row, index));
        Self { blocks: (0..rows[0].len().div_ceil(BLOCK)).flat_map(of_block).collect(), rows: rows.len() }
    }
}

/// The most that the product of two vectors of `depth` terms errs by, as a share of the product of their lengths.
///
/// A term moves by half a step of the integers, and by under a hundredth more in being scaled. So a vector moves by
/// at most `moved` times its length, and Cauchy–Schwarz gives the rest. Each block's sum is exact until it is scaled.
pub(crate) fn relative_error(depth: usize) -> f32 {
    let moved = 0.51 * (depth.min(BLOCK) as f32).sqrt() / LENGTH as f32;
    moved * (2.0 + moved) + (depth.div_ceil(BLOCK) + 8) as f32 * f32::EPSILON
}

impl Rounded {
    /// The factor that has these columns, of which there is at least one.
    pub fn of_columns(columns: &[&[f32]]) -> Self {
        let depth = columns[0].len();
        let lines = Lines::on_heap(columns.len().div_ceil(PANEL) * panel_len(depth));
        let mut rounded = Self { depth, width: columns.len(), lines };
        rounded.set_columns(0, columns);
        rounded
    }

    /// Gives `visit` each group's number and each row's products with it, on this thread. Past the last column are zeros.
    pub fn for_each_group(&self, left: &RoundedRows, mut visit: impl FnMut(usize, &[[f32; GROUP_COLUMNS]])) {
        let len = panel_len(self.depth);
        let mut products = vec![[0.0; GROUP_COLUMNS]; left.rows];
        for (index, group) in self.lines.chunks(GROUP * len).enumerate() {
            let out = products.iter_mut().map(|row| &mut row[..]).collect();
            Task { left: &left.blocks, group, panels: group.len() / len, out }.run();
            visit(index, &products);
        }
    }
}
