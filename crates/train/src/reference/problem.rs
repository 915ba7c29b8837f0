//! One label set as a convex solver takes it, and the way back from its weights to a fit.

use analysis::LabelSpace;
use burn::tensor::Tensor;
use kernels::newton::Penalty;
use kernels::{Device, Status};
use probe_core::Targets;

use super::stacks::{stacks, total};
use crate::fitted::fit::{trivial_fit, untrained};
use crate::fitted::predictions::figures;
use crate::input::class_counts::ClassCounts;
use crate::input::examples::Examples;
use crate::input::target::RowWeights;
use crate::{Dense, Fit, Probe, Source, Target, TrainError, Workspace};

pub(super) struct Problem<'a> {
    /// The problem has this place among those that are solved together.
    pub index: usize,
    pub examples: Examples<'a>,
    /// This is `None` for values. A class without training rows has no finite optimum, so a solver never sees it.
    pub classes: Option<ClassCounts>,
}

impl<'a> Problem<'a> {
    /// Makes a problem for each label set, on the training `rows`.
    pub fn all(sets: impl Iterator<Item = (Target<'a>, RowWeights<'a>)>, rows: &'a [usize]) -> Vec<Self> {
        let new = |(index, (target, weights)): (usize, (Target<'a>, _))| Self {
            index,
            examples: Examples::new(target, weights, rows, &[]),
            classes: match *target.space {
                LabelSpace::Classes { count, balance } => Some(ClassCounts::new(target.on(rows), count, balance)),
                LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
                LabelSpace::Values(_) => None,
            },
        };
        sets.enumerate().map(new).collect()
    }

    /// Stacks of the `problems` that need solving, given the `values` that each output takes.
    pub fn stacks<'b>(
        workspace: Workspace,
        problems: impl IntoIterator<Item = &'b Self>,
        values: usize,
    ) -> Vec<Vec<&'b Self>> {
        let solvable = problems.into_iter().filter(|problem| !problem.is_trivial());
        let kind = |problem: &Self| (problem.outputs(), problem.classes.is_some());
        stacks(workspace, solvable, kind, |problem| problem.outputs() * values)
    }

    pub fn outputs(&self) -> usize {
        let of_classes = |classes: &ClassCounts| kernels::outputs(classes.present.len());
        self.classes.as_ref().map_or(self.examples.target.space.outputs(), of_classes)
    }

    /// Whether the training rows have too few labels to learn anything from.
    pub fn is_trivial(&self) -> bool {
        match &self.classes {
            Some(classes) => classes.present.len() < 2,
            None => self.examples.target.on(self.examples.train).all(|label| label.is_none()),
        }
    }

    /// The fit that reads none of `width` features, if the problem is trivial.
    pub fn trivial_fit(&self, width: usize) -> Option<Fit> {
        self.is_trivial().then(|| match &self.classes {
            Some(classes) => trivial_fit(classes, width),
            None => untrained(self.examples.target.space, width),
        })
    }

    /// The fit that has the solver's `layer`. Its objective is only the `penalty` until [`add_losses`] completes it.
    pub fn fit(&self, layer: Dense, penalty: Penalty, iterations: u32, status: Status) -> Fit {
        let mut objective = 0.0;
        for (output, weights) in layer.weight.rows().enumerate() {
            let sizes = weights.iter().map(|&weight| f64::from(weight.abs()) * self.examples.target.space.unit(output));
            objective += sizes.map(|size| penalty.l1 * size + 0.5 * penalty.l2 * size * size).sum::<f64>();
        }
        let layer = match &self.classes {
            Some(classes) => classes.expand(layer.weight.shape()[1], Some(layer)),
            None => layer,
        };
        Fit { probe: Probe::linear(layer), objective: Some(objective), primary: None, iterations, status, pacing: None }
    }
}

/// Applies each problem's `fits` to the training rows. So an objective is that of the probe that is returned.
pub(super) fn add_losses(
    workspace: Workspace,
    source: &dyn Source,
    problems: &[Problem],
    fits: &mut [Vec<Fit>],
) -> Result<(), TrainError> {
    let solved = problems.iter().zip(fits).filter(|(problem, _)| !problem.is_trivial());
    let fits: Vec<_> = solved.flat_map(|(problem, fits)| fits.iter_mut().map(move |fit| (problem, fit))).collect();
    let probes = Vec::from_iter(fits.iter().map(|(problem, fit)| (&fit.probe, &problem.examples)));
    let figures = figures(workspace, source, problems[0].examples.train, &probes)?;
    for ((_, fit), (loss, primary)) in fits.into_iter().zip(figures) {
        fit.objective = loss.zip(fit.objective).map(|(loss, penalty)| loss + penalty);
        fit.primary = primary;
    }
    Ok(())
}

/// The labels of a stack on some rows.
pub(super) struct Labels {
    pub targets: Targets,
    /// What each row counts for, as `[probes, 1, rows]`.
    pub weights: Tensor<3>,
}

impl Labels {
    /// Each set comes with the classes that its probe tells apart, which values take no notice of.
    pub fn new<'a>(
        device: &Device,
        sets: impl Iterator<Item = (&'a Examples<'a>, &'a [usize])>,
        places: &[usize],
        weight: impl Fn(&Examples, usize) -> f32,
    ) -> Self {
        let mut targets = Vec::new();
        let mut weights = Vec::new();
        let mut kind: fn(Tensor<3>) -> Targets = Targets::Classes;
        for (examples, classes) in sets {
            let labels: Vec<Option<u32>> = places.iter().map(|&place| examples.label(place)).collect();
            weights.extend(places.iter().map(|&place| weight(examples, place)));
            if let LabelSpace::Values(values) = examples.target.space {
                kind = Targets::Values;
                for column in 0..values.scales.len() {
                    targets.extend(labels.iter().map(|label| label.map_or(0.0, |label| values.of(label)[column])));
                }
            } else {
                for &class in &classes[usize::from(classes.len() == 2)..] {
                    targets.extend(labels.iter().map(|&label| f32::from(label == Some(class as u32))));
                }
            }
        }
        let probes = weights.len() / places.len();
        let shape = [probes, targets.len() / weights.len(), places.len()];
        Self {
            targets: kind(device.tensor(targets, shape)),
            weights: device.tensor(weights, [probes, 1, places.len()]),
        }
    }

    /// Gathers the labels of convex `problems` at `places`.
    pub fn of(device: &Device, problems: &[&Problem], places: &[usize], weight: fn(&Examples, usize) -> f32) -> Self {
        let sets = problems.iter().map(|problem| {
            (&problem.examples, problem.classes.as_ref().map_or(&[][..], |classes| &classes.present[..]))
        });
        Self::new(device, sets, places, weight)
    }

    /// Gathers the labels of all training rows, with weights that sum to 1 and do not balance the classes.
    pub fn unbalanced(device: &Device, problems: &[&Problem]) -> Result<Self, TrainError> {
        let places = Vec::from_iter(0..problems[0].examples.train.len());
        device.allow(problems.len() * problems[0].outputs().max(2) * places.len())?;
        let Self { targets, weights } = Self::of(device, problems, &places, |examples, place| {
            examples.label(place).map_or(0.0, |_| examples.weights.of(examples.row(place)))
        });
        Ok(Self { targets, weights: weights.clone() / total(weights) })
    }

    /// The weighted sums of `[probes, columns, rows]` values over the rows.
    pub fn sum(&self, values: Tensor<3>) -> Tensor<3> {
        (values * self.weights.clone()).sum_dim(2)
    }
}
