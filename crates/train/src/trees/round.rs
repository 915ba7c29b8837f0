//! One round of training probes of trees: its minibatches, and its rates.

use std::ops::Range;

use analysis::{LabelSpace, Trees};
use kernels::Matrix;
use probe_core::TreeMeasure;
use rand::seq::SliceRandom;

use crate::input::member::Member;
use crate::{Dense, Job, Probe, Target, TrainError};

/// The first round is one epoch of about so many steps, and never has fewer.
const FIRST_STEPS: usize = 40;
/// The fewest and the most sentences of a minibatch.
const BATCH_SENTENCES: (usize, usize) = (16, 128);
/// Training is cheap until it has taken so many steps, or read so many values.
const CHEAP_STEPS: u32 = 600;
const CHEAP_VALUES: usize = 1 << 25;

/// The sentences of a minibatch, if there are so many to train on.
pub fn batch_sentences(sentences: usize) -> usize {
    (sentences / FIRST_STEPS).clamp(BATCH_SENTENCES.0, BATCH_SENTENCES.1).min(sentences)
}

/// A probe that is being trained.
pub(crate) struct Learner<'a> {
    /// Its place among those that began together.
    pub index: usize,
    pub member: &'a Member<'a>,
    pub probe: Probe,
}

impl Learner<'_> {
    pub fn projection(&self) -> &Dense {
        &self.probe.layers[0]
    }

    /// Takes its trained `weights`, row after row.
    pub fn finish(&mut self, weights: Vec<f32>) {
        let [rank, width] = self.projection().weight.shape();
        self.probe.layers[0] = Dense { weight: Matrix::new(rank, width, weights), bias: vec![0.0; rank] }.into();
    }

    pub fn measure(&self) -> TreeMeasure {
        self.member.architecture.tree_measure().expect("only probes of trees are trained in rounds")
    }
}

pub(crate) struct Round<'a> {
    /// It has one source.
    pub job: Job<'a>,
    pub trees: &'a Trees,
    sentences: Vec<Range<usize>>,
    /// There are none once the fits have had all that they may, or if there is no sentence.
    pub steps: u32,
    pub steps_before: u32,
    max_steps: u32,
}

/// One step of a round.
pub(crate) struct Step {
    /// It counts from 1.
    pub number: u32,
    /// The rows of each sentence of the minibatch.
    pub sentences: Vec<Range<usize>>,
    /// What the learning rate is multiplied by.
    pub pace: f32,
}

impl Step {
    pub fn rows(&self) -> Vec<usize> {
        self.sentences.iter().cloned().flatten().collect()
    }
}

impl<'a> Round<'a> {
    pub fn first(job: Job<'a>, target: Target<'a>) -> Result<Self, TrainError> {
        let LabelSpace::Trees(trees) = target.space else { return Err(TrainError::without_trees()) };
        let sentences = trees.sentences(job.train, target.labels);
        let epoch = sentences.len().checked_div(batch_sentences(sentences.len()));
        let max_steps = target.grid.max_iterations;
        let steps = epoch.map_or(0, |epoch| epoch.max(FIRST_STEPS) as u32).min(max_steps);
        Ok(Self { job, trees, sentences, steps, steps_before: 0, max_steps })
    }

    pub fn next(self) -> Self {
        let steps_before = self.steps_before + self.steps;
        Self { steps: (2 * self.steps).min(self.max_steps - steps_before), steps_before, ..self }
    }

    /// What steps along the gradient are divided by, so that one rate suits any rank, and any features.
    pub fn fan_in(&self, learner: &Learner) -> f32 {
        (self.job.sources[0].total_variance().max(1e-30) * learner.probe.outputs() as f64).sqrt() as f32
    }

    /// Whether the rounds before it were too cheap to give up after. A faint signal can take that long to show.
    pub fn is_cheap(&self) -> bool {
        let words = self.sentences.iter().map(Range::len).sum::<usize>() * self.batch() / self.sentences.len();
        self.steps_before < CHEAP_STEPS
            && self.steps_before as usize * words * self.job.sources[0].width() < CHEAP_VALUES
    }

    pub fn batch(&self) -> usize {
        batch_sentences(self.sentences.len())
    }

    /// The words of its longest sentence.
    pub fn longest(&self) -> usize {
        self.sentences.iter().map(Range::len).max().unwrap_or(0)
    }

    /// Its steps. A longer round begins at a lower rate, and the sentences left over sit an epoch out.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        let mut random = (self.job.streams)("minibatches", self.steps_before.into());
        let mut order = self.sentences.clone();
        let first_pace = (FIRST_STEPS as f32 / self.steps as f32).sqrt().min(1.0);
        (0..self.steps).map(move |step| {
            let within = step as usize % (order.len() / self.batch());
            if within == 0 {
                order.shuffle(&mut random);
            }
            Step {
                number: step + 1,
                sentences: order[within * self.batch()..][..self.batch()].to_vec(),
                pace: first_pace * (self.steps - step) as f32 / self.steps as f32,
            }
        })
    }

    /// What `learner` is to predict of a `sentence`: the depth of each word, or a row of distances for each.
    pub fn gold(&self, learner: &Learner, sentence: &Range<usize>) -> Vec<f32> {
        let tree = self.trees.tree(sentence.clone(), learner.member.target.labels);
        match learner.measure() {
            TreeMeasure::Distances => tree.distances().into_values(),
            TreeMeasure::Depths => tree.depths(),
        }
    }
}
