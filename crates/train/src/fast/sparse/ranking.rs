//! Ranking features by what they tell of a label set on the training rows.

use std::collections::HashSet;

use kernels::Columns;
use kernels::newton::{Ending, Labels, Limits, Penalty, Solver};
use rayon::prelude::*;

use super::path::{Course, follow};
use super::problem::{Kind, Problem, weighted_sum};
use crate::ranking::{PATH_END, PATH_FACTOR, PATH_LIMITS, best};
use crate::{Ranking, TrainError, Workspace};

/// A problem, its ranking, and how many columns are wanted.
pub(super) type Request<'a> = (&'a Problem<'a>, Ranking, usize);

/// The best columns for each request, the best first. One that tells nothing at all is never among them.
pub(super) fn rank(workspace: Workspace, columns: &Columns, requests: &[Request]) -> Result<Vec<Vec<u32>>, TrainError> {
    let (by_path, by_means): (Vec<Request>, Vec<Request>) =
        requests.iter().partition(|request| request.1 == Ranking::L1);
    let mut entries: Vec<Entries> =
        by_path.iter().map(|&(.., count)| Entries { count, ..Entries::default() }).collect();
    follow(
        workspace,
        columns,
        by_path.par_iter().map(|request| request.0.solver(columns)).zip(&mut entries).collect(),
    )?;

    let mut entries = entries.into_iter();
    let mut ranked = rank_by_means(workspace, columns, &by_means).into_iter();
    let next = |request: &Request| match request.1 {
        Ranking::L1 => entries.next().map(|entries| entries.order),
        _ => ranked.next(),
    };
    Ok(requests.iter().filter_map(next).collect())
}

/// Weights for the rows that sum to 0, so that their product with a feature is a difference of means or a covariance.
struct Contrast {
    weights: Vec<f32>,
    /// The square of that product times this is its part of the variance that the labels explain.
    factor: f64,
}

/// Each class's mean less that of the rest, or each column's covariance.
fn contrasts(problem: &Problem, row_weights: &[f32]) -> Vec<Contrast> {
    match (problem.labels(), &problem.kind) {
        (Labels::Classes(codes), Kind::Classes(class_counts)) => {
            let mut shares = vec![0.0; class_counts.present.len()];
            codes.iter().zip(row_weights).for_each(|(&code, &weight)| shares[code as usize] += f64::from(weight));
            let is_pair = shares.len() == 2;
            let of_class = |(class, &share): (u32, &f64)| {
                let sides = [(-1.0 / (1.0 - share)) as f32, share.recip() as f32];
                let weights =
                    codes.iter().zip(row_weights).map(|(&code, weight)| weight * sides[usize::from(code == class)]);
                Contrast {
                    weights: weights.collect(),
                    factor: share * (1.0 - share) * if is_pair { 1.0 } else { 1.0 - share },
                }
            };
            (0..).zip(&shares).skip(usize::from(is_pair)).map(of_class).collect()
        }
        (Labels::Values(values), _) => {
            let of_column = |values: &[f32]| {
                let mean = weighted_sum(values, row_weights) as f32;
                let centred: Vec<f32> = values.iter().map(|value| value - mean).collect();
                let mut weights: Vec<f32> =
                    centred.iter().zip(row_weights).map(|(value, weight)| value * weight).collect();
                let variance = weighted_sum(&centred, &weights);
                let scale = if variance > 0.0 { variance.sqrt().recip() as f32 } else { 0.0 };
                weights.iter_mut().for_each(|weight| *weight *= scale);
                Contrast { weights, factor: 1.0 }
            };
            values.rows().map(of_column).collect()
        }
        (Labels::Classes(_), Kind::Values(_)) => Vec::new(),
    }
}

/// One product serves all label sets.
fn rank_by_means(workspace: Workspace, columns: &Columns, requests: &[Request]) -> Vec<Vec<u32>> {
    if requests.is_empty() {
        return Vec::new();
    }
    let of_request = |(problem, ..): &Request| {
        let row_weights = problem.row_weights();
        (contrasts(problem, &row_weights), row_weights)
    };
    let prepared: Vec<(Vec<Contrast>, Vec<f32>)> = requests.par_iter().map(of_request).collect();
    let vectors: Vec<&[f32]> =
        prepared.iter().flat_map(|(contrasts, _)| contrasts).map(|contrast| &contrast.weights[..]).collect();
    workspace.device.meter.count_flops(2 * vectors.len() * columns.entries(), true);
    let products = columns.products(&vectors);

    let mut rows = products.rows();
    let mut scores = Vec::new();
    // Label sets that have the same rows have the same variances.
    let mut measured_on = &[][..];
    let mut variances = Vec::new();
    for (&(_, ranking, _), (contrasts, row_weights)) in requests.iter().zip(&prepared) {
        let mut by_column = vec![0.0f32; columns.shape()[1]];
        for (contrast, products) in contrasts.iter().zip(rows.by_ref()) {
            for (score, product) in by_column.iter_mut().zip(products) {
                *score = match ranking {
                    Ranking::FStatistic => *score + contrast.factor as f32 * product * product,
                    _ => score.max(product.abs()),
                };
            }
        }
        if ranking == Ranking::FStatistic {
            if measured_on != &row_weights[..] {
                (measured_on, variances) = (row_weights, columns.variances(row_weights));
            }
            // The F-statistic rises with the share of the variance that is explained.
            by_column.iter_mut().zip(&variances).for_each(|(score, &variance)| {
                *score = if variance > 0.0 { *score / variance } else { 0.0 };
            });
        }
        scores.push(by_column);
    }
    scores.par_iter().zip(requests).map(|(scores, &(.., count))| best(scores, count)).collect()
}

/// The columns in the order in which they get a weight along an L1 path.
#[derive(Default)]
struct Entries {
    count: usize,
    order: Vec<u32>,
    /// The weakest penalty that leaves no weight, and the share of it that the path has come to.
    top: Option<f64>,
    share: f64,
}

impl Course for Entries {
    fn next(&mut self, gradient: &[&[f32]]) -> Option<(Penalty, Limits)> {
        if self.top.is_none() {
            let steepest = gradient.iter().copied().flatten().fold(0.0, |most, slope| slope.abs().max(most));
            (self.top, self.share) = (Some(steepest.into()), PATH_FACTOR);
        }
        let l1 = self.top? * self.share;
        (l1 > 0.0 && self.share >= PATH_END && self.order.len() < self.count)
            .then_some((Penalty { l1, l2: 0.0 }, PATH_LIMITS))
    }

    fn record(&mut self, solver: &mut Solver, _: Penalty, _: Ending) {
        let known: HashSet<u32> = self.order.iter().copied().collect();
        self.order.extend(solver.support().into_iter().filter(|column| !known.contains(column)));
        self.order.truncate(self.count);
        self.share *= PATH_FACTOR;
    }
}
