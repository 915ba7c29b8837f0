//! The names of the metrics.

use serde::{Deserialize, Serialize};

use crate::Scale;

/// A measure of predictions against labels. `docs/methods.md` defines each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[allow(missing_docs, reason = "the manual defines each metric once")]
pub enum Metric {
    Accuracy,
    BalancedAccuracy,
    Auroc,
    Auprc,
    CrossEntropy,
    Brier,
    Ece,
    RecallAtLowFpr,
    R2,
    Rmse,
    Spearman,
}

impl Metric {
    /// Those of classes. The last needs two.
    pub(crate) const OF_CLASSES: [Self; 8] = [
        Self::Accuracy,
        Self::BalancedAccuracy,
        Self::Auroc,
        Self::Auprc,
        Self::CrossEntropy,
        Self::Brier,
        Self::Ece,
        Self::RecallAtLowFpr,
    ];
    /// Those of values.
    pub(crate) const OF_VALUES: [Self; 3] = [Self::R2, Self::Rmse, Self::Spearman];

    /// Every metric.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::OF_CLASSES.into_iter().chain(Self::OF_VALUES)
    }

    /// The name in study files and results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Accuracy => "accuracy",
            Self::BalancedAccuracy => "balanced_accuracy",
            Self::Auroc => "auroc",
            Self::Auprc => "auprc",
            Self::CrossEntropy => "cross_entropy",
            Self::Brier => "brier",
            Self::Ece => "ece",
            Self::RecallAtLowFpr => "recall_at_1pct_fpr",
            Self::R2 => "r2",
            Self::Rmse => "rmse",
            Self::Spearman => "spearman",
        }
    }

    /// The range of its values.
    pub fn scale(self) -> Scale {
        match self {
            Self::Accuracy | Self::BalancedAccuracy | Self::Auroc | Self::Auprc | Self::RecallAtLowFpr => Scale::Share,
            Self::CrossEntropy | Self::Brier | Self::Rmse => Scale::Positive,
            Self::Ece => Scale::NonNegative,
            Self::R2 => Scale::Explained,
            Self::Spearman => Scale::Correlation,
        }
    }

    /// The score that controls and baselines are compared by, if the commonest class has this share of the test rows.
    ///
    /// Beside a large majority, accuracy has little room to differ.
    pub fn for_contrasts(commonest_share: f64) -> Self {
        if commonest_share > 2.0 / 3.0 { Self::Auroc } else { Self::Accuracy }
    }

    /// Whether a lower value is a better one.
    pub fn is_error(self) -> bool {
        matches!(self, Self::CrossEntropy | Self::Brier | Self::Ece | Self::Rmse)
    }

    /// Whether it gives each class an equal say, and so means something else when one has no rows.
    pub fn needs_every_class(self) -> bool {
        matches!(self, Self::BalancedAccuracy | Self::Auroc | Self::Auprc | Self::RecallAtLowFpr)
    }
}

/// How rows are weighted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Prevalence {
    /// Equally.
    Natural,
    /// So that each class has the same total.
    Balanced,
}

impl Prevalence {
    /// The name in results.
    pub fn name(self) -> &'static str {
        ["natural", "balanced"][self as usize]
    }
}
