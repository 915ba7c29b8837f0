//! What changes how results should be read.

use serde::{Deserialize, Serialize};

/// What a warning is about. The kinds are in order of gravity, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningKind {
    /// A table was changed after the run. Only a report has this warning.
    Edited,
    /// Some fits stopped at a limit or failed.
    NotConverged,
    /// A probe does not hold on a transfer set.
    TransferFails,
    /// A monitor flags more of a set's negatives than it was meant to.
    ThresholdFails,
    /// The study has no group column, and no extracted texts that stand in for one.
    NoGroups,
    /// There are too few test groups for an interval.
    FewTestGroups,
    /// The selected layer is not clearly better than a baseline.
    BaselineNotBeaten,
    /// A task has neither control tasks nor permutations.
    NoControls,
    /// Labels were permuted across groups, so there is no p-value.
    PermutedAcrossGroups,
    /// Some classes have no rows on one side of the split.
    AbsentClasses,
    /// Some test rows equal a training row in every layer, or some test pairs share a row with a training pair.
    RepeatedRows,
    /// Validation chose the weakest penalty of the grid.
    WeakestPenalty,
    /// There are too few negatives to choose by the recall at 1%.
    FewNegatives,
    /// A monitor has no benign example to take its threshold from.
    FewBenign,
    /// Features or values lie so far from 0 that saved weights lose digits.
    FarFromZero,
    /// A task of values has no code length.
    NoCodeLength,
    /// Something was assumed or left out in reading the inputs. A later release's kinds are read as this too.
    #[serde(other)]
    Notice,
}

impl WarningKind {
    /// Whether such a warning can reverse the reading of the results.
    pub fn is_grave(self) -> bool {
        self <= Self::AbsentClasses
    }
}

/// A warning of a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    /// Programs act on the kind.
    pub kind: WarningKind,
    /// People read the message, so its wording may change freely.
    pub message: String,
}

impl WarningKind {
    /// A warning of this kind.
    pub fn saying(self, message: impl Into<String>) -> Warning {
        Warning { kind: self, message: message.into() }
    }
}
