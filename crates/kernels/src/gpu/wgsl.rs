//! Opening a Vulkan adapter with CubeCL's portable shaders, for drivers that cannot run its SPIR-V.

use burn::tensor::wgpu::{WgpuSetup, wgpu};
use burn::tensor::{Device, DeviceKind};
use cubecl::future::block_on;
use wgpu::hal::api::Vulkan;

use super::Adapter;
use crate::DeviceError;

const VULKAN_1_0: u32 = 1 << 22;

/// CubeCL has no setting for its compiler, but it takes WGSL on an instance of Vulkan 1.0.
fn old_instance() -> Result<wgpu::Instance, DeviceError> {
    let descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    let owner = wgpu::Instance::new(wgpu::InstanceDescriptor { backends: wgpu::Backends::VULKAN, ..descriptor });
    // SAFETY: the raw instance has at least the version and the extensions that are claimed for it here. It is not
    // destroyed through the new handle, whose callback keeps its owner alive instead.
    unsafe {
        let shared = owner.as_hal::<Vulkan>().ok_or(DeviceError::NoAdapter)?.shared_instance();
        let (entry, raw) = (shared.entry().clone(), shared.raw_instance().clone());
        let old = wgpu::hal::vulkan::Instance::from_raw(
            entry,
            raw,
            VULKAN_1_0,
            0,
            None,
            Vec::new(),
            wgpu::InstanceFlags::empty(),
            wgpu::MemoryBudgetThresholds::default(),
            false,
            Some(Box::new(move || drop(owner))),
        );
        Ok(wgpu::Instance::from_hal::<Vulkan>(old.map_err(DeviceError::failed)?))
    }
}

pub(super) fn open(wanted: &Adapter) -> Result<(Device, WgpuSetup), DeviceError> {
    let (device_type, nth) = match wanted.kind {
        DeviceKind::DiscreteGpu(nth) => (wgpu::DeviceType::DiscreteGpu, nth),
        DeviceKind::IntegratedGpu(nth) => (wgpu::DeviceType::IntegratedGpu, nth),
        DeviceKind::VirtualGpu(nth) => (wgpu::DeviceType::VirtualGpu, nth),
        _ => (wgpu::DeviceType::Cpu, 0),
    };
    let instance = old_instance()?;
    let adapters = block_on(instance.enumerate_adapters(wgpu::Backends::VULKAN)).into_iter();
    let adapter =
        adapters.filter(|each| each.get_info().device_type == device_type).nth(nth).ok_or(DeviceError::NoAdapter)?;
    let descriptor = wgpu::DeviceDescriptor {
        // CubeCL uses what the adapter offers, whatever the device was given.
        required_features: adapter.features()
            - wgpu::Features::MAPPABLE_PRIMARY_BUFFERS
            - wgpu::Features::all_experimental_mask(),
        required_limits: adapter.limits(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let (device, queue) = block_on(adapter.request_device(&descriptor)).map_err(DeviceError::failed)?;
    let setup = WgpuSetup { instance, adapter, device, queue, backend: wgpu::Backend::Vulkan };
    Ok((Device::wgpu_options().setup(setup.clone()).init().map_err(DeviceError::failed)?, setup))
}
