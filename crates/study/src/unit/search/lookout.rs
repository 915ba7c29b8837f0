//! Scoring linear fits while their solver runs, so that a path ends as soon as its rule says.

use std::slice;

use results::store::ValidationScore;
use train::{Ended, Fit, Target};

use super::rule::Rule;
use crate::Error;
use crate::unit::scoring::{Candidate, Scorer};

/// One label set's path through a round, on one layer.
pub(super) struct Walk<'a> {
    rule: &'a Rule<'a>,
    /// The first setting that the label set has reached.
    first: usize,
    /// The scores from that setting on, of the earlier rounds and then of this one.
    scores: Vec<Option<ValidationScore>>,
    /// How many of those are of earlier rounds.
    earlier: usize,
    /// This round's fits. Scoring reads all validation rows, so the last of them wait until some decision needs it.
    fits: Vec<Fit>,
}

impl<'a> Walk<'a> {
    pub fn new(rule: &'a Rule, first: usize, scores: Vec<Option<ValidationScore>>) -> Self {
        Self { rule, first, earlier: scores.len(), scores, fits: Vec::new() }
    }

    fn unscored(&self) -> &[Fit] {
        &self.fits[self.scores.len() - self.earlier..]
    }

    /// The score of this round's fit at `penalty`, unless certifying has changed its weights since.
    pub fn score_of(&self, penalty: usize, certified: &Fit) -> Option<Option<ValidationScore>> {
        let is_same = self.fits.get(penalty).is_some_and(|fit| fit.probe == certified.probe);
        self.scores.get(self.earlier + penalty).copied().filter(|_| is_same)
    }
}

/// What becomes of one target of a round on one layer.
pub(super) enum Watch<'a> {
    /// Only another layer of the stack wants it.
    Unwanted,
    /// It is fitted at all of its settings.
    Whole,
    Walk(Walk<'a>),
}

/// Whether each of the `ended` fits is the last of its target. There is a watch for each target.
pub(super) fn decide(
    scorer: &Scorer,
    targets: &[Target],
    watches: &mut [Watch],
    ended: Vec<Ended>,
) -> Result<Vec<bool>, Error> {
    let places: Vec<(usize, usize)> = ended.iter().map(|fit| (fit.target, fit.penalty)).collect();
    let mut needs_scores = false;
    for Ended { target, penalty, fit } in ended {
        let Watch::Walk(walk) = &mut watches[target] else { continue };
        // A path that is fitted again starts from its first penalty.
        walk.fits.truncate(penalty);
        walk.scores.truncate(walk.earlier + penalty);
        walk.fits.push(fit);
        needs_scores |= walk.earlier + penalty > 0 && penalty + 1 < targets[target].grid.settings.len();
    }
    if needs_scores {
        score_walks(scorer, targets, watches)?;
    }
    let is_last = |(target, penalty): (usize, usize)| match &watches[target] {
        Watch::Unwanted => true,
        Watch::Whole => false,
        Watch::Walk(walk) => {
            let scores = walk.scores.get(..=walk.earlier + penalty);
            scores.is_some_and(|scores| !walk.rule.goes_weaker(walk.first, scores))
        }
    };
    Ok(places.into_iter().map(is_last).collect())
}

fn score_walks(scorer: &Scorer, targets: &[Target], watches: &mut [Watch]) -> Result<(), Error> {
    let mut candidates = Vec::new();
    for (watch, &Target { labels, space, .. }) in watches.iter().zip(targets) {
        let Watch::Walk(walk) = watch else { continue };
        candidates.extend(walk.unscored().iter().map(|fit| Candidate { seeds: slice::from_ref(fit), labels, space }));
    }
    let mut scores = scorer.validation_scores(&candidates)?.into_iter().flatten();
    for watch in watches {
        let Watch::Walk(walk) = watch else { continue };
        let count = walk.unscored().len();
        walk.scores.extend(scores.by_ref().take(count));
    }
    Ok(())
}
