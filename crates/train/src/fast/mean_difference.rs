//! Probes whose direction is a difference of means. Only a scale and an intercept are fitted along it.

use analysis::LabelSpace;
use kernels::{Matrix, Operator, Precision, Status, Stop, outputs};
use rayon::prelude::*;

use crate::fitted::fit::{trivial_fit, untrained};
use crate::fitted::predictions::figures;
use crate::input::axes::TILE_ROWS;
use crate::input::class_counts::{ClassCounts, intercepts};
use crate::input::examples::Examples;
use crate::input::target::Path;
use crate::{Dense, Fit, Probe, Source, TrainError, Workspace};

/// A product with fewer directions than the first waits on memory, and one with more than the second is no faster.
const LEAST_DIRECTIONS: usize = 6;
const MOST_DIRECTIONS: usize = 144;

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
            workspace.device.stop.check()?;
            features.fill(index * TILE_ROWS, &source.read(tile)?.dense()?);
        }
    }
    let outputs: usize = paths.iter().map(|path| path.target.space.outputs()).sum();
    workspace.device.meter.count_flops(4 * outputs * rows.len() * source.width(), true);
    let widest = paths.iter().map(|path| path.target.space.outputs()).max().unwrap_or(1);
    let directions = (workspace.buffer_len(3) / rows.len()).clamp(LEAST_DIRECTIONS, MOST_DIRECTIONS);
    let layer =
        Layer { rows, width: source.width(), features, directions_at_once: directions, stop: &workspace.device.stop };
    let mut fits = Vec::new();
    for paths in paths.chunks((directions / (widest + 1)).max(1)) {
        fits.extend(paths.par_iter().map(|path| layer.fit(path)).collect::<Result<Vec<_>, _>>()?);
    }
    drop(layer);

    for (fits, paths) in fits.chunks_mut(MOST_DIRECTIONS).zip(paths.chunks(MOST_DIRECTIONS)) {
        let examples = Vec::from_iter(paths.iter().map(|path| Examples::new(path.target, path.weights, rows, &[])));
        let probes = Vec::from_iter(fits.iter().map(|fit| &fit.probe).zip(&examples));
        let found = figures(workspace, source, rows, &probes)?;
        // A fit to one class has its figures already.
        for (fit, (objective, primary)) in fits.iter_mut().zip(found).filter(|(fit, _)| fit.objective.is_none()) {
            fit.objective = objective;
            fit.primary = primary;
        }
    }
    Ok(fits)
}

/// About what fitting one label set takes, beside its layer's `[rows, width]` values.
pub fn mean_difference_bytes([rows, width]: [usize; 2], outputs: usize) -> usize {
    rows * (12 * LEAST_DIRECTIONS.min(outputs + 1) + 16) + 12 * outputs * width
}

struct Layer<'a> {
    rows: &'a [usize],
    width: usize,
    features: Operator,
    /// The rows are projected on so many classes' directions at a time, which changes no bit.
    directions_at_once: usize,
    stop: &'a Stop,
}

/// The labels of a layer's rows, and how many rows each counts as.
struct Labels {
    labels: Vec<Option<u32>>,
    repeats: Vec<f64>,
}

/// A labelled row, and where it lies along a direction.
struct Projected {
    label: u32,
    repeats: f64,
    along: f64,
}

impl Labels {
    fn projected<'a>(&'a self, projections: &'a [f32]) -> impl Iterator<Item = Projected> + 'a {
        let rows = self.labels.iter().zip(&self.repeats).zip(projections);
        rows.filter_map(|((&label, &repeats), &along)| Some(Projected { label: label?, repeats, along: along.into() }))
    }

    /// The sum of `term` over the labelled rows, each as often as it counts.
    fn sum(&self, projections: &[f32], term: impl Fn(&Projected) -> f64) -> f64 {
        self.projected(projections).map(|row| row.repeats * term(&row)).sum()
    }
}

