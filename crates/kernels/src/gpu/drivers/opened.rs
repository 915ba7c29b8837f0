//! A GPU as the process holds it, from which each run gets a device of its own.

use std::sync::{Arc, Mutex};

use burn::tensor::Tensor;
use burn::tensor::wgpu::wgpu;
use burn_cubecl::tensor::CubeTensor;

use super::opening_test::tested_units;
use super::{Notes, cuda, vulkan};
use crate::gpu::buffer::primitive;
use crate::gpu::context::{Context, Fault};
use crate::gpu::{Gpu, MatrixUnits};
use crate::{Adapter, Backend, Device, DeviceError};

/// A GPU that Burn has opened. It lasts for the process, because Burn opens each only once.
#[derive(Clone)]
pub(super) struct Opened {
    burn: burn::tensor::Device,
    anchor: CubeTensor,
    pub units: Option<MatrixUnits>,
    /// The largest buffer, in bytes.
    pub binding_limit: u64,
    /// Where wgpu's handler leaves an error.
    pub fault: Arc<Mutex<Option<Fault>>>,
    /// wgpu's handle, which can be asked for the free memory.
    pub adapter: Option<wgpu::Adapter>,
    pub notes: Notes,
}

impl Opened {
    /// Wraps a device that has not yet passed the opening test.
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

    pub fn shaders(&self) -> &'static str {
        match self.anchor.client.name() {
            "cuda" => "ptx",
            "wgpu<spirv>" => "spirv",
            "wgpu<msl>" => "msl",
            _ => "wgsl",
        }
    }

    pub fn total_memory(&self) -> Option<usize> {
        self.anchor.client.properties().memory.max_memory().map(|bytes| bytes as usize)
    }

    /// It is asked anew for each run, since a model may have been loaded on the card meanwhile.
    pub fn free_memory(&self, adapter: &Adapter) -> Result<Option<usize>, DeviceError> {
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

    pub fn device(&self, name: String, reason: &str) -> Device {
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
