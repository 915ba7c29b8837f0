//! How much of a property a layer holds again, after an edit took it out of an earlier one.

use serde::{Deserialize, Serialize};

use crate::folds::variance_factor;
use crate::{Interval, Jackknife, Scale};

/// Each row's true class or value.
#[derive(Debug, Deserialize)]
pub struct Truth {
    /// A class is its number.
    pub labels: Vec<f64>,
    /// The score is accuracy if the labels are classes, and else R².
    pub has_classes: bool,
}

/// One layer's predictions for each row, by probes that were fitted on the other folds.
#[derive(Debug, Deserialize)]
pub struct Decoded {
    /// The probes were fitted and applied without the edit.
    pub unedited: Vec<f64>,
    /// The same probes were applied under the edit.
    pub fixed: Vec<f64>,
    /// New probes were fitted and applied under the edit.
    pub refitted: Vec<f64>,
}

/// The scores of a [`Decoded`].
#[derive(Debug, Serialize)]
#[allow(missing_docs, reason = "the manual describes each column once")]
pub struct Recovered {
    pub unedited: f64,
    pub fixed: f64,
    pub refitted: f64,
    pub recovered: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub chance: f64,
}

impl Truth {
    /// The share is undefined unless the unedited probes are clearly above chance, as there is nothing to recover.
    pub fn recovered(&self, decoded: &Decoded, jackknife: &Jackknife) -> Recovered {
        let guess = self.best_constant();
        let variance = mean(&Vec::from_iter(self.labels.iter().map(|label| (label - guess).powi(2))));
        let credit = |predicted: &[f64]| {
            let term = |(label, predicted): (&f64, &f64)| match self.has_classes {
                true => f64::from(label == predicted),
                false => 1.0 - (label - predicted).powi(2) / variance,
            };
            Vec::from_iter(self.labels.iter().zip(predicted).map(term))
        };
        let chance = credit(&vec![guess; self.labels.len()]);
        let unedited = credit(&decoded.unedited);
        let refitted = credit(&decoded.refitted);
        let [whole, part] = [&unedited, &refitted].map(|credit| less(credit, &chance, 1.0));

        let lead = jackknife.mean(&whole, Scale::Linear);
        let is_decodable = lead.interval().map_or(lead.value, |interval| interval.low) > 0.0;
        let share = is_decodable.then(|| mean(&part) / lead.value);
        let interval = share.and_then(|share| {
            // To first order, the ratio varies as the mean of these terms does.
            let mut error = jackknife.mean(&less(&part, &whole, share), Scale::Linear);
            let rebuilt = jackknife.mean(&part, Scale::Linear);
            error.scale_variance(variance_factor(rebuilt.value / rebuilt.standard_error()?));
            let mut interval = error.interval()?;
            // Where no row differs from those of either end, one that does may still have been missed.
            if let Some(end) = [&unedited, &chance].into_iter().find(|&end| self.has_classes && *end == refitted) {
                let [before, after] = [end, &refitted].map(|credit| jackknife.mean(credit, Scale::Share));
                interval = after.minus(&before).interval?;
            }
            Some(Interval { low: share + interval.low / lead.value, high: share + interval.high / lead.value })
        });
        Recovered {
            unedited: mean(&unedited),
            fixed: mean(&credit(&decoded.fixed)),
            refitted: mean(&refitted),
            recovered: share,
            low: interval.map(|interval| interval.low),
            high: interval.map(|interval| interval.high),
            chance: if self.has_classes { mean(&chance) } else { 0.0 },
        }
    }

    /// The commonest class, or the mean value.
    fn best_constant(&self) -> f64 {
        if !self.has_classes {
            return mean(&self.labels);
        }
        let mut sorted = self.labels.clone();
        sorted.sort_by(f64::total_cmp);
        sorted.chunk_by(|a, b| a == b).max_by_key(|class| class.len()).map_or(f64::NAN, |class| class[0])
    }
}

fn mean(values: &[f64]) -> f64 {
    crate::mean(values).unwrap_or(f64::NAN)
}

/// Each of `values` less `factor` times its counterpart among `others`.
fn less(values: &[f64], others: &[f64], factor: f64) -> Vec<f64> {
    values.iter().zip(others).map(|(value, other)| value - factor * other).collect()
}
