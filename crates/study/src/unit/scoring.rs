//! Applying fits to rows that they were not fitted on.

use analysis::{LabelSpace, Metric, Predictions, Prevalence, Score};
use data::Label;
use kernels::Status;
use results::store::ValidationScore;
use train::{Fit, Labelled, Source, Trainer, Workspace};

use crate::Error;
use crate::plan::{Fold, Plan, TaskProbe, loss_or_error};
use crate::unit::convert;

/// The fits of one label set, by the setting of its grid and then by seed. A setting that a search passed over has none.
pub(super) type SetFits = Vec<Vec<Fit>>;

/// The fits of one input are by task and probe, and then by label set.
pub(super) type UnitFits = Vec<Vec<SetFits>>;

pub(super) fn statuses(fits: &UnitFits) -> impl Iterator<Item = results::tables::Status> {
    fits.iter().flatten().flatten().flatten().map(|fit| convert::status(fit.status))
}

/// A fit's score, and the `value` that it has by the metric that the study selects by.
fn judged_by(metric: Metric, score: Score, value: Option<f64>) -> ValidationScore {
    let cost = value.map_or(f64::INFINITY, |value| if metric.is_error() { value } else { -value });
    ValidationScore { loss: score.loss, primary: score.primary, cost }
}

fn validation_score(space: &LabelSpace, predictions: Predictions, metric: Metric) -> Option<ValidationScore> {
    let score = predictions.score(space)?;
    let value = match metric == space.metrics()[0] {
        true => score.primary,
        false => predictions.figures(space).and_then(|figures| figures.get(&(metric, Prevalence::Natural)).copied()),
    };
    Some(judged_by(metric, score, value))
}

/// The seeds of one setting, and the labels to hold them to.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub seeds: &'a [Fit],
    pub labels: &'a [Label],
    pub space: &'a LabelSpace,
}

impl<'a> Candidate<'a> {
    /// `fits` are those of `task_probe`.
    pub fn new(task_probe: TaskProbe<'a>, fits: &'a [SetFits], set: usize, setting: usize) -> Self {
        let seeds = &fits[set][setting];
        Self { seeds, labels: &task_probe.task.label_sets[set].labels, space: &task_probe.task.space }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Scorer<'a> {
    pub plan: &'a Plan,
    pub fold: &'a Fold,
    pub workspace: Workspace<'a>,
    pub name: &'a str,
    pub source: &'a dyn Source,
}

impl Scorer<'_> {
    /// The trainer for any further fits to its layer.
    pub fn trainer(&self) -> Trainer {
        Trainer::within(self.workspace).seed(self.plan.settings.seed)
    }

    /// `finish(candidate, predictions)` for each seed of each candidate, on those of `rows` that it has a label for.
    pub fn apply<T: Send>(
        &self,
        candidates: &[Candidate],
        rows: &[usize],
        finish: impl Fn(usize, Predictions) -> T + Sync,
    ) -> Result<Vec<Vec<T>>, Error> {
        let fits: Vec<(usize, &Fit)> = candidates
            .iter()
            .enumerate()
            .flat_map(|(index, each)| each.seeds.iter().map(move |fit| (index, fit)))
            .collect();
        let mut probes = Vec::new();
        for &Candidate { seeds, labels, space } in candidates {
            probes.extend(seeds.iter().map(|fit| Labelled { probe: &fit.probe, labels, space }));
        }
        let results = train::predictions(self.workspace, self.source, rows, &probes, |place, predictions| {
            let (index, fit) = fits[place];
            let has_diverged = fit.status == Status::Diverged;
            finish(index, if has_diverged { predictions.undefined(candidates[index].space) } else { predictions })
        });
        let mut results = results.map_err(Error::in_layer(self.name))?.into_iter();
        Ok(candidates.iter().map(|candidate| results.by_ref().take(candidate.seeds.len()).collect()).collect())
    }

    /// The validation score of each seed of each candidate.
    pub fn validation_scores(&self, candidates: &[Candidate]) -> Result<Vec<Vec<Option<ValidationScore>>>, Error> {
        self.validation_scores_on(&self.fold.val, candidates)
    }

    /// The same with other `rows` to validate on.
    pub fn validation_scores_on(
        &self,
        rows: &[usize],
        candidates: &[Candidate],
    ) -> Result<Vec<Vec<Option<ValidationScore>>>, Error> {
        let criterion = self.plan.settings.criterion();
        // A metric other than the primary one needs every output, which a GPU must then send back.
        if let Some(metric) =
            criterion.filter(|&metric| candidates.iter().any(|candidate| candidate.space.metrics()[0] != metric))
        {
            let score = |index: usize, predictions| validation_score(candidates[index].space, predictions, metric);
            return self.apply(candidates, rows, score);
        }
        let mut probes = Vec::new();
        for &Candidate { seeds, labels, space } in candidates {
            probes.extend(seeds.iter().map(|fit| Labelled { probe: &fit.probe, labels, space }));
        }
        let scores = train::scores(self.workspace, self.source, rows, &probes);
        let mut scores = scores.map_err(Error::in_layer(self.name))?.into_iter();
        let judge = |space: &LabelSpace, fit: &Fit, score: Option<Score>| {
            let score = score.filter(|_| fit.status != Status::Diverged)?;
            Some(match criterion {
                Some(metric) => judged_by(metric, score, score.primary),
                None => {
                    let cost = loss_or_error(fit.probe.training_rows().is_some(), space, score);
                    ValidationScore { loss: score.loss, primary: score.primary, cost }
                }
            })
        };
        let of_candidate = |&Candidate { seeds, space, .. }: &Candidate| {
            seeds.iter().zip(&mut scores).map(|(fit, score)| judge(space, fit, score)).collect()
        };
        Ok(candidates.iter().map(of_candidate).collect())
    }
}
