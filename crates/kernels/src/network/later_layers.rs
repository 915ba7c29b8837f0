//! A stack's layers after the first, forward and backward, on the CPU.
//!
//! Burn's CPU backends multiply in an order that depends on the processor, and allocate for every operation.

use cpu_kernels::product::multiply;
use cpu_kernels::simd::vectorized;

use super::StackArray;
use crate::{DeviceError, Matrix, Packed};

/// What stands between two layers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    /// Nothing, as in a low-rank probe.
    Identity,
    /// ReLU, and in training any dropout.
    Relu,
    /// The first half of the units times the second.
    Products,
}

/// One layer of every probe.
#[derive(Clone, Copy)]
pub struct StackedLayer<'a> {
    /// `[probes, outputs, inputs]`
    pub weight: &'a [f32],
    /// `[probes, outputs]`
    pub bias: &'a [f32],
}

/// Which hidden units a training step goes without.
#[derive(Clone, Copy)]
pub struct Dropout<'a> {
    /// Each probe's share of them.
    pub shares: &'a [f32],
    /// Given the depth, from 1, and a length, draws the `[units, rows]` uniform numbers that all probes share.
    pub noise: &'a dyn Fn(u32, usize) -> Vec<f32>,
}

impl Dropout<'_> {
    fn apply(self, values: &mut [f32], scales: &[f32], depth: u32) {
        let noise = (self.noise)(depth, values.len() / scales.len());
        for ((values, &share), &scale) in values.chunks_mut(noise.len()).zip(self.shares).zip(scales) {
            values
                .iter_mut()
                .zip(&noise)
                .for_each(|(value, &noise)| *value *= if noise >= share { scale } else { 0.0 });
        }
    }
}

/// The later layers of some probes.
pub struct LaterLayers<'a> {
    /// At least one.
    pub layers: Vec<StackedLayer<'a>>,
    /// It comes before each of them.
    pub activation: Activation,
    /// How many probes there are.
    pub probes: usize,
}

/// What the backward pass needs of the forward one.
pub struct Trace {
    /// The `[probes, inputs, rows]` input of each layer.
    inputs: Vec<Vec<f32>>,
    /// The first layer's outputs, if they were multiplied together.
    factors: Vec<f32>,
    /// What dropout multiplied each probe's remaining units by.
    scales: Vec<f32>,
}

