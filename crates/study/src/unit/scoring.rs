//! Applying fits to rows that they were not fitted on.

use analysis::{Predictions, Space};
use data::Label;
use kernels::Status;
use train::{Fit, Source, Workspace, predict};

use super::Fits;
use super::outcome::{Fitted, Merit, Outcome};
use crate::Error;
use crate::plan::{Fold, Pairing, Plan};

/// The seeds of one setting, and the labels to hold them to.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub seeds: &'a [Fit],
    pub labels: &'a [Label],
    pub space: &'a Space,
}

impl<'a> Candidate<'a> {
    /// `fits` are the pairing's.
    pub fn new(pairing: Pairing<'a>, fits: &'a [Vec<Fit>], set: usize, setting: usize) -> Self {
        let seeds = &fits[set][setting * pairing.grid.seeds..][..pairing.grid.seeds];
        Self { seeds, labels: &pairing.task.label_sets[set].labels, space: &pairing.task.space }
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
        let probes: Vec<_> = fits.iter().map(|(_, fit)| &fit.probe).collect();
        let results = predict(self.workspace, self.source, rows, &probes, |place, mut outputs| {
            let (index, fit) = fits[place];
            if fit.status == Status::Diverged {
                outputs.fill(f32::NAN);
            }
            let Candidate { labels, space, .. } = candidates[index];
            finish(index, Predictions::new(space, rows.iter().map(|&row| labels[row]), outputs))
        });
        let mut results = results.map_err(Error::in_layer(self.name))?.into_iter();
        Ok(candidates.iter().map(|candidate| results.by_ref().take(candidate.seeds.len()).collect()).collect())
    }

    /// For each pairing, each label set's fits with their validation figures.
    pub fn validate(&self, pairings: &[Pairing], fits: &Fits) -> Result<Vec<Vec<Fitted>>, Error> {
        let mut candidates = Vec::new();
        for (&pairing, fits) in pairings.iter().zip(fits) {
            for set in 0..fits.len() {
                candidates.extend(
                    (0..pairing.grid.settings.len()).map(|setting| Candidate::new(pairing, fits, set, setting)),
                );
            }
        }
        let criterion = self.plan.settings.criterion();
        let merit = |index: usize, predictions| Merit::new(candidates[index].space, predictions, criterion);
        let merits = self.apply(&candidates, &self.fold.val, merit)?;
        let mut settings = candidates.iter().zip(merits).map(|(candidate, merits)| {
            candidate.seeds.iter().zip(merits).map(|(fit, merit)| Outcome::new(fit, merit)).collect()
        });
        let sets = |pairing: &Pairing| {
            pairing
                .targets()
                .map(|target| Fitted::new(settings.by_ref().take(target.grid.settings.len()).collect()))
                .collect()
        };
        Ok(pairings.iter().map(sets).collect())
    }
}
