//! Opening a GPU once for the process, and handing it to each run.

use std::sync::{Mutex, PoisonError};

use cubecl::config::streaming::StreamPolicy;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};

use super::notes::with_warnings;
use super::opened::Opened;
use super::{cuda, wgpu_open};
use crate::gpu::MatrixUnits;
use crate::{Adapter, Backend, Device, DeviceDescription, DeviceError};

/// Opens an adapter for one run.
pub(crate) fn open(adapter: &Adapter) -> Result<Device, DeviceError> {
    let opened = opened(adapter)?;
    let name = format!("{}{}", adapter.name, if adapter.is_hardware { "" } else { ", a software adapter" });
    Ok(Device {
        memory: opened.free_memory(adapter)?.or(opened.total_memory()),
        is_software: !adapter.is_hardware,
        shares_host_memory: adapter.shares_host_memory,
        ..opened.device(name, "as asked")
    })
}

/// Takes on a device that the caller opened. Its error handler and its queues stay as they are.
pub(crate) fn adopt(burn: burn::tensor::Device) -> Result<Device, DeviceError> {
    let name = format!("{burn:?}");
    Ok(Opened::new(burn)?.tested()?.device(name, "as given"))
}

/// The parts of a description that only an open GPU can tell.
pub(crate) fn describe(adapter: &Adapter) -> Result<DeviceDescription, DeviceError> {
    let opened = opened(adapter)?;
    Ok(DeviceDescription {
        memory: opened.total_memory(),
        free_memory: opened.free_memory(adapter)?,
        shaders: Some(opened.shaders()),
        matrix_shape: opened.units.map(MatrixUnits::shape),
        notes: [opened.notes.failures, opened.notes.limits].concat(),
        ..DeviceDescription::default()
    })
}

/// What came of the first attempt to open an adapter.
struct Attempt {
    backend: Backend,
    number: usize,
    process: u32,
    outcome: Result<Opened, DeviceError>,
}

fn opened(adapter: &Adapter) -> Result<Opened, DeviceError> {
    static ATTEMPTS: Mutex<Vec<Attempt>> = Mutex::new(Vec::new());
    let mut attempts = ATTEMPTS.lock().unwrap_or_else(PoisonError::into_inner);
    let process = std::process::id();
    // A child has the handles but none of the threads behind them, so it would wait for ever.
    if attempts.iter().any(|attempt| attempt.process != process) {
        const FORKED: &str = "this process was forked from one that had opened a GPU; start workers with `spawn`";
        return Err(DeviceError::Unavailable(FORKED.into()));
    }
    let &Adapter { backend, number, .. } = adapter;
    if let Some(attempt) = attempts.iter().find(|attempt| attempt.backend == backend && attempt.number == number) {
        return attempt.outcome.clone();
    }
    let outcome = open_first(adapter);
    attempts.push(Attempt { backend, number, process, outcome: outcome.clone() });
    outcome
}

fn open_first(adapter: &Adapter) -> Result<Opened, DeviceError> {
    let mut config = CubeClRuntimeConfig::default();
    // By default each thread that ever launches a kernel keeps a queue and a pool of memory for good.
    config.streaming.policy = StreamPolicy::Single;
    CubeClRuntimeConfig::try_set(config.override_from_env());

    let (outcome, warnings) = with_warnings(|| match adapter.backend {
        Backend::Cuda => Opened::new(cuda::open(adapter.number)?)?.tested(),
        _ => wgpu_open::open(adapter.number),
    });
    let mut opened = outcome?;
    opened.notes.limits.extend(warnings);
    Ok(opened)
}
