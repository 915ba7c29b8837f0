//! Linear CKA, plain and unbiased. Both follow from ‖XᵀY‖² = ⟨XXᵀ, YYᵀ⟩ and the rows' lengths.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use kernels::{Matrix, Precision, lower_gram};
use rayon::prelude::*;

use super::{Comparison, Likeness};
use crate::MethodError;
use crate::algebra::square;

/// Rows of the Gram matrices that exist at a time.
const BAND: usize = 96;
/// Rows whose features are multiplied at a time. Not a power of two, whose strides would share cache sets.
const TILE: usize = 1040;
/// From so many rows on, the CPU takes 16-bit products, whose rounding errors then cancel in the sums.
const LEAST_ROUNDED_ROWS: usize = 1000;

type Overlaps = HashMap<(usize, usize), f64>;

pub(super) fn measure(comparison: &Comparison) -> Result<Vec<[Likeness; 2]>, MethodError> {
    let Comparison { layers, pairs, .. } = comparison;
    let (rows, width) = (comparison.rows(), |layer: usize| layers[layer].shape()[1]);
    let by_features: usize = pairs.iter().map(|&(a, b)| width(a) * width(b)).sum();
    let by_rows = rows * ((0..layers.len()).map(width).sum::<usize>() + 2 * layers.len().pow(2)) / 2;
    let overlaps = overlaps(comparison, by_rows < by_features)?;

    let (lengths, n): (Vec<Vec<f64>>, _) =
        (layers.par_iter().map(|layer| layer.rows().map(square).collect()).collect(), rows as f64);
    // The estimator of Song et al. (2012) takes the diagonals out; centring makes their row sums known.
    let unbiased = |a: usize, b: usize| {
        let [a_trace, b_trace] = [a, b].map(|layer| lengths[layer].iter().sum::<f64>());
        let diagonal: f64 = lengths[a].iter().zip(&lengths[b]).map(|(a, b)| a * b).sum();
        overlaps[&(a, b)] - diagonal * n / (n - 2.0) + a_trace * b_trace / ((n - 1.0) * (n - 2.0))
    };
    let is_firm = |layer: usize| rows >= 4 && unbiased(layer, layer) > 1e-5 * overlaps[&(layer, layer)];
    let both = |&(a, b): &(usize, usize)| {
        let corrected =
            if is_firm(a) && is_firm(b) { unbiased(a, b) / (unbiased(a, a) * unbiased(b, b)).sqrt() } else { f64::NAN };
        let plain = overlaps[&(a, b)] / (overlaps[&(a, a)] * overlaps[&(b, b)]).sqrt();
        [
            Likeness::of(plain, "a layer is constant"),
            Likeness::of(corrected, "it needs four rows that are not all equally far apart"),
        ]
    };
    Ok(pairs.par_iter().map(both).collect())
}

fn overlaps(comparison: &Comparison, is_by_rows: bool) -> Result<Overlaps, MethodError> {
    #[cfg(feature = "gpu")]
    if let Some(gpu) = comparison.device.gpu() {
        return on_gpu(&gpu, comparison, is_by_rows);
    }
    let is_large = comparison.rows() >= LEAST_ROUNDED_ROWS;
    let precision = if is_large { Precision::Half } else { Precision::Full };
    if is_by_rows { through_rows(comparison, precision) } else { through_features(comparison, precision) }
}

/// Each layer goes up once, and only sums come back.
#[cfg(feature = "gpu")]
fn on_gpu(gpu: &kernels::gpu::Gpu, comparison: &Comparison, is_by_rows: bool) -> Result<Overlaps, MethodError> {
    let count = comparison.layers.len();
    let layers = comparison.layers.iter().map(|layer| gpu.blocks(layer)).collect::<Result<Vec<_>, _>>()?;
    layers[0].check(&comparison.layers[0])?;
    if is_by_rows {
        return Ok(gpu
            .gram_overlaps(&layers)?
            .into_iter()
            .enumerate()
            .map(|(at, total)| ((at / count, at % count), total))
            .collect());
    }
    let pairs = comparison.pairs.iter().copied().filter(|(a, b)| a != b).chain((0..count).map(|layer| (layer, layer)));
    pairs.map(|(a, b)| Ok(((a, b), layers[a].cross_overlap(&layers[b])?))).collect()
}

