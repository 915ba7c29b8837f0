//! Reading and fitting the inputs of several units at once.

use data::stream;
use kernels::Device;
use rayon::prelude::*;
use results::store::Store;
use train::{Design, Fit, Job, Source, Target, Workspace};

use super::scoring::{Fits, Scorer};
use crate::Error;
use crate::plan::{Input, Opened, Plan, Sources, TaskProbe};
use crate::schedule::Assignment;
use crate::stopwatch::{Phase, Stopwatch};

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
            let design = (plan.task_probes().any(TaskProbe::needs_design))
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
            context.stopwatch.time(Phase::Basis, || device.meter.in_phase(|seconds| &mut seconds.basis, prepare_all));
        let (opened, designs): (Vec<_>, Vec<_>) = prepared?.into_iter().unzip();
        let designs = designs.into_iter().flatten().collect();
        Ok(Self { context, workspace, looks_ahead: limits.looks_ahead, fold, inputs, opened, designs })
    }

    pub fn first_input(&self) -> &'a Input {
        &self.context.plan.inputs[self.inputs[0]]
    }

    pub(super) fn scorer<'b>(&'b self, workspace: Workspace<'b>, index: usize) -> Scorer<'b> {
        let (plan, name) = (self.context.plan, &self.context.plan.inputs[self.inputs[index]].name);
        Scorer { plan, fold: &plan.folds[self.fold], workspace, name, source: &*self.opened[index].source }
    }

    /// Fits each input to the rows of `train`.
    pub(super) fn fit(
        &self,
        workspace: Workspace,
        task_probes: &[TaskProbe],
        train: &[usize],
        designs: Vec<Design>,
        on_fit: OnFit,
    ) -> Result<Vec<Fits>, Error> {
        let WorkerContext { plan, stopwatch, .. } = self.context;
        let targets: Vec<Target> = task_probes.iter().flat_map(|task_probe| task_probe.targets()).collect();
        let sources: Vec<&dyn Source> = self.opened.iter().map(|opened| &*opened.source as &dyn Source).collect();
        let streams = |purpose: &str, index| stream(plan.settings.seed, purpose, "", index);
        let job = Job { workspace, sources: &sources, train, val: &plan.folds[self.fold].val, streams: &streams };
        let report = |target: usize, fit: usize| on_fit(targets[target], fit / targets[target].grid.seeds, train.len());
        let by_pairing = |fits: Vec<Vec<Fit>>| {
            let mut fits = fits.into_iter();
            task_probes
                .iter()
                .map(|task_probe| fits.by_ref().take(task_probe.task.label_sets.len()).collect())
                .collect()
        };
        let fit_all = || job.fit(&targets, designs, &report);
        let fits =
            stopwatch.time(Phase::Fitting, || workspace.device.meter.in_phase(|seconds| &mut seconds.fitting, fit_all));
        Ok(fits.map_err(Error::in_layer(&self.first_input().name))?.into_iter().map(by_pairing).collect())
    }
}
