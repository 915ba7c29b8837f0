//! The names of the metrics.

use serde::{Deserialize, Serialize};

use crate::Scale;

/// Makes [`Metric`] from each one's name and [`Scale`]. A target that has it lists it below, and measures it.
macro_rules! metrics {
    ($($variant:ident = $name:literal, $scale:ident;)+) => {
        /// A measure of predictions against labels. `docs/methods.md` defines each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
        #[allow(missing_docs, reason = "the manual defines each metric once")]
        pub enum Metric {
            $($variant,)+
        }

        impl Metric {
            /// Every metric.
            pub fn all() -> impl Iterator<Item = Self> {
                [$(Self::$variant),+].into_iter()
            }

            /// The name in study files and results.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }

            /// The range of its values.
            pub fn scale(self) -> Scale {
                match self {
                    $(Self::$variant => Scale::$scale,)+
                }
            }
        }
    };
}

metrics! {
    Accuracy = "accuracy", Share;
    BalancedAccuracy = "balanced_accuracy", Share;
    Auroc = "auroc", Share;
    Auprc = "auprc", Share;
    CrossEntropy = "cross_entropy", Positive;
    Brier = "brier", Positive;
    Ece = "ece", NonNegative;
    RecallAtLowFpr = "recall_at_1pct_fpr", Share;
    R2 = "r2", Explained;
    Rmse = "rmse", Positive;
    Spearman = "spearman", Correlation;
    Pearson = "pearson", Correlation;
    F1Macro = "f1_macro", Share;
    Mcc = "mcc", SignedShare;
    Top5Accuracy = "top5_accuracy", Share;
    AuprcMicro = "auprc_micro", Share;
    F1Micro = "f1_micro", Share;
    Uuas = "uuas", Share;
    RootAccuracy = "root_accuracy", Share;
    ChainUuas = "chain_uuas", Share;
    Chance = "chance", Share;
}

impl Metric {
    /// The number of classes that [`Self::Top5Accuracy`] may pick. It needs a task with more.
    pub(crate) const TOP: usize = 5;
    /// The metrics of values.
    pub(crate) const OF_VALUES: [Self; 4] = [Self::R2, Self::Rmse, Self::Spearman, Self::Pearson];
    /// The metrics of a multilabel task.
    pub(crate) const OF_TAGS: [Self; 6] =
        [Self::Auprc, Self::Auroc, Self::CrossEntropy, Self::F1Macro, Self::AuprcMicro, Self::F1Micro];

    /// The metrics of trees, of which a probe has either those of distances or those of depths.
    pub(crate) const OF_TREES: [Self; 5] =
        [Self::Uuas, Self::RootAccuracy, Self::Spearman, Self::ChainUuas, Self::Chance];
    /// The metrics of a probe of a tree's distances, the primary first.
    pub const OF_DISTANCES: [Self; 4] = [Self::Uuas, Self::Spearman, Self::ChainUuas, Self::Chance];
    /// The metrics of a probe of a tree's depths, the primary first.
    pub const OF_DEPTHS: [Self; 3] = [Self::RootAccuracy, Self::Spearman, Self::Chance];

    /// The metrics of so many `classes`.
    pub(crate) fn of_classes(classes: usize) -> &'static [Self] {
        use Metric::*;
        if classes == 2 {
            &[Accuracy, BalancedAccuracy, Auroc, Auprc, CrossEntropy, Brier, Ece, RecallAtLowFpr, F1Macro, Mcc]
        } else if classes <= Self::TOP {
            &[Accuracy, BalancedAccuracy, Auroc, Auprc, CrossEntropy, Brier, Ece, F1Macro, Mcc]
        } else {
            &[Accuracy, BalancedAccuracy, Auroc, Auprc, CrossEntropy, Brier, Ece, F1Macro, Mcc, Top5Accuracy]
        }
    }

    /// The score that controls and baselines are compared by, if the commonest class has this share of the test rows.
    ///
    /// Beside a large majority, accuracy has little room to differ.
    pub fn for_contrasts(commonest_share: f64) -> Self {
        if commonest_share > 2.0 / 3.0 { Self::Auroc } else { Self::Accuracy }
    }

    /// Whether it follows from the labels alone, and is only there for a probe's score to be held against.
    pub fn is_reference(self) -> bool {
        matches!(self, Self::ChainUuas | Self::Chance)
    }

    /// Whether a lower value is a better one.
    pub fn is_error(self) -> bool {
        matches!(self, Self::CrossEntropy | Self::Brier | Self::Ece | Self::Rmse)
    }

    /// Whether it gives each class an equal say, and so means something else when one has no rows.
    pub fn needs_every_class(self) -> bool {
        matches!(self, Self::BalancedAccuracy | Self::Auroc | Self::Auprc | Self::RecallAtLowFpr)
    }

    /// Whether the few rows of a rare class can carry it, so that it is only as sure as they are.
    pub(crate) fn rests_on_rare_classes(self) -> bool {
        self.needs_every_class() || matches!(self, Self::F1Macro | Self::Mcc | Self::AuprcMicro | Self::F1Micro)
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
