//! Training a stack of modules by AdamW on minibatches, until each probe's validation loss has stopped falling.

use analysis::LabelSpace;
use burn::module::Module;
use burn::tensor::Tensor;
use kernels::Status;
use probe_core::Probes;

use super::adamw::AdamW;
use super::batch::{Batch, Reader};
use super::problem::Labels;
use super::stacks::tile_rows;
use crate::input::examples::Examples;
use crate::schedule::{Schedule, Watch};
use crate::{Job, Optimizer, Pacing, TrainError};

/// The most tokens, or rows, that are validated at a time.
pub(super) const VALIDATION_TILE: usize = 1024;

/// The settings that all probes of a stack share.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Training {
    pub l2: f64,
    pub optimizer: Optimizer,
    pub max_steps: u32,
}

/// A stack of one, at its best validation loss.
pub(crate) struct Trained<P> {
    pub module: P,
    pub steps: u32,
    pub status: Status,
    pub pacing: Pacing,
}

/// What training needs to know of a kind, beyond its module.
pub(super) trait Recipe {
    type Stack: Probes;

    /// What `l2 / 2` multiplies in the objective, summed over the stack.
    fn squared_norm(&self, stack: &Self::Stack) -> Option<Tensor<1>>;

    /// The outputs at a `step` of training, which counts from 1.
    fn forward(&mut self, stack: &Self::Stack, batch: &Batch, _step: u32) -> Tensor<3> {
        batch.forward(stack)
    }

    /// The stack as it would be returned if training ended now.
    fn finished(&self, stack: &Self::Stack) -> Self::Stack {
        stack.valid()
    }

    /// What [`AdamW::new`] takes under this name.
    fn fan_ins(&self) -> Vec<f32> {
        Vec::new()
    }
}

/// The label sets of one stack, and the rows that they share.
pub(super) struct Lesson<'a> {
    pub job: Job<'a>,
    pub reader: Reader<'a>,
    /// Each probe has one label set, and all have one shape.
    pub sets: Vec<&'a Examples<'a>>,
    pub schedule: Schedule,
    /// Each probe has one, as it is before the first step.
    pub watches: Vec<Watch>,
    pub training: Training,
}

impl Lesson<'_> {
    /// Trains `stack`, and calls `on_end(probe)` as each probe ends. One that has ended stays in it, at the rate 0.
    pub fn train<R: Recipe>(
        &self,
        mut recipe: R,
        mut stack: R::Stack,
        on_end: &dyn Fn(usize),
    ) -> Result<Vec<Trained<R::Stack>>, TrainError> {
        let Training { l2, optimizer, max_steps } = self.training;
        let device = self.job.workspace.device;
        let probes = self.sets.len();
        let mut adamw = AdamW::new(recipe.fan_ins());
        let mut watches = self.watches.clone();
        let mut best = Vec::from_iter((0..probes).map(|probe| recipe.finished(&stack).take(probe)));
        let mut order = Vec::from_iter(0..self.job.train.len());
        let mut next_check = 0;
        for step in 0.. {
            if step == next_check || step == max_steps {
                next_check = self.schedule.check_after(step);
                let finished = recipe.finished(&stack);
                let losses = self.validate(&finished)?;
                for (probe, watch) in watches.iter_mut().enumerate().filter(|(_, watch)| watch.verdict.is_none()) {
                    if watch.observe(step, losses[probe], max_steps) {
                        best[probe] = finished.take(probe);
                    }
                    watch.verdict.inspect(|_| on_end(probe));
                }
                if watches.iter().all(|watch| watch.verdict.is_some()) {
                    break;
                }
            }

            let places = self.schedule.rows_of(step, &mut order, self.job.streams);
            let rows: Vec<usize> = places.iter().map(|&place| self.job.train[place]).collect();
            let outputs = recipe.forward(&stack, &self.reader.read(&rows)?.autodiff(), step + 1);
            let labels = self.labels(places, |examples, place| examples.weight(place) / rows.len() as f32);
            // No probe's objective depends on another's weights, so the gradient of their sum is that of each.
            let mut objective = labels.sum(stack.loss(outputs, &labels.targets)).sum();
            if let Some(norm) = (l2 > 0.0).then(|| recipe.squared_norm(&stack)).flatten() {
                objective = objective + norm * (0.5 * l2);
            }
            let rates = watches.iter().map(|watch| optimizer.learning_rate as f32 * watch.pace());
            let rates = device.tensor(rates.collect(), [probes, 1]);
            let decays = watches.iter().map(|watch| watch.decay(optimizer.weight_decay as f32));
            stack = adamw.step(stack, objective.backward(), rates, device.tensor(decays.collect(), [probes, 1]))?;
        }
        let trained = |(module, watch): (R::Stack, Watch)| Trained {
            module,
            steps: watch.steps,
            pacing: watch.pacing(),
            status: watch.verdict.unwrap_or(Status::MaxIterations),
        };
        Ok(best.into_iter().zip(watches).map(trained).collect())
    }

    /// Each probe's mean loss on the validation rows.
    fn validate(&self, stack: &impl Probes) -> Result<Vec<f32>, TrainError> {
        let device = self.job.workspace.device;
        let mut losses = Tensor::zeros([self.sets.len(), 1, 1], device.burn());
        let mut places = self.sets[0].validation();
        let tile = tile_rows(self.job.workspace, self.reader.tokens.source.width()).min(VALIDATION_TILE);
        for rows in self.reader.tiles(self.job.val, tile) {
            let places = Vec::from_iter(places.by_ref().take(rows.len()));
            let labels = self.labels(&places, |examples, place| examples.weight(place) / examples.val_weight);
            losses = losses + labels.sum(stack.loss(self.reader.read(rows)?.forward(stack), &labels.targets));
        }
        Ok(device.download(losses)?)
    }

    fn labels(&self, places: &[usize], weight: impl Fn(&Examples, usize) -> f32) -> Labels {
        let classes = match *self.sets[0].target.space {
            LabelSpace::Classes { count, .. } => Vec::from_iter(0..count),
            LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
            LabelSpace::Values(_) => Vec::new(),
        };
        let sets = self.sets.iter().map(|&examples| (examples, &classes[..]));
        Labels::new(self.job.workspace.device, sets, places, weight)
    }
}
