//! Listing what can run on this machine.

use crate::{Adapter, Backend, Device, DeviceDescription, drivers};

/// The backends that run on GPUs, in the order that [`Backend::Auto`] tries them.
pub(crate) const GPU_BACKENDS: [Backend; 2] = [Backend::Cuda, Backend::Wgpu];

/// Lists CUDA's adapters and then wgpu's, without opening any.
pub fn adapters() -> Vec<Adapter> {
    GPU_BACKENDS.into_iter().flat_map(|backend| drivers::adapters(backend).unwrap_or_default()).collect()
}

/// Opens and tests every adapter. The CPU's backends come last.
pub fn describe_devices() -> Vec<DeviceDescription> {
    let mut descriptions = Vec::new();
    for backend in GPU_BACKENDS {
        let adapters = drivers::adapters(backend).unwrap_or_default();
        descriptions.extend(adapters.iter().map(describe_adapter));
        descriptions.extend(drivers::unreached_card(backend).map(|advice| DeviceDescription {
            backend: backend.name(),
            name: "an NVIDIA card".into(),
            notes: vec![advice],
            ..DeviceDescription::default()
        }));
    }
    for backend in [Backend::Cpu, Backend::NdArray, Backend::Flex] {
        let name = Device::cpu(backend, String::new()).name;
        descriptions.push(DeviceDescription { backend: backend.name(), name, ..DeviceDescription::default() });
    }
    descriptions
}

fn describe_adapter(adapter: &Adapter) -> DeviceDescription {
    let description = drivers::describe(adapter)
        .unwrap_or_else(|error| DeviceDescription { notes: vec![error.to_string()], ..DeviceDescription::default() });
    DeviceDescription {
        backend: adapter.backend.name(),
        device: Some(adapter.number),
        name: adapter.name.clone(),
        software: !adapter.is_hardware,
        ..description
    }
}
