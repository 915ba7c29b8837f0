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
    /// Each layer's weight and bias for raw activations, if they are to be saved.
    pub saved: Vec<[Blob; 2]>,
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
    pub fn by_loss(self) -> Self {
        Self { cost: self.loss, ..self }
    }

    /// The index of the first of the best scores. Equal or undefined costs are told apart by their loss.
    pub fn best(scores: impl IntoIterator<Item = Option<Self>>) -> usize {
        let rank = |score: Option<Self>| score.map_or((f64::INFINITY, f64::INFINITY), |score| (score.cost, score.loss));
        let best =
            scores.into_iter().map(rank).enumerate().reduce(|best, next| if next.1 < best.1 { next } else { best });
        best.map_or(0, |(index, _)| index)
    }

    /// The first place on a path at which validation has got worse: the loss has risen, and the cost is no new low.
    pub fn first_worse(scores: impl IntoIterator<Item = Option<Self>>) -> Option<usize> {
        let (mut lowest_cost, mut last_loss) = (f64::INFINITY, f64::INFINITY);
        scores.into_iter().position(|score| {
            let Some(Self { cost, loss, .. }) = score else { return last_loss.is_finite() };
            let is_worse = loss > last_loss && cost >= lowest_cost;
            (lowest_cost, last_loss) = (lowest_cost.min(cost), loss);
            is_worse
        })
    }
}

/// The fits of one label set under one `[[probe]]`.
#[derive(Deserialize, Serialize)]
pub struct LabelSetFits {
    /// The outcomes are by setting, and then by seed. An early search leaves out the last settings.
    pub outcomes: Vec<Vec<FitOutcome>>,
    /// The setting that validation prefers for these labels.
    pub chosen: usize,
}

impl LabelSetFits {
    /// Chooses among `outcomes`.
    pub fn new(outcomes: Vec<Vec<FitOutcome>>) -> Self {
        let mut fits = Self { outcomes, chosen: 0 };
        fits.chosen = ValidationScore::best(fits.validations());
        fits
    }

    /// Chooses again, among the first `settings` and no further than an early search of these labels alone would go.
    ///
    /// A permutation is fitted further if the real labels choose so, and must not gain by that.
    pub fn choose_early(&mut self, settings: usize) {
        let reached =
            ValidationScore::first_worse(self.validations()).map_or(settings, |place| settings.min(place + 1));
        self.chosen = ValidationScore::best(self.validations().take(reached));
    }

    /// The score of a setting. Its seeds are averaged, never chosen.
    pub fn validation(&self, setting: usize) -> Option<ValidationScore> {
        ValidationScore::mean(self.outcomes[setting].iter().map(|outcome| outcome.val))
    }

    /// The score of each setting.
    pub fn validations(&self) -> impl Iterator<Item = Option<ValidationScore>> {
        (0..self.outcomes.len()).map(|setting| self.validation(setting))
    }

    /// The one of some `settings` that validation prefers.
    pub fn best_among(&self, settings: Range<usize>) -> usize {
        // An early search has no outcomes for the last settings.
        if settings.contains(&self.chosen) {
            return self.chosen;
        }
        settings.start + ValidationScore::best(settings.map(|setting| self.validation(setting)))
    }

    /// The status of a setting's seeds together.
    pub fn status(&self, setting: usize) -> Status {
        Status::overall(self.outcomes[setting].iter().map(|outcome| outcome.status))
    }
}
