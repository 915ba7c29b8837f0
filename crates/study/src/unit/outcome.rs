//! What is kept of a fit, and how validation chooses among fits.

use analysis::{Evaluation, Metric, Predictions, Prevalence, Space, mean};
use kernels::Status;
use serde::{Deserialize, Serialize};
use train::Fit;

use crate::store::Span;

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Outcome {
    pub objective: Option<f64>,
    pub train_headline: Option<f64>,
    pub iterations: u32,
    pub status: Status,
    /// `None` if the fit diverged or its outputs are not finite.
    pub val: Option<Merit>,
    /// Each layer's weight and bias for raw activations, if they are to be saved.
    pub saved: Vec<[Span; 2]>,
}

impl Outcome {
    pub fn new(fit: &Fit, val: Option<Merit>) -> Self {
        let is_sound = fit.status != Status::Diverged;
        Self {
            objective: fit.objective.filter(|_| is_sound),
            train_headline: fit.headline.filter(|_| is_sound),
            iterations: fit.iterations,
            status: fit.status,
            val: val.filter(|_| is_sound),
            saved: Vec::new(),
        }
    }
}

/// A probe's figures on validation rows.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Merit {
    pub loss: f64,
    /// Accuracy or R².
    pub headline: Option<f64>,
    /// What the study selects by, signed so that lower is better.
    cost: f64,
}

impl Merit {
    pub fn new(space: &Space, predictions: Predictions, criterion: Option<Metric>) -> Option<Self> {
        let score = predictions.score(space)?;
        let cost = criterion.map_or(Some(score.loss), |metric| {
            let value = match metric == space.metrics()[0] {
                true => score.headline,
                false => Evaluation::new(space, &[predictions])?.figures().get(&(metric, Prevalence::Natural)).copied(),
            };
            value.map(|value| if metric.is_error() { value } else { -value })
        });
        Some(Self { loss: score.loss, headline: score.headline, cost: cost.unwrap_or(f64::INFINITY) })
    }

    /// The mean over seeds or folds, if there are any and all are defined.
    pub fn mean(merits: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let merits: Vec<Self> = merits.into_iter().collect::<Option<_>>()?;
        let of = |figure: fn(&Self) -> Option<f64>| mean(&merits.iter().map(figure).collect::<Option<Vec<_>>>()?);
        Some(Self {
            loss: of(|merit| Some(merit.loss))?,
            headline: of(|merit| merit.headline),
            cost: of(|merit| Some(merit.cost))?,
        })
    }

    /// The same, to be chosen by its loss alone.
    pub fn by_loss(self) -> Self {
        Self { cost: self.loss, ..self }
    }
}

/// The place of the first merit that validation likes best. Equal or undefined costs are told apart by their loss.
pub(crate) fn choose(merits: impl IntoIterator<Item = Option<Merit>>) -> usize {
    let ranks =
        merits.into_iter().map(|merit| merit.map_or((f64::INFINITY, f64::INFINITY), |merit| (merit.cost, merit.loss)));
    ranks.enumerate().reduce(|best, next| if next.1 < best.1 { next } else { best }).map_or(0, |(place, _)| place)
}

/// The fits of one label set under one `[[probe]]`.
#[derive(Deserialize, Serialize)]
pub(crate) struct Fitted {
    /// By setting, then by seed.
    pub outcomes: Vec<Vec<Outcome>>,
    /// The setting that validation prefers for these labels.
    pub chosen: usize,
}

impl Fitted {
    pub fn new(outcomes: Vec<Vec<Outcome>>) -> Self {
        let mut fitted = Self { outcomes, chosen: 0 };
        fitted.chosen = choose(fitted.merits());
        fitted
    }

    /// Seeds are averaged, never chosen.
    pub fn merit(&self, setting: usize) -> Option<Merit> {
        Merit::mean(self.outcomes[setting].iter().map(|outcome| outcome.val))
    }

    pub fn merits(&self) -> impl Iterator<Item = Option<Merit>> {
        (0..self.outcomes.len()).map(|setting| self.merit(setting))
    }

    pub fn status(&self, setting: usize) -> Status {
        overall(self.outcomes[setting].iter().map(|outcome| outcome.status))
    }
}

/// The first fit's status, unless another did not finish.
pub(crate) fn overall(mut statuses: impl Iterator<Item = Status> + Clone) -> Status {
    statuses.clone().find(|status| !status.is_finished()).or(statuses.next()).unwrap_or(Status::Converged)
}
