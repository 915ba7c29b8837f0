//! Opening a device.

use std::sync::Arc;

use burn::tensor::{Int, Tensor, TensorData};

#[cfg(feature = "gpu")]
use crate::gpu::{self, Adapter, Gpu};
use crate::{Backend, DeviceError, Kernels, Meter, Stop};

/// An open device.
#[derive(Clone, Debug)]
pub struct Device {
    /// The backend in use: never `Auto`.
    pub backend: Backend,
    /// Whether our fused kernels or Burn's operations do the arithmetic.
    pub kernels: Kernels,
    /// What the hardware is.
    pub name: String,
    /// Whether it only imitates a GPU.
    pub is_software: bool,
    /// Why this device was taken.
    pub reason: String,
    /// What the user should know about a GPU that is not used.
    pub warning: Option<String>,
    /// Whether the user chose it. A GPU that `auto` took leaves to the CPU the work that is not known to gain from it.
    pub is_chosen: bool,
    burn: burn::tensor::Device,
    #[cfg(feature = "gpu")]
    gpu: Option<Gpu>,
    /// A GPU's own memory in bytes, if its driver tells.
    pub memory: Option<usize>,
    /// What has been done on it since it was opened.
    pub meter: Arc<Meter>,
    /// Ends its work early.
    pub stop: Stop,
}

impl Device {
    /// Opens `backend`, on the given entry of [`adapters`] if any.
    pub fn open(backend: Backend, adapter: Option<usize>) -> Result<Self, DeviceError> {
        match (backend, adapter) {
            (Backend::Auto, None) => Ok(Self::best()),
            (Backend::Auto | Backend::Wgpu, _) => Self::chosen_gpu(adapter.unwrap_or(0)),
            (Backend::Cuda, _) => Err(DeviceError::NotBuilt),
            (_, Some(_)) => Err(DeviceError::AdapterOnCpu(backend.name())),
            (_, None) => Ok(Self::cpu(backend, "as asked".into())),
        }
    }

    /// The same device with these kernels, or with its default ones for `None`.
    pub fn with_kernels(self, kernels: Option<Kernels>) -> Result<Self, DeviceError> {
        match kernels {
            None => Ok(self),
            Some(kernels) if kernels == self.kernels || self.is_gpu() => Ok(Self { kernels, ..self }),
            Some(Kernels::Burn) if !self.is_chosen => {
                Ok(Self { warning: self.warning, stop: self.stop, ..Self::cpu(Backend::Flex, self.reason) })
            }
            Some(kernels) => Err(DeviceError::NoSuchKernels { backend: self.backend, kernels }),
        }
    }

    /// The caller's own device of Burn's.
    pub fn of_burn(burn: &burn::tensor::Device) -> Result<Self, DeviceError> {
        let burn = burn.clone().without_autodiff();
        let cpus = [Backend::NdArray, Backend::Flex].map(|backend| Self::cpu(backend, "as given".into()));
        if let Some(cpu) = cpus.into_iter().find(|cpu| cpu.burn == burn) {
            return Ok(cpu);
        }
        #[cfg(not(feature = "gpu"))]
        return Err(DeviceError::NotBuilt);
        #[cfg(feature = "gpu")]
        {
            let (gpu, memory) = gpu::adopt(&burn)?;
            let (backend, name) = (Backend::Wgpu, format!("{burn:?}"));
            Ok(Self { backend, name, burn, gpu: Some(gpu), memory, ..Self::cpu(Backend::Cpu, "as given".into()) })
        }
    }

    /// Every backend that runs here, for tests.
    pub fn all_for_tests() -> Vec<Self> {
        let cpus = [Backend::Cpu, Backend::NdArray, Backend::Flex].map(|backend| Self::cpu(backend, String::new()));
        cpus.into_iter().chain(Self::gpu_for_tests()).collect()
    }

    /// Without an adapter this is `None`, with a notice; in CI that fails.
    pub fn gpu_for_tests() -> Option<Self> {
        match Self::open(Backend::Wgpu, None) {
            Ok(device) => Some(device),
            Err(DeviceError::NotBuilt) => None,
            Err(DeviceError::NoAdapter) if std::env::var_os("CI").is_none() => {
                // The test harness would swallow `eprintln!`.
                let _ = std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED on wgpu: there is no adapter\n");
                None
            }
            Err(error) => panic!("wgpu must run in this test: {error}"),
        }
    }

