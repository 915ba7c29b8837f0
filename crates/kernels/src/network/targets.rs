//! The labels of a stack of networks on a GPU, and the loss of a minibatch against them in one launch.

#![allow(clippy::too_many_arguments, reason = "a kernel takes each buffer as an argument")]

use burn::tensor::Tensor;
use cubecl::prelude::*;

use super::{Loss, Places};
use crate::DeviceError;
use crate::gpu::{Buffer, Gpu};

/// Label sets on all of a job's rows. The probes of a stack take them in turn, and begin again for each layer.
pub struct Targets {
    gpu: Gpu,
    labels: Buffer,
    weights: Buffer,
    rows: usize,
    is_squared: bool,
}

impl Targets {
    /// `weights` is `[sets, rows]`. So are `labels` of classes; for the squared error they are `[sets, outputs, rows]`.
    pub fn new(
        gpu: Gpu,
        labels: Vec<f32>,
        weights: Vec<f32>,
        rows: usize,
        is_squared: bool,
    ) -> Result<Self, DeviceError> {
        Ok(Self { labels: gpu.upload(labels)?, weights: gpu.upload(weights)?, gpu, rows, is_squared })
    }

    /// The weighted loss of `[probes, outputs, rows]` outputs for the rows at `places`.
    pub fn loss(&self, outputs: Tensor<3>, places: &Places) -> Result<Loss, DeviceError> {
        let gpu = &self.gpu;
        let shape @ [probes, width, rows] = outputs.dims();
        let outputs = gpu.buffer_of(outputs.flatten(0, 2))?;
        let residuals = gpu.unwritten(probes * width * rows)?;
        let losses = gpu.unwritten(probes * rows)?;
        let (count, cube) = gpu.threads(probes * rows);
        row_losses::launch(
            gpu.launcher(),
            count,
            cube,
            outputs.arg(),
            self.labels.arg(),
            self.weights.arg(),
            places.on_gpu()?.arg(),
            residuals.arg(),
            losses.arg(),
            SizesLaunch::new(probes, width, rows, places.range.start, self.weights.len() / self.rows, self.rows),
            self.is_squared,
        );
        let parts = gpu.tensor_of(losses).reshape([probes, rows]);
        Ok(Loss { parts, residuals: gpu.tensor_of(residuals).reshape(shape).into() })
    }
}

#[derive(CubeLaunch, CubeType)]
struct Sizes {
    probes: usize,
    outputs: usize,
    rows: usize,
    first_place: usize,
    sets: usize,
    all_rows: usize,
}

/// A thread takes one row of one probe. A lone logit stands against 0 for the first class.
#[cube(launch)]
fn row_losses(
    values: &[f32],
    labels: &[f32],
    weights: &[f32],
    places: &[u32],
    residuals: &mut [f32],
    losses: &mut [f32],
    sizes: &Sizes,
    #[comptime] is_squared: bool,
) {
    let outputs = sizes.outputs;
    let rows = sizes.rows;
    if ABSOLUTE_POS < sizes.probes * rows {
        let first = ABSOLUTE_POS / rows * outputs * rows + ABSOLUTE_POS % rows;
        let set = ABSOLUTE_POS / rows % sizes.sets;
        let row = places[sizes.first_place + ABSOLUTE_POS % rows] as usize;
        let weight = weights[set * sizes.all_rows + row];
        let mut loss = 0.0f32;
        if is_squared {
            for output in 0..outputs {
                let error = values[first + output * rows] - labels[(set * outputs + output) * sizes.all_rows + row];
                residuals[first + output * rows] = weight * error;
                loss += error * error * 0.5;
            }
        } else {
            let unlisted = select(outputs == 1, 1usize, 0usize);
            let mut top = select(outputs == 1, 0.0f32, values[first]);
            for output in 0..outputs {
                top = f32::max(top, values[first + output * rows]);
            }
            let mut total = select(outputs == 1, f32::exp(-top), 0.0f32);
            for output in 0..outputs {
                total += f32::exp(values[first + output * rows] - top);
            }
            let mut of_label = 0.0f32;
            for output in 0..outputs {
                let logit = values[first + output * rows];
                let is_label = labels[set * sizes.all_rows + row] as usize == output + unlisted;
                of_label = select(is_label, logit, of_label);
                residuals[first + output * rows] =
                    weight * (f32::exp(logit - top) / total - select(is_label, 1.0f32, 0.0f32));
            }
            loss = top - of_label + f32::ln(total);
        }
        losses[ABSOLUTE_POS] = weight * loss;
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(row_losses::RowLosses);
