//! A fit as its solver left it, and the way from there to Newton's method and back.

use analysis::{LabelSpace, chances};
use kernels::algebra::Mat;
use kernels::newton::Limits;
use kernels::{Matrix, Status};

use super::loss::Loss;
use super::newton::Solved;
use super::objective::Objective;
use super::split::{Part, Split};
use crate::input::class_counts::{ClassCounts, intercepts};
use crate::input::examples::Examples;
use crate::input::target::RowWeights;
use crate::{Dense, Fit, Probe, Target, TrainError, Workspace};

/// Least squares takes few steps, so it can afford to end about as close as a closed form.
const RIDGE_STRICTNESS: f64 = 0.01;

/// A linear probe that is said to be the optimum under an L2 penalty.
pub(super) struct Claim<'a> {
    pub target: Target<'a>,
    pub weights: RowWeights<'a>,
    pub l2: f64,
    pub fit: Fit,
}

/// Outputs that are solved together: those of all classes, or that of one value.
struct Group<'a> {
    objective: Objective<'a>,
    /// The fit as it is, and the best model that has only intercepts.
    starts: [Mat; 2],
    /// The size of 1 in the outputs.
    unit: f64,
}

impl Claim<'_> {
    /// The features that it reads in rising order, unless it reads all.
    pub fn features(&self) -> Option<Vec<u32>> {
        let mut features = self.fit.probe.features.as_ref()?.to_vec();
        features.sort_unstable();
        Some(features)
    }

    /// Its probe, on those features in that order.
    pub fn ordered_probe(&self) -> Probe {
        let features = self.features().unwrap_or_default();
        self.fit.probe.spread(features.len(), |feature| features.partition_point(|&other| other < feature))
    }

    /// `None` for values.
    pub fn class_counts(&self, train: &[usize]) -> Option<ClassCounts> {
        let &LabelSpace::Classes { count, balance } = self.target.space else { return None };
        Some(ClassCounts::new(self.target.on(train), count, balance))
    }

    /// The fit at the optimum. `split` has the features that it reads.
    pub fn finish(&self, workspace: Workspace, split: &Split, train: &[usize]) -> Result<Fit, TrainError> {
        let examples = Examples::new(self.target, self.weights, train, &[]);
        let class_counts = self.class_counts(train);
        let grid = self.target.grid;
        let strictness = if class_counts.is_some() { 1.0 } else { RIDGE_STRICTNESS };
        let limits = Limits { tolerance: strictness * grid.tolerance, max_iterations: grid.max_iterations };
        let inputs = self.inputs();
        let start = to_point(&self.fit.probe.layers[0], &inputs, &split.origin);

        let mut fit = Fit { status: Status::Converged, ..self.fit.clone() };
        let mut total = 0.0;
        let mut layers = Vec::new();
        for index in 0..if class_counts.is_some() { 1 } else { start.ncols() } {
            let Group { objective, starts, unit } = match &class_counts {
                Some(class_counts) => self.of_classes(split, &examples, class_counts, &start),
                None => self.of_value(split, &examples, index, &start),
            };
            let Solved { point, steps, mut status, allowed_gap } =
                objective.minimise(workspace, &split.spread, starts, limits)?;
            let layer = to_layer(&point, &inputs, &split.origin);
            // Some rows are so massive that no weights in `f32` come near enough.
            let rounded = objective.value(workspace, &to_point(&layer, &inputs, &split.origin))?;
            if status == Status::Converged && rounded > objective.value(workspace, &point)? + allowed_gap / strictness {
                status = Status::Stalled;
            }
            total += rounded * unit * unit;
            fit.iterations = fit.iterations.max(self.fit.iterations + steps);
            fit.status = if status.is_finished() { fit.status } else { status };
            layers.push(layer);
        }

        let layer = Dense::joined(&Vec::from_iter(&layers));
        let layer = match class_counts {
            Some(class_counts) => class_counts.expand(inputs.len(), Some(layer)),
            None => layer,
        };
        let point = to_point(&layer, &inputs, &split.origin);
        let primary = match self.target.space {
            LabelSpace::Classes { .. } => Some(accuracy(workspace, split, &examples, &point)?),
            LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
            LabelSpace::Values(_) => examples.figures(training_outputs(split, train.len(), &point)).1,
        };
        let probe = Probe { features: self.fit.probe.features.clone(), ..Probe::linear(layer) };
        Ok(Fit { probe, objective: Some(total), primary, ..fit })
    }

    /// For each of the features that it reads in rising order, the probe's input.
    fn inputs(&self) -> Vec<usize> {
        let mut inputs = Vec::from_iter(0..self.fit.probe.layers[0].weight.shape()[1]);
        if let Some(features) = &self.fit.probe.features {
            inputs.sort_by_key(|&input| features[input]);
        }
        inputs
    }

    /// `label` gives the class or the value that the solver takes for a label.
    fn objective<'a>(
        &self,
        split: &'a Split,
        examples: &Examples,
        classes: usize,
        label: impl Fn(u32) -> f64,
    ) -> Objective<'a> {
        let weight = |&place: &usize| f64::from(examples.weight(place)) / examples.train.len() as f64;
        let loss = |part: Part<'a>| Loss {
            classes,
            labels: part.places.iter().map(|&place| examples.label(place).map_or(0.0, &label)).collect(),
            weights: part.places.iter().map(weight).collect(),
            part,
        };
        let massive = loss(split.massive());
        Objective { ordinary: split.ordinary(classes).into_iter().map(loss).collect(), massive, l2: self.l2 }
    }

    fn of_classes<'a>(&self, split: &'a Split, examples: &Examples, counts: &ClassCounts, start: &Mat) -> Group<'a> {
        let present = &counts.present;
        let code = |label: u32| present.partition_point(|&class| class < label as usize);
        let objective = self.objective(split, examples, present.len(), |label| code(label) as f64);
        let mut shares = vec![0.0; present.len()];
        for place in 0..examples.train.len() {
            examples
                .label(place)
                .into_iter()
                .for_each(|label| shares[code(label)] += f64::from(examples.weight(place)));
        }
        let prior = only_intercepts(start.nrows(), &intercepts(&shares));
        // A lone logit belongs to the second class that is present.
        let outputs = if start.ncols() == 1 { &[0] } else { &present[present.len() - prior.ncols()..] };
        let start = Mat::from_fn(start.nrows(), outputs.len(), |at, output| start[(at, outputs[output])]);
        Group { objective, starts: [start, prior], unit: 1.0 }
    }

    fn of_value<'a>(&self, split: &'a Split, examples: &Examples, output: usize, start: &Mat) -> Group<'a> {
        let value = |label: u32| match self.target.space {
            LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
            LabelSpace::Values(values) => f64::from(values.of(label)[output]),
            LabelSpace::Classes { .. } => label.into(),
        };
        let prior = only_intercepts(start.nrows(), &examples.intercepts[output..=output]);
        Group {
            objective: self.objective(split, examples, 1, value),
            starts: [start.columns(output..output + 1), prior],
            unit: self.target.space.unit(output),
        }
    }
}

