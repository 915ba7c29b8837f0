//! An open device.

use std::sync::Arc;

use burn::tensor::{Int, Tensor, TensorData};

#[cfg(feature = "gpu")]
use crate::gpu::Gpu;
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
    /// What the user should know about a GPU, or a part of one, that is not used.
    pub warnings: Vec<String>,
    /// Whether the user chose it. A GPU that `auto` took leaves to the CPU the work that is not known to gain from it.
    pub is_chosen: bool,
    pub(crate) burn: burn::tensor::Device,
    #[cfg(feature = "gpu")]
    pub(crate) gpu: Option<Gpu>,
    /// The bytes that were free on a GPU when it was opened, if its driver tells.
    pub memory: Option<usize>,
    /// Whether it is a real GPU whose buffers lie in the host's memory.
    pub shares_host_memory: bool,
    /// What has been done on it since it was opened.
    pub meter: Arc<Meter>,
    /// Ends its work early.
    pub stop: Stop,
}

impl Device {
    /// The same device with these kernels, or with its default ones for `None`.
    pub fn with_kernels(self, kernels: Option<Kernels>) -> Result<Self, DeviceError> {
        match kernels {
            None => Ok(self),
            Some(kernels) if kernels == self.kernels || self.is_gpu() => Ok(Self { kernels, ..self }),
            Some(Kernels::Burn) if !self.is_chosen => {
                Ok(Self { warnings: self.warnings, stop: self.stop, ..Self::cpu(Backend::Flex, self.reason) })
            }
            Some(kernels) => Err(DeviceError::NoSuchKernels { backend: self.backend, kernels }),
        }
    }

    /// The same device, as if a GPU had no more than `bytes` free.
    pub fn within(mut self, bytes: usize) -> Self {
        if self.is_gpu() {
            self.memory = Some(self.memory.map_or(bytes, |free| free.min(bytes)));
        }
        self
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

    pub(crate) fn cpu(backend: Backend, reason: String) -> Self {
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
            warnings: Vec::new(),
            is_chosen: true,
            #[cfg(feature = "gpu")]
            gpu: None,
            memory: None,
            shares_host_memory: false,
            meter: Arc::default(),
            stop: Stop::default(),
        }
    }
}

#[cfg(not(feature = "gpu"))]
impl Device {
    fn binding_limit(&self) -> Option<usize> {
        None
    }
}

#[cfg(feature = "gpu")]
impl Device {
    /// Its GPU, which keeps within this device's memory, counts on its meter and heeds its stop.
    pub fn gpu(&self) -> Option<Gpu> {
        /// The share of the free memory that buffers may take. The rest is for the allocator's slack.
        const USABLE_SHARE: f64 = 0.8;
        let mut gpu = self.gpu.clone()?;
        gpu.capacity = self.memory.map_or(usize::MAX, |bytes| (USABLE_SHARE * bytes as f64) as usize);
        gpu.binding_limit = self.binding_limit()?;
        gpu.meter = self.meter.clone();
        gpu.stop = self.stop.clone();
        Some(gpu)
    }

    /// The largest buffer on a GPU, in bytes. CubeCL's pages grow to that size, so it is a small part of the memory.
    fn binding_limit(&self) -> Option<usize> {
        const LEAST_PAGES: usize = 4;
        let in_memory = self.memory.map_or(usize::MAX, |bytes| bytes / LEAST_PAGES);
        self.gpu.as_ref().map(|gpu| gpu.binding_limit.min(in_memory))
    }
}
