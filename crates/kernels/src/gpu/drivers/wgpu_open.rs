//! Opening an adapter of wgpu's with the best shaders that it can run.

use std::sync::{Arc, Mutex, PoisonError};

use burn::tensor::Device;
use burn::tensor::wgpu::{WgpuBackend, WgpuSetup, wgpu};

use super::opened::Opened;
use super::{Switch, vulkan, wgpu_adapters};
use crate::DeviceError;
use crate::gpu::context::Fault;

/// Opens and tests the adapter of that number.
pub(super) fn open(number: usize) -> Result<Opened, DeviceError> {
    let found = &wgpu_adapters::visible()[number];
    let with_native_shaders = || {
        let options = Device::wgpu_options().device_kind(found.kind.clone()).graphics_api(found.api);
        tested(options.init_with_setup().map_err(DeviceError::failed)?)
    };
    if found.api != WgpuBackend::Vulkan {
        return with_native_shaders();
    }

    let with_wgsl = || tested(vulkan::open_with_wgsl(&found.kind)?);
    let known_crash = found.crashes_on_spirv.then(|| "SPIR-V is not used, because this driver crashes on it".into());
    if let Some(note) = Switch::Spirv.turned_off().or(known_crash) {
        let mut opened = with_wgsl()?;
        opened.notes.limits.insert(0, note);
        return Ok(opened);
    }
    // A driver that fails on SPIR-V may still run the portable shaders.
    with_native_shaders().or_else(|error| {
        let mut opened = with_wgsl().map_err(|_| error.clone())?;
        opened.notes.failures.push(format!("SPIR-V is not used, because {error}"));
        Ok(opened)
    })
}

fn tested((burn, setup): (Device, WgpuSetup)) -> Result<Opened, DeviceError> {
    let fault = Arc::new(Mutex::new(None));
    let reported = fault.clone();
    // The default handler panics.
    setup.device.on_uncaptured_error(Arc::new(move |error| {
        let fault = match error {
            wgpu::Error::OutOfMemory { .. } => Fault::OutOfMemory,
            other => Fault::Other(other.to_string()),
        };
        reported.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(fault);
    }));

    let limits = setup.device.limits();
    let mut opened = Opened::new(burn)?;
    opened.binding_limit = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
    opened.fault = fault;
    opened.adapter = Some(setup.adapter);
    opened.tested()
}
