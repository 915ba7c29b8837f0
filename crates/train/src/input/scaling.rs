//! Standardising a layer by its training rows, for studies and for the trainer alike.

use std::ops::Range;

use kernels::standardize::{add_moments, scale};
use rayon::prelude::*;

use crate::input::raw_rows::RawRows;
use crate::input::target::RowWeights;
use crate::input::unit_rows::UnitRows;

/// Rows that a thread takes at a time. It is fixed, so sums have one order.
const BLOCK: usize = 256;
/// Beyond this, sums of squares of scaled values could overflow an `f32`.
const LARGEST_SCALED: f64 = 1e15;
/// An `f32` could not hold the weight of a feature whose scale is outside of these.
const SCALES: Range<f64> = 1e-30..1e30;
/// A feature whose deviation is below this share of the layer's is dead.
const NEGLIGIBLE_SHARE: f64 = 1e-12;

/// Each feature's `(value − mean) / scale`.
#[derive(Clone, Debug)]
pub struct Scaling {
    /// The mean of the training rows.
    pub mean: Vec<f64>,
    /// Each feature's scale is its population deviation. It is 1 for a constant feature, or without standardising.
    pub scale: Vec<f64>,
    /// `1 / scale`, but 0 for a feature that is constant to rounding, or whose deviation is negligible beside the layer's.
    pub factor: Vec<f64>,
    /// The sum of the scaled features' variances over the training rows.
    pub total_variance: f64,
    /// The most deviations that the mean of a feature that varies lies from 0.
    pub farthest: f64,
    /// Whether each row is first divided by its length. All of the above is then of such rows.
    pub is_unit: bool,
}

impl Scaling {
    /// Measures `rows`, of which there is at least one.
    ///
    /// Without `standardize`, features are still centred: the intercept is unpenalised, so that changes no fit.
    pub fn fit<R: RawRows>(layer: &R, rows: &[usize], standardize: bool) -> Result<Self, R::Error> {
        Self::fit_weighted(layer, rows, RowWeights(None), standardize)
    }

    /// Measures `rows` at length 1, for a scaling that gives every row that length and then only centres it.
    pub fn fit_unit<R: RawRows>(layer: &R, rows: &[usize]) -> Result<Self, R::Error> {
        Ok(Self { is_unit: true, ..Self::fit(&UnitRows(layer), rows, false)? })
    }

    /// The same scaling about the mean of other `rows`.
    pub fn recentred<R: RawRows>(&self, layer: &R, rows: &[usize]) -> Result<Self, R::Error> {
        let measured = if self.is_unit { Self::fit_unit(layer, rows) } else { Self::fit(layer, rows, false) };
        Ok(Self { mean: measured?.mean, ..self.clone() })
    }

    /// Fits a scaling in which a row of weight 2 counts as two rows.
    pub(crate) fn fit_weighted<R: RawRows>(
        layer: &R,
        rows: &[usize],
        weights: RowWeights,
        standardize: bool,
    ) -> Result<Self, R::Error> {
        // Sums are taken about the first row, so that a large mean does not swamp a small spread.
        let mut origin = vec![0.0; layer.width()];
        layer.read_row(rows[0], &mut origin);
        let total: f64 = rows.iter().map(|&row| f64::from(weights.of(row))).sum();
        let blocks: Vec<_> = match layer.is_sparse() {
            true => vec![sparse_moments(layer, rows, weights, &origin)],
            false => rows.par_chunks(BLOCK).map(|rows| moments(layer, rows, weights, &origin)).collect(),
        };
        let mean = |power: usize, feature: usize| blocks.iter().map(|sums| sums[power][feature]).sum::<f64>() / total;
        Self::of_moments(layer, &origin, |feature| [mean(0, feature), mean(1, feature)], standardize)
    }

