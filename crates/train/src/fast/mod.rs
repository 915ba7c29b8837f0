//! The fused solvers, which run on the engine's own CPU and GPU kernels.

pub(crate) mod linear;
pub(crate) mod mean_difference;
pub(crate) mod network;
pub(crate) mod sparse;
pub(crate) mod trees;
