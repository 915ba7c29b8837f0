//! Standardising a layer by its training rows.

use rayon::prelude::*;

use crate::{InputError, Layer};

/// Rows that a thread takes at a time. It is fixed, so sums have one order.
const BLOCK: usize = 256;
/// Beyond this, sums of squares of scaled values could overflow an `f32`.
const LARGEST_SCALED: f64 = 1e15;

/// Each feature's `(value − mean) / scale`.
#[derive(Clone, Debug)]
pub struct Scaling {
    /// The mean of the training rows.
    pub mean: Vec<f64>,
    /// Their population deviation; 1 for a constant feature, or without standardising.
    pub scale: Vec<f64>,
    /// `1 / scale`, but 0 for a feature that is constant to rounding.
    pub factor: Vec<f64>,
    /// The sum of the scaled features' variances over the training rows.
    pub total_variance: f64,
    /// The most deviations that the mean of a feature that varies lies from 0.
    pub farthest: f64,
}

impl Scaling {
    /// Measures `rows`, of which there is at least one.
    ///
    /// Without `standardize`, features are still centred: the intercept is unpenalised, so that changes no fit.
    pub fn fit(layer: &Layer, rows: &[usize], standardize: bool) -> Result<Self, InputError> {
        // Sums are taken about the first row, so that a large mean does not swamp a small spread.
        let mut origin = vec![0.0; layer.width()];
        layer.read_row(rows[0], &mut origin);
        let blocks: Vec<_> = match layer.is_sparse() {
            true => vec![sparse_moments(layer, rows, &origin)],
            false => rows.par_chunks(BLOCK).map(|rows| moments(layer, rows, &origin)).collect(),
        };

        let mean = |power: usize, feature: usize| {
            blocks.iter().map(|sums| sums[power][feature]).sum::<f64>() / rows.len() as f64
        };
        Self::of_moments(layer, &origin, |feature| [mean(0, feature), mean(1, feature)], standardize)
    }

    /// From each feature's mean and mean square about `origin`, which `moments(feature)` gives.
    pub fn of_moments(
        layer: &Layer,
        origin: &[f64],
        moments: impl Fn(usize) -> [f64; 2],
        standardize: bool,
    ) -> Result<Self, InputError> {
        let mut scaling = Self::none(0);
        for (feature, origin) in origin.iter().enumerate() {
            let [offset, square] = moments(feature);
            let (mean, deviation) = (origin + offset, (square - offset * offset).max(0.0).sqrt());
            let is_constant = deviation <= layer.epsilon * mean.abs();
            let scale = if standardize && !is_constant { deviation } else { 1.0 };
            if !(square.is_finite() && (mean as f32).is_finite() && (1e-30..1e30).contains(&scale)) {
                return Err(layer.too_extreme(feature));
            }
            scaling.farthest = scaling.farthest.max(if is_constant { 0.0 } else { mean.abs() / deviation });
            scaling.mean.push(mean);
            scaling.scale.push(scale);
            scaling.factor.push(if is_constant { 0.0 } else { 1.0 / scale });
            scaling.total_variance += (deviation * scaling.factor[feature]).powi(2);
        }
        Ok(scaling)
    }

    /// The same, with all features shrunk alike until their variances add up to 1.
    pub fn with_unit_variance(mut self) -> Self {
        let spread = if self.total_variance > 0.0 { self.total_variance.sqrt() } else { 1.0 };
        self.scale
            .iter_mut()
            .zip(&mut self.factor)
            .for_each(|(scale, factor)| (*scale, *factor) = (*scale * spread, *factor / spread));
        Self { total_variance: self.total_variance / (spread * spread), ..self }
    }

    /// Leaves `width` features as they are.
    pub fn none(width: usize) -> Self {
        Self {
            mean: vec![0.0; width],
            scale: vec![1.0; width],
            factor: vec![1.0; width],
            total_variance: 0.0,
            farthest: 0.0,
        }
    }

