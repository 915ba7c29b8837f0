//! One network to train: its setting, its labels and its initial weights.

use std::ops::Range;

use analysis::{LabelSpace, Predictions};
use kernels::{Matrix, Packed, product};
use probe_core::{Architecture, draw_layer};

use super::schedule::Schedule;
use crate::input::class_counts::{ClassCounts, intercepts};
use crate::input::target::RowWeights;
use crate::{Dense, Job, Optimizer, Probe, Source, Target, Tokens};

/// The first scores of tokens are this much smaller than a hidden unit, so attention starts as the mean.
const SCORE_SCALE: f32 = 0.1;

pub(crate) struct Member<'a> {
    pub target: Target<'a>,
    pub weights: RowWeights<'a>,
    pub architecture: &'a Architecture,
    pub l2: f64,
    pub optimizer: Optimizer,
    pub seed: usize,
}

impl Member<'_> {
    /// Members with the same shape can share a stack.
    pub(crate) fn shape(&self) -> (&Architecture, usize, bool) {
        (self.architecture, self.target.space.outputs(), matches!(self.target.space, LabelSpace::Values(_)))
    }

    pub(super) fn layers(&self, width: usize) -> Vec<[usize; 2]> {
        self.architecture.shapes(width, self.target.space.outputs())
    }

    pub(super) fn reads_tokens(&self) -> bool {
        self.architecture.reads_tokens()
    }

    /// How many numbers a label is.
    pub(super) fn label_columns(&self) -> usize {
        if let LabelSpace::Values(values) = self.target.space { values.scales.len() } else { 1 }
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
                    if let LabelSpace::Values(values) = self.target.space { values.scales[output] } else { 1.0 }
                };
                whole.squares().enumerate().map(|(output, square)| square * unit(output).powi(2)).sum()
            }
            // The sum of a token probe's heads is fixed.
            (_, layers) => {
                layers[..layers.len() - usize::from(self.reads_tokens())].iter().flat_map(|layer| layer.squares()).sum()
            }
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
    pub intercepts: Vec<f32>,
    /// The total weight of the validation rows.
    pub val_weight: f32,
    pub schedule: Schedule,
}

impl<'a> Trainee<'a> {
    pub fn new(index: usize, member: &'a Member<'a>, job: Job<'a>) -> Self {
        let (labels, rows) = (member.target.on(job.train), job.train.len() as f64);
        let labelled = labels.clone().flatten().count().max(1) as f64;
        let (row_weights, intercepts) = match member.target.space {
            &LabelSpace::Classes { count, balance } => {
                let class_counts = ClassCounts::new(labels, count, balance);
                // Half a row keeps the logit of an absent class finite.
                let share = |(&count, weight): (&usize, &f64)| (count as f64 * weight).max(0.5 / labelled);
                let shares: Vec<f64> = class_counts.counts.iter().zip(&class_counts.row_weights).map(share).collect();
                (class_counts.row_weights.iter().map(|weight| (weight * rows) as f32).collect(), intercepts(&shares))
            }
            LabelSpace::Values(values) => {
                let mean = |column| {
                    labels.clone().flatten().map(|label| f64::from(values.of(label)[column])).sum::<f64>() / labelled
                };
                (vec![(rows / labelled) as f32], (0..values.scales.len()).map(|column| mean(column) as f32).collect())
            }
        };
        let schedule = Schedule::of(job, member.reads_tokens());
        let mut trainee = Self { index, member, job, row_weights, intercepts, val_weight: 0.0, schedule };
        if member.weights.0.is_some() {
            let mean = trainee.total_weight(0..job.train.len()) / rows as f32;
            trainee.row_weights.iter_mut().for_each(|weight| *weight /= mean);
        }
        trainee.val_weight = trainee.total_weight(job.train.len()..job.train.len() + job.val.len());
        trainee
    }

