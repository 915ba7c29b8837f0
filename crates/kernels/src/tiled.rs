//! Problems of so many classes and rows that their logits are never held.
//!
//! Each iteration makes logits, loss, residuals and gradient a tile of rows at a time, on any device. The host picks the
//! directions, as it does for a stack on the CPU, and searches along them on a sample of the rows.

use std::ops::Range;

use cpu_kernels::fused::TILE;

use crate::{DeviceError, Matrix, rules};

/// Fewer outputs than this make poor products alone, so they gain more from a stack than their logits cost.
const LEAST_OUTPUTS: usize = 64;
const MOST_HELD_LOGITS: usize = 1 << 22;
/// The rows of a tile on the CPU. They repay the rounding of the weights, and the adding up of their gradient.
pub(crate) const TILE_ROWS: usize = 2 * TILE;
/// The sample is made of runs of this many rows, which the CPU packs together.
const RUN: usize = 64;
const MOST_SAMPLED_ROWS: usize = 2048;
/// At most one row in so many is sampled.
const SAMPLE_PERIOD: usize = 8;
/// The vectors of weights beside the history: the solver's own, and their copies for the features.
const WORKING_VECTORS: usize = 18;

/// Whether a problem is solved by tiles. This follows from its shape alone, so no budget changes a fit's bits.
pub(crate) fn is_tiled(rows: usize, outputs: usize) -> bool {
    outputs >= LEAST_OUTPUTS && rows > most_stacked_rows(outputs)
}

/// With no more rows than this, a problem of many outputs is stacked too.
pub(crate) fn most_stacked_rows(outputs: usize) -> usize {
    (MOST_HELD_LOGITS / outputs).max(SAMPLE_PERIOD * TILE)
}

/// The bytes that such a problem needs on the host, with one tile at a time.
pub(crate) fn bytes([rows, width]: [usize; 2], outputs: usize) -> usize {
    let vectors = outputs * width * (2 * rules::HISTORY + WORKING_VECTORS);
    let sample = MOST_SAMPLED_ROWS * (2 * outputs + width);
    // Until they are added up, a certificate keeps each tile's curvatures.
    let curvatures = rows.div_ceil(TILE) * outputs;
    size_of::<f32>() * (2 * rows + vectors + sample + curvatures) + tile_bytes([TILE_ROWS, width], outputs)
}

/// What a tile of dense rows takes: their features for both products, their logits and residuals, and their gradient.
pub(crate) fn tile_bytes([rows, width]: [usize; 2], outputs: usize) -> usize {
    size_of::<f32>() * (2 * rows * (width + outputs) + outputs * width)
}

/// The rows that the line search sees, spread evenly over all. There are at least `RUN`.
pub(crate) fn sampled_rows(rows: usize) -> Vec<Range<usize>> {
    let all_runs = rows / RUN;
    let runs = (all_runs / SAMPLE_PERIOD).clamp(1, MOST_SAMPLED_ROWS / RUN);
    (0..runs).map(|run| run * all_runs / runs * RUN).map(|first| first..first + RUN).collect()
}

/// What a pass over all rows finds at some weights.
pub(crate) struct Pass {
    pub loss: f32,
    pub correct: f32,
    /// Each output's mean p(1 − p).
    pub curvatures: Vec<f32>,
    /// The loss's gradient for the features.
    pub gradient: Matrix,
}

/// One problem's rows and labels, on the device that multiplies them.
pub(crate) trait TiledRows {
    /// `weights` are for the features.
    fn pass(&mut self, weights: &Matrix) -> Result<Pass, DeviceError>;
}

#[cfg(test)]
mod tests;
