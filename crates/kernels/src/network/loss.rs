//! Each probe's weighted loss on some rows, with its derivative, in one pass.

use burn::tensor::Tensor;

use crate::{Device, DeviceError};
use cpu_kernels::column_blocks;
use cpu_kernels::fused::{TILE, Tile};
use cpu_kernels::simd::vectorized;

/// The loss of `[probes, outputs, rows]` outputs.
pub struct Loss {
    /// `[probes, parts]`: each probe's loss is the sum of its parts.
    pub(super) parts: Tensor<2>,
    /// The derivative of a probe's loss by each of its outputs.
    pub residuals: Tensor<3>,
}

impl Loss {
    /// `[probes, 1]`
    pub fn totals(self) -> Tensor<2> {
        self.parts.sum_dim(1)
    }
}

/// `Σ weight · ½‖output − wanted‖²` on the CPU. `wanted` is laid out as the outputs are, and `weights` is `[probes, rows]`.
pub fn squared_error(
    device: &Device,
    outputs: Tensor<3>,
    wanted: &[f32],
    weights: &[f32],
) -> Result<Loss, DeviceError> {
    let shape @ [probes, columns, rows] = outputs.dims();
    let errors: Vec<f32> = Device::read(outputs)?.iter().zip(wanted).map(|(output, wanted)| output - wanted).collect();
    let mut residuals = Vec::with_capacity(errors.len());
    for (errors, weights) in errors.chunks(columns * rows).zip(weights.chunks(rows)) {
        for errors in errors.chunks(rows) {
            residuals.extend(errors.iter().zip(weights).map(|(error, weight)| error * weight));
        }
    }
    let parts = errors.iter().zip(&residuals).map(|(error, residual)| error * residual * 0.5).collect();
    Ok(Loss { parts: device.tensor(parts, [probes, columns * rows]), residuals: device.tensor(residuals, shape) })
}

/// `Σ weight · cross-entropy` on the CPU, for `[probes, rows]` labels and weights.
pub fn cross_entropy(device: &Device, logits: Tensor<3>, labels: &[u32], weights: &[f32]) -> Result<Loss, DeviceError> {
    let shape @ [probes, outputs, rows] = logits.dims();
    let mut logits = Device::read(logits)?;
    let (mut residuals, mut losses) = (vec![0.0; logits.len()], Vec::new());
    let of_probe = logits.chunks_mut(outputs * rows).zip(residuals.chunks_mut(outputs * rows));
    for ((logits, work), (labels, weights)) in of_probe.zip(labels.chunks(rows).zip(weights.chunks(rows))) {
        // The fused exponential and maximum can turn NaN into a number.
        let is_finite = logits.iter().fold(true, |so_far, logit| so_far & logit.is_finite());
        let [logits, work] = [logits, work].map(|values| column_blocks(values.chunks_mut(rows), TILE));
        for (((labels, row_weights), logits), work) in
            labels.chunks(TILE).zip(weights.chunks(TILE)).zip(logits).zip(work)
        {
            let sums = vectorized(
                #[inline(always)]
                || Tile { labels, row_weights, logits, work }.step(0.0),
            );
            losses.push(if is_finite { sums.loss } else { f32::NAN });
        }
    }
    Ok(Loss { parts: device.tensor(losses, [probes, rows.div_ceil(TILE)]), residuals: device.tensor(residuals, shape) })
}
