//! The names of where a fit runs, and of what does its arithmetic there.

/// Where to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// The first that works of [`Backend::Cuda`], a fast GPU on [`Backend::Wgpu`], and [`Backend::Cpu`].
    #[default]
    Auto,
    /// Our own vector code, which gives the same bytes on every processor.
    Cpu,
    /// Burn's ndarray backend.
    NdArray,
    /// Burn's flex backend.
    Flex,
    /// Any wgpu adapter, a software one included.
    Wgpu,
    /// An NVIDIA card, through CUDA.
    Cuda,
}

impl Backend {
    /// Every backend.
    pub const ALL: &[Self] = &[Self::Auto, Self::Cpu, Self::NdArray, Self::Flex, Self::Wgpu, Self::Cuda];

    /// The name that `--backend` and `run.json` use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::NdArray => "ndarray",
            Self::Flex => "flex",
            Self::Wgpu => "wgpu",
            Self::Cuda => "cuda",
        }
    }
}

/// What does the arithmetic of a fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kernels {
    /// Our own kernels, for the CPU and for GPUs.
    Fused,
    /// The reference solvers, which use Burn's tensors alone.
    Burn,
}

impl Kernels {
    /// Both choices.
    pub const ALL: &[Self] = &[Self::Fused, Self::Burn];

    /// The name that `--kernels` and `run.json` use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fused => "fused",
            Self::Burn => "burn",
        }
    }
}
