//! Training a module that the caller has written.

use analysis::LabelSpace;
use burn::tensor::Tensor;
use probe_core::{ProbeConfig, Start};

use super::batch::Reader;
use super::training::{Lesson, Recipe, Trained, Training};
use crate::input::examples::Examples;
use crate::input::target::RowWeights;
use crate::schedule::{Schedule, Watch};
use crate::{Job, Target, TrainError};

/// A module that brings its own start, dropout and loss.
struct AsWritten<'a, C>(&'a C);

impl<C: ProbeConfig> Recipe for AsWritten<'_, C> {
    type Stack = C::Probes;

    fn squared_norm(&self, stack: &C::Probes) -> Option<Tensor<1>> {
        self.0.squared_norm(stack)
    }
}

/// Each target's module, trained on the job's one source. Neighbours whose labels have one shape are one stack.
pub(crate) fn fit<C: ProbeConfig>(
    job: Job,
    config: &C,
    targets: &[Target],
    weights: RowWeights,
    training: Training,
) -> Result<Vec<Trained<C::Probes>>, TrainError> {
    let device = job.workspace.device;
    let reader = Reader::new(device, job.sources[0], C::READS_TOKENS);
    let source = reader.tokens.source;
    // The short patience of the built-in probes of tokens suits only their way of starting.
    let schedule = Schedule { patience: Schedule::new(job.train.len()).patience, ..Schedule::of(job, C::READS_TOKENS) };
    let all: Vec<Examples> = targets.iter().map(|&target| Examples::new(target, weights, job.train, job.val)).collect();
    let shape = |set: &Examples| (set.target.space.outputs(), matches!(set.target.space, LabelSpace::Values(_)));

    let mut trained = Vec::new();
    for sets in all.chunk_by(|a, b| shape(a) == shape(b)) {
        let intercepts: Vec<Vec<f32>> = sets.iter().map(|set| set.intercepts.clone()).collect();
        let tracked = device.burn().clone().autodiff();
        let random = (job.streams)("initial weights", 0);
        let stack =
            config.init(&mut Start::new(&tracked, source.width(), source.total_variance(), &intercepts, random));
        let watches = vec![Watch::new(schedule.patience); sets.len()];
        let lesson = Lesson { job, reader, sets: sets.iter().collect(), schedule, watches, training };
        trained.extend(lesson.train(AsWritten(config), stack, &|_| ())?);
    }
    Ok(trained)
}
