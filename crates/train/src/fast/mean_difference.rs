//! Probes whose direction is a difference of means. Only a scale and an intercept are fitted along it.

use analysis::{LabelSpace, Predictions};
use kernels::{Matrix, Operator, Precision, Status, outputs};
use rayon::prelude::*;

use crate::fitted::fit::{trivial_fit, untrained};
use crate::input::axes::TILE_ROWS;
use crate::input::class_counts::{ClassCounts, intercepts, training_figures};
use crate::input::target::Path;
use crate::{Dense, Fit, Probe, Source, Target, TrainError, Workspace};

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
    let mut features;
    if source.is_sparse() {
        features = Operator::new(&source.read(rows)?);
    } else {
        features = workspace.blank([rows.len(), source.width()], Precision::Full)?;
        for (index, tile) in rows.chunks(TILE_ROWS).enumerate() {
            features.fill(index * TILE_ROWS, &source.read(tile)?.dense()?);
        }
    }
    let layer = Layer { rows, width: source.width(), features };
    let outputs: usize = paths.iter().map(|path| path.target.space.outputs()).sum();
    workspace.device.meter.count_flops(6 * outputs * rows.len() * source.width(), true);
    let widest = paths.iter().map(|path| path.target.space.outputs()).max().unwrap_or(1);
    let at_once = (workspace.buffer_len(3) / (rows.len() * (widest + 1))).max(1);
    Ok(paths
        .chunks(at_once)
        .flat_map(|paths| paths.par_iter().map(|path| layer.fit(path.target)).collect::<Vec<_>>())
        .collect())
}

struct Layer<'a> {
    rows: &'a [usize],
    width: usize,
    features: Operator,
}

impl Layer<'_> {
    fn fit(&self, target: Target) -> Fit {
        let labels: Vec<_> = target.on(self.rows).collect();
        let layer = match target.space {
            &LabelSpace::Classes { count, balance } => {
                let class_counts = ClassCounts::new(labels.iter().copied(), count, balance);
                if class_counts.present.len() < 2 {
                    return trivial_fit(&class_counts, self.width);
                }
                class_counts.expand(self.width, Some(self.nearest_mean(&labels, &class_counts)))
            }
            LabelSpace::Values(_) if labels.iter().all(Option::is_none) => return untrained(target.space, self.width),
            LabelSpace::Values(values) => {
                self.covariance(&labels, values.scales.len(), |label, column| values.of(label)[column].into())
            }
        };
        let mut outputs = self.features.outputs(&layer.weight).transposed();
        outputs.rows_mut().for_each(|row| row.iter_mut().zip(&layer.bias).for_each(|(output, bias)| *output += bias));
        let (objective, primary) =
            training_figures(target.space, &Predictions::new(target.space, labels.into_iter(), outputs.into_values()));
        Fit { probe: Probe::linear(layer), objective, primary, iterations: 0, status: Status::Converged }
    }

    /// `Σ contrast(output, label) · features` over labelled rows, and each row's projection on those directions.
    fn directions(
        &self,
        labels: &[Option<u32>],
        count: usize,
        contrast: impl Fn(usize, u32) -> f64,
    ) -> (Matrix, Matrix) {
        let contrasts = Matrix::from_fn(count, labels.len(), |output, row| {
            labels[row].map_or(0.0, |label| contrast(output, label) as f32)
        });
        let directions = self.features.gradients(&contrasts);
        let projections = self.features.outputs(&directions);
        (directions, projections)
    }

    /// The posterior of round Gaussians at the class means, as wide as the classes are along those means.
    fn nearest_mean(&self, labels: &[Option<u32>], class_counts: &ClassCounts) -> Dense {
        let present = &class_counts.present;
        let counts = &class_counts.counts;
        let rows = class_counts.rows() as f64;
        let share = |class: usize, label: u32| f64::from(label as usize == class) / counts[class] as f64;
        // Each class's mean less the mean of all rows.
        let (offsets, projections) =
            self.directions(labels, present.len(), |place, label| share(present[place], label) - 1.0 / rows);

        let mut separation = 0.0;
        let mut spread = 0.0;
        let mut midpoints = Vec::new();
        for (&class, projections) in present.iter().zip(projections.rows()) {
            let labelled = || {
                labels
                    .iter()
                    .zip(projections)
                    .filter_map(|(label, &along)| Some(((*label)? as usize, f64::from(along))))
            };
            let mut means = vec![0.0; counts.len()];
            labelled().for_each(|(label, along)| means[label] += along / counts[label] as f64);
            let mean = labelled().map(|(_, along)| along).sum::<f64>() / rows;
            // One more row with the total variance keeps the scale finite when classes have a row each.
            let squares =
                labelled().map(|(label, along)| (along - means[label]).powi(2) + (along - mean).powi(2) / rows);
            spread += counts[class] as f64 * squares.sum::<f64>() / (rows + 1.0);
            separation += counts[class] as f64 * (means[class] - mean);
            midpoints.push((means[class] + mean) / 2.0);
        }
        let scale = if spread > 0.0 { separation / spread } else { 0.0 };

        let of_output = |output: usize, of_class: &dyn Fn(usize) -> f64| {
            (scale * if present.len() == 2 { of_class(1) - of_class(0) } else { of_class(output) }) as f32
        };
        let weight = Matrix::from_fn(outputs(present.len()), self.width, |output, at| {
            of_output(output, &|place| offsets.row(place)[at].into())
        });
        let bias = intercepts(&class_counts.shares())
            .into_iter()
            .enumerate()
            .map(|(output, prior)| prior - of_output(output, &|place| midpoints[place]));
        Dense { weight, bias: bias.collect() }
    }

    /// Least squares along each column's covariance with the features, which for two values is their mean difference.
    fn covariance(&self, labels: &[Option<u32>], columns: usize, value: impl Fn(u32, usize) -> f64) -> Dense {
        let rows = labels.iter().flatten().count() as f64;
        let means: Vec<f64> = (0..columns)
            .map(|column| labels.iter().flatten().map(|&label| value(label, column)).sum::<f64>() / rows)
            .collect();
        let (mut weight, projections) =
            self.directions(labels, columns, |column, label| (value(label, column) - means[column]) / rows);
        let mut bias = Vec::new();
        for (column, (weights, projections)) in weight.rows_mut().zip(projections.rows()).enumerate() {
            let labelled = || {
                labels
                    .iter()
                    .zip(projections)
                    .filter_map(|(label, &along)| Some((value((*label)?, column), f64::from(along))))
            };
            let centre = labelled().map(|(_, along)| along).sum::<f64>() / rows;
            let spread: f64 = labelled().map(|(_, along)| (along - centre).powi(2)).sum();
            let overlap: f64 = labelled().map(|(value, along)| value * (along - centre)).sum();
            let slope = if spread > 0.0 { overlap / spread } else { 0.0 };
            weights.iter_mut().for_each(|weight| *weight *= slope as f32);
            bias.push((means[column] - slope * centre) as f32);
        }
        Dense { weight, bias }
    }
}
