//! Choosing the device that a backend's name stands for.

use crate::inventory::GPU_BACKENDS;
use crate::{Adapter, Backend, Device, DeviceError, drivers};

impl Device {
    /// Opens `backend`, on the adapter of that `number` if one is given.
    ///
    /// With a number, [`Backend::Auto`] means CUDA if that card opens there, and otherwise wgpu.
    pub fn open(backend: Backend, number: Option<usize>) -> Result<Self, DeviceError> {
        match (backend, number) {
            (Backend::Auto, None) => Ok(Self::best()),
            (Backend::Auto, Some(number)) => numbered_on_either(number),
            (Backend::Cuda | Backend::Wgpu, _) => numbered(backend, number.unwrap_or(0)),
            (_, Some(_)) => Err(DeviceError::AdapterOnCpu(backend.name())),
            (_, None) => Ok(Self::cpu(backend, "as asked".into())),
        }
    }

    /// The caller's own device of Burn's.
    pub fn of_burn(burn: &burn::tensor::Device) -> Result<Self, DeviceError> {
        let burn = burn.clone().without_autodiff();
        let cpus = [Backend::NdArray, Backend::Flex].map(|backend| Self::cpu(backend, "as given".into()));
        match cpus.into_iter().find(|cpu| cpu.burn == burn) {
            Some(cpu) => Ok(cpu),
            None => drivers::adopt(burn),
        }
    }

    /// What [`Backend::Auto`] opens: the first fast GPU of CUDA or else of wgpu, if it passes its test, or the CPU.
    pub fn best() -> Self {
        let mut warnings = Vec::new();
        let mut reason =
            if cfg!(feature = "gpu") { "no GPU was found" } else { "this build has no GPU support" }.into();
        for backend in GPU_BACKENDS {
            warnings.extend(drivers::unreached_card(backend));
            let adapters = drivers::adapters(backend).unwrap_or_default();
            let Some(adapter) = adapters.iter().find(|adapter| adapter.is_fast) else {
                reason = adapters.first().map_or(reason, why_slow);
                continue;
            };
            match drivers::open(adapter) {
                Ok(device) => return taken(device, "a hardware GPU was found".into(), warnings),
                Err(error) => warnings.push(format!("{} is not used, because {error}", adapter.name)),
            }
        }
        if !warnings.is_empty() {
            reason = "this machine's GPU cannot be used".into();
        }
        taken(Self::cpu(Backend::Cpu, String::new()), reason, warnings)
    }
}

fn why_slow(adapter: &Adapter) -> String {
    match adapter.is_hardware {
        true => format!("{} is not a discrete GPU, so it is unlikely to be faster", adapter.name),
        false => format!("no hardware GPU was found, only the software adapter {}", adapter.name),
    }
}

fn taken(mut device: Device, reason: String, warnings: Vec<String>) -> Device {
    device.is_chosen = false;
    device.reason = reason;
    device.warnings.splice(..0, warnings);
    device
}

fn numbered(backend: Backend, number: usize) -> Result<Device, DeviceError> {
    let adapters = drivers::adapters(backend)?;
    let missing = DeviceError::NoSuchAdapter { backend, number, count: adapters.len() };
    let mut device = drivers::open(adapters.get(number).ok_or(missing)?)?;
    device.warnings.extend(drivers::unreached_card(backend));
    Ok(device)
}

fn numbered_on_either(number: usize) -> Result<Device, DeviceError> {
    if drivers::adapters(Backend::Cuda).is_err() {
        return numbered(Backend::Wgpu, number);
    }
    match numbered(Backend::Cuda, number) {
        // A number past CUDA's cards is a mistake, and must not turn into another adapter of wgpu's.
        Err(error) if !matches!(error, DeviceError::NoSuchAdapter { .. }) => match numbered(Backend::Wgpu, number) {
            Ok(mut device) if !device.is_software => {
                device.warnings.push(format!("CUDA is not used, because {error}"));
                Ok(device)
            }
            _ => Err(error),
        },
        outcome => outcome,
    }
}