    /// A row by its place among the training rows and then the validation rows.
    fn row(&self, place: usize) -> usize {
        let Job { train, val, .. } = self.job;
        train.get(place).copied().unwrap_or_else(|| val[place - train.len()])
    }

    pub fn label(&self, place: usize) -> Option<u32> {
        self.member.target.labels[self.row(place)]
    }

    pub fn weight(&self, place: usize) -> f32 {
        let by_label = |label: u32| self.row_weights[(label as usize).min(self.row_weights.len() - 1)];
        self.label(place).map_or(0.0, by_label) * self.member.weights.of(self.row(place))
    }

    fn total_weight(&self, places: Range<usize>) -> f32 {
        places.map(|place| f64::from(self.weight(place))).sum::<f64>().max(1e-30) as f32
    }

    /// The weighted mean loss of `outputs` for the rows at `places`. Values count in their own units, or standardised.
    pub fn loss(&self, places: Range<usize>, outputs: Vec<f32>, in_own_units: bool) -> f64 {
        let (space, labels) = (self.member.target.space, places.clone().map(|place| self.label(place)));
        let losses: Vec<f64> = match space {
            LabelSpace::Classes { .. } => Predictions::new(space, labels, outputs).losses().collect(),
            LabelSpace::Values(values) => {
                let error = |((output, wanted), &scale): ((&f32, &f32), &f64)| {
                    0.5 * (f64::from(output - wanted) * if in_own_units { scale } else { 1.0 }).powi(2)
                };
                let of_row = |(outputs, label): (&[f32], Option<u32>)| {
                    Some(outputs.iter().zip(values.of(label?)).zip(&values.scales).map(error).sum::<f64>())
                };
                outputs.chunks(values.scales.len()).zip(labels).filter_map(of_row).collect()
            }
        };
        let weights =
            places.clone().filter(|&place| self.label(place).is_some()).map(|place| f64::from(self.weight(place)));
        losses.iter().zip(weights).map(|(loss, weight)| loss * weight).sum::<f64>()
            / f64::from(self.total_weight(places))
    }

    /// The same for every label set and layer, so that their differences are not those of luck.
    ///
    /// The readout starts at zero, so training starts from the intercept-only model and can never end worse than it.
    /// That of a probe that reads every token is not among them, as it is not trained.
    pub fn initial_layers(&self, source: &dyn Source) -> Vec<Dense> {
        let source = if self.member.reads_tokens() { Tokens::of(source).source } else { source };
        let mut random = (self.job.streams)("initial weights", self.member.seed as u64);
        let mut shapes = self.member.layers(source.width());
        let [outputs, inputs] = shapes.pop().unwrap_or_default();
        let draw = |(depth, [units, inputs]): (usize, [usize; 2])| {
            let [weights, bias] =
                draw_layer(&mut random, [units, inputs], (depth == 0).then(|| source.total_variance()));
            Dense { weight: Matrix::new(units, inputs, weights), bias }
        };
        let mut layers: Vec<Dense> = shapes.into_iter().enumerate().map(draw).collect();
        match layers.last_mut().filter(|_| self.member.reads_tokens()) {
            Some(scores) => {
                scores.weight.rows_mut().flatten().for_each(|weight| *weight *= SCORE_SCALE);
                scores.bias.fill(0.0);
            }
            None => layers.push(Dense { weight: Matrix::zeros(outputs, inputs), bias: self.intercepts.clone() }),
        }
        layers
    }

    /// What the weights of its layer at `depth` are divided by, so that one rate suits tokens of any width and scale.
    pub fn fan_in(&self, source: &dyn Source, depth: usize) -> f32 {
        let layers = self.member.layers(source.width());
        match depth {
            _ if !self.member.reads_tokens() || depth + 1 == layers.len() => 1.0,
            0 => Tokens::of(source).source.total_variance().max(1e-30).sqrt() as f32,
            _ => (layers[depth][1] as f32).sqrt(),
        }
    }
}
