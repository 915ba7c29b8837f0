//! What is known of a GPU before it opens, and after.

use serde::Serialize;

use crate::Backend;

/// A GPU, or a software imitation of one, as one backend reaches it.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// [`Backend::Cuda`] or [`Backend::Wgpu`].
    pub backend: Backend,
    /// Its place among its backend's adapters, which `--device` takes.
    pub number: usize,
    /// The driver's name for it, with the API.
    pub name: String,
    /// Whether it is a real GPU.
    pub is_hardware: bool,
    /// Whether it can be expected to beat the CPU, as discrete GPUs and Apple Silicon can.
    pub is_fast: bool,
    /// Whether it is a real GPU whose buffers lie in the host's memory.
    pub shares_host_memory: bool,
}

/// How a device computes, and why. It is a row of `burnprobe devices`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct DeviceDescription {
    /// The name that `--backend` takes.
    pub backend: &'static str,
    /// The number that `--device` takes. The CPU has none, and nor has a card that lacks its driver.
    pub device: Option<usize>,
    /// What the hardware is.
    pub name: String,
    /// Whether it only imitates a GPU.
    pub software: bool,
    /// A GPU's memory in bytes, if its driver tells.
    pub memory: Option<usize>,
    /// The bytes of that memory that are not in use, if its driver tells.
    pub free_memory: Option<usize>,
    /// The language that kernels reach the driver in: `ptx`, `spirv`, `msl` or `wgsl`. A GPU that did not open has none.
    pub shaders: Option<&'static str>,
    /// The rows, columns and terms that its matrix units multiply at once, if they are used.
    pub matrix_shape: Option<[usize; 3]>,
    /// What was refused, and why.
    pub notes: Vec<String>,
}
