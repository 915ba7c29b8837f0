//! Linear CKA, plain and unbiased. Both follow from ‖XᵀY‖² = ⟨XXᵀ, YYᵀ⟩ and the rows' lengths.

use std::collections::HashMap;

use kernels::{Matrix, lower_gram};
use rayon::prelude::*;

use super::{Comparison, Likeness};
use crate::MethodError;
use crate::algebra::square;

/// Rows of the Gram matrices that exist at a time.
const BAND: usize = 96;

type Overlaps = HashMap<(usize, usize), f64>;

pub(super) fn measure(comparison: &Comparison) -> Result<Vec<[Likeness; 2]>, MethodError> {
    let Comparison { layers, pairs, .. } = comparison;
    let (rows, width) = (comparison.rows(), |layer: usize| layers[layer].shape()[1]);
    let by_features: usize = pairs.iter().map(|&(a, b)| width(a) * width(b)).sum();
    let by_rows = rows * ((0..layers.len()).map(width).sum::<usize>() + 2 * layers.len().pow(2)) / 2;
    let overlaps = if by_rows < by_features { through_rows(comparison)? } else { through_features(comparison)? };

    let (lengths, n): (Vec<Vec<f64>>, _) =
        (layers.par_iter().map(|layer| layer.rows().map(square).collect()).collect(), rows as f64);
    // The estimator of Song et al. (2012) takes the diagonals out; centring makes their row sums known.
    let unbiased = |a: usize, b: usize| {
        let [own, other] = [a, b].map(|layer| lengths[layer].iter().sum::<f64>());
        let diagonal: f64 = lengths[a].iter().zip(&lengths[b]).map(|(a, b)| a * b).sum();
        overlaps[&(a, b)] - diagonal * n / (n - 2.0) + own * other / ((n - 1.0) * (n - 2.0))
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

fn through_features(comparison: &Comparison) -> Result<Overlaps, MethodError> {
    let Comparison { device, layers, .. } = comparison;
    let own = (0..layers.len()).map(|layer| (layer, layer));
    let mut pairs: Vec<_> = comparison.pairs.iter().copied().filter(|(a, b)| a != b).collect();
    let mut overlaps = Overlaps::new();
    if device.is_gpu() {
        pairs.extend(own);
    } else {
        let row = |(place, row): (usize, &[f32])| 2.0 * square(&row[..place]) + square(&row[place..=place]);
        overlaps.extend(own.map(|pair| (pair, lower_gram(&layers[pair.0]).rows().enumerate().map(row).sum::<f64>())));
    }
    let columns: Vec<Matrix> = layers.iter().map(Matrix::transposed).collect();
    overlaps.extend(
        pairs.iter().copied().zip(comparison.crossed(&columns, &pairs, |_, _, product| square(product.values()))?),
    );
    Ok(overlaps)
}

/// A band of each Gram matrix's lower triangle is one long vector, and one product gives all their overlaps.
fn through_rows(comparison: &Comparison) -> Result<Overlaps, MethodError> {
    let (Comparison { device, layers, .. }, rows) = (comparison, comparison.rows());
    let (factors, mut totals): (Vec<_>, _) =
        (layers.iter().map(|layer| device.factor(layer)).collect(), vec![0.0; layers.len().pow(2)]);
    for first in (0..rows).step_by(BAND) {
        let (end, mut bands) = (rows.min(first + BAND), Vec::new());
        for (layer, factor) in layers.iter().zip(&factors) {
            let width = layer.shape()[1];
            let band = factor.apply_first(
                &Matrix::new(end - first, width, layer.values()[first * width..end * width].to_vec()),
                end,
            )?;
            // An entry left of the band's own square stands for its mirror image too.
            for row in band.rows() {
                bands.extend(row[..first].iter().map(|entry| entry * std::f32::consts::SQRT_2));
                bands.extend(&row[first..]);
            }
        }
        let bands = Matrix::new(layers.len(), (end - first) * end, bands);
        totals
            .iter_mut()
            .zip(device.factor(&bands).apply(&bands)?.values())
            .for_each(|(total, &term)| *total += f64::from(term));
    }
    Ok(totals.into_iter().enumerate().map(|(at, total)| ((at / layers.len(), at % layers.len()), total)).collect())
}
