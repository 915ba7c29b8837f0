//! The fits that one label set has on one layer so far, and the settings that it wants next.

use std::ops::Range;

use analysis::{LabelSpace, chances};
use results::store::{FitOutcome, LabelSetFits, ValidationScore};
use train::{Fit, Status};

use super::rule::{Margin, Rule};
use crate::plan::TaskProbe;
use crate::settings::Kind;
use crate::unit::convert;
use crate::unit::scoring::SetFits;

/// A search that cannot stop its solver asks for so many of the listed penalties at a time.
const STRETCH: usize = 3;
/// A fit whose objective is above this share of the intercepts' has learnt little. One that has learnt more may have their
/// validation loss by chance, with its signal and its overfitting in balance.
const PLAIN_SHARE: f64 = 0.99;

/// How one task is searched under one `[[probe]]`. Settings are numbered as in its fitted grid.
pub(super) struct Course<'a> {
    pub task_probe: TaskProbe<'a>,
    /// There is one for each path of penalties, unless the whole grid is fitted.
    pub rules: Vec<Rule<'a>>,
    train: &'a [usize],
    val: &'a [usize],
}

impl<'a> Course<'a> {
    pub fn new(task_probe: TaskProbe<'a>, train: &'a [usize], val: &'a [usize]) -> Self {
        let margin = Margin { space: &task_probe.task.space, rows: task_probe.task.labelled(val).count() };
        let rule = |all: Range<usize>| {
            let is_listed = |&setting: &usize| task_probe.listed_place(&task_probe.fitted.settings[setting]).is_some();
            let first = all.clone().find(is_listed).unwrap_or(all.start);
            Rule { listed: first..first + all.clone().filter(is_listed).count(), all, margin }
        };
        let rules = task_probe.fitted.l2_paths().filter(|_| task_probe.searches()).map(rule).collect();
        Self { task_probe, rules, train, val }
    }

    /// Whether its probes are linear ones on every feature, which have one path and share a layer's design.
    pub fn is_linear(&self) -> bool {
        self.task_probe.probe.kind == Kind::Linear && !self.task_probe.grid.is_sparse()
    }

    /// Whether the solver can be stopped after any penalty. The tags of a multilabel task reach one at different times.
    pub fn is_interruptible(&self) -> bool {
        self.is_linear() && self.task_probe.stops_early() && !self.task_probe.task.has_tags()
    }

    /// The settings that a label set with a choice of its own is to be fitted at next.
    pub fn next(&self, set: usize, trail: &Trail) -> Vec<usize> {
        if self.rules.is_empty() {
            return (0..trail.fits.len()).filter(|&setting| trail.fits[setting].is_empty()).collect();
        }
        self.rules.iter().flat_map(|rule| self.next_on(rule, set, trail)).collect()
    }

    fn next_on(&self, rule: &Rule, set: usize, trail: &Trail) -> Range<usize> {
        let (first, scores) = self.scores_on(rule, trail);
        let next = first + scores.len();
        if rule.goes_weaker(first, &scores) {
            return match next < rule.listed.end {
                true if self.is_interruptible() || !self.task_probe.stops_early() => next..rule.listed.end,
                true => next..rule.listed.end.min(next + STRETCH),
                false if self.is_interruptible() => next..rule.all.end,
                false => next..next + 1,
            };
        }
        let plain_loss = || {
            let objective = trail.fits[first].first()?.objective?;
            let has_learnt_little = objective >= PLAIN_SHARE * self.loss_of_intercepts(set, self.train);
            has_learnt_little.then(|| self.loss_of_intercepts(set, self.val))
        };
        if rule.goes_stronger(first, &scores, plain_loss) { first - 1..first } else { 0..0 }
    }

    /// The first setting that a search has reached on a path, and the scores from there on.
    pub fn scores_on(&self, rule: &Rule, trail: &Trail) -> (usize, Vec<Option<ValidationScore>>) {
        let reached = rule.all.clone().filter(|&setting| !trail.fits[setting].is_empty());
        let score = |setting: usize| match (&trail.scores[setting], self.task_probe.probe.choose_seed) {
            (seeds, true) => seeds[ValidationScore::best(seeds.iter().copied())],
            (seeds, false) => ValidationScore::mean(seeds.iter().copied()),
        };
        (reached.clone().next().unwrap_or(rule.listed.start), reached.map(score).collect())
    }

