//! Pooling the scores of tokens into outputs for their sequences, and carrying gradients back.

use burn::tensor::Tensor;
use cpu_kernels::scan::{Scan, passes};
use cpu_kernels::simd::add_scaled;

use super::StackArray;
#[cfg(feature = "gpu")]
use super::gpu_pooling;
use crate::{Device, DeviceError};

/// The sequences of a minibatch, whose tokens lie one after another without padding.
pub struct Sequences {
    offsets: Vec<usize>,
    #[cfg(feature = "gpu")]
    on_gpu: Option<gpu_pooling::Bounds>,
}

impl Sequences {
    /// `offsets` list 0, and then where each sequence ends. None is empty.
    #[cfg_attr(not(feature = "gpu"), expect(unused_variables, reason = "only a GPU needs a copy"))]
    pub fn new(device: &Device, offsets: Vec<usize>) -> Result<Self, DeviceError> {
        Ok(Self {
            #[cfg(feature = "gpu")]
            on_gpu: device.gpu().map(|gpu| gpu_pooling::Bounds::new(gpu, &offsets)).transpose()?,
            offsets,
        })
    }
}

/// What a forward pass keeps for the backward one.
pub struct Pooling<'a> {
    scan: Scan,
    offsets: &'a [usize],
    state: State,
}

#[allow(clippy::large_enum_variant, reason = "there is one for a step, and it hardly moves")]
enum State {
    /// The scores, and what was found for each probe.
    Host(Vec<f32>, Vec<passes::Pooled>),
    #[cfg(feature = "gpu")]
    Gpu(gpu_pooling::Pooled),
}

impl<'a> Pooling<'a> {
    /// Maps `[probes, units, tokens]` scores to `[probes, outputs, sequences]` sums over the heads.
    pub fn forward(
        device: &Device,
        scan: Scan,
        scores: StackArray,
        sequences: &'a Sequences,
    ) -> Result<(Tensor<3>, Self), DeviceError> {
        let [probes, units, tokens] = scores.dims();
        let offsets = &sequences.offsets[..];
        let shape = [probes, scan.outputs, offsets.len() - 1];
        #[cfg(feature = "gpu")]
        if let Some(bounds) = &sequences.on_gpu {
            let pooled = bounds.forward(scan, scores.into_tensor(device))?;
            let sums = pooled.values().reshape([probes, scan.heads, shape[1] * shape[2]]).sum_dim(1).reshape(shape);
            return Ok((sums, Self { scan, offsets, state: State::Gpu(pooled) }));
        }
        let scores = scores.into_values()?;
        let pooled: Vec<_> =
            scores.chunks(units * tokens).map(|scores| passes::forward(scan, scores, offsets)).collect();
        let mut sums = vec![0.0; shape.iter().product()];
        for (sums, pooled) in sums.chunks_mut(shape[1] * shape[2]).zip(&pooled) {
            pooled.values.chunks(sums.len()).for_each(|head| add_scaled(sums, 1.0, head));
        }
        let state = State::Host(scores, pooled);
        Ok((device.tensor(sums, shape), Self { scan, offsets, state }))
    }

    /// The gradient of the scores, from that of the sums.
    pub fn backward(self, residuals: Tensor<3>) -> Result<StackArray, DeviceError> {
        let [probes, outputs, sequences] = residuals.dims();
        let shape @ [_, units, tokens] = [probes, self.scan.units(), self.offsets[sequences]];
        match self.state {
            State::Host(scores, pooled) => {
                let residuals = Device::read(residuals)?;
                let mut gradient = vec![0.0; scores.len()];
                let inputs = scores.chunks(units * tokens).zip(residuals.chunks(outputs * sequences));
                for ((pooled, (scores, residuals)), out) in
                    pooled.iter().zip(inputs).zip(gradient.chunks_mut(units * tokens))
                {
                    pooled.backward(self.scan, scores, self.offsets, residuals, out);
                }
                Ok(StackArray::Host(gradient, shape))
            }
            #[cfg(feature = "gpu")]
            State::Gpu(pooled) => Ok(pooled.backward(residuals)?.reshape(shape).into()),
        }
    }
}
