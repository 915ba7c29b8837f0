//! Probes whose direction is a difference of means. Only a scale and an intercept are fitted along it.

use burn::tensor::Tensor;
use kernels::newton::Penalty;
use kernels::{Matrix, Status};

use super::basis::Basis;
use super::features::{Features, Input};
use super::problem::{Labels, Problem, add_losses};
use super::stacks::{dot, each};
use crate::input::class_counts::{ClassCounts, intercepts};
use crate::input::target::Path;
use crate::{Fit, Source, TrainError, Workspace};

/// The fit of each path's label set.
pub(crate) fn fit(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    paths: &[Path],
) -> Result<Vec<Fit>, TrainError> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let problems = Problem::all(paths.iter().map(|path| (path.target, path.weights)), rows);
    let mut fits = Vec::from_iter(problems.iter().map(|problem| Vec::from_iter(problem.trivial_fit(source.width()))));
    let basis = Basis::plain(workspace, source, rows)?;
    let features = Features::new(workspace, vec![Input { source, basis: &basis }], rows)?;
    for stack in Problem::stacks(workspace, &problems, 16 * rows.len() + 8 * source.width()) {
        let labels = Labels::unbalanced(workspace.device, &stack)?;
        let sizes = |problem: &&Problem| Some(Sizes::of(problem.classes.as_ref()?, &paths[problem.index], rows));
        let classes: Option<Vec<Sizes>> = stack.iter().map(sizes).collect();
        let points = match classes {
            Some(classes) => nearest_mean(&features, &labels, &classes)?,
            None => covariance(&features, &labels)?,
        };
        let [_, outputs, columns] = points.dims();
        for (problem, point) in stack.iter().zip(workspace.device.download(points)?.chunks(outputs * columns)) {
            let layer = basis.restore(&Matrix::new(outputs, columns, point.to_vec()));
            fits[problem.index].push(problem.fit(layer, Penalty { l1: 0.0, l2: 0.0 }, 0, Status::Converged));
        }
    }
    drop(features);
    add_losses(workspace, source, &problems, &mut fits)?;
    Ok(fits.concat())
}

/// How many rows a label set counts as, and each class's share of them.
struct Sizes {
    rows: f64,
    shares: Vec<f64>,
}

impl Sizes {
    fn of(classes: &ClassCounts, path: &Path, rows: &[usize]) -> Self {
        let repeats = path.repeats_on(rows);
        Self { rows: repeats.iter().sum(), shares: classes.shares_with(path.target.on(rows), &repeats) }
    }
}

/// The posterior of round Gaussians at the class means, as wide as the classes are along those means.
fn nearest_mean(features: &Features, labels: &Labels, classes: &[Sizes]) -> Result<Tensor<3>, TrainError> {
    let device = features.device;
    let targets = labels.targets.tensor();
    let [probes, outputs, _] = targets.dims();
    let is_member = if outputs == 1 { Tensor::cat(vec![1.0f32 - targets.clone(), targets], 1) } else { targets };
    let shares = labels.sum(is_member.clone());
    let in_class = is_member.clone() * labels.weights.clone() / shares.clone();
    // A class's direction is its mean less the mean of all rows.
    let directions = features.weighted_sums(in_class.clone() - labels.weights.clone(), |tile| tile)?;
    let along = features.project(directions.clone())?;

    let centres = labels.sum(along.clone());
    let class_centres = (along.clone() * in_class.clone()).sum_dim(2);
    let expected = along.clone().matmul(in_class.transpose()).matmul(is_member);
    let within = labels.sum((along.clone() - expected).square());
    let overall = labels.sum((along - centres.clone()).square());
    // One more row with the total variance keeps the scale finite when classes have a row each.
    let rows = each(device, classes.iter().map(|classes| classes.rows as f32));
    let spreads = (within * rows.clone() + overall) / (rows + 1.0);
    let scale = ratio(dot(&shares, &(class_centres.clone() - centres.clone())), dot(&shares, &spreads));

    let mut points = Tensor::cat(vec![(class_centres + centres) * -0.5, directions], 2) * scale;
    if outputs == 1 {
        points = points.clone().narrow(1, 1, 1) - points.narrow(1, 0, 1);
    }
    let priors = classes.iter().flat_map(|classes| intercepts(&classes.shares));
    let biases = points.clone().narrow(2, 0, 1) + device.tensor(priors.collect(), [probes, outputs, 1]);
    Ok(Tensor::cat(vec![biases, points.narrow(2, 1, features.width)], 2))
}

/// Least squares along each column's covariance with the features, which for two values is their mean difference.
fn covariance(features: &Features, labels: &Labels) -> Result<Tensor<3>, TrainError> {
    let means = labels.sum(labels.targets.tensor());
    let centred = labels.targets.tensor() - means.clone();
    let directions = features.weighted_sums(centred.clone() * labels.weights.clone(), |tile| tile)?;
    let along = features.project(directions.clone())?;
    let centres = labels.sum(along.clone());
    let along = along - centres.clone();
    let slopes = ratio(labels.sum(centred * along.clone()), labels.sum(along.square()));
    Ok(Tensor::cat(vec![means - slopes.clone() * centres, directions * slopes], 2))
}

/// A direction without any spread along it gets the scale 0.
fn ratio(gain: Tensor<3>, spread: Tensor<3>) -> Tensor<3> {
    (gain / spread.clone()).mask_fill(spread.lower_equal_elem(0.0), 0.0)
}
