//! Representational similarity analysis: the rank correlation of two layers' distances between rows.

use kernels::Matrix;
use rayon::prelude::*;
use train::algebra::thinned;

use super::{Comparison, Likeness};
use crate::algebra::{correlation, distances, square};

const MOST_ROWS: usize = 1000;

/// Squared distances that differ by this share of a typical row's squared length differ only by rounding.
const TIE: f64 = 4e-6;

/// From 0.5 up. Values within `tolerance` of the least of a run share their ranks.
fn ranks(values: impl Iterator<Item = f32>, tolerance: f32) -> Vec<f32> {
    let mut order: Vec<(f32, usize)> = values.zip(0..).collect();
    order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let (mut ranks, mut before) = (vec![0.0; order.len()], 0);
    while let Some(((least, _), rest)) = order[before..].split_first() {
        let run = 1 + rest.iter().take_while(|(value, _)| value - least <= tolerance).count();
        order[before..][..run].iter().for_each(|&(_, place)| ranks[place] = before as f32 + run as f32 / 2.0);
        before += run;
    }
    ranks
}

fn distance_ranks(layer: &Matrix, rows: &[usize]) -> Vec<f32> {
    let sample =
        Matrix::new(rows.len(), layer.shape()[1], rows.iter().flat_map(|&row| layer.row(row)).copied().collect());
    let all = distances(&sample, &sample);
    let mut lengths: Vec<f64> = sample.rows().map(square).collect();
    let typical = *lengths.select_nth_unstable_by(rows.len() / 2, f64::total_cmp).1;
    let pairs = all.rows().enumerate().flat_map(|(row, to_others)| &to_others[..row]);
    ranks(pairs.map(|distance| distance * distance), (TIE * typical) as f32)
}

pub(super) fn measure(comparison: &Comparison) -> Vec<Likeness> {
    let rows = thinned(&Vec::from_iter(0..comparison.rows()), MOST_ROWS);
    let ranks: Vec<Vec<f32>> = comparison.layers.par_iter().map(|layer| distance_ranks(layer, &rows)).collect();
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