    /// Whether the engine's own kernels run every layer of a network, which gives the same bits on every processor.
    /// Elsewhere Burn runs those after the first.
    pub fn has_fused_networks(&self) -> bool {
        self.backend == Backend::Cpu
    }

    /// Burn's handle for it.
    pub fn burn(&self) -> &burn::tensor::Device {
        &self.burn
    }

    /// Uploads row-major values.
    pub fn tensor<const D: usize>(&self, values: Vec<f32>, shape: [usize; D]) -> Tensor<D> {
        if self.is_gpu() {
            self.meter.count_upload(size_of_val(&*values));
        }
        Tensor::from_data(TensorData::new(values, shape), &self.burn)
    }

    /// Uploads places along an axis.
    pub fn indices(&self, places: &[usize]) -> Tensor<1, Int> {
        Tensor::from_data(
            TensorData::new(places.iter().map(|&place| place as i32).collect(), [places.len()]),
            &self.burn,
        )
    }

    /// `len`, if a buffer can hold that many values.
    pub fn allow(&self, len: usize) -> Result<usize, DeviceError> {
        DeviceError::check_size(len, self.binding_limit().unwrap_or(usize::MAX)).map(|()| len)
    }

    /// Whether work is queued on a GPU, rather than shared among threads.
    pub fn is_gpu(&self) -> bool {
        matches!(self.backend, Backend::Wgpu | Backend::Cuda)
    }

    /// This device if it is the CPU, or else the default CPU backend.
    pub fn host(&self) -> Self {
        let (meter, stop) = (self.meter.clone(), self.stop.clone());
        let host = || Self { meter, stop, ..Self::cpu(Backend::Cpu, "the work suits no GPU".into()) };
        if self.is_gpu() { host() } else { self.clone() }
    }

    /// Where to do work that no GPU has been shown to do faster: here if the user chose this device, or else the CPU.
    pub fn host_unless_chosen(&self) -> Self {
        if self.is_chosen { self.clone() } else { self.host() }
    }

    /// [`Self::read`], counted on the meter if it waits for a GPU.
    pub fn download<const D: usize>(&self, tensor: Tensor<D>) -> Result<Vec<f32>, DeviceError> {
        #[cfg(feature = "gpu")]
        if let Some(gpu) = self.gpu() {
            return gpu.read(&gpu.buffer_of(tensor.flatten(0, D - 1))?);
        }
        Self::read(tensor)
    }

    /// Downloads row-major values. A launch that failed earlier shows here.
    pub fn read<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>, DeviceError> {
        let data = tensor.try_into_data().map_err(DeviceError::failed)?;
        data.try_into_vec().map_err(DeviceError::failed)
    }

    /// How many `f32` values a working buffer should hold. On a GPU that leaves room for padding.
    pub fn buffer_len(&self) -> usize {
        const PREFERRED: usize = 1 << 26;
        self.binding_limit().map_or(PREFERRED, |limit| PREFERRED.min(limit / size_of::<f32>() / 2))
    }

    fn cpu(backend: Backend, reason: String) -> Self {
        let burn = match backend {
            Backend::Flex => burn::tensor::Device::flex(),
            #[allow(deprecated)]
            _ => burn::tensor::Device::ndarray(),
        };
        let name = format!("{} CPU with {}", std::env::consts::ARCH, cpu_kernels::simd::instruction_set());
        Self {
            backend,
            kernels: if backend == Backend::Cpu { Kernels::Fused } else { Kernels::Burn },
            name,
            is_software: false,
            reason,
            burn,
            warning: None,
            is_chosen: true,
            #[cfg(feature = "gpu")]
            gpu: None,
            memory: None,
            meter: Arc::default(),
            stop: Stop::default(),
        }
    }
}

/// An adapter that wgpu can run on.
#[derive(Clone, Debug)]
pub struct Listed {
    /// The driver's name for it, with the graphics API.
    pub name: String,
    /// Whether it is a real GPU.
    pub is_hardware: bool,
}

