//! Finding GPUs through CUDA and wgpu, opening them, and testing them.

#[cfg(not(target_os = "macos"))]
mod cuda;
#[cfg(target_os = "macos")]
mod macos;
mod notes;
#[cfg(not(target_os = "macos"))]
mod nvrtc;
mod open;
mod opened;
mod opening_test;
mod visible;
#[cfg(not(target_os = "macos"))]
mod vulkan;
mod wgpu_adapters;
mod wgpu_open;

use std::path::Path;

#[cfg(target_os = "macos")]
pub use macos::search_for_cuda_in;
#[cfg(target_os = "macos")]
use macos::{cuda, vulkan};
pub use notes::keep_driver_warnings;
use notes::{Notes, Switch};
#[cfg(not(target_os = "macos"))]
pub use nvrtc::search_for_cuda_in;
pub(crate) use open::{adopt, describe, open};

use crate::{Adapter, Backend, DeviceError};

/// The adapters of CUDA or of wgpu. There is at least one, or else the error says what to install.
pub(crate) fn adapters(backend: Backend) -> Result<Vec<Adapter>, DeviceError> {
    if backend == Backend::Cuda {
        return cuda::adapters();
    }
    let adapters = wgpu_adapters::adapters();
    match adapters.is_empty() {
        true => Err(unreached_card(backend).map_or(DeviceError::NoAdapter, DeviceError::Unavailable)),
        false => Ok(adapters),
    }
}

/// What to tell a user who has an NVIDIA card that this backend does not list.
pub(crate) fn unreached_card(backend: Backend) -> Option<String> {
    // WSL2 has no such file, and there only the driver tells of a card.
    let has_card = visible::wants_a_card() && (Path::new("/dev/nvidiactl").exists() || cuda::finds_a_card());
    if !has_card {
        return None;
    }
    match backend {
        Backend::Cuda => cuda::adapters().err().map(|error| format!("CUDA is not used, because {error}")),
        _ => wgpu_adapters::why_no_card().map(String::from),
    }
}
