//! Devices, and the arithmetic of stacked probes on each of them.
//!
//! This is the only crate with CubeCL code, and the only one that names a Burn backend.

mod adapter;
mod backend;
mod basis;
mod choice;
mod cpu;
mod device;
mod error;
mod factor;
#[cfg(feature = "gpu")]
pub mod gpu;
mod inventory;
mod meter;
pub mod network;
#[cfg(not(feature = "gpu"))]
mod no_drivers;
mod operator;
mod problem;
mod progress;
mod rows;
mod rules;
mod speed;
mod stack;
mod stop;
mod tiled;

#[cfg(test)]
mod autodiff_tests;
#[cfg(test)]
#[path = "../../../tests/support/devices.rs"]
mod test_devices;
#[cfg(test)]
extern crate self as kernels;

pub use adapter::{Adapter, DeviceDescription};
pub use backend::{Backend, Kernels};
pub use basis::Basis;
pub use cpu_kernels::product::{lower_gram, multiply, product};
pub use cpu_kernels::scan::{Prefix, Scan, Span};
pub use cpu_kernels::simd::add_scaled;
pub use cpu_kernels::{Columns, Matrix, Packed, Precision, Sparse, algebra, neighbours, newton, standardize, trees};
pub use device::Device;
pub use drivers::{keep_driver_warnings, search_for_cuda_in};
pub use error::DeviceError;
#[cfg(feature = "gpu")]
use gpu::drivers;
pub use inventory::{adapters, describe_devices};
pub use meter::{Meter, PhaseSeconds, Reading};
#[cfg(not(feature = "gpu"))]
use no_drivers as drivers;
pub use operator::{Operator, cost_width};
pub use problem::{Problem, Solution, Status, outputs};
pub use progress::{Begun, Progress, rough_iterations};
pub use rows::Rows;
pub use stack::{EndsPath, Features, Problems, problem_bytes, runs, stacked_bytes};
pub use stop::Stop;

/// On a GPU, rows are padded with zeros to a multiple of this, so that products can load vectors.
const ROW_ALIGNMENT: usize = 8;

/// The release of Burn that this is built on.
pub const BURN_VERSION: &str = "0.22.1";
