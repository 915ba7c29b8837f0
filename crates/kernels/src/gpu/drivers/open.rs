//! Opening a GPU once for the process, and handing it to each run.

use std::sync::{Arc, Mutex, PoisonError};

use burn::tensor::Tensor;
use burn::tensor::wgpu::wgpu;
use burn_cubecl::tensor::CubeTensor;
use cubecl::config::streaming::StreamPolicy;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};

use super::notes::with_warnings;
use super::opening_test::tested_units;
use super::{Notes, cuda, vulkan, wgpu_open};
use crate::gpu::buffer::primitive;
use crate::gpu::context::{Context, Fault};
use crate::gpu::{Gpu, MatrixUnits};
use crate::{Adapter, Backend, Device, DeviceDescription, DeviceError};

/// A GPU that Burn has opened. It lasts for the process, because Burn opens each only once.
#[derive(Clone)]
pub(super) struct Opened {
    burn: burn::tensor::Device,
    anchor: CubeTensor,
    units: Option<MatrixUnits>,
    /// The largest buffer, in bytes.
    pub binding_limit: u64,
    /// Where wgpu's handler leaves an error.
    pub fault: Arc<Mutex<Option<Fault>>>,
    /// wgpu's handle, which can be asked for the free memory.
    pub adapter: Option<wgpu::Adapter>,
    pub notes: Notes,
}

impl Opened {
    /// It is not yet tested.
    pub fn new(burn: burn::tensor::Device) -> Result<Self, DeviceError> {
        let anchor = primitive(Tensor::from_floats([0.0], &burn))?;
        let properties = anchor.client.properties();
        let units = MatrixUnits::of(properties);
        let binding_limit = properties.memory.max_page_size;
        Ok(Self { burn, anchor, units, binding_limit, fault: Arc::default(), adapter: None, notes: Notes::default() })
    }

    /// The same GPU if it passes the opening test, without its matrix units if they do not.
    pub fn tested(mut self) -> Result<Self, DeviceError> {
        self.units = tested_units(&self.gpu(), &mut self.notes)?;
        Ok(self)
    }

    fn shaders(&self) -> &'static str {
        match self.anchor.client.name() {
            "cuda" => "ptx",
            "wgpu<spirv>" => "spirv",
            "wgpu<msl>" => "msl",
            _ => "wgsl",
        }
    }

    fn total_memory(&self) -> Option<usize> {
        self.anchor.client.properties().memory.max_memory().map(|bytes| bytes as usize)
    }

    /// It is asked anew for each run, since a model may have been loaded on the card meanwhile.
    fn free_memory(&self, adapter: &Adapter) -> Result<Option<usize>, DeviceError> {
        match adapter.backend {
            Backend::Cuda => cuda::free_memory(adapter.number).map(Some),
            _ => Ok(self.adapter.as_ref().and_then(vulkan::free_memory)),
        }
    }

    fn gpu(&self) -> Gpu {
        Gpu {
            context: Arc::new(Context::new(self.anchor.clone(), self.fault.clone())),
            // Kernels count in 32 bits.
            binding_limit: self.binding_limit.min(u32::MAX.into()) as usize,
            capacity: usize::MAX,
            units: self.units,
            meter: Arc::default(),
            stop: crate::Stop::default(),
        }
    }

    fn device(&self, name: String, reason: &str) -> Device {
        Device {
            backend: if self.shaders() == "ptx" { Backend::Cuda } else { Backend::Wgpu },
            name,
            warnings: self.notes.failures.clone(),
            burn: self.burn.clone(),
            gpu: Some(self.gpu()),
            memory: self.total_memory(),
            ..Device::cpu(Backend::Cpu, reason.into())
        }
    }
}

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
