//! Finding NVIDIA's cards through the CUDA driver, which is loaded at run time.
//!
//! CubeCL panics where a library is missing or a card refuses it, so all of that is asked here first.

use std::sync::OnceLock;

use cudarc::driver::{DriverError, result, sys};

use super::nvrtc::{self, Target, Version};
use crate::{Adapter, Backend, DeviceError};

/// The first release of CUDA whose NVRTC can be loaded, and the first driver of that release.
const OLDEST: (Version, u32) =
    if cfg!(windows) { (Version { major: 13, minor: 0 }, 580) } else { (Version { major: 12, minor: 0 }, 525) };

/// The cards that `CUDA_VISIBLE_DEVICES` leaves, as the driver numbers them.
pub(super) fn adapters() -> Result<Vec<Adapter>, DeviceError> {
    static CARDS: OnceLock<Result<Vec<Adapter>, DeviceError>> = OnceLock::new();
    CARDS.get_or_init(list_cards).clone()
}

/// Whether the driver knows of a card, even if it is too old to be of use.
pub(super) fn finds_a_card() -> bool {
    // SAFETY: this only tries to load the library.
    adapters().is_ok()
        || (unsafe { sys::is_culib_present() } && result::device::get_count().is_ok_and(|count| count > 0))
}

fn list_cards() -> Result<Vec<Adapter>, DeviceError> {
    // SAFETY: this only tries to load the library.
    if !unsafe { sys::is_culib_present() } {
        const NO_DRIVER: &str = "NVIDIA's driver (libcuda.so.1 or nvcuda.dll) was not found; install it, and start a \
            container with `--gpus all` or `--nv`";
        return Err(DeviceError::Unavailable(NO_DRIVER.into()));
    }
    result::init().map_err(|error| {
        unavailable(
            error,
            "NVIDIA's driver found no card that it can use",
            "check `nvidia-smi` and CUDA_VISIBLE_DEVICES",
        )
    })?;
    let version = driver_version().map_err(DeviceError::failed)?;
    let (needed, driver) = OLDEST;
    if version < needed {
        return Err(DeviceError::Unavailable(format!(
            "NVIDIA's driver is for CUDA {version}, and {needed} is needed; install driver {driver} or a later one"
        )));
    }
    let count = result::device::get_count().map_err(DeviceError::failed)?;
    if count == 0 {
        return Err(DeviceError::Unavailable("NVIDIA's driver found no card; check CUDA_VISIBLE_DEVICES".into()));
    }
    let card = |number: i32| {
        let name = result::device::get(number).and_then(result::device::get_name)?;
        let is_integrated = attribute(number, sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED)?;
        Ok(Adapter {
            backend: Backend::Cuda,
            number: number as usize,
            name: format!("{name} on CUDA"),
            is_hardware: true,
            is_fast: true,
            shares_host_memory: is_integrated != 0,
        })
    };
    (0..count).map(card).collect::<Result<_, DriverError>>().map_err(DeviceError::failed)
}

/// Makes sure that CubeCL will find a compiler and a context for the card of that number.
pub(super) fn open(number: usize) -> Result<burn::tensor::Device, DeviceError> {
    nvrtc::load(target(number as i32).map_err(DeviceError::failed)?)?;
    free_memory(number)?;
    Ok(burn::tensor::Device::cuda(number))
}

/// The bytes of the card that no process holds.
pub(super) fn free_memory(number: usize) -> Result<usize, DeviceError> {
    let ask = || {
        // The caller's thread keeps its context, which is how PyTorch knows its current card.
        let callers = result::ctx::get_current()?;
        // SAFETY: the handles are the driver's. The primary context is never released, since CubeCL holds it too.
        unsafe {
            result::ctx::set_current(result::primary_ctx::retain(result::device::get(number as i32)?)?)?;
            let memory = result::mem_get_info();
            result::ctx::set_current(callers.unwrap_or(std::ptr::null_mut()))?;
            memory.map(|(free, _)| free)
        }
    };
    ask().map_err(|error| unavailable(error, "the card did not open", "another process may hold it or its memory"))
}

fn target(number: i32) -> Result<Target, DriverError> {
    let major = attribute(number, sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(number, sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(Target { driver: driver_version()?, architecture: 10 * major + minor })
}

fn driver_version() -> Result<Version, DriverError> {
    let mut code = 0;
    // SAFETY: the library is present, and the call only writes this number.
    unsafe { sys::cuDriverGetVersion(&mut code) }.result()?;
    Ok(Version { major: code / 1000, minor: code % 1000 / 10 })
}

fn attribute(number: i32, attribute: sys::CUdevice_attribute) -> Result<i32, DriverError> {
    // SAFETY: the handle is the driver's.
    unsafe { result::device::get_attribute(result::device::get(number)?, attribute) }
}

fn unavailable(error: DriverError, what: &str, advice: &str) -> DeviceError {
    DeviceError::Unavailable(format!("{what} ({:?}); {advice}", error.0))
}
