//! AdamW with a rate for each probe, in one pass over the values.

use crate::{Device, DeviceError};
use cpu_kernels::simd::vectorized;

const FIRST_BETA: f32 = 0.9;
const SECOND_BETA: f32 = 0.999;
const EPSILON: f32 = 1e-8;
/// The moments of a dead unit decay towards subnormal numbers, on which some processors are very slow.
const NEGLIGIBLE: f32 = 1e-30;

/// How one probe learns.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// The learning rate.
    pub step: f32,
    /// Decoupled weight decay.
    pub decay: f32,
    /// The strength of `l2/2 · ‖weights‖²` in the objective.
    pub l2: f32,
}

/// The rates of a stack's probes, which change only when validation is checked.
pub struct Rates {
    rates: Vec<Rate>,
    #[cfg(feature = "gpu")]
    on_gpu: Option<crate::gpu::Buffer>,
}

impl Rates {
    /// One for each probe.
    #[cfg_attr(not(feature = "gpu"), expect(unused_variables, reason = "only a GPU needs a copy"))]
    pub fn new(device: &Device, rates: Vec<Rate>) -> Result<Self, DeviceError> {
        Ok(Self {
            #[cfg(feature = "gpu")]
            on_gpu: match device.gpu() {
                Some(gpu) => {
                    Some(gpu.upload(rates.iter().flat_map(|rate| [rate.step, rate.decay, rate.l2]).collect())?)
                }
                None => None,
            },
            rates,
        })
    }
}

/// What the two moments are divided by at step `count`, from 1, because they start at 0.
fn corrections(count: u32) -> [f32; 2] {
    [FIRST_BETA, SECOND_BETA].map(|beta| 1.0 - beta.powi(count as i32))
}

/// Updates `[values, first moments, second moments]` whose rows are `columns` long and begin with `biases` biases.
pub(super) fn on_cpu(
    state: [&mut [f32]; 3],
    gradient: &[f32],
    rates: &Rates,
    count: u32,
    [columns, biases]: [usize; 2],
) {
    let [values, firsts, seconds] = state;
    let per_probe = values.len() / rates.rates.len();
    let [first_correction, second_correction] = corrections(count);
    let correction = 1.0 / second_correction;
    vectorized(
        #[inline(always)]
        || {
            for start in (0..values.len()).step_by(columns) {
                let Rate { step, decay, l2 } = rates.rates[start / per_probe];
                let keep = 1.0 - step * decay;
                let step = step / first_correction;
                for (span, keep, l2) in [(start..start + biases, 1.0, 0.0), (start + biases..start + columns, keep, l2)]
                {
                    let moments = firsts[span.clone()].iter_mut().zip(&mut seconds[span.clone()]);
                    for ((value, gradient), (first, second)) in
                        values[span.clone()].iter_mut().zip(&gradient[span]).zip(moments)
                    {
                        let gradient = gradient + l2 * *value;
                        let flushed = |moment: f32| if moment.abs() < NEGLIGIBLE { 0.0 } else { moment };
                        *first = flushed(FIRST_BETA * *first + (1.0 - FIRST_BETA) * gradient);
                        *second = flushed(SECOND_BETA * *second + (1.0 - SECOND_BETA) * gradient * gradient);
                        *value = keep * *value - step * *first / ((*second * correction).sqrt() + EPSILON);
                    }
                }
            }
        },
    );
}

#[cfg(feature = "gpu")]
pub(super) mod gpu {
    #![allow(clippy::too_many_arguments, reason = "a kernel takes each buffer as an argument")]

    use burn::tensor::Tensor;
    use cubecl::prelude::*;

    use super::{EPSILON, FIRST_BETA, Rates, SECOND_BETA, corrections};
    use crate::{Device, DeviceError};

    /// The shares of the two moments that the latest gradient has.
    const FIRST_SHARE: f32 = 1.0 - FIRST_BETA;
    const SECOND_SHARE: f32 = 1.0 - SECOND_BETA;

    /// As [`super::on_cpu`], on flat tensors that nothing else shares.
    pub(in crate::network) fn step(
        device: &Device,
        state: [&Tensor<1>; 3],
        gradient: Tensor<1>,
        rates: &Rates,
        count: u32,
        [columns, biases]: [usize; 2],
    ) -> Result<(), DeviceError> {
        let elsewhere = || DeviceError::failed("the rates are on another device");
        let (gpu, factors) = device.gpu().zip(rates.on_gpu.as_ref()).ok_or_else(elsewhere)?;
        let [len] = gradient.dims();
        let gradient = gpu.buffer_of(gradient)?;
        let [values, firsts, seconds] = state.map(|tensor| gpu.buffer_of(tensor.clone()));
        let (workgroups, cube) = gpu.threads(len);
        let [first_correction, second_correction] = corrections(count);
        update::launch(
            gpu.launcher(),
            workgroups,
            cube,
            values?.arg(),
            firsts?.arg(),
            seconds?.arg(),
            gradient.arg(),
            factors.arg(),
            len,
            len / rates.rates.len(),
            columns,
            biases,
            first_correction,
            second_correction,
        );
        Ok(())
    }

    #[cube(launch)]
    fn update(
        values: &mut [f32],
        firsts: &mut [f32],
        seconds: &mut [f32],
        gradients: &[f32],
        rates: &[f32],
        len: usize,
        per_probe: usize,
        columns: usize,
        biases: usize,
        first_correction: f32,
        second_correction: f32,
    ) {
        let at = ABSOLUTE_POS;
        if at < len {
            let rate = at / per_probe * 3;
            let is_weight = at % columns >= biases;
            let step = rates[rate];
            let decay = select(is_weight, rates[rate + 1], 0.0f32);
            let gradient = gradients[at] + select(is_weight, rates[rate + 2], 0.0f32) * values[at];
            let first = firsts[at] * FIRST_BETA + gradient * FIRST_SHARE;
            let second = seconds[at] * SECOND_BETA + gradient * gradient * SECOND_SHARE;
            firsts[at] = first;
            seconds[at] = second;
            let change = step / first_correction * first / (f32::sqrt(second / second_correction) + EPSILON);
            values[at] = (1.0 - step * decay) * values[at] - change;
        }
    }

    #[cfg(test)]
    crate::gpu::metal::test_metal_source!(update::Update);
}
