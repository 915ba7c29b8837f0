//! The values being trained, with all that the optimiser keeps about them.

use burn::tensor::Tensor;

use super::StackArray;
use super::adamw::{self, Rates};
use crate::{Device, DeviceError};

/// `[probes, rows, columns]` values, their moments, and each probe's best values so far.
pub struct Parameter {
    device: Device,
    shape: [usize; 3],
    /// How many columns, from the first, are biases. Those neither decay nor are penalised.
    biases: usize,
    store: Store,
}

/// Values, first moments, second moments, best values.
#[allow(clippy::large_enum_variant, reason = "there are few of these, and they seldom move")]
enum Store {
    Host([Vec<f32>; 4]),
    /// Flat, so that no row is padded.
    Gpu([Tensor<1>; 4]),
}

impl Parameter {
    /// Starts at `values`, in each row of which the first `biases` are biases.
    pub fn new(device: &Device, values: Vec<f32>, shape: [usize; 3], biases: usize) -> Result<Self, DeviceError> {
        let len = device.allow(values.len())?;
        let store = if device.is_gpu() {
            let values = device.tensor(values, [len]);
            let zeros = || Tensor::zeros([len], device.burn());
            // Adding 0 gives the best values memory of their own.
            Store::Gpu([values.clone(), zeros(), zeros(), values + 0.0])
        } else {
            Store::Host([values.clone(), vec![0.0; len], vec![0.0; len], values])
        };
        Ok(Self { device: device.clone(), shape, biases, store })
    }

    /// `[probes, rows, columns]`
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    /// The current values, unless they are on a GPU.
    pub fn on_host(&self) -> Option<&[f32]> {
        match &self.store {
            Store::Host([values, ..]) => Some(values),
            Store::Gpu(_) => None,
        }
    }

    /// The current values. On a GPU the next [`Self::step`] overwrites them.
    pub fn tensor(&self) -> Tensor<3> {
        match &self.store {
            Store::Host([values, ..]) => self.device.tensor(values.clone(), self.shape),
            Store::Gpu([values, ..]) => values.clone().reshape(self.shape),
        }
    }

    /// Step number `count` of AdamW, from 1.
    pub fn step(&mut self, gradient: StackArray, rates: &Rates, count: u32) -> Result<(), DeviceError> {
        let layout = [self.shape[2], self.biases];
        match &mut self.store {
            Store::Host([values, firsts, seconds, _]) => {
                adamw::on_cpu([values, firsts, seconds], &gradient.into_values()?, rates, count, layout);
                Ok(())
            }
            #[cfg(feature = "gpu")]
            Store::Gpu([values, firsts, seconds, _]) => {
                let gradient = gradient.into_tensor(&self.device).flatten(0, 2);
                adamw::gpu::step(&self.device, [values, firsts, seconds], gradient, rates, count, layout)
            }
            #[cfg(not(feature = "gpu"))]
            Store::Gpu(_) => Err(DeviceError::NotBuilt),
        }
    }

    /// Notes the current values as the best of each probe that has `improved`.
    pub fn keep_best(&mut self, improved: &[bool]) {
        let [probes, rows, columns] = self.shape;
        let each = rows * columns;
        match &mut self.store {
            Store::Host([values, .., best]) => {
                let pairs = best.chunks_mut(each).zip(values.chunks(each)).zip(improved);
                pairs.filter(|(_, improved)| **improved).for_each(|((best, values), _)| best.copy_from_slice(values));
            }
            Store::Gpu([values, .., best]) => {
                let flags = self.device.tensor(improved.iter().map(|&flag| f32::from(flag)).collect(), [probes, 1]);
                let [old, new] = [&*best, &*values].map(|flat| flat.clone().reshape([probes, each]));
                // Adding 0 keeps the result from taking over the memory of the current values.
                *best = old.mask_where(flags.greater_elem(0.5).expand([probes, each]), new + 0.0).flatten(0, 1);
            }
        }
    }

    /// The best values, probe after probe.
    pub fn best(&self) -> Result<Vec<f32>, DeviceError> {
        match &self.store {
            Store::Host([.., best]) => Ok(best.clone()),
            Store::Gpu([.., best]) => self.device.download(best.clone()),
        }
    }

    /// Keeps only `kept`, which are at least one of the probes.
    pub fn retain(&mut self, kept: &[usize]) {
        let [probes, rows, columns] = self.shape;
        let each = rows * columns;
        match &mut self.store {
            Store::Host(parts) => parts.iter_mut().for_each(|part| {
                *part = kept.iter().map(|probe| &part[probe * each..][..each]).collect::<Vec<_>>().concat();
            }),
            Store::Gpu(parts) => parts.iter_mut().for_each(|part| {
                *part = part.clone().reshape([probes, each]).select(0, self.device.indices(kept)).flatten(0, 1);
            }),
        }
        self.shape[0] = kept.len();
    }
}
