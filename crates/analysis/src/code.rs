//! The online code of Voita and Titov (2020): each block of labels is sent with a probe fitted to the blocks before it.

use serde::{Deserialize, Serialize};

use crate::Predictions;

/// The length of the code so far.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct OnlineCode {
    /// How often each class has been sent.
    counts: Vec<usize>,
    /// With the probes. NaN if one was not finite.
    pub bits: f64,
    /// With probes that have only an intercept.
    pub prior_bits: f64,
}

impl OnlineCode {
    /// A code whose `first` block, which no probe precedes, is sent uniformly.
    pub fn new(classes: usize, first: &[u32]) -> Self {
        let bits = first.len() as f64 * libm::log2(classes as f64);
        let mut counts = vec![0; classes];
        first.iter().for_each(|&label| counts[label as usize] += 1);
        Self { counts, bits, prior_bits: bits }
    }

    /// What the next block costs with the probe that made `predictions`.
    ///
    /// A probe fitted to t labels is mixed with the uniform distribution at weight C / (t + C), so that an unseen class
    /// has a finite cost.
    pub fn cost(&self, predictions: &Predictions) -> Self {
        let (seen, classes) = (self.labels() as f64, self.counts.len() as f64);
        let cost = |chance: f64| -libm::log2((seen * chance + 1.0) / (seen + classes));
        let share = |&label: &u32| self.counts[label as usize] as f64 / seen.max(1.0);
        Self {
            bits: predictions.losses().map(|loss| cost(libm::exp(-loss))).sum(),
            prior_bits: predictions.labels.iter().map(share).map(cost).sum(),
            ..Self::new(self.counts.len(), &predictions.labels)
        }
    }

    /// Sends a block of that [`Self::cost`].
    pub fn add(&mut self, block: &Self) {
        self.counts.iter_mut().zip(&block.counts).for_each(|(count, more)| *count += more);
        self.bits += block.bits;
        self.prior_bits += block.prior_bits;
    }

    /// How many labels have been sent.
    pub fn labels(&self) -> usize {
        self.counts.iter().sum()
    }

    /// Their cost without any probe.
    pub fn uniform_bits(&self) -> f64 {
        self.labels() as f64 * libm::log2(self.counts.len() as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_in_bits_and_a_sure_mistake_costs_a_finite_amount() {
        let mut code = OnlineCode::new(2, &[0; 6]);
        code.add(&code.cost(&Predictions { labels: vec![0, 1, 1], outputs: vec![-500.0, -500.0, 0.0].into() }));
        let [sure, unseen] = [-(7f64 / 8.0).log2(), 3.0];
        assert!((code.bits - (6.0 + sure + unseen + 1.0)).abs() < 1e-12);
        assert!((code.prior_bits - (6.0 + sure + 2.0 * unseen)).abs() < 1e-12);
        assert_eq!((code.labels(), code.uniform_bits()), (9, 9.0));
    }
}
