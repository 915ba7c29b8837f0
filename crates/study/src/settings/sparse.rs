//! The keys of `[conditional]`, and the rankings of k-sparse probes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Conditional {
    /// The layer or the baseline that every layer is to add to.
    pub given: String,
}

/// What a sparse probe ranks features by.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Ranking {
    MeanDifference,
    FStatistic,
    L1,
}

impl From<Ranking> for train::Ranking {
    fn from(ranking: Ranking) -> Self {
        match ranking {
            Ranking::MeanDifference => Self::MeanDifference,
            Ranking::FStatistic => Self::FStatistic,
            Ranking::L1 => Self::L1,
        }
    }
}
