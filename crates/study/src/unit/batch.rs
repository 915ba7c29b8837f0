//! Reading and fitting the inputs of several units at once.

use kernels::Device;
use rayon::prelude::*;
use results::store::Store;
use train::{Design, Layers, Source, Target, Workspace};

use super::scoring::{Scorer, UnitFits};
use super::search::EarlySearch;
use crate::Error;
use crate::plan::{Fold, Input, Opened, Plan, Purpose, Sources, Subset, TaskProbe};
use crate::running::budget::MemoryLimits;
use crate::running::schedule::Assignment;
use crate::running::stopwatch::{Phase, Stopwatch};

/// What all the workers of a run share.
pub(crate) struct WorkerContext<'a> {
    pub plan: &'a Plan,
    pub sources: &'a Sources,
    pub store: &'a Store,
    pub stopwatch: &'a Stopwatch,
}

/// Inputs of one width that are fitted together, read and decomposed. That overlaps with solving the batch before.
pub(crate) struct Batch<'a> {
    pub(super) context: &'a WorkerContext<'a>,
    pub(super) workspace: Workspace<'a>,
    pub looks_ahead: bool,
    pub(super) scored_at_once: usize,
    pub(super) fold: usize,
    pub(super) inputs: Vec<usize>,
    pub(super) opened: Vec<Opened<'a>>,
    pub(super) designs: Vec<Design>,
}

/// A callback that is told of each fit that ends: its target, its setting, and how many rows it had.
pub(crate) type OnFit<'a> = &'a (dyn Fn(Target, usize, usize) + Sync);

impl<'a> Batch<'a> {
    pub fn prepare(context: &'a WorkerContext, device: &'a Device, assignment: Assignment) -> Result<Self, Error> {
        let (plan, Assignment { fold, inputs, limits }) = (context.plan, assignment);
        let workspace = limits.workspace(device, &context.store.path);
        let prepare = |&index: &usize| {
            let (input, fold) = (&plan.inputs[index], &plan.folds[fold]);
            let open = context.sources.inputs[index].open(plan, input, fold, device)?;
            let design = (plan.task_probes().any(TaskProbe::needs_design) && !train::uses_reference(device))
                .then(|| Design::new(workspace, &*open.source, &fold.train, plan.needs_exact_basis()));
            Ok((open, design.transpose().map_err(Error::in_layer(&input.name))?))
        };
        // On a GPU the host has only small decompositions, each on one thread, so the layers go side by side.
        let is_light = train::designs_on_gpu(device, plan.needs_exact_basis());
        let prepare_all = || match is_light {
            true => inputs.par_iter().map(prepare).collect::<Vec<_>>().into_iter().collect(),
            false => inputs.iter().map(prepare).collect(),
        };
        let prepared: Result<Vec<_>, Error> =
            context.stopwatch.time(Phase::Basis, || device.meter.in_phase(|seconds| &mut seconds.basis, prepare_all));
        let (opened, designs): (Vec<_>, Vec<_>) = prepared?.into_iter().unzip();
        let designs = designs.into_iter().flatten().collect();
        let MemoryLimits { looks_ahead, scored_at_once, .. } = limits;
        Ok(Self { context, workspace, looks_ahead, scored_at_once, fold, inputs, opened, designs })
    }

    pub fn first_input(&self) -> &'a Input {
        &self.context.plan.inputs[self.inputs[0]]
    }

    pub(super) fn scorer<'b>(&'b self, workspace: Workspace<'b>, index: usize) -> Scorer<'b> {
        let (plan, name) = (self.context.plan, &self.context.plan.inputs[self.inputs[index]].name);
        Scorer { plan, fold: &plan.folds[self.fold], workspace, name, source: &*self.opened[index].source }
    }

    /// Fits each input to the fold's training rows, or to a `subset` of them.
    pub(super) fn fit(
        &self,
        workspace: Workspace,
        task_probes: &[TaskProbe],
        subset: Option<&Subset>,
        designs: Vec<Design>,
        on_fit: OnFit,
    ) -> Result<Vec<UnitFits>, Error> {
        let WorkerContext { plan, stopwatch, .. } = self.context;
        let (Fold { train, val, .. }, in_layer) =
            (&plan.folds[self.fold], || Error::in_layer(&self.first_input().name));
        let train = subset.map_or(train, |subset| &subset.rows);
        let sources: Vec<&dyn Source> = self.opened.iter().map(|opened| &*opened.source as &dyn Source).collect();
        let trainer = self.scorer(workspace, 0).trainer();
        let mut layers = Layers { designs, ..Layers::new(&sources, train, val) };

        let (early, whole): (Vec<TaskProbe>, Vec<_>) =
            task_probes.iter().partition(|task_probe| task_probe.searches_early());
        let targets: Vec<Target> = whole.iter().flat_map(|task_probe| task_probe.targets()).collect();
        let tokens = if plan.settings.reads_tokens() { plan.lengths_of(train).iter().sum() } else { 0 };
        let report = |target: usize, fit: usize| {
            let grid = targets[target].grid;
            let rows = if grid.settings[0].architecture.reads_tokens() { tokens } else { train.len() };
            on_fit(targets[target], fit / grid.seeds, rows);
        };
        let fit_all = || {
            let mut searched = vec![Vec::new(); sources.len()];
            if !early.is_empty() {
                let has_ridge =
                    whole.iter().any(|task_probe| task_probe.needs_design() && !task_probe.task.has_classes());
                let on_setting =
                    |target: Target, setting| (0..target.grid.seeds).for_each(|_| on_fit(target, setting, train.len()));
                let scorers = (0..sources.len()).map(|index| self.scorer(workspace, index)).collect();
                let controls_choose = subset.is_some_and(|subset| matches!(subset.purpose, Purpose::Code { .. }));
                let outcome = trainer.search(&mut layers, has_ridge, |paths| {
                    EarlySearch { paths, scorers, controls_choose, on_setting: &on_setting }.run(&early)
                });
                searched = outcome.map_err(in_layer())??;
            }
            Ok::<_, Error>((searched, trainer.fit_layers(layers, &targets, &report).map_err(in_layer())?))
        };
        let (searched, fitted) = stopwatch
            .time(Phase::Fitting, || workspace.device.meter.in_phase(|seconds| &mut seconds.fitting, fit_all))?;
        let mut fitted = fitted.by_target();
        let of_input = |searched: UnitFits| {
            let mut searched = searched.into_iter();
            let of_task_probe = |task_probe: &TaskProbe| match task_probe.searches_early() {
                true => searched.next().unwrap_or_default(),
                false => fitted.by_ref().take(task_probe.task.label_sets.len()).collect(),
            };
            task_probes.iter().map(of_task_probe).collect()
        };
        Ok(searched.into_iter().map(of_input).collect())
    }
}
