//! `burnprobe devices`

use kernels::{Backend, Device, adapters};

use crate::terminal::columns;

/// The backend, its hardware, and why it was taken.
pub(crate) fn choice(devices: &[Device]) -> String {
    let names: Vec<&str> = devices.iter().map(|device| &*device.name).collect();
    format!("{} ({}): {}", devices[0].backend.name(), names.join("; "), devices[0].reason)
}

pub(crate) fn describe() -> String {
    let gpus = adapters().into_iter().enumerate().map(|(index, adapter)| {
        let kind = if adapter.is_hardware { "GPU" } else { "software" };
        vec![Backend::Wgpu.name().into(), index.to_string(), kind.into(), adapter.name]
    });
    let cpus = [Backend::NdArray, Backend::Flex].into_iter().flat_map(|backend| Device::open(backend, None));
    let cpus = cpus.map(|device| vec![device.backend.name().into(), String::new(), "CPU".into(), device.name]);
    let table = columns(&["--backend", "--device", "kind", "name"], gpus.chain(cpus));
    let best = Device::best();
    let warning = best.warning.as_ref().map(|warning| format!("\nwarning: {warning}")).unwrap_or_default();
    format!("{table}\n\nauto picks {}{warning}", choice(&[best]))
}
