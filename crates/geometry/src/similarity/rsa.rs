//! Representational similarity analysis: the rank correlation of two layers' distances between rows.

use kernels::Matrix;
use rayon::prelude::*;

use super::{Comparison, Likeness};
use crate::algebra::{correlation, distances, thinned};

const MOST_ROWS: usize = 1000;

/// Ties share their ranks.
fn ranks(layer: &Matrix, rows: &[usize]) -> Vec<f32> {
    let sample =
        Matrix::new(rows.len(), layer.shape()[1], rows.iter().flat_map(|&row| layer.row(row)).copied().collect());
    let all = distances(&sample, &sample);
    let mut order: Vec<(f32, usize)> =
        all.rows().enumerate().flat_map(|(row, own)| &own[..row]).copied().zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut ranks, mut before) = (vec![0.0; order.len()], 0);
    for run in order.chunk_by(|a, b| a.0 == b.0) {
        run.iter().for_each(|&(_, pair)| ranks[pair] = before as f32 + run.len() as f32 / 2.0);
        before += run.len();
    }
    ranks
}

pub(super) fn measure(comparison: &Comparison) -> Vec<Likeness> {
    let rows = thinned(&Vec::from_iter(0..comparison.rows()), MOST_ROWS);
    let ranks: Vec<Vec<f32>> = comparison.layers.par_iter().map(|layer| ranks(layer, &rows)).collect();
    let of_pair = |&(a, b): &(usize, usize)| {
        let value = correlation(ranks[a].iter().zip(&ranks[b]).map(|(&a, &b)| (a.into(), b.into())));
        let mut likeness = Likeness::of(value, "it needs three rows that are not all equally far apart");
        if likeness.value.is_some() && rows.len() < comparison.rows() {
            likeness.note = format!("on {MOST_ROWS} evenly spaced rows");
        }
        likeness
    };
    comparison.pairs.par_iter().map(of_pair).collect()
}
