//! Arithmetic on a GPU: matrices that stay on the device, their products, and the stacked solver.
//!
//! No kernel has a barrier under a condition that it reads from memory, which some shader compilers refuse. None but
//! the product on matrix units uses subgroups, whose size can vary from launch to launch. None uses `insert`, `while`,
//! `break`, `return` or atomics, which CubeCL writes as lambdas that older versions of Metal refuse.

#![allow(clippy::too_many_arguments, reason = "a kernel takes each buffer as an argument")]

mod blocks;
mod buffer;
mod class_scores;
mod columns;
mod context;
#[cfg(test)]
mod counting;
pub(crate) mod drivers;
mod functions;
mod marks;
mod matrix;
#[cfg(test)]
pub(crate) mod metal;
mod product;
mod solver;
mod stored;
mod warm_up;

pub use blocks::Blocks;
pub(crate) use buffer::Buffer;
pub use class_scores::{ClassLabels, ClassSums};
pub use columns::ColumnSums;
pub use context::Gpu;
use context::{CUBE, FULL_LAUNCH};
pub use marks::Marks;
pub use matrix::DeviceMatrix;
pub(crate) use product::MatrixUnits;
#[cfg(test)]
pub(crate) use solver::tests::first_step;
pub use solver::{Basis, DeviceLayer};
pub use stored::{Encoding, Standardizer, Stored};
