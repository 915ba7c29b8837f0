//! Few-shot episodes: every probe again on a few rows of each class, scored on all test rows.
//!
//! An episode sees no label but its own. Each has its own rows and so its own basis, and they run side by side.

use analysis::{EpisodeScores, Estimate, Evaluation, Figures, Jackknife, Predictions, widen_for_folds};
use data::{Categories, stream};
use rayon::prelude::*;
use results::store::{EpisodeFit, Shots, Unit, ValidationScore};
use results::tables::Status;
use train::{Fit, Grid, Layers, Pacing, Target, Workspace};

use super::batch::{Batch, OnFit};
use super::convert;
use super::scoring::{Candidate, Scorer};
use crate::Error;
use crate::plan::{Episode, InnerSplit, Plan, Task, TaskProbe, episode_fits, episode_settings, unchosen_setting};
use crate::running::episode_budget::episode_bytes;

/// Every episode is measured under every replicate. More than these would barely move the interval of their mean.
const MOST_REPLICATES: u64 = 200;

/// The jackknife of the episodes of a task whose test rows have these `groups`.
pub(crate) fn jackknife<'a>(plan: &Plan, groups: &'a Categories) -> Jackknife<'a> {
    let replicates = plan.settings.evaluate.bootstrap.min(MOST_REPLICATES);
    Jackknife::new(&groups.codes, replicates, stream(plan.settings.seed, "jackknife", "", 0))
}

/// The figures of one episode's `seeds` on the test rows of all folds. There are none unless all outputs are finite.
pub(crate) fn estimate(plan: &Plan, task: &Task, jackknife: &Jackknife, seeds: &[Predictions]) -> Figures<Estimate> {
    let evaluation = Evaluation::new(&task.space, seeds);
    let mut estimates = evaluation.map(|evaluation| jackknife.estimate(&evaluation)).unwrap_or_default();
    if plan.folds.len() > 1 {
        widen_for_folds(&mut estimates);
    }
    estimates
}

/// Adds the episodes of every task and probe to the `units` of `batch`.
pub(super) fn run(batch: &Batch, workspace: Workspace, units: &mut [Unit], on_fit: OnFit) -> Result<(), Error> {
    let plan = batch.context.plan;
    if plan.settings.episodes.is_none() {
        return Ok(());
    }
    // An episode is too small to fill a GPU.
    let device = &workspace.device.host_unless_chosen();
    let threads = if device.is_gpu() { 1 } else { rayon::current_num_threads() };
    let at_once = (workspace.stack_bytes / episode_bytes(plan, batch.first_input()).max(1)).clamp(1, threads);
    let workspace = Workspace { device, stack_bytes: workspace.stack_bytes / at_once, ..workspace };
    for (index, unit) in units.iter_mut().enumerate() {
        for (position, task_probe) in plan.task_probes().enumerate() {
            let Some(episodes) = plan.episodes_of(task_probe.task) else { continue };
            let groups = plan.test_groups(task_probe.task);
            let runner = Runner {
                scorer: batch.scorer(workspace, index),
                task_probe,
                jackknife: jackknife(plan, &groups),
                repeats: (0..episodes.repeats).collect(),
                at_once,
                on_fit,
            };
            for &shots in episodes.shots.iter() {
                let results = runner.run_all(shots, unit)?;
                unit.task_probes[position].episodes.push(results);
            }
        }
    }
    Ok(())
}

/// Runs the episodes of one task and probe on one input.
struct Runner<'a> {
    scorer: Scorer<'a>,
    task_probe: TaskProbe<'a>,
    jackknife: Jackknife<'a>,
    repeats: Vec<u64>,
    at_once: usize,
    on_fit: OnFit<'a>,
}

/// What an episode's own rows chose.
struct Choice {
    /// The setting's place in the fitted grid.
    setting: usize,
    /// For a network, how each seed is to be trained.
    pacings: Vec<Pacing>,
    /// The status of each fit that the choice took.
    statuses: Vec<Status>,
}

/// One episode, fitted and scored.
struct Outcome {
    choice: Choice,
    /// The status of each seed.
    statuses: Vec<Status>,
    /// The estimates stand in for the predictions, unless those are to be pooled with other folds'.
    estimates: Option<Figures<Estimate>>,
    predictions: Vec<Predictions>,
}

