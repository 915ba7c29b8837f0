//! What a Mac has in place of CUDA and Vulkan.

/// Does nothing, since a Mac has no CUDA.
pub fn search_for_cuda_in(_: Vec<std::path::PathBuf>) {}

pub(super) mod cuda {
    use crate::{Adapter, DeviceError};

    fn absent() -> DeviceError {
        DeviceError::Unavailable("macOS has no CUDA driver; the wgpu backend reaches a Mac's GPU".into())
    }

    pub fn adapters() -> Result<Vec<Adapter>, DeviceError> {
        Err(absent())
    }

    pub fn finds_a_card() -> bool {
        false
    }

    pub fn open(_: usize) -> Result<burn::tensor::Device, DeviceError> {
        Err(absent())
    }

    pub fn free_memory(_: usize) -> Result<usize, DeviceError> {
        Err(absent())
    }
}

pub(super) mod vulkan {
    use burn::tensor::wgpu::{WgpuSetup, wgpu};
    use burn::tensor::{Device, DeviceKind};

    use crate::DeviceError;

    pub fn crashes_on_spirv(_: &wgpu::Adapter) -> bool {
        false
    }

    pub fn uuid(_: &wgpu::Adapter) -> Option<String> {
        None
    }

    pub fn free_memory(_: &wgpu::Adapter) -> Option<usize> {
        None
    }

    pub fn open_with_wgsl(_: &DeviceKind) -> Result<(Device, WgpuSetup), DeviceError> {
        Err(DeviceError::NoAdapter)
    }
}