    /// The loss on the `scored` rows of a probe that reads no feature.
    fn loss_of_intercepts(&self, set: usize, scored: &'a [usize]) -> f64 {
        let task = self.task_probe.task;
        let labels = |rows: &'a [usize]| rows.iter().filter_map(|&row| task.label_sets[set].labels[row]);
        let mean = |rows, term: &dyn Fn(u32) -> f64| labels(rows).map(term).sum::<f64>() / labels(rows).count() as f64;
        match &task.space {
            &LabelSpace::Classes { count, balance } => {
                let intercepts = train::class_intercepts(labels(self.train), count, balance);
                let (_, shares) = chances(&intercepts);
                mean(scored, &|class| -libm::log(shares[class as usize]))
            }
            LabelSpace::Trees(_) => unreachable!("a probe of trees has no penalty to search"),
            LabelSpace::Tags(sets) => {
                let intercept = |tag| {
                    let classes = labels(self.train).map(|label| u32::from(sets.has(label, tag)));
                    train::class_intercepts(classes, 2, sets.balance)[0]
                };
                let intercepts: Vec<f32> = (0..sets.count).map(intercept).collect();
                mean(scored, &|label| sets.loss(label, &intercepts))
            }
            LabelSpace::Values(values) => {
                let of_column = |(column, scale): (usize, &f64)| {
                    let value = |label: u32| f64::from(values.of(label)[column]);
                    let centre = mean(self.train, &value);
                    0.5 * scale * scale * mean(scored, &|label| (value(label) - centre).powi(2))
                };
                values.scales.iter().enumerate().map(of_column).sum()
            }
        }
    }

    /// The settings that the `real` labels prefer, one for each size of probe, and that `trail` lacks.
    pub fn matching(&self, real: &LabelSetFits, trail: &Trail) -> Vec<usize> {
        let TaskProbe { grid, fitted, .. } = self.task_probe;
        let chosen = grid.sizes().map(|size| real.best_among(size) * grid.seeds / fitted.seeds);
        chosen.filter(|&setting| trail.fits[setting].is_empty()).collect()
    }

    /// What is kept of the fits of `trail`, with the choice that validation makes among them.
    pub fn validated(&self, trail: &Trail) -> LabelSetFits {
        let of_setting = |(fits, scores): (&Vec<Fit>, &Vec<Option<ValidationScore>>)| {
            fits.iter().zip(scores).map(|(fit, &score)| outcome(fit, score)).collect()
        };
        LabelSetFits::new(self.by_choice(trail.fits.iter().zip(&trail.scores).map(of_setting).collect()))
    }

    /// Renumbers what is by fitted setting and seed as the grid does that validation chooses from.
    pub fn by_choice<T>(&self, settings: Vec<Vec<T>>) -> Vec<Vec<T>> {
        if !self.task_probe.probe.choose_seed {
            return settings;
        }
        let alone = |seeds: Vec<T>| {
            let mut seeds = seeds.into_iter();
            (0..self.task_probe.fitted.seeds).map(move |_| Vec::from_iter(seeds.next()))
        };
        settings.into_iter().flat_map(alone).collect()
    }
}

/// One label set's fits and their validation scores, by fitted setting and then by seed.
#[derive(Clone)]
pub(super) struct Trail {
    pub fits: SetFits,
    pub scores: Vec<Vec<Option<ValidationScore>>>,
    /// With `l2_per_output`, the place of each output's penalty.
    pub output_choices: Vec<u16>,
}

impl Trail {
    pub fn new(settings: usize) -> Self {
        Self { fits: vec![Vec::new(); settings], scores: vec![Vec::new(); settings], output_choices: Vec::new() }
    }
}

fn outcome(fit: &Fit, val: Option<ValidationScore>) -> FitOutcome {
    let is_sound = fit.status != Status::Diverged;
    FitOutcome {
        objective: fit.objective.filter(|_| is_sound),
        train_primary: fit.primary.filter(|_| is_sound),
        iterations: fit.iterations,
        status: convert::status(fit.status),
        val: val.filter(|_| is_sound),
        nonzero: fit.probe.nonzero(),
        final_fit: None,
        saved: Vec::new(),
    }
}