impl Runner<'_> {
    fn run_all(&self, shots: usize, unit: &mut Unit) -> Result<Shots, Error> {
        let fold = unit.fold;
        let mut episodes = Vec::new();
        let mut estimates = Vec::new();
        for repeats in self.repeats.chunks(self.at_once) {
            let outcomes: Vec<_> = repeats.par_iter().map(|&repeat| self.run_one(fold, repeat, shots)).collect();
            for outcome in outcomes {
                let outcome = outcome?;
                episodes.push(EpisodeFit {
                    setting: outcome.choice.setting,
                    status: Status::overall(outcome.statuses.iter().copied()),
                    predictions: outcome.predictions.iter().map(|seed| unit.blobs.put_predictions(seed)).collect(),
                });
                estimates.extend(outcome.estimates);
                unit.statuses.extend(outcome.choice.statuses.into_iter().chain(outcome.statuses));
            }
        }
        Ok(Shots { episodes, scores: (!estimates.is_empty()).then(|| EpisodeScores::new(&estimates)) })
    }

    fn run_one(&self, fold: usize, repeat: u64, shots: usize) -> Result<Outcome, Error> {
        let Self { scorer, task_probe, .. } = *self;
        let Scorer { plan, .. } = scorer;
        let episode = plan.episode(task_probe.task, fold, repeat, shots);
        let choice = self.choose(&episode, shots)?;
        let mut grid = task_probe.fitted.select([choice.setting]);
        grid.settings[0].pacings.clone_from(&choice.pacings);
        // A network that has no pacing, as with one shot, stops by the loss on its own rows.
        let rows = episode.rows();
        let seeds = self.fit(&grid, &rows, &rows)?;
        for setting in episode_fits(task_probe, shots) {
            (0..grid.seeds).for_each(|_| (self.on_fit)(task_probe.target(0), setting, rows.len()));
        }

        let mut predictions = scorer.apply(&[self.candidate(&seeds)], &scorer.fold.test, |_, seed| seed)?.remove(0);
        let estimates = (plan.folds.len() == 1)
            .then(|| estimate(plan, task_probe.task, &self.jackknife, &std::mem::take(&mut predictions)));
        let statuses = seeds.iter().map(|fit| convert::status(fit.status)).collect();
        Ok(Outcome { choice, statuses, estimates, predictions })
    }

    /// Cross-validates the listed settings on the episode's rows. With one shot there are none to spare for that.
    fn choose(&self, episode: &Episode, shots: usize) -> Result<Choice, Error> {
        let splits = episode.inner_splits(self.task_probe);
        if splits.is_empty() {
            return Ok(Choice {
                setting: unchosen_setting(self.task_probe),
                pacings: Vec::new(),
                statuses: Vec::new(),
            });
        }
        let settings = episode_settings(self.task_probe, shots);
        let grid = self.task_probe.fitted.select(settings.iter().copied());
        let mut scores = vec![Vec::new(); settings.len()];
        let mut pacings = vec![Vec::new(); grid.fits()];
        let mut statuses = Vec::new();
        for InnerSplit { train, val } in &splits {
            let fits = self.fit(&grid, train, val)?;
            let candidates: Vec<Candidate> = fits.chunks(grid.seeds).map(|seeds| self.candidate(seeds)).collect();
            for (scores, seeds) in scores.iter_mut().zip(self.scorer.validation_scores_on(val, &candidates)?) {
                scores.extend(seeds);
            }
            for (pacings, fit) in pacings.iter_mut().zip(fits) {
                statuses.push(convert::status(fit.status));
                pacings.extend(fit.pacing);
            }
        }
        let best = ValidationScore::best(scores.into_iter().map(ValidationScore::mean));
        let of_median_length = |pacings: &mut Vec<Pacing>| {
            pacings.sort_by_key(Pacing::steps);
            pacings.get(pacings.len() / 2).cloned()
        };
        let pacings = pacings[best * grid.seeds..][..grid.seeds].iter_mut().filter_map(of_median_length).collect();
        Ok(Choice { setting: settings[best], pacings, statuses })
    }

    fn fit(&self, grid: &Grid, train: &[usize], val: &[usize]) -> Result<Vec<Fit>, Error> {
        let targets = [Target { grid, ..self.task_probe.target(0) }];
        let sources = [self.scorer.source];
        let fits = self.scorer.trainer().fit_layers(Layers::new(&sources, train, val), &targets, &|_, _| ());
        Ok(fits.map_err(Error::in_layer(self.scorer.name))?.take(0, 0))
    }

    fn candidate<'b>(&'b self, seeds: &'b [Fit]) -> Candidate<'b> {
        Candidate { seeds, labels: self.task_probe.task.real(), space: &self.task_probe.task.space }
    }
}
