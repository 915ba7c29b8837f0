//! Each probe's weighted loss on some rows, with its derivative, in one pass.

use burn::tensor::Tensor;

use super::StackArray;
use crate::{Device, DeviceError};
use cpu_kernels::column_blocks;
use cpu_kernels::fused::{TILE, Tile};
use cpu_kernels::simd::vectorized;

/// The loss of `[probes, outputs, rows]` outputs.
pub struct Loss {
    /// `[probes, parts]`: each probe's loss is the sum of its parts.
    pub(super) parts: Tensor<2>,
    /// The derivative of a probe's loss by each of its outputs.
    pub residuals: StackArray,
}

impl Loss {
    /// `[probes, 1]`
    pub fn totals(&self) -> Tensor<2> {
        self.parts.clone().sum_dim(1)
    }
}

/// `Σ weight · ½‖output − wanted‖²` on the CPU. `wanted` is laid out as the outputs are, and `weights` is `[probes, rows]`.
pub fn squared_error(
    device: &Device,
    outputs: StackArray,
    wanted: &[f32],
    weights: &[f32],
) -> Result<Loss, DeviceError> {
    let shape @ [probes, columns, rows] = outputs.dims();
    let mut residuals = outputs.into_values()?;
    let mut losses = Vec::new();
    let of_probe = residuals.chunks_mut(columns * rows).zip(wanted.chunks(columns * rows));
    for ((outputs, wanted), weights) in of_probe.zip(weights.chunks(rows)) {
        let mut loss = 0.0;
        for ((value, wanted), weight) in outputs.iter_mut().zip(wanted).zip(weights.iter().cycle()) {
            let error = *value - wanted;
            *value = error * weight;
            loss += f64::from(0.5 * error * *value);
        }
        losses.push(loss as f32);
    }
    Ok(Loss { parts: device.tensor(losses, [probes, 1]), residuals: StackArray::Host(residuals, shape) })
}

/// `Σ weight · cross-entropy` on the CPU, for `[probes, rows]` labels and weights.
pub fn cross_entropy(
    device: &Device,
    logits: StackArray,
    labels: &[u32],
    weights: &[f32],
) -> Result<Loss, DeviceError> {
    let shape @ [probes, outputs, rows] = logits.dims();
    let mut logits = logits.into_values()?;
    let mut residuals = vec![0.0; logits.len()];
    let mut losses = Vec::new();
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
    Ok(Loss {
        parts: device.tensor(losses, [probes, rows.div_ceil(TILE)]),
        residuals: StackArray::Host(residuals, shape),
    })
}