    /// The scaled `rows` of `layer`, row after row.
    pub fn apply(&self, layer: &Layer, rows: &[usize]) -> Result<Vec<f32>, InputError> {
        let width = layer.width();
        let mut scaled = vec![0.0; rows.len() * width];
        let blocks = scaled.par_chunks_mut(BLOCK * width).zip(rows.par_chunks(BLOCK));
        let extremes = blocks.filter_map(|(out, rows)| {
            let mut values = vec![0.0; width];
            for (out, &row) in out.chunks_exact_mut(width).zip(rows) {
                layer.read_row(row, &mut values);
                for ((out, value), (mean, factor)) in
                    out.iter_mut().zip(&values).zip(self.mean.iter().zip(&self.factor))
                {
                    *out = ((value - mean) * factor) as f32;
                }
            }
            let is_tame = |value: &f32| value.abs() < LARGEST_SCALED as f32;
            let all_tame = out.iter().fold(true, |so_far, value| so_far & is_tame(value));
            if all_tame { None } else { out.iter().position(|value| !is_tame(value)).map(|at| at % width) }
        });
        match extremes.min() {
            Some(feature) => Err(layer.too_extreme(feature)),
            None => Ok(scaled),
        }
    }

    /// The entries of `rows` of a sparse layer, scaled but not centred.
    pub fn entries(&self, layer: &Layer, rows: &[usize]) -> Result<Vec<Vec<(u32, f32)>>, InputError> {
        let scaled = |(feature, value): (u32, f64)| match value * self.factor[feature as usize] {
            0.0 => None,
            value if value.abs() < LARGEST_SCALED => Some(Ok((feature, value as f32))),
            _ => Some(Err(layer.too_extreme(feature as usize))),
        };
        let rows: Vec<Result<Vec<_>, _>> =
            rows.par_iter().map(|&row| layer.entries(row).into_iter().filter_map(scaled).collect()).collect();
        rows.into_iter().collect()
    }

    /// What those entries exceed the scaled values by.
    pub fn centres(&self) -> Vec<f32> {
        self.mean.iter().zip(&self.factor).map(|(mean, factor)| (mean * factor) as f32).collect()
    }

    /// The weights and bias that give on raw activations what these give on scaled ones.
    pub fn unscale(&self, weights: &[f32], bias: f32) -> (Vec<f32>, f32) {
        let raw: Vec<f32> =
            weights.iter().zip(&self.factor).map(|(&w, factor)| (f64::from(w) * factor) as f32).collect();
        let shift: f64 = raw.iter().zip(&self.mean).map(|(&weight, mean)| f64::from(weight) * mean).sum();
        (raw, (f64::from(bias) - shift) as f32)
    }
}

/// As [`moments`], in one pass over the entries.
fn sparse_moments(layer: &Layer, rows: &[usize], origin: &[f64]) -> [Vec<f64>; 2] {
    let ([mut sums, mut squares], mut absent) =
        ([(); 2].map(|()| vec![0.0; origin.len()]), vec![rows.len(); origin.len()]);
    for (feature, value) in rows.iter().flat_map(|&row| layer.entries(row)) {
        let (feature, offset) = (feature as usize, value - origin[feature as usize]);
        sums[feature] += offset;
        squares[feature] += offset * offset;
        absent[feature] -= 1;
    }
    for (feature, (origin, absent)) in origin.iter().zip(absent).enumerate() {
        sums[feature] -= absent as f64 * origin;
        squares[feature] += absent as f64 * origin * origin;
    }
    [sums, squares]
}

/// Each feature's sum and sum of squares about `origin`.
fn moments(layer: &Layer, rows: &[usize], origin: &[f64]) -> [Vec<f64>; 2] {
    let [mut values, mut sums, mut squares] = [(); 3].map(|()| vec![0.0; origin.len()]);
    for &row in rows {
        layer.read_row(row, &mut values);
        for ((sum, square), (value, origin)) in sums.iter_mut().zip(&mut squares).zip(values.iter().zip(origin)) {
            *sum += value - origin;
            *square += (value - origin) * (value - origin);
        }
    }
    [sums, squares]
}
