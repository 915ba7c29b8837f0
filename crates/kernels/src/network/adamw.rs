//! AdamW with a rate for each probe, in one pass over the values.

use burn::tensor::Tensor;
use cubecl::prelude::*;

use crate::cpu::simd::vectorized;
use crate::gpu::buffer::Buffer;
use crate::{Device, DeviceError};

const FIRST_BETA: f32 = 0.9;
const SECOND_BETA: f32 = 0.999;
const EPSILON: f32 = 1e-8;
/// The moments of a dead unit decay towards subnormal numbers, on which some processors are very slow.
const NEGLIGIBLE: f32 = 1e-30;

/// For each probe: the corrected step, the correction of the second moment, what decay keeps, and the penalty.
const FACTORS: usize = 4;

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

/// The rates of a stack's probes at one step.
pub struct Rates {
    factors: Vec<f32>,
    on_gpu: Option<Buffer>,
}

impl Rates {
    /// Steps count from 1.
    pub fn new(device: &Device, rates: impl Iterator<Item = Rate>, count: u32) -> Result<Self, DeviceError> {
        let [first, second] = [FIRST_BETA, SECOND_BETA].map(|beta| 1.0 - beta.powi(count as i32));
        let factors: Vec<f32> =
            rates.flat_map(|rate| [rate.step / first, 1.0 / second, 1.0 - rate.step * rate.decay, rate.l2]).collect();
        let upload = |_| Buffer::of(device.tensor(factors.clone(), [factors.len()]));
        Ok(Self { on_gpu: device.binding_limit.map(upload).transpose()?, factors })
    }
}

/// Updates `[values, first moments, second moments]` whose rows are `columns` long and begin with `biases` biases.
pub(super) fn on_cpu(state: [&mut [f32]; 3], gradient: &[f32], rates: &Rates, [columns, biases]: [usize; 2]) {
    let [values, firsts, seconds] = state;
    let per_probe = values.len() / (rates.factors.len() / FACTORS);
    vectorized(
        #[inline(always)]
        || {
            for start in (0..values.len()).step_by(columns) {
                let [step, correction, keep, l2] = rates.factors.as_chunks::<FACTORS>().0[start / per_probe];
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

/// As [`on_cpu`], on flat tensors that nothing else shares.
pub(super) fn on_gpu(
    state: [&Tensor<1>; 3],
    gradient: Tensor<1>,
    rates: &Rates,
    [columns, biases]: [usize; 2],
) -> Result<(), DeviceError> {
    let ([len], gradient) = (gradient.dims(), Buffer::of(gradient)?);
    let [values, firsts, seconds] = state.map(|tensor| Buffer::of(tensor.clone()));
    let factors = rates.on_gpu.as_ref().ok_or_else(|| DeviceError::failed("the rates are on another device"))?;
    let (count, cube) = gradient.threads(len);
    update::launch(
        gradient.client(),
        count,
        cube,
        values?.arg(),
        firsts?.arg(),
        seconds?.arg(),
        gradient.arg(),
        factors.arg(),
        len,
        len / (rates.factors.len() / FACTORS),
        columns,
        biases,
    );
    Ok(())
}

#[cube(launch)]
#[allow(clippy::too_many_arguments, reason = "a kernel takes each buffer as an argument")]
fn update(
    values: &mut [f32],
    firsts: &mut [f32],
    seconds: &mut [f32],
    gradients: &[f32],
    factors: &[f32],
    len: usize,
    per_probe: usize,
    columns: usize,
    biases: usize,
) {
    let at = ABSOLUTE_POS;
    if at < len {
        let own = at / per_probe * FACTORS;
        let is_weight = at % columns >= biases;
        let gradient = gradients[at] + select(is_weight, factors[own + 3], 0.0f32) * values[at];
        let first = (firsts[at] - gradient) * FIRST_BETA + gradient;
        let second = (seconds[at] - gradient * gradient) * SECOND_BETA + gradient * gradient;
        firsts[at] = first;
        seconds[at] = second;
        let change = factors[own] * first / (f32::sqrt(second * factors[own + 1]) + EPSILON);
        values[at] = select(is_weight, factors[own + 2], 1.0f32) * values[at] - change;
    }
}
