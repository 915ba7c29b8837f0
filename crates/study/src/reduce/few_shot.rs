//! `episodes.csv` and `few_shot.csv`

use std::ops::Range;

use analysis::{EpisodeScores, Figures, Jackknife, Measurement, Metric, Predictions, Prevalence, standard_deviation};
use results::store::EpisodeFit;
use results::tables::{EpisodeRow, FewShotRow, Status};

use super::breakdown::metrics;
use super::evidence::HeldOutTables;
use super::line::SummaryLine;
use super::repeats;
use crate::plan::Plan;
use crate::unit::{convert, episodes};

const ACCURACY: (Metric, Prevalence) = (Metric::Accuracy, Prevalence::Natural);

/// Adds the rows of one line, if it has episodes and its test figures may be looked at.
pub(super) fn add(plan: &Plan, line: &SummaryLine, writers: &mut HeldOutTables) {
    let task_probe = line.task_probe;
    let task = task_probe.task;
    let Some(settings) = plan.episodes_of(task).filter(|_| line.is_shown) else { return };
    let has_every_class = plan.tests_every_class(task);
    for (place, &shots) in settings.shots.iter().enumerate() {
        let scores = line.folds[0].episodes[place].scores.clone().unwrap_or_else(|| pooled_scores(plan, line, place));
        let n_train = shots * task.classes.len();
        let mut is_finished = true;
        for (episode, figures) in scores.each.iter().enumerate() {
            let fits: Vec<&EpisodeFit> =
                line.folds.iter().map(|fold| &fold.episodes[place].episodes[episode]).collect();
            let status = Status::overall(fits.iter().map(|fit| fit.status));
            let is_unanimous = fits.iter().all(|fit| fit.setting == fits[0].setting);
            let setting = is_unanimous.then(|| &task_probe.fitted.settings[fits[0].setting]);
            is_finished &= status.is_finished();
            writers.episodes.push(&EpisodeRow {
                task: task.name.clone(),
                layer: line.name().into(),
                probe: task_probe.probe.name.clone(),
                shots,
                episode,
                n_train,
                setting: setting.map(|setting| convert::setting(task_probe.probe, setting)).unwrap_or_default(),
                status,
                metrics: metrics(figures, has_every_class),
            });
        }
        let accuracy = |figures: &Figures<Measurement>| Some(figures.get(&ACCURACY)?.value);
        let accuracies: Option<Vec<f64>> = scores.each.iter().map(accuracy).collect();
        writers.few_shot.push(&FewShotRow {
            task: task.name.clone(),
            layer: line.name().into(),
            probe: task_probe.probe.name.clone(),
            selected: line.selected,
            shots,
            episodes: scores.each.len(),
            n_train,
            metrics: metrics(&scores.mean, has_every_class),
            accuracy_sd: accuracies.and_then(|accuracies| standard_deviation(&accuracies)),
            note: note(plan, &scores, is_finished),
        });
    }
}

/// The scores of the shots at `place`. The episodes of one number, one from each fold, together predict every row.
fn pooled_scores(plan: &Plan, line: &SummaryLine, place: usize) -> EpisodeScores {
    let task = line.task_probe.task;
    let groups = plan.test_groups(task);
    let jackknife = episodes::jackknife(plan, &groups);
    let in_folds = |episode: usize, line: &SummaryLine, jackknife: &Jackknife| {
        let mut seeds = vec![Predictions::default(); line.task_probe.fitted.seeds];
        for (fold, unit) in line.folds.iter().zip(&line.units) {
            for (seed, &more) in seeds.iter_mut().zip(&fold.episodes[place].episodes[episode].predictions) {
                seed.extend(&unit.blobs.predictions(more));
            }
        }
        episodes::estimate(plan, task, jackknife, &seeds)
    };
    let repeats = repeats::of_test_rows(plan, task, &jackknife);
    let estimate = |episode: usize| {
        let Some(repeats) = &repeats else { return in_folds(episode, line, &jackknife) };
        let in_repeat = |(folds, jackknife): (Range<usize>, &Jackknife)| {
            let estimates = in_folds(episode, &line.of_folds(folds.clone()), jackknife);
            repeats::defined(plan, line, folds, estimates)
        };
        repeats.averaged(&Vec::from_iter(plan.repeats().zip(repeats.jackknives()).map(in_repeat)))
    };
    EpisodeScores::new(&Vec::from_iter((0..line.folds[0].episodes[place].episodes.len()).map(estimate)))
}

fn note(plan: &Plan, scores: &EpisodeScores, is_finished: bool) -> String {
    let gap = match scores.mean.get(&ACCURACY) {
        None => Some("an episode's outputs are not finite, or no test row has a label"),
        Some(mean) if mean.interval.is_some() => None,
        Some(_) if plan.settings.evaluate.bootstrap == 0 => Some("no intervals: bootstrap is 0"),
        Some(_) if scores.each.len() == 1 => Some("no intervals: one episode has no spread"),
        Some(_) => Some("no intervals: there are too few test groups"),
    };
    let unfinished = (!is_finished).then_some("an episode's probe did not converge");
    Vec::from_iter(unfinished.into_iter().chain(gap)).join("; ")
}
