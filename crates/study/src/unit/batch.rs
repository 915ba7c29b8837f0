//! Reading and fitting the inputs of several units at once.

use std::sync::atomic::{AtomicIsize, Ordering};

use kernels::Device;
use rayon::prelude::*;
use results::store::Store;
use train::{Design, Target, Workspace};

use super::scoring::Scorer;
use super::search::{Aim, Found, Search};
use crate::Error;
use crate::plan::{Input, Opened, Plan, Purpose, Sources, Subset, TaskProbe};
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
    scored_at_once: usize,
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

    /// How many inputs are scored side by side. One keeps the CPU's threads busy, but leaves a GPU and its host to wait
    /// for each other.
    pub(super) fn scored_at_once(&self, workspace: Workspace) -> usize {
        if workspace.device.is_gpu() { self.scored_at_once.min(rayon::current_num_threads()) } else { 1 }
    }

    /// Fits each input to the fold's training rows, or to a `subset` of them, and validates the fits.
    ///
    /// `on_fit` hears of just the fits that were expected: as they end, or at the close if the search passed them over.
    pub(super) fn fit(
        &self,
        workspace: Workspace,
        task_probes: &[TaskProbe],
        subset: Option<&Subset>,
        designs: Vec<Design>,
        on_fit: OnFit,
    ) -> Result<Vec<Found>, Error> {
        let WorkerContext { plan, stopwatch, .. } = self.context;
        let train = subset.map_or(&plan.folds[self.fold].train, |subset| &subset.rows);
        let tokens = if plan.settings.reads_tokens() { plan.lengths_of(train).iter().sum() } else { 0 };
        let expect = |task_probe: &TaskProbe| {
            let copies = |setting| self.inputs.len() * task_probe.seeds_at(setting);
            let settings = task_probe.fitted.settings.iter();
            settings
                .map(|setting| AtomicIsize::new((copies(setting) * task_probe.expected_sets(setting)) as isize))
                .collect()
        };
        let expected: Vec<Vec<AtomicIsize>> = task_probes.iter().map(expect).collect();
        let report = |position: usize, setting: usize| {
            let task_probe = task_probes[position];
            let is_expected = expected[position][setting].fetch_sub(1, Ordering::Relaxed) > 0;
            if is_expected {
                let reads_tokens = task_probe.fitted.settings[setting].architecture.reads_tokens();
                on_fit(task_probe.target(0), setting, if reads_tokens { tokens } else { train.len() });
            }
            is_expected
        };
        let search = Search {
            scorers: &Vec::from_iter((0..self.inputs.len()).map(|index| self.scorer(workspace, index))),
            train,
            task_probes,
            aim: match subset.map(|subset| &subset.purpose) {
                None => Aim::Study,
                Some(Purpose::Curve { .. }) => Aim::Curve,
                Some(Purpose::Code { .. }) => Aim::Code,
            },
            scored_at_once: self.scored_at_once(workspace),
            stopwatch: Some(stopwatch),
            on_fit: &|position, setting| {
                report(position, setting);
            },
        };
        let found = search.run(designs)?;
        for (position, settings) in expected.iter().enumerate() {
            (0..settings.len()).for_each(|setting| while report(position, setting) {});
        }
        Ok(found)
    }
}