impl Layer<'_> {
    fn fit(&self, path: &Path) -> Result<Fit, TrainError> {
        self.stop.check()?;
        let target = path.target;
        let labels = Labels { labels: target.on(self.rows).collect(), repeats: path.repeats_on(self.rows) };
        let layer = match target.space {
            &LabelSpace::Classes { count, balance } => {
                let class_counts = ClassCounts::new(target.on(self.rows), count, balance);
                if class_counts.present.len() < 2 {
                    return Ok(trivial_fit(&class_counts, self.width));
                }
                class_counts.expand(self.width, Some(self.nearest_mean(&labels, &class_counts)?))
            }
            LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
            LabelSpace::Values(_) if labels.labels.iter().all(Option::is_none) => {
                return Ok(untrained(target.space, self.width));
            }
            LabelSpace::Values(values) => {
                self.covariance(&labels, values.scales.len(), |label, column| values.of(label)[column].into())
            }
        };
        Ok(Fit {
            probe: Probe::linear(layer),
            objective: None,
            primary: None,
            iterations: 0,
            pacing: None,
            status: Status::Converged,
        })
    }

    /// `Σ contrast(output, label) · features` over labelled rows, and each row's projection on those directions.
    fn directions(&self, labels: &Labels, count: usize, contrast: impl Fn(usize, u32) -> f64) -> (Matrix, Matrix) {
        let contrasts = Matrix::from_fn(count, self.rows.len(), |output, row| {
            labels.labels[row].map_or(0.0, |label| (labels.repeats[row] * contrast(output, label)) as f32)
        });
        let directions = self.features.gradients(&contrasts);
        let projections = self.features.outputs(&directions);
        (directions, projections)
    }

    /// The posterior of round Gaussians at the class means, as wide as the classes are along those means.
    fn nearest_mean(&self, labels: &Labels, class_counts: &ClassCounts) -> Result<Dense, TrainError> {
        let present = &class_counts.present;
        let counts = class_counts.totals(labels.labels.iter().copied(), &labels.repeats);
        let rows: f64 = counts.iter().sum();
        let share = |class: usize, label: u32| f64::from(label as usize == class) / counts[class];
        let mut separation = 0.0;
        let mut spread = 0.0;
        let mut midpoints = Vec::new();
        // Each class's mean less the mean of all rows.
        let mut offsets = Vec::new();
        for classes in present.chunks(self.directions_at_once) {
            self.stop.check()?;
            let (directions, projections) =
                self.directions(labels, classes.len(), |place, label| share(classes[place], label) - 1.0 / rows);
            offsets.extend(directions.values());
            for (&class, projections) in classes.iter().zip(projections.rows()) {
                let mut means = vec![0.0; counts.len()];
                for row in labels.projected(projections) {
                    means[row.label as usize] += row.repeats * row.along / counts[row.label as usize];
                }
                let mean = labels.sum(projections, |row| row.along) / rows;
                // One more row with the total variance keeps the scale finite when classes have a row each.
                let squares = labels.sum(projections, |row| {
                    (row.along - means[row.label as usize]).powi(2) + (row.along - mean).powi(2) / rows
                });
                spread += counts[class] * squares / (rows + 1.0);
                separation += counts[class] * (means[class] - mean);
                midpoints.push((means[class] + mean) / 2.0);
            }
        }
        let offsets = Matrix::new(present.len(), self.width, offsets);
        let scale = if spread > 0.0 { separation / spread } else { 0.0 };

        let of_output = |output: usize, of_class: &dyn Fn(usize) -> f64| {
            (scale * if present.len() == 2 { of_class(1) - of_class(0) } else { of_class(output) }) as f32
        };
        let weight = Matrix::from_fn(outputs(present.len()), self.width, |output, at| {
            of_output(output, &|place| offsets.row(place)[at].into())
        });
        let bias = intercepts(&class_counts.shares_with(labels.labels.iter().copied(), &labels.repeats))
            .into_iter()
            .enumerate()
            .map(|(output, prior)| prior - of_output(output, &|place| midpoints[place]));
        Ok(Dense { weight, bias: bias.collect() })
    }

    /// Least squares along each column's covariance with the features, which for two values is their mean difference.
    fn covariance(&self, labels: &Labels, columns: usize, value: impl Fn(u32, usize) -> f64) -> Dense {
        let rows: f64 = labels.repeats.iter().sum();
        let mean = |column: usize| {
            let repeated = labels.labels.iter().zip(&labels.repeats);
            repeated.filter_map(|(&label, repeats)| Some(repeats * value(label?, column))).sum::<f64>() / rows
        };
        let means: Vec<f64> = (0..columns).map(mean).collect();
        let (mut weight, projections) =
            self.directions(labels, columns, |column, label| (value(label, column) - means[column]) / rows);
        let mut bias = Vec::new();
        for (column, (weights, projections)) in weight.rows_mut().zip(projections.rows()).enumerate() {
            let centre = labels.sum(projections, |row| row.along) / rows;
            let spread = labels.sum(projections, |row| (row.along - centre).powi(2));
            let overlap = labels.sum(projections, |row| value(row.label, column) * (row.along - centre));
            let slope = if spread > 0.0 { overlap / spread } else { 0.0 };
            weights.iter_mut().for_each(|weight| *weight *= slope as f32);
            bias.push((means[column] - slope * centre) as f32);
        }
        Dense { weight, bias }
    }
}
