//! A trainer's inputs as the solvers read them: centred and scaled by the weighted training rows.

use std::ops::Range;
use std::sync::Arc;

#[cfg(feature = "gpu")]
use kernels::gpu::{DeviceMatrix, Encoding, Gpu, Standardizer, Stored};
use kernels::standardize::{add_moments, scale};
use kernels::{Matrix, Rows};
use rayon::prelude::*;

use super::Inputs;
use crate::input::target::RowWeights;
use crate::{Source, Tokens, TrainError};

/// Rows that a thread takes at a time. It is fixed, so sums have one order.
const BLOCK: usize = 256;
/// Beyond this, sums of squares of scaled values could overflow an `f32`.
const LARGEST_SCALED: f64 = 1e15;
/// Beyond this, a weight for raw features could.
const LARGEST_FACTOR: f64 = 1e30;

pub(super) struct Standardized<'a> {
    inputs: &'a Inputs<'a>,
    pub mean: Arc<[f64]>,
    /// One over each feature's deviation, or 1 without standardising. A feature that is constant to rounding has 0.
    pub factor: Vec<f64>,
    total_variance: f64,
    /// If its rows are tokens, those of each sequence.
    pub spans: Option<&'a [Range<usize>]>,
    #[cfg(feature = "gpu")]
    on_gpu: Option<(Stored, Standardizer)>,
}

/// Over some rows: the total weight, and each feature's weighted sum and sum of squares about the origin.
fn moments(inputs: &Inputs, rows: &[usize], weights: RowWeights, origin: &[f64]) -> (f64, [Vec<f64>; 2]) {
    let ([mut values, mut sums, mut squares], mut total) = ([(); 3].map(|()| vec![0.0; origin.len()]), 0.0);
    for &row in rows {
        let weight = f64::from(weights.of(row));
        inputs.read_row(row, &mut values);
        add_moments([&mut sums, &mut squares], &values, origin, weight);
        total += weight;
    }
    (total, [sums, squares])
}

impl<'a> Standardized<'a> {
    /// Refuses values that are not finite. `layer` is the inputs' number, for that message.
    pub fn new(
        layer: usize,
        inputs: &'a Inputs,
        train: &[usize],
        weights: RowWeights,
        standardize: bool,
    ) -> Result<Self, TrainError> {
        // Sums are taken about the first row, so that a large mean does not swamp a small spread.
        let mut origin = vec![0.0; inputs.width()];
        inputs.read_row(train[0], &mut origin);
        let blocks: Vec<_> = match &inputs.entries {
            Some(entries) => vec![entries.moments(train, weights, &origin)],
            None => train.par_chunks(BLOCK).map(|rows| moments(inputs, rows, weights, &origin)).collect(),
        };
        let total: f64 = blocks.iter().map(|(total, _)| total).sum();

        let (mut mean, mut factor, mut total_variance) = (Vec::new(), Vec::new(), 0.0);
        let lightest = train.iter().map(|&row| f64::from(weights.of(row))).fold(f64::INFINITY, f64::min);
        // The sums of squares bound every training row's values. If there are no other rows, that spares a pass.
        let mut is_bounded = train.len() == inputs.rows();
        for (feature, origin) in origin.iter().enumerate() {
            let [offset, square] =
                [0, 1].map(|power| blocks.iter().map(|(_, sums)| sums[power][feature]).sum::<f64>() / total);
            let deviation = (square - offset * offset).max(0.0).sqrt();
            let is_constant = deviation <= 16.0 * f64::EPSILON * (origin + offset).abs();
            let own = if is_constant {
                0.0
            } else if standardize {
                deviation.recip()
            } else {
                1.0
            };
            is_bounded &= 2.0 * (square * total / lightest).sqrt() * own < LARGEST_SCALED && own < LARGEST_FACTOR;
            total_variance += (deviation * own).powi(2);
            mean.push(origin + offset);
            factor.push(own);
        }
        let source = Self {
            inputs,
            mean: mean.into(),
            factor,
            total_variance,
            spans: None,
            #[cfg(feature = "gpu")]
            on_gpu: None,
        };
        if !is_bounded {
            source.check(layer)?;
        }
        Ok(source)
    }

