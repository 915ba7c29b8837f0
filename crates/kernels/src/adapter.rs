//! Finding what wgpu can run on.

use burn::tensor::DeviceKind;
use burn::tensor::wgpu::{WgpuBackend, wgpu};

/// A GPU, or a software imitation of one, that wgpu can run on.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// The driver's name for it, with the graphics API.
    pub name: String,
    pub(crate) kind: DeviceKind,
    pub(crate) api: WgpuBackend,
}

impl Adapter {
    /// Whether this is a real GPU.
    pub fn is_hardware(&self) -> bool {
        self.kind != DeviceKind::Cpu
    }
}

/// The adapters of the first graphics API that has a GPU (or else any adapter), the most capable kind first.
pub fn adapters() -> Vec<Adapter> {
    let apis = [
        (wgpu::Backends::VULKAN, WgpuBackend::Vulkan),
        (wgpu::Backends::METAL, WgpuBackend::Metal),
        (wgpu::Backends::DX12, WgpuBackend::Dx12),
    ];
    let mut software = Vec::new();
    for (backends, api) in apis {
        let found = adapters_of(backends, api);
        if found.iter().any(Adapter::is_hardware) {
            return found;
        }
        software.extend(found);
    }
    software
}

fn adapters_of(backends: wgpu::Backends, api: WgpuBackend) -> Vec<Adapter> {
    let descriptor = wgpu::InstanceDescriptor { backends, ..wgpu::InstanceDescriptor::new_without_display_handle() };
    let found = cubecl::future::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    let of_type = |device_type, kind: fn(usize) -> DeviceKind| {
        let infos = found.iter().map(wgpu::Adapter::get_info).filter(move |info| info.device_type == device_type);
        infos.enumerate().map(move |(nth, info)| Adapter {
            name: format!("{} on {:?}", info.name, info.backend),
            kind: kind(nth),
            api,
        })
    };
    of_type(wgpu::DeviceType::DiscreteGpu, DeviceKind::DiscreteGpu)
        .chain(of_type(wgpu::DeviceType::IntegratedGpu, DeviceKind::IntegratedGpu))
        .chain(of_type(wgpu::DeviceType::VirtualGpu, DeviceKind::VirtualGpu))
        .chain(of_type(wgpu::DeviceType::Cpu, |_| DeviceKind::Cpu).take(1))
        .collect()
}
