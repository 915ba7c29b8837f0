//! Finding what wgpu can run on.

use std::sync::OnceLock;

use burn::tensor::DeviceKind;
use burn::tensor::wgpu::{WgpuBackend, wgpu};

use super::{visible, vulkan};
use crate::{Adapter, Backend};

const NVIDIA: u32 = 0x10de;

/// An adapter as wgpu knows it.
#[derive(Clone, Debug)]
pub(super) struct WgpuAdapter {
    name: String,
    pub kind: DeviceKind,
    pub api: WgpuBackend,
    pub crashes_on_spirv: bool,
    is_apple_silicon: bool,
    nvidia: Option<NvidiaCard>,
}

/// What `CUDA_VISIBLE_DEVICES` knows a card by.
#[derive(Clone, Debug, Default)]
struct NvidiaCard {
    pci_address: String,
    uuid: String,
}

impl WgpuAdapter {
    fn is_hardware(&self) -> bool {
        self.kind != DeviceKind::Cpu
    }

    fn numbered(&self, number: usize) -> Adapter {
        Adapter {
            backend: Backend::Wgpu,
            number,
            name: self.name.clone(),
            is_hardware: self.is_hardware(),
            is_fast: matches!(self.kind, DeviceKind::DiscreteGpu(_)) || self.is_apple_silicon,
            shares_host_memory: matches!(self.kind, DeviceKind::IntegratedGpu(_)) || self.is_apple_silicon,
        }
    }
}

pub(super) fn adapters() -> Vec<Adapter> {
    visible().iter().enumerate().map(|(number, adapter)| adapter.numbered(number)).collect()
}

/// Why none of [`adapters`] is an NVIDIA card, on a machine that has one.
pub(super) fn why_no_card() -> Option<&'static str> {
    advice(installed(), visible())
}

fn advice(installed: &[WgpuAdapter], visible: &[WgpuAdapter]) -> Option<&'static str> {
    const NO_DRIVER: &str = "wgpu does not reach the NVIDIA card, because it has no Vulkan driver; CUDA needs none, and \
        is the only way under WSL2; otherwise install libvulkan1, libxext6, libegl1 and NVIDIA's Vulkan driver \
        (libnvidia-gl or nvidia-vulkan-icd), and in a container add `graphics` to NVIDIA_DRIVER_CAPABILITIES";
    const HIDDEN: &str = "wgpu does not reach the NVIDIA card, because CUDA_VISIBLE_DEVICES names none that it lists; \
        only CUDA reaches a MIG instance";
    let has_card = |adapters: &[WgpuAdapter]| adapters.iter().any(|adapter| adapter.nvidia.is_some());
    match (has_card(installed), has_card(visible)) {
        (false, _) => Some(NO_DRIVER),
        (true, false) => Some(HIDDEN),
        (true, true) => None,
    }
}

/// The installed adapters, with only those of NVIDIA's cards that `CUDA_VISIBLE_DEVICES` names, first and in its order.
pub(super) fn visible() -> &'static [WgpuAdapter] {
    static VISIBLE: OnceLock<Vec<WgpuAdapter>> = OnceLock::new();
    VISIBLE.get_or_init(|| {
        let mut cards: Vec<_> =
            installed().iter().filter_map(|adapter| Some((adapter.nvidia.as_ref()?, adapter))).collect();
        cards.sort_by_key(|(card, _)| &card.pci_address);
        let uuids: Vec<&str> = cards.iter().map(|(card, _)| &*card.uuid).collect();
        let named = visible::cards(&uuids).into_iter().map(|place| cards[place].1);
        named.chain(installed().iter().filter(|adapter| adapter.nvidia.is_none())).cloned().collect()
    })
}

/// The adapters of the first graphics API that has a GPU (or else any adapter), the most capable kind first.
///
/// They are listed once, because the Vulkan loader can crash when several threads make and drop instances.
fn installed() -> &'static [WgpuAdapter] {
    static INSTALLED: OnceLock<Vec<WgpuAdapter>> = OnceLock::new();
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
            if found.iter().any(WgpuAdapter::is_hardware) {
                return found;
            }
            software.extend(found);
        }
        software
    })
}

fn adapters_of(backends: wgpu::Backends, api: WgpuBackend) -> Vec<WgpuAdapter> {
    let descriptor = wgpu::InstanceDescriptor { backends, ..wgpu::InstanceDescriptor::new_without_display_handle() };
    let found = cubecl::future::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    let of_type = |device_type, kind: fn(usize) -> DeviceKind| {
        let alike = found.iter().filter(move |adapter| adapter.get_info().device_type == device_type);
        alike.enumerate().map(move |(nth, adapter)| identified(adapter, kind(nth), api))
    };
    of_type(wgpu::DeviceType::DiscreteGpu, DeviceKind::DiscreteGpu)
        .chain(of_type(wgpu::DeviceType::IntegratedGpu, DeviceKind::IntegratedGpu))
        .chain(of_type(wgpu::DeviceType::VirtualGpu, DeviceKind::VirtualGpu))
        .chain(of_type(wgpu::DeviceType::Cpu, |_| DeviceKind::Cpu).take(1))
        .collect()
}

fn identified(adapter: &wgpu::Adapter, kind: DeviceKind, api: WgpuBackend) -> WgpuAdapter {
    let info = adapter.get_info();
    let card =
        || NvidiaCard { pci_address: info.device_pci_bus_id.clone(), uuid: vulkan::uuid(adapter).unwrap_or_default() };
    WgpuAdapter {
        name: format!("{} on {:?}", info.name, info.backend),
        kind,
        api,
        crashes_on_spirv: vulkan::crashes_on_spirv(adapter),
        is_apple_silicon: info.backend == wgpu::Backend::Metal && cfg!(target_arch = "aarch64"),
        nvidia: (info.vendor == NVIDIA).then(card),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapter(kind: DeviceKind) -> WgpuAdapter {
        let api = WgpuBackend::Vulkan;
        WgpuAdapter { name: String::new(), kind, api, crashes_on_spirv: false, is_apple_silicon: false, nvidia: None }
    }

    #[test]
    fn only_discrete_gpus_and_apple_silicon_are_fast() {
        let kinds =
            [DeviceKind::DiscreteGpu(1), DeviceKind::IntegratedGpu(0), DeviceKind::VirtualGpu(0), DeviceKind::Cpu];
        assert_eq!(kinds.map(|kind| adapter(kind).numbered(0).is_fast), [true, false, false, false]);
        let apple = WgpuAdapter { is_apple_silicon: true, ..adapter(DeviceKind::IntegratedGpu(0)) }.numbered(0);
        assert!(apple.is_fast && apple.shares_host_memory);
    }

    #[test]
    fn a_card_that_has_no_driver_or_is_hidden_gets_advice() {
        let cards = [WgpuAdapter { nvidia: Some(NvidiaCard::default()), ..adapter(DeviceKind::DiscreteGpu(0)) }];
        let software = [adapter(DeviceKind::Cpu)];
        assert!(advice(&software, &software).is_some_and(|advice| advice.contains("libvulkan1")));
        assert!(advice(&cards, &[]).is_some_and(|advice| advice.contains("CUDA_VISIBLE_DEVICES")));
        assert_eq!(advice(&cards, &cards), None);
    }
}