    fn check(&self, layer: usize) -> Result<(), TrainError> {
        let first_where = |is_wrong: &(dyn Fn(usize, f64) -> bool + Sync)| {
            if let Some(entries) = &self.inputs.entries {
                return entries.first_where(is_wrong);
            }
            let in_row = |values: &mut Vec<f64>, row: usize| {
                self.inputs.read_row(row, values);
                let feature = values.iter().enumerate().position(|(feature, &value)| is_wrong(feature, value))?;
                Some((row, feature, values[feature]))
            };
            (0..self.inputs.rows())
                .into_par_iter()
                .map_init(|| vec![0.0; self.width()], in_row)
                .flatten()
                .min_by_key(|found| found.0)
        };
        let is_tame = |feature: usize, value: f64| {
            ((value - self.mean[feature]) * self.factor[feature]).abs() < LARGEST_SCALED
                && self.factor[feature] < LARGEST_FACTOR
        };
        let Some(extreme) = first_where(&|feature, value| !is_tame(feature, value)) else { return Ok(()) };
        // One NaN spoils its whole feature's scaling, so it is looked for apart.
        let (row, feature, value) = first_where(&|_, value| !value.is_finite()).unwrap_or(extreme);
        let fault =
            if value.is_finite() { "which is too extreme to fit in f32" } else { "and every value must be finite" };
        let cause = format!("layer {layer} has {value} in row {row}, feature {feature} (counting from 0), {fault}");
        Err(TrainError::Invalid { argument: "inputs", cause })
    }

    fn read_row(&self, row: usize, values: &mut [f64], out: &mut [f32]) {
        self.inputs.read_row(row, values);
        scale(values, &self.mean, &self.factor, out);
    }

    /// The same, kept on `device` if that is a GPU with room for it.
    #[cfg(feature = "gpu")]
    pub fn resident(self, device: &kernels::Device) -> Result<Self, TrainError> {
        let (Some(gpu), shape @ [rows, width]) = (device.gpu(), [self.inputs.rows(), self.width()]) else {
            return Ok(self);
        };
        let on_gpu = match self.inputs.tensor.clone().filter(|tensor| tensor.device() == *device.burn()) {
            Some(tensor) => (gpu.borrow(tensor)?, gpu.standardizer(&self.mean, &self.factor)?),
            None if gpu.can_keep(size_of::<f32>() * rows * width) => {
                let fill =
                    |row, bytes: &mut [u8]| self.read_row(row, &mut vec![0.0; width], bytemuck::cast_slice_mut(bytes));
                (gpu.store(shape, Encoding::F32, fill)?, gpu.standardizer(&vec![0.0; width], &vec![1.0; width])?)
            }
            None => return Ok(self),
        };
        Ok(Self { on_gpu: Some(on_gpu), ..self })
    }
}

impl Source for Standardized<'_> {
    fn width(&self) -> usize {
        self.inputs.width()
    }

    fn total_variance(&self) -> f64 {
        self.total_variance
    }

    fn tokens(&self) -> Option<Tokens<'_>> {
        Some(Tokens { source: self, spans: self.spans })
    }

    fn is_sparse(&self) -> bool {
        self.inputs.entries.is_some()
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        if let Some(entries) = &self.inputs.entries {
            return Ok(Rows::Sparse(entries.scaled(rows, &self.mean, |feature| self.factor[feature])));
        }
        let mut out = Matrix::zeros(rows.len(), self.width());
        let scratch = || vec![0.0; self.width()];
        out.par_rows_mut().zip(rows).for_each_init(scratch, |values, (out, &row)| self.read_row(row, values, out));
        Ok(Rows::Dense(out))
    }

    #[cfg(feature = "gpu")]
    fn write(&self, gpu: &Gpu, rows: &[usize], out: &DeviceMatrix) -> Result<(), TrainError> {
        match &self.on_gpu {
            Some((stored, standardizer)) => Ok(stored.write(rows, standardizer, out)?),
            None => crate::input::source::upload(self, gpu, rows, out),
        }
    }
}
