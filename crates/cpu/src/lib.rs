//! Matrices in host memory, and the vectorised arithmetic on them, which `kernels` builds its solvers from.
//!
//! This crate must not depend on Burn, so that it is quick to build and test for other processors.

pub mod algebra;
mod columns;
pub mod fused;
mod lines;
mod matrix;
pub mod neighbours;
pub mod newton;
mod packed;
pub mod product;
mod rounded;
pub mod scan;
pub mod simd;
mod sparse;
pub mod standardize;
pub mod trees;

pub use columns::Columns;
pub use matrix::Matrix;
pub use packed::{Packed, Precision};
pub use rounded::add_rounded;
pub use sparse::Sparse;

/// Says whether long work should be given up.
pub type IsStopped<'a> = &'a (dyn Fn() -> bool + Sync);

/// Cuts every row into pieces of `len`, and gathers the pieces by position, so that threads can own column ranges.
pub fn column_blocks<'a, T>(rows: impl IntoIterator<Item = &'a mut [T]>, len: usize) -> Vec<Vec<&'a mut [T]>> {
    let mut blocks: Vec<Vec<_>> = Vec::new();
    for row in rows {
        blocks.resize_with(row.len().div_ceil(len), Vec::new);
        for (block, piece) in blocks.iter_mut().zip(row.chunks_mut(len)) {
            block.push(piece);
        }
    }
    blocks
}
