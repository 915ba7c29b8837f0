//! The work on one input and fold: fit the whole grid, choose on validation rows, and score the choices.

mod effort;
mod held_out;
mod outcome;
mod scoring;

use analysis::Predictions;
use data::{Scaling, stream};
use kernels::{Device, Status};
use train::{Design, Fit, Job, Source, Target};

use crate::Error;
use crate::output::for_raw_activations;
use crate::plan::{Opened, Pairing, Plan};
use crate::settings::{TestMode, Weights};
pub(crate) use effort::{Code, CurvePoint};
pub(crate) use held_out::Tested;
pub(crate) use outcome::{Fitted, Merit, choose};
use scoring::Scorer;

/// All that is kept of one input in one fold.
pub(crate) struct Unit {
    pub input: usize,
    pub fold: usize,
    /// Only a layer's.
    pub scaling: Option<Scaling>,
    /// One for each of [`Plan::pairings`].
    pub blocks: Vec<Block>,
    /// Of every fit, those on subsets included.
    pub statuses: Vec<Status>,
}

/// One task under one `[[probe]]`.
#[derive(Default)]
pub(crate) struct Block {
    /// One for each label set, the real labels first.
    pub sets: Vec<Fitted>,
    pub tested: Option<Tested>,
    /// For each transfer set, each seed's predictions; none if the set lacks the layer or the task.
    pub transferred: Vec<Vec<Predictions>>,
    pub curve: Vec<CurvePoint>,
    /// One for each label set, or none.
    pub codes: Vec<Code>,
}

impl Block {
    /// The setting that validation prefers for the real labels.
    pub fn chosen(&self) -> usize {
        self.sets[0].chosen
    }
}

/// Inputs of one width that are fitted together, read and decomposed. That needs no device, so it overlaps with
/// solving the batch before.
pub(crate) struct Batch<'a> {
    plan: &'a Plan<'a>,
    fold: usize,
    inputs: Vec<usize>,
    opened: Vec<Opened<'a>>,
    designs: Vec<Design>,
}

/// Is told of each fit that ends: its target, its setting, and how many rows it had.
pub(crate) type OnFit<'a> = &'a (dyn Fn(Target, usize, usize) + Sync);

impl<'a> Batch<'a> {
    pub fn prepare(plan: &'a Plan, fold: usize, inputs: Vec<usize>) -> Result<Self, Error> {
        let needs_design =
            |Pairing { task, grid, .. }| grid.settings.iter().any(|setting| setting.needs_design(&task.space));
        let (mut opened, mut designs) = (Vec::new(), Vec::new());
        for input in inputs.iter().map(|&input| &plan.inputs[input]) {
            let open = input.open(plan, &plan.folds[fold])?;
            if plan.pairings().any(needs_design) {
                designs.push(
                    open.source
                        .read(&plan.folds[fold].train)
                        .and_then(Design::new)
                        .map_err(Error::in_layer(&input.name))?,
                );
            }
            opened.push(open);
        }
        Ok(Self { plan, fold, inputs, opened, designs })
    }

    pub fn name(&self) -> &str {
        &self.plan.inputs[self.inputs[0]].name
    }

    pub fn solve(mut self, device: &Device, on_fit: OnFit) -> Result<Vec<Unit>, Error> {
        let (plan, fold) = (self.plan, &self.plan.folds[self.fold]);
        let device = &if plan.inputs[self.inputs[0]].is_sparse() { device.host() } else { device.clone() };
        let pairings: Vec<Pairing> = plan.pairings().collect();
        let designs = std::mem::take(&mut self.designs);

        let mut units = Vec::new();
        for (place, fits) in self.fit(device, &pairings, &fold.train, designs, on_fit)?.into_iter().enumerate() {
            let (scorer, scaling) = (self.scorer(device, place), self.opened[place].scaling.clone());
            let mut blocks: Vec<Block> =
                scorer.validate(&pairings, &fits)?.into_iter().map(|sets| Block { sets, ..Block::default() }).collect();
            if plan.settings.evaluate.test != TestMode::None {
                held_out::test(&scorer, &pairings, &fits, &mut blocks)?;
            }
            if let Some(scaling) = &scaling {
                held_out::transfer(&scorer, scaling, &fits, &mut blocks)?;
                keep_weights(plan, scaling, &fits, &mut blocks);
            }
            units.push(Unit {
                input: self.inputs[place],
                fold: self.fold,
                scaling,
                blocks,
                statuses: statuses(&fits).collect(),
            });
        }
        effort::measure(&self, device, &mut units, on_fit)?;
        Ok(units)
    }

    fn scorer<'b>(&'b self, device: &'b Device, place: usize) -> Scorer<'b> {
        let (plan, name) = (self.plan, &self.plan.inputs[self.inputs[place]].name);
        Scorer { plan, fold: &plan.folds[self.fold], device, name, source: &*self.opened[place].source }
    }

    /// For each input, the fits to `train`.
    fn fit(
        &self,
        device: &Device,
        pairings: &[Pairing],
        train: &[usize],
        designs: Vec<Design>,
        on_fit: OnFit,
    ) -> Result<Vec<Fits>, Error> {
        let targets: Vec<Target> = pairings.iter().flat_map(|pairing| pairing.targets()).collect();
        let sources: Vec<&dyn Source> = self.opened.iter().map(|opened| &*opened.source as &dyn Source).collect();
        let streams = |purpose: &str, index| stream(self.plan.settings.seed, purpose, "", index);
        let job = Job { device, sources: &sources, train, val: &self.plan.folds[self.fold].val, streams: &streams };
        let report = |target: usize, fit: usize| on_fit(targets[target], fit / targets[target].grid.seeds, train.len());
        let by_pairing = |fits: Vec<Vec<Fit>>| {
            let mut fits = fits.into_iter();
            pairings.iter().map(|pairing| fits.by_ref().take(pairing.task.label_sets.len()).collect()).collect()
        };
        Ok(job
            .fit(&targets, designs, &report)
            .map_err(Error::in_layer(self.name()))?
            .into_iter()
            .map(by_pairing)
            .collect())
    }
}

/// By pairing, then by label set, then as the grid numbers them.
type Fits = Vec<Vec<Vec<Fit>>>;

fn statuses(fits: &Fits) -> impl Iterator<Item = Status> {
    fits.iter().flatten().flatten().map(|fit| fit.status)
}

fn keep_weights(plan: &Plan, scaling: &Scaling, fits: &Fits, blocks: &mut [Block]) {
    let which = plan.settings.output.weights;
    for ((pairing, block), fits) in plan.pairings().zip(blocks).zip(fits) {
        for (set, (fitted, fits)) in block.sets.iter_mut().zip(fits).enumerate() {
            for (index, (outcome, fit)) in fitted.outcomes.iter_mut().flatten().zip(fits).enumerate() {
                let is_chosen = set == 0 && index / pairing.grid.seeds == fitted.chosen;
                let is_wanted = which == Weights::All || (which == Weights::Chosen && is_chosen);
                outcome.saved = (is_wanted && fit.status != Status::Diverged)
                    .then(|| for_raw_activations(&fit.probe, scaling, &pairing.task.space));
            }
        }
    }
}
