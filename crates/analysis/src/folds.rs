//! Allowing for cross-validation, in which each fold's test rows train the other folds' probes.
//!
//! Two rows that are alike by chance then help each other twice, where the jackknife sees it once. That doubles the
//! variance if probes learn only noise, and matters less the more signal they find (Bates, Hastie and Tibshirani 2024,
//! "Cross-validation: what does it estimate and how well does it do it?").

use crate::{Estimate, Figures, Metric, Prevalence};

/// The ranking's lead over chance, in standard errors, at which half of the excess is left. Simulation chose it.
const HALF_AT: f64 = 2.0;

/// Widens the estimates of one probe's pooled out-of-fold predictions.
pub fn widen_for_folds(estimates: &mut Figures<Estimate>) {
    let lead = |(metric, chance): (Metric, f64)| {
        let ranking = estimates.get(&(metric, Prevalence::Natural))?;
        Some((ranking.value - chance) / ranking.standard_error()?)
    };
    let signal = [(Metric::Auroc, 0.5), (Metric::Spearman, 0.0)].into_iter().find_map(lead).unwrap_or(0.0);
    let factor = variance_factor(signal);
    for estimate in estimates.values_mut() {
        estimate.scale_variance(factor);
    }
}

/// How many times the jackknife's variance is too small, for a probe that leads chance by `signal` standard errors.
pub(crate) fn variance_factor(signal: f64) -> f64 {
    1.0 + 1.0 / (1.0 + signal.max(0.0) / HALF_AT)
}
