//! A round of training any kind of tree probe, by its module's own loss. `trees/mod.rs` decides on the rounds.

use std::ops::Range;

use probe_core::{Probes, Targets, TreeMeasure, TreeTargets};

use super::adamw::AdamW;
use super::batch::Reader;
use super::stacks::stacks;
use crate::trees::round::{Learner, Round};
use crate::{Dense, TrainError};

pub(crate) fn train(round: &Round, learners: &mut [&mut Learner]) -> Result<(), TrainError> {
    let values = |index: usize| {
        let [rank, width] = learners[index].projection().weight.shape();
        let partners = if learners[index].measure() == TreeMeasure::Distances { round.longest() } else { 1 };
        10 * rank * width + 8 * round.batch() * round.longest() * (rank + partners)
    };
    for places in stacks(round.job.workspace, 0..learners.len(), |index| learners[index].member.architecture, values) {
        let weights = train_stack(round, &Vec::from_iter(places.iter().map(|&index| &*learners[index])))?;
        for (&index, weights) in places.iter().zip(weights.chunks(weights.len() / places.len())) {
            learners[index].finish(weights.to_vec());
        }
    }
    Ok(())
}

/// The weights of a `stack` of one architecture after the round, probe after probe.
fn train_stack(round: &Round, stack: &[&Learner]) -> Result<Vec<f32>, TrainError> {
    let device = round.job.workspace.device;
    let reader = Reader::new(device, round.job.sources[0], false);
    let projections = Vec::from_iter(stack.iter().map(|learner| learner.projection()));
    device.allow(stack.len() * projections[0].weight.values().len())?;
    let mut layer = Dense::stack(&projections, &device.burn().clone().autodiff());
    layer.bias = layer.bias.set_require_grad(false);
    let optimizers = || stack.iter().map(|learner| learner.member.optimizer);
    let rates = device.tensor(optimizers().map(|each| each.learning_rate as f32).collect(), [stack.len(), 1]);
    let decays = device.tensor(optimizers().map(|each| each.weight_decay as f32).collect(), [stack.len(), 1]);

    let mut adamw = AdamW::new(vec![round.fan_in(stack[0])]);
    for step in round.steps() {
        let rows = step.rows();
        let lengths = step.sentences.iter().map(Range::len).collect();
        let gold = |probe: usize, sentence: usize| round.gold(stack[probe], &step.sentences[sentence]);
        let targets = Targets::Trees(TreeTargets::new(stack[0].measure(), stack.len(), lengths, gold, device.burn()));
        let module = stack[0].member.architecture.assemble(vec![layer.clone()]);
        let points = reader.read(&rows)?.autodiff().forward(&module);
        // No probe's loss depends on another's weights, so the gradient of their sum is that of each.
        let objective = module.loss(points, &targets).mean_dim(2).sum();
        device.meter.count_flops(4 * stack.len() * projections[0].weight.values().len() * rows.len(), !device.is_gpu());
        layer = adamw.step(layer, objective.backward(), rates.clone() * step.pace, decays.clone())?;
    }
    Ok(device.download(layer.weight.val().inner())?)
}