/// Sums each XᵀY over tiles of rows, so that no layer is copied whole. This way is taken only where those sums are
/// smaller than the layers.
fn through_features(comparison: &Comparison, precision: Precision) -> Result<Overlaps, MethodError> {
    let Comparison { layers, .. } = comparison;
    let (self_pairs, width) = ((0..layers.len()).map(|layer| (layer, layer)), |layer: usize| layers[layer].shape()[1]);
    let pairs: Vec<_> = comparison.pairs.iter().copied().filter(|(a, b)| a != b).collect();
    let zeros = |(a, b)| ((a, b), Mutex::new(Matrix::zeros(width(b), width(a))));
    let sums: HashMap<_, _> = pairs.iter().copied().chain(self_pairs).map(zeros).collect();
    let add = |b: usize, a: usize, product: Matrix| {
        let mut sum = sums[&(a, b)].lock().unwrap_or_else(PoisonError::into_inner);
        sum.rows_mut().zip(product.rows()).for_each(|(sum, row)| sum.iter_mut().zip(row).for_each(|(a, b)| *a += b));
    };
    for first in (0..comparison.rows()).step_by(TILE) {
        let rows = TILE.min(comparison.rows() - first);
        let columns_of = |layer: usize| {
            let tile = layers[layer].slice_rows(first..first + rows);
            add(layer, layer, lower_gram(&tile, precision));
            tile.transposed()
        };
        let columns: Vec<Matrix> = (0..layers.len()).into_par_iter().map(columns_of).collect();
        comparison.crossed(&columns, &pairs, precision, add)?;
    }
    let lower = |(place, row): (usize, &[f32])| 2.0 * square(&row[..place]) + square(&row[place..=place]);
    let overlap = |((a, b), sum): ((usize, usize), Mutex<Matrix>)| {
        let sum = sum.into_inner().unwrap_or_else(PoisonError::into_inner);
        ((a, b), if a == b { sum.rows().enumerate().map(lower).sum() } else { square(sum.values()) })
    };
    Ok(sums.into_par_iter().map(overlap).collect())
}

/// A band of each Gram matrix's lower triangle is one long vector, and one product gives all their overlaps.
fn through_rows(comparison: &Comparison, precision: Precision) -> Result<Overlaps, MethodError> {
    let (Comparison { device, layers, .. }, rows) = (comparison, comparison.rows());
    let (factors, mut totals): (Vec<_>, _) = (
        layers.iter().map(|layer| device.factor(layer, precision)).collect::<Result<_, _>>()?,
        vec![0.0; layers.len().pow(2)],
    );
    for first in (0..rows).step_by(BAND) {
        device.stop.check()?;
        let (end, mut bands) = (rows.min(first + BAND), Vec::new());
        for (layer, factor) in layers.iter().zip(&factors) {
            let band = factor.apply_first(&layer.slice_rows(first..end), end)?;
            // An entry left of the band's own square stands for its mirror image too.
            for row in band.rows() {
                bands.extend(row[..first].iter().map(|entry| entry * std::f32::consts::SQRT_2));
                bands.extend(&row[first..]);
            }
        }
        let bands = Matrix::new(layers.len(), (end - first) * end, bands);
        totals
            .iter_mut()
            .zip(device.factor(&bands, Precision::Full)?.apply(&bands)?.values())
            .for_each(|(total, &term)| *total += f64::from(term));
    }
    Ok(totals.into_iter().enumerate().map(|(at, total)| ((at / layers.len(), at % layers.len()), total)).collect())
}
