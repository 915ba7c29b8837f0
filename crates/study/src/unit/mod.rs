//! The work on one input and fold: fit the whole grid, choose on validation rows, and score the choices.

mod effort;
mod geometry;
mod held_out;
mod outcome;
mod scoring;
mod weights;

use data::stream;
use kernels::{Device, Status};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use train::{Design, Fit, Job, Source, Target, Workspace};

pub(crate) use self::geometry::Geometry;
use self::geometry::Surveyor;
use crate::Error;
use crate::output::{FittedOn, Phase};
use crate::plan::{Input, Opened, Pairing, Plan};
use crate::schedule::Assignment;
use crate::settings::TestMode;
use crate::store::{Shelf, Shelved, Span};
use crate::workers::Crew;
pub(crate) use effort::{Code, CurvePoint};
pub(crate) use held_out::Tested;
pub(crate) use outcome::{Fitted, Merit, choose, overall};
use scoring::Scorer;

/// All that is kept of one input in one fold.
#[derive(Deserialize, Serialize)]
pub(crate) struct Unit {
    pub input: usize,
    pub fold: usize,
    /// A layer's mean and scale.
    pub scaling: Option<[Span; 2]>,
    /// [`Scaling::farthest`], which the earliest units lack.
    #[serde(default)]
    pub farthest: Option<f64>,
    /// One for each of [`Plan::pairings`].
    pub blocks: Vec<Block>,
    /// Of every fit, those on subsets included.
    pub statuses: Vec<Status>,
    /// One for each task, or none.
    #[serde(default)]
    pub geometry: Vec<Geometry>,
    /// The first release's units lack it.
    #[serde(default)]
    pub fitted_on: Option<FittedOn>,
    #[serde(skip)]
    pub shelf: Shelf,
}

/// One task under one `[[probe]]`.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Block {
    /// One for each label set, the real labels first.
    pub sets: Vec<Fitted>,
    pub tested: Option<Tested>,
    /// For each transfer set, each seed's predictions; none if the set lacks the layer or the task.
    pub transferred: Vec<Vec<Shelved>>,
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

/// The input that one fold's validation rows prefer for a pairing. `units` are all, by input and then fold.
pub(crate) fn chosen_layer(plan: &Plan, units: &[Unit], block: usize, fold: usize) -> usize {
    let blocks = (0..plan.layers().count()).map(|layer| &units[layer * plan.folds.len() + fold].blocks[block]);
    choose(blocks.map(|block| block.sets[0].merit(block.chosen())))
}

/// Inputs of one width that are fitted together, read and decomposed. That overlaps with solving the batch before.
pub(crate) struct Batch<'a> {
    crew: &'a Crew<'a>,
    workspace: Workspace<'a>,
    pub looks_ahead: bool,
    fold: usize,
    inputs: Vec<usize>,
    opened: Vec<Opened<'a>>,
    designs: Vec<Design>,
}

/// Is told of each fit that ends: its target, its setting, and how many rows it had.
pub(crate) type OnFit<'a> = &'a (dyn Fn(Target, usize, usize) + Sync);

impl<'a> Batch<'a> {
    pub fn prepare(crew: &'a Crew, device: &'a Device, assignment: Assignment) -> Result<Self, Error> {
        let (plan, Assignment { fold, inputs, allowance }) = (crew.plan, assignment);
        let workspace = allowance.workspace(device, &crew.store.path);
        let prepare = |&index: &usize| {
            let (input, fold) = (&plan.inputs[index], &plan.folds[fold]);
            let open = crew.sources.inputs[index].open(plan, input, fold, device)?;
            let design = (plan.pairings().any(Pairing::needs_design))
                .then(|| Design::new(workspace, &*open.source, &fold.train, plan.needs_exact_basis()));
            Ok((open, design.transpose().map_err(Error::in_layer(&input.name))?))
        };
        // On a GPU the host has only small decompositions, each on one thread, so the layers go side by side.
        let is_light = device.is_gpu() && (device.is_chosen || !plan.needs_exact_basis());
        let prepare_all = || match is_light {
            true => inputs.par_iter().map(prepare).collect::<Vec<_>>().into_iter().collect(),
            false => inputs.iter().map(prepare).collect(),
        };
        let prepared: Result<Vec<_>, Error> =
            crew.stopwatch.time(Phase::Basis, || device.meter.in_phase(|seconds| &mut seconds.basis, prepare_all));
        let (opened, designs): (Vec<_>, Vec<_>) = prepared?.into_iter().unzip();
        let designs = designs.into_iter().flatten().collect();
        Ok(Self { crew, workspace, looks_ahead: allowance.looks_ahead, fold, inputs, opened, designs })
    }

