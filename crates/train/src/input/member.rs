//! One network to train: its setting, its labels and its initial weights.

use analysis::LabelSpace;
use kernels::{Matrix, Packed, Status, product};
use probe_core::{Architecture, draw_layer};

use crate::input::examples::{Examples, Figures};
use crate::input::target::RowWeights;
use crate::schedule::{Schedule, Watch};
use crate::{Dense, Fit, Job, Optimizer, Pacing, Probe, Source, Streams, Target, Tokens};

/// The first scores of tokens are this much smaller than a hidden unit, so attention starts as the mean.
const SCORE_SCALE: f32 = 0.1;

/// One label set, to be trained by AdamW at one setting and seed.
pub(crate) struct Member<'a> {
    pub target: Target<'a>,
    pub weights: RowWeights<'a>,
    pub architecture: &'a Architecture,
    pub l2: f64,
    pub optimizer: Optimizer,
    pub seed: usize,
    /// An earlier fit's pacing, if it is to be trained by that.
    pub pacing: Option<&'a Pacing>,
}

impl Member<'_> {
    /// Members with the same shape can share a stack.
    pub fn shape(&self) -> (&Architecture, usize, bool) {
        (self.architecture, self.target.space.outputs(), matches!(self.target.space, LabelSpace::Values(_)))
    }

    pub fn layers(&self, width: usize) -> Vec<[usize; 2]> {
        self.architecture.shapes(width, self.target.space.outputs())
    }

    pub fn reads_tokens(&self) -> bool {
        self.architecture.reads_tokens()
    }

    pub fn max_steps(&self) -> u32 {
        self.pacing.map_or(self.target.grid.max_iterations, Pacing::steps)
    }

    /// How many numbers a label is.
    pub fn label_columns(&self) -> usize {
        if let LabelSpace::Values(values) = self.target.space { values.scales.len() } else { 1 }
    }

    pub fn widest(&self) -> usize {
        self.layers(0).iter().map(|[units, _]| *units).max().unwrap_or(1)
    }

    pub fn weights(&self, width: usize) -> usize {
        self.layers(width).iter().map(|[units, inputs]| units * (inputs + 1)).sum()
    }

    /// The penalty is on a low-rank probe's product, in the units of its values, and on each weight of any other.
    fn penalty(&self, probe: &Probe) -> f64 {
        let squares: f64 = match (self.architecture, &probe.layers[..]) {
            _ if self.l2 == 0.0 => 0.0,
            (Architecture::LowRank(_), [down, readout]) => {
                let whole = Dense { weight: product(&readout.weight, &Packed::new(&down.weight)), bias: Vec::new() };
                whole
                    .squares()
                    .enumerate()
                    .map(|(output, square)| square * self.target.space.unit(output).powi(2))
                    .sum()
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
pub(crate) struct Trainee<'a> {
    /// The member's place among those that are trained together.
    pub index: usize,
    pub member: &'a Member<'a>,
    pub examples: Examples<'a>,
    pub schedule: Schedule,
    streams: Streams<'a>,
}

impl<'a> Trainee<'a> {
    pub fn new(index: usize, member: &'a Member<'a>, job: Job<'a>) -> Self {
        let mut schedule = Schedule::of(job, member.reads_tokens());
        // A low-rank probe is linear, so it has no hidden feature to wait for.
        if matches!(member.architecture, Architecture::LowRank(_)) {
            schedule.patience.plateau = 0;
        }
        Self {
            index,
            member,
            examples: Examples::new(member.target, member.weights, job.train, job.val),
            schedule,
            streams: job.streams,
        }
    }

    /// What slows and ends its training.
    pub fn watch(&self) -> Watch {
        Watch::new(self.schedule.patience).following(self.member.pacing)
    }

    /// The initial layers are the same for every label set and layer, so that their differences are not those of luck.
    ///
    /// The readout starts at zero, so training starts from the intercept-only model and can never end worse than it.
    /// A probe that reads every token has a fixed readout, which is not among these layers.
    pub fn initial_layers(&self, source: &dyn Source) -> Vec<Dense> {
        let source = if self.member.reads_tokens() { Tokens::of(source).source } else { source };
        let mut random = (self.streams)("initial weights", self.member.seed as u64);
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
            None => {
                layers.push(Dense { weight: Matrix::zeros(outputs, inputs), bias: self.examples.intercepts.clone() })
            }
        }
        layers
    }

    /// The fit of the trained `probe`, given its `figures` on the training rows.
    pub fn fit(&self, probe: &Probe, steps: u32, status: Status, figures: Figures) -> Fit {
        let (loss, primary) = figures;
        let objective = loss.map(|loss| loss + self.member.penalty(probe));
        Fit { probe: probe.clone(), objective, primary, iterations: steps, status, pacing: None }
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
