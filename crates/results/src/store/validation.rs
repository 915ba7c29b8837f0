//! What is kept of each fit, and how validation chooses among fits.

use std::ops::Range;

use analysis::mean;
use serde::{Deserialize, Serialize};

use super::blobs::Blob;
use crate::tables::Status;

/// What is kept of one fit.
#[derive(Clone, Deserialize, Serialize)]
pub struct FitOutcome {
    /// The objective that it reached, unless it diverged.
    pub objective: Option<f64>,
    /// The accuracy or R² on the training rows.
    #[serde(rename = "train_headline")]
    pub train_primary: Option<f64>,
    /// The steps that it took.
    pub iterations: u32,
    /// Why it stopped.
    pub status: Status,
    /// This is `None` if the fit diverged or its outputs are not finite.
    pub val: Option<ValidationScore>,
    /// How many weights of a sparse probe are not 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nonzero: Option<usize>,
    /// How its final fit ended, if it has one. The weights that are saved are then that fit's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub final_fit: Option<FinalOutcome>,
    /// Each layer's weight and bias for raw activations, if they are to be saved.
    pub saved: Vec<[Blob; 2]>,
}

/// What is kept of a fit to the training and the validation rows together.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct FinalOutcome {
    /// The objective that it reached, unless it diverged.
    pub objective: Option<f64>,
    /// Why it stopped.
    pub status: Status,
}

/// How a probe did on the validation rows.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct ValidationScore {
    /// The mean cross-entropy or squared error.
    pub loss: f64,
    /// The accuracy or R².
    #[serde(rename = "headline")]
    pub primary: Option<f64>,
    /// What the study selects by, signed so that lower is better.
    pub cost: f64,
}

impl ValidationScore {
    /// The mean over seeds or folds, if there are any and all are defined.
    pub fn mean(scores: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let scores: Vec<Self> = scores.into_iter().collect::<Option<_>>()?;
        let mean_of = |field: fn(&Self) -> Option<f64>| mean(&scores.iter().map(field).collect::<Option<Vec<_>>>()?);
        Some(Self {
            loss: mean_of(|score| Some(score.loss))?,
            primary: mean_of(|score| score.primary),
            cost: mean_of(|score| Some(score.cost))?,
        })
    }

    /// The same score, to be chosen by its loss alone.
    fn by_loss(self) -> Self {
        Self { cost: self.loss, ..self }
    }

    /// The index of the first of the best scores. Equal or undefined costs are told apart by their loss.
    pub fn best(scores: impl IntoIterator<Item = Option<Self>>) -> usize {
        let rank = |score: Option<Self>| score.map_or((f64::INFINITY, f64::INFINITY), |score| (score.cost, score.loss));
        let best =
            scores.into_iter().map(rank).enumerate().reduce(|best, next| if next.1 < best.1 { next } else { best });
        best.map_or(0, |(index, _)| index)
    }
}

/// The fits of one label set under one `[[probe]]`.
#[derive(Deserialize, Serialize)]
pub struct LabelSetFits {
    /// The outcomes are by setting, and then by seed. A setting that a search passed over has none.
    pub outcomes: Vec<Vec<FitOutcome>>,
    /// The setting that validation prefers for these labels.
    pub chosen: usize,
    /// With `l2_per_output`, the place of each output's penalty. Only the real labels' are saved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub output_choices: Vec<u16>,
}

impl LabelSetFits {
    /// Chooses among `outcomes`.
    pub fn new(outcomes: Vec<Vec<FitOutcome>>) -> Self {
        let mut fits = Self { outcomes, chosen: 0, output_choices: Vec::new() };
        fits.chosen = fits.best_by(0..fits.outcomes.len(), |score| score);
        fits
    }

    /// The score of a setting. Its seeds are averaged, never chosen.
    pub fn validation(&self, setting: usize) -> Option<ValidationScore> {
        ValidationScore::mean(self.outcomes[setting].iter().map(|outcome| outcome.val))
    }

    /// The one of some `settings` that validation prefers.
    pub fn best_among(&self, settings: Range<usize>) -> usize {
        if settings.contains(&self.chosen) { self.chosen } else { self.best_by(settings, |score| score) }
    }

    /// The setting with the lowest validation loss, whatever the study selects by.
    pub fn lowest_loss(&self) -> usize {
        self.best_by(0..self.outcomes.len(), ValidationScore::by_loss)
    }

    /// The best of those `settings` that were fitted, or else the first.
    fn best_by(&self, settings: Range<usize>, judge: fn(ValidationScore) -> ValidationScore) -> usize {
        let fitted = Vec::from_iter(settings.clone().filter(|&setting| !self.outcomes[setting].is_empty()));
        let best = ValidationScore::best(fitted.iter().map(|&setting| self.validation(setting).map(judge)));
        fitted.get(best).copied().unwrap_or(settings.start)
    }

    /// The status of a setting's seeds together, and of any final fits of theirs.
    pub fn status(&self, setting: usize) -> Status {
        let outcomes = self.outcomes[setting].iter();
        let of_final_fits = outcomes.clone().filter_map(|outcome| Some(outcome.final_fit?.status));
        Status::overall(of_final_fits.chain(outcomes.map(|outcome| outcome.status)))
    }
}
