//! Opening an adapter, and holding its products to the CPU's before anything relies on them.

use std::sync::{Arc, Mutex, PoisonError};

use burn::tensor::wgpu::{WgpuSetup, wgpu};
use burn::tensor::{DeviceKind, Tensor};
use burn_cubecl::tensor::CubeTensor;
use cubecl::config::streaming::StreamPolicy;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};

use super::buffer::primitive;
use super::context::{Context, Fault};
use super::{Adapter, Gpu, MatrixUnits, wgsl};
use crate::{DeviceError, Matrix, Packed, product};

/// The share of a GPU's memory that buffers may take. The rest is for the allocator's slack and the display.
const USABLE_SHARE: f64 = 0.8;

/// What lasts for the process, because Burn opens an adapter only once.
#[derive(Clone)]
struct Opened {
    burn: burn::tensor::Device,
    anchor: CubeTensor,
    fault: Arc<Mutex<Option<Fault>>>,
    binding_limit: usize,
    units: Option<MatrixUnits>,
}

impl Opened {
    fn tested(
        burn: burn::tensor::Device,
        anchor: CubeTensor,
        fault: Arc<Mutex<Option<Fault>>>,
        binding_limit: u64,
    ) -> Result<Self, DeviceError> {
        // Kernels count in 32 bits.
        let binding_limit = binding_limit.min(u32::MAX.into()) as usize;
        let units = MatrixUnits::of(anchor.client.properties());
        let opened = Self { burn, anchor, fault, binding_limit, units };
        Ok(Self { units: tested_units(&opened.gpu(), test_products)?, ..opened })
    }

    fn memory(&self) -> Option<usize> {
        self.anchor.client.properties().memory.max_memory().map(|bytes| bytes as usize)
    }

    fn gpu(&self) -> Gpu {
        let (anchor, fault) = (self.anchor.clone(), self.fault.clone());
        Gpu {
            context: Arc::new(Context { anchor, fault, allocated: Arc::default(), queued: 0.into() }),
            binding_limit: self.binding_limit,
            capacity: self.memory().map_or(usize::MAX, |bytes| (USABLE_SHARE * bytes as f64) as usize),
            units: self.units,
            meter: Arc::default(),
            stop: crate::Stop::default(),
        }
    }
}

/// With Burn's handle for it, and the size of its memory if the driver tells.
pub(crate) fn open(adapter: &Adapter) -> Result<(Gpu, burn::tensor::Device, Option<usize>), DeviceError> {
    type Outcome = Result<Opened, DeviceError>;
    static OUTCOMES: Mutex<Vec<(DeviceKind, Outcome)>> = Mutex::new(Vec::new());
    let mut outcomes = OUTCOMES.lock().unwrap_or_else(PoisonError::into_inner);
    let known = outcomes.iter().position(|(kind, _)| *kind == adapter.kind);
    let index = known.unwrap_or_else(|| {
        outcomes.push((adapter.kind.clone(), open_first(adapter)));
        outcomes.len() - 1
    });
    let opened = outcomes[index].1.clone()?;
    Ok((opened.gpu(), opened.burn.clone(), opened.memory()))
}

/// A device that the caller opened, with the size of its memory. Its error handler and its queues stay as they are.
pub(crate) fn adopt(burn: &burn::tensor::Device) -> Result<(Gpu, Option<usize>), DeviceError> {
    let anchor = primitive(Tensor::from_floats([0.0], burn))?;
    let binding_limit = anchor.client.properties().memory.max_page_size;
    let opened = Opened::tested(burn.clone(), anchor, Arc::default(), binding_limit)?;
    Ok((opened.gpu(), opened.memory()))
}

fn open_first(adapter: &Adapter) -> Result<Opened, DeviceError> {
    let mut config = CubeClRuntimeConfig::default();
    // By default each thread that ever launches a kernel keeps a queue and a pool of memory for good.
    config.streaming.policy = StreamPolicy::Single;
    CubeClRuntimeConfig::try_set(config.override_from_env());

    if adapter.needs_wgsl {
        return tested(wgsl::open(adapter)?);
    }
    let options = burn::tensor::Device::wgpu_options().device_kind(adapter.kind.clone()).graphics_api(adapter.api);
    let native = options.init_with_setup().map_err(DeviceError::failed).and_then(tested);
    // A driver that fails on the native shaders may still run the portable ones.
    native.or_else(|error| wgsl::open(adapter).and_then(tested).map_err(|_| error))
}

fn tested((burn, setup): (burn::tensor::Device, WgpuSetup)) -> Result<Opened, DeviceError> {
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

    let (limits, anchor) = (setup.device.limits(), primitive(Tensor::from_floats([0.0], &burn))?);
    Opened::tested(burn, anchor, fault, limits.max_storage_buffer_binding_size.min(limits.max_buffer_size))
}

/// The matrix units if they pass `test`. A GPU whose plain product fails is of no use.
fn tested_units(
    gpu: &Gpu,
    test: impl Fn(&Gpu, bool) -> Result<(), DeviceError>,
) -> Result<Option<MatrixUnits>, DeviceError> {
    test(gpu, false)?;
    Ok(gpu.units.filter(|_| test(gpu, true).is_ok()))
}

/// Small integers, which every precision multiplies exactly, in a shape that leaves ragged tiles and stretches.
fn test_products(gpu: &Gpu, in_half: bool) -> Result<(), DeviceError> {
    let [rows, depth, columns] = [67, 300, 133];
    let entry = |row: usize, column: usize| ((row * 31 + column * 17 + row * column) % 9) as f32 - 4.0;
    let (left, right) = (Matrix::from_fn(rows, depth, entry), Matrix::from_fn(depth, columns, entry));
    let expected = product(&left, &Packed::new(&right));
    let left = gpu.upload_matrix(&left)?;
    for (stored, is_transposed) in [(right.transposed(), true), (right, false)] {
        let right = gpu.upload_matrix(&stored)?;
        let right = if in_half { gpu.fastest_form(&right, 4.0)? } else { right };
        let found = gpu.download(&gpu.product(&left, &if is_transposed { right.t() } else { right })?)?;
        let mut pairs = found.values().iter().zip(expected.values());
        if let Some((there, here)) = pairs.find(|&(there, here)| there.is_nan() || (there - here).abs() > 0.01) {
            return Err(DeviceError::Mismatch(format!("an entry of a test product is {there} there and {here} here")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Device;

    #[test]
    fn matrix_units_that_fail_their_test_are_not_used_and_a_wrong_plain_product_is_an_error() {
        let Some(gpu) = Device::gpu_for_tests().and_then(|device| device.gpu()) else { return };
        let failing = |precision: bool| {
            move |_: &Gpu, in_half| {
                if in_half == precision { Err(DeviceError::Mismatch(String::new())) } else { Ok(()) }
            }
        };
        assert_eq!(tested_units(&gpu, failing(true)).unwrap(), None);
        assert!(tested_units(&gpu, failing(false)).is_err());
        // What an adapter offers must pass, or its tests would run without the units unnoticed.
        assert_eq!(gpu.units, MatrixUnits::of(gpu.client().properties()));
        if let Ok(expected) = std::env::var("EXPECT_MATRIX_UNITS") {
            assert_eq!(gpu.units.is_some().to_string(), expected);
        }
    }
}
