//! Which values reach a floor, as a bit for each, so that a search for neighbours need not read back its cosines.

use cubecl::prelude::*;

use super::matrix::{Layout, place};
use super::{DeviceMatrix, Gpu};
use crate::DeviceError;

const WORD_BITS: usize = 32;

/// The rows that are marked in each column of a matrix.
pub struct Marks {
    /// `[rows / 32, columns]`
    words: Vec<u32>,
    columns: usize,
}

impl Marks {
    /// The marked rows of one column, in rising order.
    pub fn rows(&self, column: usize) -> impl Iterator<Item = usize> {
        let words = self.words[column..].iter().step_by(self.columns).enumerate().filter(|&(_, &word)| word != 0);
        words.flat_map(|(index, &word)| {
            (0..WORD_BITS).filter(move |bit| (word >> bit) & 1 == 1).map(move |bit| index * WORD_BITS + bit)
        })
    }
}

impl Gpu {
    /// Marks the values of a single matrix that are at least their column's floor.
    pub fn mark_reaching(&self, values: &DeviceMatrix, floors: Vec<f32>) -> Result<Marks, DeviceError> {
        let [rows, columns] = values.shape();
        let len = rows.div_ceil(WORD_BITS) * columns;
        let words = self.unwritten(len)?;
        let floors = self.upload(floors)?;
        let (count, cube) = self.threads(len);
        let layout = values.layout.arg();
        mark_words::launch(self.launcher(), count, cube, values.buffer.arg(), floors.arg(), words.arg(), layout, len);
        Ok(Marks { words: bytemuck::pod_collect_to_vec(&self.read(&words)?), columns })
    }
}

/// A thread makes one word, and neighbouring threads read neighbouring columns.
#[cube(launch)]
fn mark_words(values: &[f32], floors: &[f32], words: &mut [u32], layout: &Layout, len: usize) {
    if ABSOLUTE_POS < len {
        let column = ABSOLUTE_POS % layout.columns;
        let first = ABSOLUTE_POS / layout.columns * WORD_BITS;
        let floor = floors[column];
        let mut word = 0u32;
        for row in first..usize::min(first + WORD_BITS, layout.rows) {
            let is_marked = select(values[place(layout, 0, row, column)] >= floor, 1u32, 0u32);
            word |= is_marked << ((row - first) as u32);
        }
        words[ABSOLUTE_POS] = word;
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(mark_words::MarkWords);