    pub fn first_input(&self) -> &'a Input {
        &self.crew.plan.inputs[self.inputs[0]]
    }

    pub fn solve(mut self, on_fit: OnFit) -> Result<Vec<Unit>, Error> {
        let (Crew { plan, sources, stopwatch, .. }, host) = (self.crew, self.workspace.device.host());
        let workspace =
            if self.first_input().is_sparse { Workspace { device: &host, ..self.workspace } } else { self.workspace };
        let (pairings, designs): (Vec<Pairing>, _) = (plan.pairings().collect(), std::mem::take(&mut self.designs));

        let score = |(place, fits): (usize, Fits)| {
            let (scorer, mut shelf, mut scaling) = (self.scorer(workspace, place), Shelf::default(), None);
            let mut blocks: Vec<Block> =
                scorer.validate(&pairings, &fits)?.into_iter().map(|sets| Block { sets, ..Block::default() }).collect();
            if plan.settings.evaluate.test != TestMode::None {
                held_out::test(&scorer, &fits, &mut blocks, &mut shelf)?;
            }
            let mut geometry = Vec::new();
            if let Some(own) = &self.opened[place].scaling {
                let mut transferred = Vec::new();
                for (set, layers) in plan.transfers.iter().zip(&sources.transfers) {
                    let stored = layers.iter().find(|stored| stored.entry.name == scorer.name);
                    let source = stored.map(|stored| set.open(stored, own)).transpose()?;
                    held_out::transfer(&scorer, (set, &source), &fits, &mut blocks, &mut shelf)?;
                    transferred.push(source);
                }
                if self.fold == 0 {
                    let surveyor = Surveyor {
                        scorer,
                        sources,
                        scaling: own,
                        transferred: &transferred,
                        fits: &fits,
                        blocks: &blocks,
                    };
                    geometry = surveyor.survey(&mut shelf)?;
                }
                weights::keep(plan, own, &fits, &mut blocks, &mut shelf);
                scaling = Some(
                    [&own.mean, &own.scale]
                        .map(|values| shelf.put(&values.iter().map(|&value| value as f32).collect::<Vec<_>>())),
                );
            }
            Ok(Unit {
                input: self.inputs[place],
                fold: self.fold,
                scaling,
                farthest: self.opened[place].scaling.as_ref().map(|own| own.farthest),
                blocks,
                statuses: statuses(&fits).collect(),
                geometry,
                fitted_on: Some(FittedOn::this_release(&self.workspace.device.name)),
                shelf,
            })
        };
        let fits = self.fit(workspace, &pairings, &plan.folds[self.fold].train, designs, on_fit)?;
        let score_all = || fits.into_iter().enumerate().map(score).collect::<Result<Vec<_>, Error>>();
        let meter = &workspace.device.meter;
        let mut units = stopwatch.time(Phase::Scoring, || meter.in_phase(|seconds| &mut seconds.scoring, score_all))?;
        effort::measure(&self, workspace, &mut units, on_fit)?;
        Ok(units)
    }

    fn scorer<'b>(&'b self, workspace: Workspace<'b>, place: usize) -> Scorer<'b> {
        let (plan, name) = (self.crew.plan, &self.crew.plan.inputs[self.inputs[place]].name);
        Scorer { plan, fold: &plan.folds[self.fold], workspace, name, source: &*self.opened[place].source }
    }

    /// For each input, the fits to `train`.
    fn fit(
        &self,
        workspace: Workspace,
        pairings: &[Pairing],
        train: &[usize],
        designs: Vec<Design>,
        on_fit: OnFit,
    ) -> Result<Vec<Fits>, Error> {
        let Crew { plan, stopwatch, .. } = self.crew;
        let targets: Vec<Target> = pairings.iter().flat_map(|pairing| pairing.targets()).collect();
        let sources: Vec<&dyn Source> = self.opened.iter().map(|opened| &*opened.source as &dyn Source).collect();
        let streams = |purpose: &str, index| stream(plan.settings.seed, purpose, "", index);
        let job = Job { workspace, sources: &sources, train, val: &plan.folds[self.fold].val, streams: &streams };
        let report = |target: usize, fit: usize| on_fit(targets[target], fit / targets[target].grid.seeds, train.len());
        let by_pairing = |fits: Vec<Vec<Fit>>| {
            let mut fits = fits.into_iter();
            pairings.iter().map(|pairing| fits.by_ref().take(pairing.task.label_sets.len()).collect()).collect()
        };
        let fit_all = || job.fit(&targets, designs, &report);
        let fits =
            stopwatch.time(Phase::Fitting, || workspace.device.meter.in_phase(|seconds| &mut seconds.fitting, fit_all));
        Ok(fits.map_err(Error::in_layer(&self.first_input().name))?.into_iter().map(by_pairing).collect())
    }
}

/// By pairing, then by label set, then as the grid numbers them.
type Fits = Vec<Vec<Vec<Fit>>>;

fn statuses(fits: &Fits) -> impl Iterator<Item = Status> {
    fits.iter().flatten().flatten().map(|fit| fit.status)
}