fn only_intercepts(len: usize, intercepts: &[f32]) -> Mat {
    Mat::from_fn(len, intercepts.len(), |at, output| if at == 0 { intercepts[output].into() } else { 0.0 })
}

/// The point that gives on features less `origin` what `layer` gives on them as its `inputs`.
fn to_point(layer: &Dense, inputs: &[usize], origin: &[f32]) -> Mat {
    let weight = |output: usize, feature: usize| f64::from(layer.weight.row(output)[inputs[feature]]);
    Mat::from_fn(1 + inputs.len(), layer.bias.len(), |at, output| match at.checked_sub(1) {
        Some(feature) => weight(output, feature),
        None => {
            let shifts = origin.iter().enumerate().map(|(feature, &at)| weight(output, feature) * f64::from(at));
            f64::from(layer.bias[output]) + shifts.sum::<f64>()
        }
    })
}

/// The reverse of [`to_point`].
fn to_layer(point: &Mat, inputs: &[usize], origin: &[f32]) -> Dense {
    let mut weight = Matrix::zeros(point.ncols(), inputs.len());
    let mut bias = Vec::new();
    for (output, weights) in weight.rows_mut().enumerate() {
        let mut intercept = point[(0, output)];
        for (feature, (&input, &at)) in inputs.iter().zip(origin).enumerate() {
            weights[input] = point[(1 + feature, output)] as f32;
            intercept -= f64::from(weights[input]) * f64::from(at);
        }
        bias.push(intercept as f32);
    }
    Dense { weight, bias }
}

/// The share of the labelled training rows whose class `point` picks.
fn accuracy(workspace: Workspace, split: &Split, examples: &Examples, point: &Mat) -> Result<f64, TrainError> {
    let mut correct: usize = 0;
    for part in split.parts(point.ncols()) {
        workspace.device.stop.check()?;
        let outputs = part.outputs(point).to_rows();
        for (&place, logits) in part.places.iter().zip(outputs.rows()) {
            correct += usize::from(examples.label(place) == Some(chances(logits).0 as u32));
        }
    }
    Ok(correct as f64 / examples.target.on(examples.train).flatten().count() as f64)
}

/// The outputs at `point` for each of the training `rows` in turn.
fn training_outputs(split: &Split, rows: usize, point: &Mat) -> Vec<f32> {
    let mut outputs = Mat::zeros(point.ncols(), rows);
    for part in split.parts(point.ncols()) {
        let of_part = part.outputs(point);
        for (row, &place) in part.places.iter().enumerate() {
            outputs.column_mut(place).copy_from_slice(of_part.column(row));
        }
    }
    outputs.to_rows().into_values()
}
