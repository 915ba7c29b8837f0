//! Opening a device.

use std::sync::{Arc, Mutex, PoisonError};

use burn::tensor::{DeviceKind, Int, Tensor, TensorData};
use cubecl::config::cache::CacheConfig;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};

use crate::adapter::{Adapter, adapters};
use crate::gpu::buffer::Buffer;
use crate::{DeviceError, Meter, Stop};

/// Where to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// A hardware GPU if there is one, else [`Backend::Cpu`].
    #[default]
    Auto,
    /// The default CPU backend, which is ndarray.
    Cpu,
    /// Any wgpu adapter, a software one included.
    Wgpu,
    /// Burn's ndarray backend.
    NdArray,
    /// Burn's flex backend.
    Flex,
}

impl Backend {
    /// Every backend.
    pub const ALL: &[Self] = &[Self::Auto, Self::Cpu, Self::Wgpu, Self::NdArray, Self::Flex];

    /// The name that `--backend` and `run.json` use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Wgpu => "wgpu",
            Self::NdArray => "ndarray",
            Self::Flex => "flex",
        }
    }
}

/// An open device.
#[derive(Clone, Debug)]
pub struct Device {
    /// The backend in use: never `Auto` or `Cpu`.
    pub backend: Backend,
    /// What the hardware is.
    pub name: String,
    /// Whether it only imitates a GPU.
    pub is_software: bool,
    /// Why this device was taken.
    pub reason: String,
    burn: burn::tensor::Device,
    /// The largest buffer that a GPU can bind, in bytes.
    pub(crate) binding_limit: Option<usize>,
    /// A GPU's own memory in bytes, if its driver tells.
    pub memory: Option<usize>,
    /// What the solver has done on it since it was opened.
    pub meter: Arc<Meter>,
    /// Ends its work early.
    pub stop: Stop,
}

impl Device {
    /// Opens `backend`, on the given entry of [`adapters`] if any.
    pub fn open(backend: Backend, adapter: Option<usize>) -> Result<Self, DeviceError> {
        match (backend, adapter) {
            (Backend::Auto, None) => Ok(Self::best()),
            (Backend::Auto | Backend::Wgpu, _) => {
                let (found, index) = (adapters(), adapter.unwrap_or(0));
                match found.get(index) {
                    Some(adapter) => Self::wgpu(adapter, "as asked"),
                    None if found.is_empty() => Err(DeviceError::NoAdapter),
                    None => Err(DeviceError::NoSuchAdapter { index, count: found.len() }),
                }
            }
            (_, Some(_)) => Err(DeviceError::AdapterOnCpu(backend.name())),
            (_, None) => Ok(Self::cpu(backend, "as asked".into())),
        }
    }

    /// Every backend that runs here, for tests. Without an adapter, wgpu is left out with a notice; in CI that fails.
    pub fn all_for_tests() -> Vec<Self> {
        let mut devices = vec![Self::cpu(Backend::NdArray, String::new()), Self::cpu(Backend::Flex, String::new())];
        match Self::open(Backend::Wgpu, None) {
            Ok(device) => devices.push(device),
            Err(DeviceError::NoAdapter) if std::env::var_os("CI").is_none() => {
                // The test harness would swallow `eprintln!`.
                let _ = std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED on wgpu: there is no adapter\n");
            }
            Err(error) => panic!("wgpu must run in this test: {error}"),
        }
        devices
    }

    /// The same GPU as if it could bind only `bytes`, for tests.
    pub fn with_binding_limit(self, bytes: usize) -> Self {
        Self { binding_limit: self.binding_limit.map(|_| bytes), ..self }
    }

    /// Burn's handle for it.
    pub fn burn(&self) -> &burn::tensor::Device {
        &self.burn
    }

    /// Uploads row-major values.
    pub fn tensor<const D: usize>(&self, values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
        Tensor::from_data(TensorData::new(values, shape), &self.burn)
    }

    pub(crate) fn indices(&self, places: &[usize]) -> Tensor<1, Int> {
        Tensor::from_data(
            TensorData::new(places.iter().map(|&place| place as i32).collect(), [places.len()]),
            &self.burn,
        )
    }

