//! Devices, and the arithmetic of stacked probes on each of them.
//!
//! This is the only crate with SIMD or CubeCL code, and the only one that names a Burn backend.

mod cpu;
mod device;
mod error;
mod gpu;
mod matrix;
pub mod network;
mod rows;
mod rules;
mod sparse;
mod stack;

#[cfg(test)]
mod autodiff_tests;

pub use cpu::product::{Packed, product};
pub use device::{Adapter, Backend, Device, adapters};
pub use error::DeviceError;
pub use matrix::Matrix;
pub use rows::Rows;
pub use sparse::Sparse;
pub use stack::{Features, Problem, Solution, Stack, Status, VECTORS_PER_OUTPUT, outputs};

/// The release of Burn that this is built on.
pub const BURN_VERSION: &str = "0.22.1";
