use crate::{Backend, Kernels};

/// A device that cannot be opened or cannot do the work. The messages name no option; `study` adds that advice.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DeviceError {
    /// wgpu was asked for and has nothing to run on.
    #[error("wgpu found no Vulkan, Metal or DirectX 12 adapter; install a GPU driver")]
    NoAdapter,
    /// A driver or a library is missing or too old. The text says what to install.
    #[error("{0}")]
    Unavailable(String),
    /// A GPU was asked for in a build that cannot use one.
    #[error("this build of burnprobe lacks the `gpu` feature; install it with its default features")]
    NotBuilt,
    /// An adapter was asked for by a number that none has.
    #[error("there is no device {number}: {} found {count}, numbered from 0; `burnprobe devices` lists them", backend.name())]
    NoSuchAdapter {
        /// The backend whose adapters were counted.
        backend: Backend,
        /// The number asked for.
        number: usize,
        /// How many adapters there are.
        count: usize,
    },
    /// An adapter was asked for together with a CPU backend.
    #[error("a GPU's number does not go with the {0} backend")]
    AdapterOnCpu(&'static str),
    /// Each CPU backend has one kind of kernels.
    #[error("the {} backend has no {} kernels: cpu has the fused ones, and ndarray and flex have Burn's", backend.name(), kernels.name())]
    NoSuchKernels {
        /// The backend that was asked for.
        backend: Backend,
        /// The kernels that were asked for.
        kernels: Kernels,
    },
    /// One buffer is past the adapter's binding limit.
    #[error("this study needs a GPU buffer of {needed} bytes, and the adapter allows {limit}")]
    TooLarge {
        /// Bytes needed.
        needed: usize,
        /// Bytes allowed.
        limit: usize,
    },
    /// Even the smallest stack does not fit.
    #[error("the GPU ran out of memory; finished layers are kept")]
    OutOfMemory,
    /// The CPU does not confirm what the GPU computed.
    #[error("the GPU's results do not hold on the CPU ({0}); its driver may be at fault")]
    Mismatch(String),
    /// A [`crate::Stop`] was requested.
    #[error("stopped as asked")]
    Stopped,
    /// The driver or a launch failed.
    #[error("the device failed: {0}")]
    Failed(String),
}

impl DeviceError {
    /// Wraps an error from Burn or the driver.
    pub fn failed(cause: impl std::fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }

    pub(crate) fn sparse() -> Self {
        Self::failed("sparse features are multiplied on the CPU only")
    }

    /// Past the binding limit the driver would panic.
    pub(crate) fn check_size(values: usize, limit: usize) -> Result<(), Self> {
        let needed = values * size_of::<f32>();
        if needed > limit { Err(Self::TooLarge { needed, limit }) } else { Ok(()) }
    }
}
