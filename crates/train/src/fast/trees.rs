//! A round of training structural and depth probes on the CPU. A minibatch is read and packed once for all of them.

use std::iter::repeat_n;

use kernels::network::{Parameter, Rate, Rates, StackArray};
use kernels::trees::{SentencePairs, depth_gradient};
use kernels::{DeviceError, Packed, Precision, multiply};
use probe_core::TreeMeasure;
use rayon::prelude::*;

use crate::TrainError;
use crate::trees::round::{Learner, Round, Step};

/// From this many features, the products repay their rounding to 16 bits.
const ROUNDED_WIDTH: usize = 128;

pub(crate) fn train(round: &Round, learners: &mut [&mut Learner]) -> Result<(), TrainError> {
    // A parameter has four copies of the weights.
    let largest = learners.iter().map(|learner| 4 * learner.projection().weight.values().len()).fold(1, usize::max);
    let capacity = round.job.workspace.buffer_len(2) / largest;
    learners.chunks_mut(capacity.max(1)).try_for_each(|stack| train_stack(round, stack))
}

fn train_stack(round: &Round, learners: &mut [&mut Learner]) -> Result<(), TrainError> {
    let device = round.job.workspace.device;
    let source = round.job.sources[0];
    let precision = if source.width() >= ROUNDED_WIDTH { Precision::Half } else { Precision::Full };
    let start = |learner: &&mut Learner| {
        let weight = &learner.projection().weight;
        Parameter::new(device, weight.values().to_vec(), [1, weight.shape()[0], source.width()], 0)
    };
    let mut parameters: Vec<Parameter> = learners.iter().map(start).collect::<Result<_, _>>()?;
    for step in round.steps() {
        device.stop.check()?;
        let rows = step.rows();
        let words = source.read(&rows)?.pack(&Vec::from_iter(0..rows.len()), true, precision);
        let each = parameters.par_iter_mut().zip(learners.par_iter()).with_max_len(1);
        each.try_for_each(|(parameter, learner)| take_step(round, &step, &words, learner, parameter))?;
    }
    for (learner, parameter) in learners.iter_mut().zip(parameters) {
        learner.finish(parameter.on_host().unwrap_or_default().to_vec());
    }
    Ok(())
}

/// `words` are the minibatch, packed for the forward and for the backward product.
fn take_step(
    round: &Round,
    step: &Step,
    words: &[Packed],
    learner: &Learner,
    parameter: &mut Parameter,
) -> Result<(), DeviceError> {
    let device = round.job.workspace.device;
    let times = |left: &[f32], right: &Packed| {
        let [depth, width] = right.shape();
        let mut out = vec![0.0; left.len() / depth * width];
        multiply(left.chunks(depth).collect(), right, out.chunks_mut(width).collect());
        device.meter.count_flops(2 * left.len() * width, true);
        out
    };
    let mut points = times(parameter.on_host().unwrap_or_default(), &words[0]);
    replace_by_gradient(round, step, learner, &mut points);
    let gradient = StackArray::Host(times(&points, &words[1]), parameter.shape());

    let optimizer = learner.member.optimizer;
    let fan_in = round.fan_in(learner);
    let rate = Rate {
        step: optimizer.learning_rate as f32 * step.pace / fan_in,
        decay: optimizer.weight_decay as f32 * fan_in,
        l2: 0.0,
    };
    parameter.step(gradient, &Rates::new(device, vec![rate])?, step.number)
}

/// Overwrites the `[rank, words]` points with the gradient of the minibatch's loss.
fn replace_by_gradient(round: &Round, step: &Step, learner: &Learner, points: &mut [f32]) {
    let weight_of = |terms: usize| 1.0 / (terms * step.sentences.len()) as f32;
    match learner.measure() {
        TreeMeasure::Distances => {
            let mut pairs = SentencePairs::new(learner.probe.outputs());
            let mut first = 0;
            for sentence in &step.sentences {
                let words = sentence.len();
                let gold = round.gold(learner, sentence);
                pairs.distance_gradient(points, first..first + words, &gold, weight_of(words * (words - 1)));
                first += words;
            }
        }
        TreeMeasure::Depths => {
            let depths = step.sentences.iter().flat_map(|sentence| round.gold(learner, sentence));
            let weights =
                step.sentences.iter().flat_map(|sentence| repeat_n(weight_of(sentence.len()), sentence.len()));
            depth_gradient(points, &Vec::from_iter(depths), &Vec::from_iter(weights));
        }
    }
}
