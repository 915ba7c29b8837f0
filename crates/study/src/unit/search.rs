//! `search = "early"`: each label set leaves its path of penalties once validation has got worse.
//!
//! The real labels go first, since the others must reach the penalty that those choose.

use std::slice;
use std::sync::{Mutex, OnceLock, PoisonError};

use results::store::ValidationScore;
use results::tables::LabelKind;
use train::{Ended, Fit, PathSearch, Target};

use super::scoring::{Candidate, Scorer, UnitFits};
use crate::Error;
use crate::plan::TaskProbe;

/// One label set's way along its path, on one layer.
#[derive(Default)]
struct Walk {
    /// The place of the penalty that it must reach.
    least: usize,
    /// Whether it then goes on until validation gets worse.
    makes_choice: bool,
    scores: Vec<Option<ValidationScore>>,
    /// Later fits. Scoring reads all validation rows, so it waits until some decision needs it.
    unscored: Vec<Fit>,
}

impl Walk {
    fn note(&mut self, Ended { penalty, fit, .. }: Ended) {
        if penalty == 0 {
            (self.scores, self.unscored) = (Vec::new(), Vec::new());
        }
        if self.makes_choice && self.first_worse().is_none() {
            self.unscored.push(fit);
        }
    }

    fn first_worse(&self) -> Option<usize> {
        ValidationScore::first_worse(self.scores.iter().copied())
    }

    fn needs_scores_at(&self, penalty: usize) -> bool {
        penalty >= self.least.max(1) && !self.unscored.is_empty()
    }

    fn ends_at(&self, penalty: usize) -> bool {
        penalty >= self.least && (!self.makes_choice || self.first_worse().is_some_and(|place| place <= penalty))
    }
}

/// The layers of a batch, and what is to be fitted on them.
pub(super) struct EarlySearch<'a> {
    pub paths: PathSearch<'a>,
    /// Each layer has one scorer.
    pub scorers: Vec<Scorer<'a>>,
    /// Whether control tasks need a choice of their own, as they do for a code length.
    pub controls_choose: bool,
    /// Is told each target and setting that is fitted or passed over.
    pub on_setting: &'a (dyn Fn(Target, usize) + Sync),
}

impl EarlySearch<'_> {
    /// The fits of each layer, by task and probe, and then by label set.
    pub fn run(&self, task_probes: &[TaskProbe]) -> Result<Vec<UnitFits>, Error> {
        let real: Vec<Target> = task_probes.iter().flat_map(|task_probe| task_probe.targets().take(1)).collect();
        let unbound = || real.iter().map(|_| Walk { makes_choice: true, ..Walk::default() }).collect();
        let mut real_fits = self.fit(&real, self.scorers.iter().map(|_| unbound()).collect())?;
        let of_layer = |layer| (0..real.len()).map(|target| vec![real_fits.take(layer, target)]).collect();
        let mut layers: Vec<UnitFits> = (0..self.scorers.len()).map(of_layer).collect();

        let others: Vec<Target> = task_probes.iter().flat_map(|task_probe| task_probe.targets().skip(1)).collect();
        if others.is_empty() {
            return Ok(layers);
        }
        let mut walks = Vec::new();
        for (scorer, fits) in self.scorers.iter().zip(&layers) {
            let mut of_layer = Vec::new();
            for (task_probe, sets) in task_probes.iter().zip(scorer.validate(task_probes, fits)?) {
                of_layer.extend(task_probe.task.label_sets[1..].iter().map(|set| Walk {
                    least: sets[0].chosen,
                    makes_choice: self.controls_choose || set.kind == LabelKind::Permuted,
                    ..Walk::default()
                }));
            }
            walks.push(of_layer);
        }
        let mut found = self.fit(&others, walks)?.by_target();
        for fits in &mut layers {
            for (sets, task_probe) in fits.iter_mut().zip(task_probes) {
                sets.extend(found.by_ref().take(task_probe.task.label_sets.len() - 1));
            }
        }
        Ok(layers)
    }

    /// `walks` are by layer and then by target, as the fits are.
    fn fit(&self, targets: &[Target], walks: Vec<Vec<Walk>>) -> Result<train::Fits, Error> {
        let (walks, failure) = (Vec::from_iter(walks.into_iter().map(Mutex::new)), OnceLock::new());
        let ends_path = |layer: usize, ended: Vec<Ended>| {
            let (mut walks, count) = (walks[layer].lock().unwrap_or_else(PoisonError::into_inner), ended.len());
            decide(&self.scorers[layer], targets, &mut walks, ended).unwrap_or_else(|error| {
                failure.get_or_init(|| error);
                vec![true; count]
            })
        };
        let layers =
            self.paths.fit(targets, &ends_path, &|target, setting| (self.on_setting)(targets[target], setting));
        failure.into_inner().map_or(Ok(()), Err)?;
        let layers = layers.map_err(Error::in_layer(self.scorers[0].name))?;
        for layer in 0..self.scorers.len() {
            for (index, &target) in targets.iter().enumerate() {
                let passed_over = layers.of(layer, index).len() / target.grid.seeds..target.grid.settings.len();
                passed_over.for_each(|setting| (self.on_setting)(target, setting));
            }
        }
        Ok(layers)
    }
}

/// Whether each of the `ended` fits is the last of its label set.
fn decide(scorer: &Scorer, targets: &[Target], walks: &mut [Walk], ended: Vec<Ended>) -> Result<Vec<bool>, Error> {
    let places: Vec<(usize, usize)> = ended.iter().map(|fit| (fit.target, fit.penalty)).collect();
    ended.into_iter().for_each(|fit| walks[fit.target].note(fit));
    if places.iter().any(|&(target, penalty)| walks[target].needs_scores_at(penalty)) {
        let mut candidates = Vec::new();
        for (walk, &Target { labels, space, .. }) in walks.iter().zip(targets) {
            candidates.extend(walk.unscored.iter().map(|fit| Candidate { seeds: slice::from_ref(fit), labels, space }));
        }
        let mut scores = scorer.validation_scores(&candidates)?.into_iter().flatten();
        for walk in walks.iter_mut() {
            walk.scores.extend(scores.by_ref().take(std::mem::take(&mut walk.unscored).len()));
        }
    }
    Ok(places.into_iter().map(|(target, penalty)| walks[target].ends_at(penalty)).collect())
}
