//! Finding what wgpu can run on.

use std::sync::OnceLock;

use burn::tensor::DeviceKind;
use burn::tensor::wgpu::{WgpuBackend, wgpu};
use wgpu::hal::api::Vulkan;

use super::visible;

const NVIDIA: u32 = 0x10de;

/// A GPU, or a software imitation of one, that wgpu can run on.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// The driver's name for it, with the graphics API.
    pub name: String,
    pub(crate) kind: DeviceKind,
    pub(super) api: WgpuBackend,
    /// The PCI address of an NVIDIA card.
    nvidia_address: Option<String>,
    is_apple_silicon: bool,
    /// Whether its driver is known to crash on the SPIR-V that CubeCL writes.
    pub(super) needs_wgsl: bool,
}

impl Adapter {
    /// Whether this is a real GPU.
    pub fn is_hardware(&self) -> bool {
        self.kind != DeviceKind::Cpu
    }

    /// Whether it can be expected to beat the CPU, which other integrated and virtual GPUs cannot.
    pub(crate) fn is_fast(&self) -> bool {
        matches!(self.kind, DeviceKind::DiscreteGpu(_)) || self.is_apple_silicon
    }

    /// What to tell a user whose NVIDIA card wgpu cannot see.
    pub(crate) fn missing_driver() -> Option<&'static str> {
        let has_card = std::path::Path::new("/dev/nvidiactl").exists();
        missing_driver(has_card && visible::wants_a_card(), installed())
    }
}

fn missing_driver(has_nvidia_card: bool, adapters: &[Adapter]) -> Option<&'static str> {
    const ADVICE: &str = "this machine has an NVIDIA card but no Vulkan driver for it, so the card is not used; install \
        libvulkan1 and NVIDIA's Vulkan driver (libnvidia-gl or nvidia-vulkan-icd), or in a container add `graphics` to \
        NVIDIA_DRIVER_CAPABILITIES; VK_DRIVER_FILES can name the driver's nvidia_icd.json";
    (has_nvidia_card && adapters.iter().all(|adapter| adapter.nvidia_address.is_none())).then_some(ADVICE)
}

/// The adapters of the first graphics API that has a GPU (or else any adapter), the most capable kind first.
///
/// Of NVIDIA's cards there are only those that `CUDA_VISIBLE_DEVICES` names, in its order.
pub fn adapters() -> Vec<Adapter> {
    let (mut cards, others): (Vec<_>, Vec<_>) =
        installed().iter().cloned().partition(|adapter| adapter.nvidia_address.is_some());
    cards.sort_by(|a, b| a.nvidia_address.cmp(&b.nvidia_address));
    let addresses: Vec<&str> = cards.iter().filter_map(|card| card.nvidia_address.as_deref()).collect();
    visible::cards(&addresses).into_iter().map(|card| cards[card].clone()).chain(others).collect()
}

/// They are listed once, because the Vulkan loader can crash when several threads make and drop instances.
fn installed() -> &'static [Adapter] {
    static INSTALLED: OnceLock<Vec<Adapter>> = OnceLock::new();
    INSTALLED.get_or_init(|| {
        let apis = [
            (wgpu::Backends::VULKAN, WgpuBackend::Vulkan),
            // Asking for Metal by name would refuse a macOS that is too old for its native shaders.
            (wgpu::Backends::METAL, WgpuBackend::Auto),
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
    })
}

fn adapters_of(backends: wgpu::Backends, api: WgpuBackend) -> Vec<Adapter> {
    let descriptor = wgpu::InstanceDescriptor { backends, ..wgpu::InstanceDescriptor::new_without_display_handle() };
    let found = cubecl::future::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    let of_type = |device_type, kind: fn(usize) -> DeviceKind| {
        let all = found.iter().map(|adapter| (adapter, adapter.get_info()));
        all.filter(move |(_, info)| info.device_type == device_type).enumerate().map(move |(nth, (adapter, info))| {
            Adapter {
                needs_wgsl: needs_wgsl(adapter),
                name: format!("{} on {:?}", info.name, info.backend),
                kind: kind(nth),
                api,
                is_apple_silicon: info.backend == wgpu::Backend::Metal && cfg!(target_arch = "aarch64"),
                nvidia_address: (info.vendor == NVIDIA).then_some(info.device_pci_bus_id),
            }
        })
    };
    of_type(wgpu::DeviceType::DiscreteGpu, DeviceKind::DiscreteGpu)
        .chain(of_type(wgpu::DeviceType::IntegratedGpu, DeviceKind::IntegratedGpu))
        .chain(of_type(wgpu::DeviceType::VirtualGpu, DeviceKind::VirtualGpu))
        .chain(of_type(wgpu::DeviceType::Cpu, |_| DeviceKind::Cpu).take(1))
        .collect()
}

/// SwiftShader and older Mesa claim to support pointers to buffers, and crash on them. Software that is new enough to
/// have cooperative matrices does not.
fn needs_wgsl(adapter: &wgpu::Adapter) -> bool {
    // SAFETY: the handle is only asked what it supports.
    let vulkan = unsafe { adapter.as_hal::<Vulkan>() };
    adapter.get_info().device_type == wgpu::DeviceType::Cpu
        && vulkan
            .is_some_and(|own| !own.physical_device_capabilities().supports_extension(c"VK_KHR_cooperative_matrix"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(kind: DeviceKind) -> Adapter {
        Adapter {
            name: String::new(),
            kind,
            api: WgpuBackend::Vulkan,
            nvidia_address: None,
            is_apple_silicon: false,
            needs_wgsl: false,
        }
    }

    #[test]
    fn only_discrete_gpus_and_apple_silicon_are_fast() {
        let kinds =
            [DeviceKind::DiscreteGpu(1), DeviceKind::IntegratedGpu(0), DeviceKind::VirtualGpu(0), DeviceKind::Cpu];
        assert_eq!(kinds.map(|kind| adapter(kind).is_fast()), [true, false, false, false]);
        assert!(Adapter { is_apple_silicon: true, ..adapter(DeviceKind::IntegratedGpu(0)) }.is_fast());
    }

    #[test]
    fn a_card_that_no_adapter_stands_for_gets_advice() {
        let card = Adapter { nvidia_address: Some("0000:01:00.0".into()), ..adapter(DeviceKind::DiscreteGpu(0)) };
        assert!(missing_driver(true, &[adapter(DeviceKind::Cpu)]).is_some_and(|advice| advice.contains("libvulkan1")));
        assert_eq!([missing_driver(true, &[card]), missing_driver(false, &[])], [None, None]);
    }
}
