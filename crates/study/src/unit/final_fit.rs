//! Fitting what validation chose again, on the training and the validation rows together.

use results::store::{FinalOutcome, LabelSetFits};
use results::tables::LabelKind;
use train::{Fit, Grid, Layers, Status, Target, Workspace};

use super::batch::{Batch, OnFit};
use super::scoring::{Scorer, SetFits, UnitFits};
use super::search::Found;
use super::{convert, per_output};
use crate::Error;
use crate::plan::{Fold, Opened, TaskProbe};

/// The final fits on one input.
pub(super) struct FinalFits<'a> {
    /// The unit's fold, with the validation rows among its training rows.
    pub fold: Fold,
    /// The input, scaled by those rows.
    pub opened: Opened<'a>,
    /// Only the settings that were chosen have fits.
    pub fits: UnitFits,
}

impl<'a> FinalFits<'a> {
    /// Fits the choices that were `found` on the batch's input at `index` again, if the study asks for that.
    pub fn of(
        batch: &Batch<'a>,
        workspace: Workspace,
        index: usize,
        found: &mut Found,
        on_fit: OnFit,
    ) -> Result<Option<Self>, Error> {
        let plan = batch.context.plan;
        if !plan.settings.evaluate.final_fit {
            return Ok(None);
        }
        let input = batch.inputs[index];
        let fold = plan.folds[batch.fold].for_final_fit();
        let opened = batch.context.sources.inputs[input].open(plan, &plan.inputs[input], &fold, workspace.device)?;
        let scorer = Scorer { fold: &fold, source: &*opened.source, ..batch.scorer(workspace, index) };
        let task_probes: Vec<TaskProbe> = plan.task_probes().collect();
        let fits = refit(&scorer, &task_probes, found)?;
        for task_probe in task_probes {
            let rows = plan.rows_read(task_probe, &fold.train);
            (0..task_probe.final_fits()).for_each(|_| on_fit(task_probe.target(0), task_probe.middle_setting(), rows));
        }
        Ok(Some(Self { fold, opened, fits }))
    }

    /// What scores these fits, given what scored those that made the choice.
    pub fn scorer<'b>(&'b self, of_choice: Scorer<'b>) -> Scorer<'b> {
        Scorer { fold: &self.fold, source: &*self.opened.source, ..of_choice }
    }
}

/// One label set at a setting that validation chose.
struct Chosen {
    /// The place of its task and probe among those that are fitted again.
    position: usize,
    set: usize,
    setting: usize,
    grid: Grid,
}

/// Fits each choice that was `found` to the training rows of `scorer`, and notes there how that ended.
pub(super) fn refit(scorer: &Scorer, task_probes: &[TaskProbe], found: &mut Found) -> Result<UnitFits, Error> {
    let mut choices = Vec::new();
    let (per_output, shared): (Vec<_>, Vec<_>) =
        task_probes.iter().copied().enumerate().partition(|(_, task_probe)| task_probe.probe.l2_per_output);
    for (position, task_probe) in shared {
        for (set, fits) in found.fits[position].iter().enumerate() {
            let settings = chosen_settings(task_probe, &found.validated[position], set);
            for setting in settings.into_iter().filter(|&setting| !fits[setting].is_empty()) {
                choices.push(Chosen { position, set, setting, grid: grid_of(task_probe, fits, setting) });
            }
        }
    }
    let targets = Vec::from_iter(
        choices.iter().map(|chosen| Target { grid: &chosen.grid, ..task_probes[chosen.position].target(chosen.set) }),
    );
    let sources = [scorer.source];
    let layers = Layers::new(&sources, &scorer.fold.train, &scorer.fold.val);
    let fitted = scorer.trainer().fit_layers(layers, &targets, &|_, _| ()).map_err(Error::in_layer(scorer.name))?;

    let blank = |sets: &Vec<SetFits>| sets.iter().map(|fits| vec![Vec::new(); fits.len()]).collect();
    let mut all_fits: UnitFits = found.fits.iter().map(blank).collect();
    for (&Chosen { position, set, setting, .. }, fits) in choices.iter().zip(fitted.by_target()) {
        let task_probe = task_probes[position];
        let count = found.fits[position][set][setting].len();
        let seeds: Vec<Fit> = fits.into_iter().skip(task_probe.seed(setting, 0)).take(count).collect();
        for (outcome, fit) in found.validated[position][set].outcomes[setting].iter_mut().zip(&seeds) {
            let objective = fit.objective.filter(|_| fit.status != Status::Diverged);
            outcome.final_fit = Some(FinalOutcome { objective, status: convert::status(fit.status) });
        }
        all_fits[position][set][setting] = seeds;
    }
    for (position, task_probe) in per_output {
        all_fits[position] = per_output::refit(scorer, task_probe, &mut found.validated[position])?;
    }
    Ok(all_fits)
}

/// The settings at which one of the label `sets` is tested, or has its features listed.
fn chosen_settings(task_probe: TaskProbe, sets: &[LabelSetFits], set: usize) -> Vec<usize> {
    let mut settings = vec![sets[if set < task_probe.matched { 0 } else { set }].chosen];
    if task_probe.task.label_sets[set].kind == LabelKind::Permuted {
        settings.push(sets[set].chosen);
    }
    if set == 0 && task_probe.grid.is_sparse() {
        settings.extend(task_probe.grid.sizes().map(|size| sets[0].best_among(size)));
    }
    settings.sort_unstable();
    settings.dedup();
    settings
}

/// The grid of one chosen `setting`. No rows are left to stop a network, so it is paced as it was among the `fits`.
fn grid_of(task_probe: TaskProbe, fits: &SetFits, setting: usize) -> Grid {
    // Where validation chooses a seed, each fitted setting is several of those that it chooses from.
    let copies = task_probe.fitted.seeds / task_probe.grid.seeds;
    let place = setting / copies;
    let mut grid = task_probe.fitted.select([place]);
    let seeds = fits[place * copies..][..copies].iter().flatten();
    grid.settings[0].pacings = seeds.filter_map(|fit| fit.pacing.clone()).collect();
    grid
}