/// The adapters, as `--device` numbers them.
pub fn adapters() -> Vec<Listed> {
    #[cfg(not(feature = "gpu"))]
    return Vec::new();
    #[cfg(feature = "gpu")]
    gpu::adapters()
        .into_iter()
        .map(|adapter| Listed { is_hardware: adapter.is_hardware(), name: adapter.name })
        .collect()
}

#[cfg(not(feature = "gpu"))]
impl Device {
    /// What [`Backend::Auto`] opens.
    pub fn best() -> Self {
        Self { is_chosen: false, ..Self::cpu(Backend::Cpu, "this build has no GPU support".into()) }
    }

    fn chosen_gpu(_: usize) -> Result<Self, DeviceError> {
        Err(DeviceError::NotBuilt)
    }

    fn binding_limit(&self) -> Option<usize> {
        None
    }

    /// Without a GPU there is nothing to limit.
    pub fn with_binding_limit(self, _: usize) -> Self {
        self
    }
}

#[cfg(feature = "gpu")]
impl Device {
    /// What [`Backend::Auto`] opens.
    pub fn best() -> Self {
        let (found, mut warning) = (gpu::adapters(), Adapter::missing_driver().map(String::from));
        let reason = match (found.iter().find(|adapter| adapter.is_fast()), found.first()) {
            (Some(gpu), _) => match Self::wgpu(gpu, "a hardware GPU was found") {
                Ok(device) => return Self { is_chosen: false, warning, ..device },
                Err(error) => {
                    warning = Some(format!("{} is not used, because {error}", gpu.name));
                    format!("{} did not open", gpu.name)
                }
            },
            _ if warning.is_some() => "the NVIDIA card has no Vulkan driver".into(),
            (_, Some(gpu)) if gpu.is_hardware() => {
                format!("{} is not a discrete GPU, so it is unlikely to be faster", gpu.name)
            }
            (_, Some(software)) => format!("no hardware GPU was found, only the software adapter {}", software.name),
            (_, None) => "no GPU was found".into(),
        };
        Self { warning, is_chosen: false, ..Self::cpu(Backend::Cpu, reason) }
    }

    fn chosen_gpu(index: usize) -> Result<Self, DeviceError> {
        let (found, warning) = (gpu::adapters(), Adapter::missing_driver().map(String::from));
        match found.get(index) {
            Some(adapter) => Ok(Self { warning, ..Self::wgpu(adapter, "as asked")? }),
            None if found.is_empty() => Err(warning.map_or(DeviceError::NoAdapter, DeviceError::Failed)),
            None => Err(DeviceError::NoSuchAdapter { index, count: found.len() }),
        }
    }

    fn wgpu(adapter: &Adapter, reason: &str) -> Result<Self, DeviceError> {
        let (gpu, burn, memory) = gpu::open(adapter)?;
        Ok(Self {
            backend: Backend::Wgpu,
            name: format!("{}{}", adapter.name, if adapter.is_hardware() { "" } else { ", a software adapter" }),
            is_software: !adapter.is_hardware(),
            burn,
            gpu: Some(gpu),
            memory,
            ..Self::cpu(Backend::Cpu, reason.into())
        })
    }

    /// Its GPU, which counts on this device's meter and heeds its stop.
    pub fn gpu(&self) -> Option<Gpu> {
        let mut gpu = self.gpu.clone()?;
        (gpu.meter, gpu.stop) = (self.meter.clone(), self.stop.clone());
        Some(gpu)
    }

    /// The largest buffer that a GPU can bind, in bytes.
    fn binding_limit(&self) -> Option<usize> {
        self.gpu.as_ref().map(|gpu| gpu.binding_limit)
    }

    /// The same GPU as if it could bind only `bytes`, for tests.
    pub fn with_binding_limit(mut self, bytes: usize) -> Self {
        if let Some(gpu) = &mut self.gpu {
            gpu.binding_limit = bytes;
        }
        self
    }

    /// The same GPU as if its buffers could take only `bytes` in all, for tests.
    pub fn with_capacity(mut self, bytes: usize) -> Self {
        if let Some(gpu) = &mut self.gpu {
            gpu.capacity = bytes;
        }
        self
    }
}
