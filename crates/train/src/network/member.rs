//! One network to train: its setting, its labels and its initial weights.

use analysis::Space;
use kernels::{Matrix, Packed, product};
use probe_core::Architecture;
use rand::RngExt;

use crate::census::{Census, intercepts};
use crate::{Dense, Job, Optimizer, Probe, Source, Target};

pub(crate) struct Member<'a> {
    pub target: Target<'a>,
    pub architecture: &'a Architecture,
    pub l2: f64,
    pub optimizer: Optimizer,
    pub seed: usize,
}

impl Member<'_> {
    /// Members with the same shape can share a stack.
    pub(super) fn shape(&self) -> (&Architecture, usize, bool) {
        (self.architecture, self.target.space.outputs(), matches!(self.target.space, Space::Values(_)))
    }

    pub(super) fn layers(&self, width: usize) -> Vec<[usize; 2]> {
        self.architecture.shapes(width, self.target.space.outputs())
    }

    /// How many numbers a label is.
    pub(super) fn label_columns(&self) -> usize {
        if let Space::Values(values) = self.target.space { values.scales.len() } else { 1 }
    }

    pub(super) fn widest(&self) -> usize {
        self.layers(0).iter().map(|[units, _]| *units).max().unwrap_or(1)
    }

    pub(super) fn weights(&self, width: usize) -> usize {
        self.layers(width).iter().map(|[units, inputs]| units * (inputs + 1)).sum()
    }

    /// On a low-rank probe's product, in the units of its values; on each weight of any other.
    pub(super) fn penalty(&self, probe: &Probe) -> f64 {
        let squares: f64 = match (self.architecture, &probe.layers[..]) {
            _ if self.l2 == 0.0 => 0.0,
            (Architecture::LowRank(_), [down, readout]) => {
                let whole = Dense { weight: product(&readout.weight, &Packed::new(&down.weight)), bias: Vec::new() };
                let unit = |output: usize| {
                    if let Space::Values(values) = self.target.space { values.scales[output] } else { 1.0 }
                };
                whole.squares().enumerate().map(|(output, square)| square * unit(output).powi(2)).sum()
            }
            (_, layers) => layers.iter().flat_map(|layer| layer.squares()).sum(),
        };
        0.5 * self.l2 * squares
    }
}

/// A member, with what it needs of one job's rows.
pub(super) struct Trainee<'a> {
    pub index: usize,
    pub member: &'a Member<'a>,
    job: Job<'a>,
    /// A row's weight by its class, or a single one for all values. Over the training rows their mean is 1.
    row_weights: Vec<f32>,
    /// The outputs of the best model that has only intercepts.
    intercepts: Vec<f32>,
    /// The total weight of the validation rows.
    pub val_weight: f32,
}

impl<'a> Trainee<'a> {
    pub fn new(index: usize, member: &'a Member<'a>, job: Job<'a>) -> Self {
        let (labels, rows) = (member.target.on(job.train), job.train.len() as f64);
        let labelled = labels.clone().flatten().count().max(1) as f64;
        let (row_weights, intercepts) = match member.target.space {
            &Space::Classes { count, balance } => {
                let census = Census::new(labels, count, balance);
                // Half a row keeps the logit of an absent class finite.
                let share = |(&count, weight): (&usize, &f64)| (count as f64 * weight).max(0.5 / labelled);
                let shares: Vec<f64> = census.counts.iter().zip(&census.row_weights).map(share).collect();
                (census.row_weights.iter().map(|weight| (weight * rows) as f32).collect(), intercepts(&shares))
            }
            Space::Values(values) => {
                let mean = |column| {
                    labels.clone().flatten().map(|label| f64::from(values.of(label)[column])).sum::<f64>() / labelled
                };
                (vec![(rows / labelled) as f32], (0..values.scales.len()).map(|column| mean(column) as f32).collect())
            }
        };
        let mut trainee = Self { index, member, job, row_weights, intercepts, val_weight: 0.0 };
        trainee.val_weight =
            member.target.on(job.val).map(|label| f64::from(trainee.weight(label))).sum::<f64>().max(1e-30) as f32;
        trainee
    }

    /// The label of a row by its place among the training rows and then the validation rows.
    pub fn label(&self, place: usize) -> Option<u32> {
        let Job { train, val, .. } = self.job;
        self.member.target.labels[train.get(place).copied().unwrap_or_else(|| val[place - train.len()])]
    }

    pub fn weight(&self, label: Option<u32>) -> f32 {
        label.map_or(0.0, |label| self.row_weights[(label as usize).min(self.row_weights.len() - 1)])
    }

    /// The same for every label set and layer, so that their differences are not those of luck.
    ///
    /// The readout starts at zero, so training starts from the intercept-only model and can never end worse than it.
    pub fn initial_layers(&self, source: &dyn Source) -> Vec<Dense> {
        let mut random = (self.job.streams)("initial weights", self.member.seed as u64);
        let mut shapes = self.member.layers(source.width());
        let [outputs, inputs] = shapes.pop().unwrap_or_default();
        let draw = |(depth, [units, inputs]): (usize, [usize; 2])| {
            let bound =
                if depth == 0 { source.total_variance().max(1e-30).recip() } else { 6.0 / inputs as f64 }.sqrt() as f32;
            let weight = Matrix::from_fn(units, inputs, |_, _| bound * random.random_range(-1.0..1.0));
            Dense { weight, bias: (0..units).map(|_| random.random_range(-0.1..0.1)).collect() }
        };
        let readout = Dense { weight: Matrix::zeros(outputs, inputs), bias: self.intercepts.clone() };
        shapes.into_iter().enumerate().map(draw).chain([readout]).collect()
    }
}