    /// Makes a scaling from each feature's mean and mean square about `origin`, which `moments(feature)` gives.
    pub fn of_moments<R: RawRows>(
        layer: &R,
        origin: &[f64],
        moments: impl Fn(usize) -> [f64; 2],
        standardize: bool,
    ) -> Result<Self, R::Error> {
        let mut means = Vec::new();
        let mut deviations = Vec::new();
        for (feature, origin) in origin.iter().enumerate() {
            let [offset, square] = moments(feature);
            let mean = origin + offset;
            if !(square.is_finite() && (mean as f32).is_finite()) {
                return Err(layer.too_extreme(feature));
            }
            let deviation = (square - offset * offset).max(0.0).sqrt();
            means.push(mean);
            deviations.push(if deviation > layer.epsilon() * mean.abs() { deviation } else { 0.0 });
        }

        let negligible = negligible_deviation(&deviations);
        let mut scaling = Self::centring(Vec::new());
        for (feature, (mean, deviation)) in means.into_iter().zip(deviations).enumerate() {
            let is_constant = deviation <= negligible;
            let scale = if standardize && !is_constant { deviation } else { 1.0 };
            if !SCALES.contains(&scale) {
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

    /// Shrinks all features alike until their variances add up to 1.
    pub fn with_unit_variance(mut self) -> Self {
        let spread = if self.total_variance > 0.0 { self.total_variance.sqrt() } else { 1.0 };
        self.scale
            .iter_mut()
            .zip(&mut self.factor)
            .for_each(|(scale, factor)| (*scale, *factor) = (*scale * spread, *factor / spread));
        Self { total_variance: self.total_variance / (spread * spread), ..self }
    }

    /// Makes a scaling that only subtracts `mean`.
    pub fn centring(mean: Vec<f64>) -> Self {
        let ones = vec![1.0; mean.len()];
        Self { mean, scale: ones.clone(), factor: ones, total_variance: 0.0, farthest: 0.0, is_unit: false }
    }

    /// The scaled `rows` of `layer`, row after row.
    pub fn apply<R: RawRows>(&self, layer: &R, rows: &[usize]) -> Result<Vec<f32>, R::Error> {
        if !self.is_unit {
            return self.scale_rows(layer, rows);
        }
        let layer = UnitRows(layer);
        self.scale_rows(&layer, rows).map_err(|extreme| layer.require_lengths(rows).err().unwrap_or(extreme))
    }

    fn scale_rows<R: RawRows>(&self, layer: &R, rows: &[usize]) -> Result<Vec<f32>, R::Error> {
        let width = layer.width();
        let mut scaled = vec![0.0; rows.len() * width];
        let blocks = scaled.par_chunks_mut(BLOCK * width).zip(rows.par_chunks(BLOCK));
        let extremes = blocks.filter_map(|(out, rows)| {
            let mut values = vec![0.0; width];
            for (out, &row) in out.chunks_exact_mut(width).zip(rows) {
                layer.read_row(row, &mut values);
                scale(&values, &self.mean, &self.factor, out);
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
    pub(crate) fn entries<R: RawRows>(&self, layer: &R, rows: &[usize]) -> Result<Vec<Vec<(u32, f32)>>, R::Error> {
        if !self.is_unit {
            return self.scale_entries(layer, rows);
        }
        let layer = UnitRows(layer);
        layer.require_lengths(rows)?;
        self.scale_entries(&layer, rows)
    }

    fn scale_entries<R: RawRows>(&self, layer: &R, rows: &[usize]) -> Result<Vec<Vec<(u32, f32)>>, R::Error> {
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
    pub(crate) fn centres(&self) -> Vec<f32> {
        self.mean.iter().zip(&self.factor).map(|(mean, factor)| (mean * factor) as f32).collect()
    }
}

/// The most that a dead feature deviates.
///
/// The median stands for the layer, so that massive features cost no ordinary one its weight. If most features are
/// dead, the largest still shows up those that could not be scaled.
fn negligible_deviation(deviations: &[f64]) -> f64 {
    let mut varying: Vec<f64> = deviations.iter().copied().filter(|&deviation| deviation > 0.0).collect();
    varying.sort_unstable_by(f64::total_cmp);
    let Some(largest) = varying.last() else { return 0.0 };
    let median = varying[(varying.len() - 1) / 2];
    (NEGLIGIBLE_SHARE * median).max((NEGLIGIBLE_SHARE * largest).min(SCALES.start))
}

/// As [`moments`], in one pass over the entries.
fn sparse_moments(layer: &impl RawRows, rows: &[usize], weights: RowWeights, origin: &[f64]) -> [Vec<f64>; 2] {
    let [mut sums, mut squares, mut stored_weights] = [(); 3].map(|()| vec![0.0; origin.len()]);
    let mut total = 0.0;
    for &row in rows {
        let weight = f64::from(weights.of(row));
        for (feature, value) in layer.entries(row) {
            let feature = feature as usize;
            let offset = value - origin[feature];
            sums[feature] += weight * offset;
            squares[feature] += weight * offset * offset;
            stored_weights[feature] += weight;
        }
        total += weight;
    }
    // The rows without an entry have 0 there.
    for (feature, (origin, stored)) in origin.iter().zip(stored_weights).enumerate() {
        sums[feature] -= (total - stored) * origin;
        squares[feature] += (total - stored) * origin * origin;
    }
    [sums, squares]
}

/// Each feature's weighted sum and sum of squares about `origin`.
fn moments(layer: &impl RawRows, rows: &[usize], weights: RowWeights, origin: &[f64]) -> [Vec<f64>; 2] {
    let [mut values, mut sums, mut squares] = [(); 3].map(|()| vec![0.0; origin.len()]);
    for &row in rows {
        layer.read_row(row, &mut values);
        add_moments([&mut sums, &mut squares], &values, origin, weights.of(row).into());
    }
    [sums, squares]
}
