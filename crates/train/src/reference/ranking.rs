//! Ranking features by what they tell of a label set on the training rows.

use std::iter::successors;

use burn::tensor::Tensor;
use kernels::Matrix;
use kernels::newton::Penalty;

use super::features::Features;
use super::fista::Fista;
use super::loss::Loss;
use super::path::{Course, follow};
use super::problem::{Labels, Problem};
use crate::ranking::{PATH_END, PATH_FACTOR, PATH_LIMITS, best};
use crate::{Ranking, Sparsity, TrainError, Workspace};

/// A variance below this share of a feature's mean square is the rounding error of their difference.
const LEAST_VARIANCE: f32 = 1e-5;
/// Scores within this share of each other differ only by the order of their sums.
const TIE: f32 = 1e-5;
const TINY: f32 = 1e-30;

/// For each problem, the features that its largest k-sparse probe reads, the best first. Any other probe gets none.
pub(super) fn rank(
    workspace: Workspace,
    features: &Features,
    problems: &[Problem],
) -> Result<Vec<Vec<u32>>, TrainError> {
    let mut orders = vec![Vec::new(); problems.len()];
    let rows = features.rows.len();
    let values = 4 * rows + Features::values_of_output(workspace, rows, features.width);
    for ranking in [Ranking::MeanDifference, Ranking::FStatistic, Ranking::L1] {
        let ranked = problems.iter().filter(|problem| request(problem).is_some_and(|(wanted, _)| wanted == ranking));
        for stack in Problem::stacks(workspace, ranked, values) {
            let counts: Vec<usize> = stack.iter().filter_map(|problem| Some(request(problem)?.1)).collect();
            let found = if ranking == Ranking::L1 {
                by_entry(features, &stack, &counts)?
            } else {
                let scores = features.device.download(scores(features, &stack, ranking)?)?;
                scores
                    .chunks(features.width)
                    .zip(counts)
                    .map(|(scores, count)| best(&with_ties(scores), count))
                    .collect()
            };
            stack.iter().zip(found).for_each(|(problem, order)| orders[problem.index] = order);
        }
    }
    Ok(orders)
}

/// The scores with each tie made exact, so that the earlier column wins it on every backend.
fn with_ties(scores: &[f32]) -> Vec<f32> {
    let mut tied = scores.to_vec();
    let mut leader = f32::INFINITY;
    for column in best(scores, scores.len()) {
        if scores[column as usize] < (1.0 - TIE) * leader {
            leader = scores[column as usize];
        }
        tied[column as usize] = leader;
    }
    tied
}

/// A k-sparse probe's ranking, and its largest k.
fn request(problem: &Problem) -> Option<(Ranking, usize)> {
    let Sparsity::Top { k, ranking } = problem.examples.target.grid.settings.last()?.sparsity else { return None };
    Some((ranking, k))
}

/// Each feature's score, as `[probes, 1, width]`. Both kinds follow from its covariance with each target.
fn scores(features: &Features, stack: &[&Problem], ranking: Ranking) -> Result<Tensor<3>, TrainError> {
    let labels = Labels::unbalanced(features.device, stack)?;
    let means = labels.sum(labels.targets.tensor());
    let centred = labels.targets.tensor() - means.clone();
    let variances = labels.sum(centred.clone().square()).clamp_min(TINY);
    let covariances = features.weighted_sums(centred * labels.weights.clone(), |tile| tile)?;
    let has_classes = stack[0].classes.is_some();
    if ranking == Ranking::MeanDifference {
        // For a class, this is the difference of its mean from that of the rest.
        return Ok((covariances.abs() / if has_classes { variances } else { variances.sqrt() }).max_dim(1));
    }

    // The F-statistic rises with the share of a feature's variance that the labels explain.
    let spreads = if has_classes && stack[0].outputs() > 1 { means } else { variances };
    let explained = (covariances.square() / spreads).sum_dim(1);
    let squares = features.weighted_sums(labels.weights.clone(), |tile| tile.square())?;
    let variances = squares.clone() - features.weighted_sums(labels.weights, |tile| tile)?.square();
    let is_constant = variances.clone().lower_equal(squares * LEAST_VARIANCE);
    Ok((explained / variances).mask_fill(is_constant, 0.0))
}

/// The first features to get a weight as an L1 penalty weakens.
fn by_entry(features: &Features, stack: &[&Problem], counts: &[usize]) -> Result<Vec<Vec<u32>>, TrainError> {
    let method = Fista::new(Loss::new(features, stack)?, features.mean_squares()?, stack)?;
    let course = |steepest: f32| {
        let shares = successors(Some(PATH_FACTOR), |share| Some(share * PATH_FACTOR));
        let penalty = |share| Penalty { l1: f64::from(steepest.max(TINY)) * share, l2: 0.0 };
        Course { penalties: shares.take_while(|&share| share >= PATH_END).map(penalty).collect(), limits: PATH_LIMITS }
    };
    let courses: Vec<Course> = method.steepest()?.into_iter().map(course).collect();
    let mut orders = vec![Vec::new(); stack.len()];
    follow(features.device, method, &courses, |solved| {
        for solved in solved {
            let order = &mut orders[solved.course];
            let mut entered = support(stack[solved.course], &solved.point);
            entered.retain(|feature| !order.contains(feature));
            order.extend(entered);
            order.truncate(counts[solved.course]);
        }
        (0..stack.len()).filter(|&course| orders[course].len() == counts[course]).collect()
    })?;
    Ok(orders)
}

/// The features that have a weight in `point`, by the size of their largest.
pub(super) fn support(problem: &Problem, point: &Matrix) -> Vec<u32> {
    let mut sizes = vec![0.0f32; point.shape()[1] - 1];
    for (output, row) in point.rows().enumerate() {
        let unit = problem.examples.target.space.unit(output) as f32;
        sizes.iter_mut().zip(&row[1..]).for_each(|(size, weight)| *size = size.max(weight.abs() * unit));
    }
    best(&sizes, sizes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earlier_column_wins_a_tie_whichever_way_it_was_rounded() {
        let scores = [0.0, 0.299_999_9, 0.5, 0.300_000_1, 0.31];
        assert_eq!(best(&with_ties(&scores), 5), [2, 4, 1, 3]);
    }
}
