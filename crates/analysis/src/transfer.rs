//! Whether a probe holds on a transfer set. A run's warnings and the report's verdicts both judge by this.

use std::fmt;

use crate::{Measurement, Metric};

/// How a probe falls short on a transfer set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TransferFailure {
    /// It ranks the rows the wrong way round.
    Inverted,
    /// It still ranks the rows, but its predictions are not clearly better than chance.
    Shifted,
    /// It is not clearly better than chance.
    AtChance,
    /// It loses over half of its lead over chance on the test rows.
    Weakened,
}

impl fmt::Display for TransferFailure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Inverted => "turns over, and ranks the rows the wrong way round",
            Self::Shifted => "fails: it still ranks the rows, but its predictions are not clearly better than chance",
            Self::AtChance => "fails: it is not clearly better than chance",
            Self::Weakened => "loses over half of its lead over chance",
        })
    }
}

/// What a probe did on one transfer set.
pub struct TransferOutcome {
    /// This is `None` if the probe holds.
    pub failure: Option<TransferFailure>,
    /// The scores behind that: of the predictions, and of the ranking if that is defined.
    pub evidence: Vec<(Metric, Measurement)>,
}

impl TransferOutcome {
    /// `there` and `on_test` give a metric on the transfer set and on the test rows. Other targets have no `classes`.
    ///
    /// There is no outcome if the probe was not scored there.
    pub fn new(
        classes: usize,
        there: impl Fn(Metric) -> Option<Measurement>,
        on_test: impl Fn(Metric) -> Option<Measurement>,
    ) -> Option<Self> {
        let has_tags = there(Metric::AuprcMicro).is_some();
        let (ranking, ranking_chance) =
            if classes == 0 && !has_tags { (Metric::Spearman, 0.0) } else { (Metric::Auroc, 0.5) };
        let (predicting, chance) = match classes {
            // What chance gives for any other score of tags depends on how common they are.
            _ if has_tags => (ranking, ranking_chance),
            0 => match there(Metric::Chance) {
                Some(chance) if there(Metric::Uuas).is_some() => (Metric::Uuas, chance.value),
                Some(chance) => (Metric::RootAccuracy, chance.value),
                None => (Metric::R2, 0.0),
            },
            _ if there(Metric::BalancedAccuracy).is_some() => (Metric::BalancedAccuracy, 1.0 / classes as f64),
            _ => (Metric::Accuracy, 1.0 / classes as f64),
        };
        let score = there(predicting)?;
        let (low, high) = score.interval.map_or((score.value, score.value), |interval| (interval.low, interval.high));
        let ranked = there(ranking);
        // Without an interval to show it, the ranking must lie halfway from chance to a full reversal.
        let is_inverted = ranked.is_some_and(|ranked| {
            ranked.value <= ranking_chance - (1.0 - ranking_chance) / 2.0
                || ranked.interval.is_some_and(|interval| interval.high < ranking_chance)
        });
        let still_ranks =
            ranked.and_then(|ranked| ranked.interval).is_some_and(|interval| interval.low > ranking_chance);
        let is_weakened =
            on_test(predicting).is_some_and(|test| score.value < (test.value + chance) / 2.0 && high < test.value);
        let failure = if is_inverted {
            Some(TransferFailure::Inverted)
        } else if low <= chance {
            Some(if still_ranks { TransferFailure::Shifted } else { TransferFailure::AtChance })
        } else {
            is_weakened.then_some(TransferFailure::Weakened)
        };
        let first = if has_tags { (Metric::Auprc, there(Metric::Auprc)?) } else { (predicting, score) };
        let evidence = [first].into_iter().chain(ranked.map(|ranked| (ranking, ranked))).collect();
        Some(Self { failure, evidence })
    }
}