impl LaterLayers<'_> {
    /// `[probes, outputs, rows]`, from the first layer's outputs. Those are each probe's own, or one set for all.
    pub fn forward(&self, first: StackArray, dropout: Option<Dropout>) -> Result<(StackArray, Trace), DeviceError> {
        let [mut owners, _, rows] = first.dims();
        let scales =
            (0..self.probes).map(|probe| dropout.map_or(1.0, |dropout| 1.0 / (1.0 - dropout.shares[probe]))).collect();
        let mut values = first.into_values()?;
        let mut trace = Trace { inputs: Vec::new(), factors: Vec::new(), scales };
        for (depth, layer) in (1..).zip(&self.layers) {
            let each = values.len() / owners;
            match self.activation {
                Activation::Identity => {}
                Activation::Relu => {
                    // A comparison, unlike `max`, keeps NaN.
                    vectorized(|| values.iter_mut().for_each(|value| *value = if *value < 0.0 { 0.0 } else { *value }));
                    dropout.iter().for_each(|dropout| dropout.apply(&mut values, &trace.scales, depth));
                }
                Activation::Products => {
                    trace.factors = std::mem::take(&mut values);
                    for (left, right) in trace.factors.chunks(each).map(|factors| factors.split_at(each / 2)) {
                        values.extend(left.iter().zip(right).map(|(a, b)| a * b));
                    }
                }
            }
            let mut outputs = batched_product(layer.weight, &values, owners, rows);
            for (row, bias) in outputs.chunks_mut(rows).zip(layer.bias) {
                row.iter_mut().for_each(|output| *output += bias);
            }
            trace.inputs.push(std::mem::replace(&mut values, outputs));
            owners = self.probes;
        }
        let shape = [self.probes, values.len() / self.probes / rows, rows];
        Ok((StackArray::Host(values, shape), trace))
    }

    /// From the gradient for the outputs, that for the first layer's outputs and those for each layer's weights and biases.
    pub fn backward(
        &self,
        Trace { inputs, factors, scales }: Trace,
        gradient: StackArray,
    ) -> Result<(StackArray, Vec<[StackArray; 2]>), DeviceError> {
        let [probes, _, rows] = gradient.dims();
        let mut gradient = gradient.into_values()?;
        let mut of_layers = Vec::new();
        for (layer, inputs) in self.layers.iter().zip(inputs).rev() {
            let [outputs, units] = [layer.bias.len() / probes, inputs.len() / probes / rows];
            let mut of_weights = Vec::new();
            let mut transposed = Vec::new();
            for (probe, weight) in layer.weight.chunks(outputs * units).enumerate() {
                let residuals: Vec<&[f32]> = gradient.chunks(rows).skip(probe * outputs).take(outputs).collect();
                // There are fewer outputs than units, so those are the side to pack.
                let hidden = inputs.chunks(rows).skip(probe * units);
                let mut flipped = Matrix::zeros(units, outputs);
                multiply(hidden.take(units).collect(), &Packed::from_columns(&residuals), flipped.rows_mut().collect());
                of_weights.extend(flipped.transposed().values());
                transposed.extend(Matrix::new(outputs, units, weight.to_vec()).transposed().values());
            }
            let of_biases = gradient.chunks(rows).map(|row| row.iter().sum()).collect();
            of_layers.push([
                StackArray::Host(of_weights, [probes, outputs, units]),
                StackArray::Host(of_biases, [probes, outputs, 1]),
            ]);
            gradient = batched_product(&transposed, &gradient, probes, rows);
            match self.activation {
                Activation::Identity => {}
                Activation::Relu => gate(&mut gradient, &inputs, &scales),
                Activation::Products => gradient = through_products(&gradient, &factors, units * rows),
            }
        }
        of_layers.reverse();
        let shape = [probes, gradient.len() / probes / rows, rows];
        Ok((StackArray::Host(gradient, shape), of_layers))
    }
}

/// A unit that was negative, or was dropped, passes no gradient on.
fn gate(gradient: &mut [f32], hidden: &[f32], scales: &[f32]) {
    let each = hidden.len() / scales.len();
    for ((gradient, hidden), &scale) in gradient.chunks_mut(each).zip(hidden.chunks(each)).zip(scales) {
        let pairs = gradient.iter_mut().zip(hidden);
        vectorized(|| pairs.for_each(|(value, &unit)| *value *= if unit > 0.0 { scale } else { 0.0 }));
    }
}

/// Each factor's gradient is that of its product times the other factor. A probe has `each` products.
fn through_products(gradient: &[f32], factors: &[f32], each: usize) -> Vec<f32> {
    let mut of_factors = Vec::with_capacity(factors.len());
    for (gradient, factors) in gradient.chunks(each).zip(factors.chunks(2 * each)) {
        for other in [&factors[each..], &factors[..each]] {
            of_factors.extend(gradient.iter().zip(other).map(|(a, b)| a * b));
        }
    }
    of_factors
}

/// `[count, height, depth]` times `[count, depth, width]`
pub(super) fn batched_product(left: &[f32], right: &[f32], count: usize, width: usize) -> Vec<f32> {
    let depth = right.len() / count / width;
    let mut out = vec![0.0; left.len() / depth * width];
    let lefts = left.chunks(left.len() / count);
    let each = out.len() / count;
    for ((left, right), out) in lefts.zip(right.chunks(depth * width)).zip(out.chunks_mut(each)) {
        let right = Packed::from_rows(&right.chunks(width).collect::<Vec<_>>());
        multiply(left.chunks(depth).collect(), &right, out.chunks_mut(width).collect());
    }
    out
}