    /// `len`, if a buffer can hold that many values.
    pub fn allow(&self, len: usize) -> Result<usize, DeviceError> {
        DeviceError::check_size(len, self.binding_limit.unwrap_or(usize::MAX)).map(|()| len)
    }

    /// Whether work is queued on a GPU, rather than shared among threads.
    pub fn is_gpu(&self) -> bool {
        self.binding_limit.is_some()
    }

    /// This device if it is the CPU, or else the default CPU backend.
    pub fn host(&self) -> Self {
        let (meter, stop) = (self.meter.clone(), self.stop.clone());
        let host = || Self { meter, stop, ..Self::cpu(Backend::Cpu, "the work suits no GPU".into()) };
        if self.is_gpu() { host() } else { self.clone() }
    }

    /// Downloads row-major values. A launch that failed earlier shows here.
    pub fn read<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>, DeviceError> {
        let data = tensor.try_into_data().map_err(DeviceError::failed)?;
        data.try_into_vec().map_err(DeviceError::failed)
    }

    /// How many `f32` values a working buffer should hold. On a GPU that leaves room for padding.
    pub fn buffer_len(&self) -> usize {
        const PREFERRED: usize = 1 << 26;
        self.binding_limit.map_or(PREFERRED, |limit| PREFERRED.min(limit / size_of::<f32>() / 2))
    }

    /// What [`Backend::Auto`] opens.
    pub fn best() -> Self {
        let reason = match adapters().first() {
            Some(gpu) if gpu.is_hardware() => match Self::wgpu(gpu, "a hardware GPU was found") {
                Ok(device) => return device,
                Err(error) => format!("{} did not open ({error})", gpu.name),
            },
            Some(software) => format!("no hardware GPU was found, only the software adapter {}", software.name),
            None => "no GPU was found".into(),
        };
        Self::cpu(Backend::Cpu, reason)
    }

    fn cpu(backend: Backend, reason: String) -> Self {
        let (backend, burn) = match backend {
            Backend::Flex => (Backend::Flex, burn::tensor::Device::flex()),
            #[allow(deprecated)]
            _ => (Backend::NdArray, burn::tensor::Device::ndarray()),
        };
        let name = format!("{} CPU with {}", std::env::consts::ARCH, crate::cpu::simd::instruction_set());
        Self {
            backend,
            name,
            is_software: false,
            reason,
            burn,
            binding_limit: None,
            memory: None,
            meter: Arc::default(),
            stop: Stop::default(),
        }
    }

    fn wgpu(adapter: &Adapter, reason: &str) -> Result<Self, DeviceError> {
        // Burn opens an adapter only once in a process.
        static OPEN: Mutex<Vec<(DeviceKind, Device)>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, device)) = open.iter().find(|(kind, _)| *kind == adapter.kind) {
            return Ok(Self { reason: reason.into(), meter: Arc::default(), ..device.clone() });
        }

        // By default the autotune cache would land in whatever Cargo project the user happens to be in.
        let mut config = CubeClRuntimeConfig::default();
        config.environment.path = CacheConfig::Global;
        CubeClRuntimeConfig::try_set(config.override_from_env());

        let options = burn::tensor::Device::wgpu_options().device_kind(adapter.kind.clone()).graphics_api(adapter.api);
        let (burn, setup) = options.init_with_setup().map_err(DeviceError::failed)?;
        let limits = setup.device.limits();
        let mut device = Self {
            backend: Backend::Wgpu,
            name: format!("{}{}", adapter.name, if adapter.is_hardware() { "" } else { ", a software adapter" }),
            is_software: !adapter.is_hardware(),
            reason: reason.into(),
            burn,
            binding_limit: Some(limits.max_storage_buffer_binding_size.min(limits.max_buffer_size) as usize),
            memory: None,
            meter: Arc::default(),
            stop: Stop::default(),
        };
        let any = Buffer::of(device.tensor(vec![0.0], [1]))?;
        device.memory = any.client().properties().memory.max_memory().map(|bytes| bytes as usize);
        open.push((adapter.kind.clone(), device.clone()));
        Ok(device)
    }
}
