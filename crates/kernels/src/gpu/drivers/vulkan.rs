//! What only Vulkan's own calls can tell or do.

use ash::vk;
use burn::tensor::wgpu::{WgpuSetup, wgpu};
use burn::tensor::{Device, DeviceKind};
use cubecl::future::block_on;
use wgpu::hal::api::Vulkan;

use crate::DeviceError;

const VULKAN_1_0: u32 = 1 << 22;

/// SwiftShader and older Mesa claim to support pointers to buffers, and crash on them. Software that is new enough to
/// have cooperative matrices does not.
pub(super) fn crashes_on_spirv(adapter: &wgpu::Adapter) -> bool {
    // SAFETY: the handle is only asked what it supports.
    let Some(vulkan) = (unsafe { adapter.as_hal::<Vulkan>() }) else { return false };
    adapter.get_info().device_type == wgpu::DeviceType::Cpu
        && !vulkan.physical_device_capabilities().supports_extension(c"VK_KHR_cooperative_matrix")
}

/// The adapter's UUID in hexadecimal digits, which for an NVIDIA card is the one that CUDA knows it by.
pub(super) fn uuid(adapter: &wgpu::Adapter) -> Option<String> {
    // SAFETY: the handle is only asked for its properties.
    let vulkan = unsafe { adapter.as_hal::<Vulkan>() }?;
    let mut identity = vk::PhysicalDeviceIDProperties::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut identity);
    let instance = vulkan.shared_instance().raw_instance();
    // SAFETY: the device belongs to the instance, and every driver of NVIDIA's has this call of Vulkan 1.1.
    unsafe { instance.get_physical_device_properties2(vulkan.raw_physical_device(), &mut properties) };
    Some(format!("{:032x}", u128::from_be_bytes(identity.device_uuid)))
}

/// The bytes that this process can still take of the adapter's largest heap, if the driver tells.
pub(super) fn free_memory(adapter: &wgpu::Adapter) -> Option<usize> {
    // SAFETY: the handle is only asked for its properties.
    let vulkan = unsafe { adapter.as_hal::<Vulkan>() }?;
    if !vulkan.physical_device_capabilities().supports_extension(ash::ext::memory_budget::NAME) {
        return None;
    }
    let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
    let instance = vulkan.shared_instance().raw_instance();
    // SAFETY: the device belongs to the instance, and it has the extension.
    unsafe { instance.get_physical_device_memory_properties2(vulkan.raw_physical_device(), &mut properties) };
    let heaps = properties.memory_properties.memory_heaps_as_slice().iter().enumerate();
    let local = heaps.filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let (largest, _) = local.max_by_key(|(_, heap)| heap.size)?;
    Some(budget.heap_budget[largest].saturating_sub(budget.heap_usage[largest]) as usize)
}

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

/// Opens an adapter with CubeCL's portable shaders, for a driver that cannot run its SPIR-V.
pub(super) fn open_with_wgsl(kind: &DeviceKind) -> Result<(Device, WgpuSetup), DeviceError> {
    let (device_type, nth) = match *kind {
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
