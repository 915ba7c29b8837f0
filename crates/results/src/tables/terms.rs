//! The words that several tables share.

use analysis::{Breakdown, EffectMeasure, EffectTest, Metric, Prevalence};
use data::Part;
use probe_core::Kind;
use serde::{Deserialize, Serialize};

use crate::codec::{Cell, named};

named! {
    /// Why a fit stopped. Saved units have the variants' own names.
    #[derive(Deserialize, Serialize)]
    pub enum Status {
        Converged = "converged",
        EarlyStopped = "early_stopped",
        Stalled = "stalled",
        MaxIterations = "max_iterations",
        Diverged = "diverged",
    }
}

impl Status {
    /// Whether the fit ended as it should, rather than at a limit or in a failure.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Converged | Self::EarlyStopped)
    }

    /// The status of several fits together: the first one's, unless another did not finish.
    pub fn overall(mut statuses: impl Iterator<Item = Self> + Clone) -> Self {
        statuses.clone().find(|status| !status.is_finished()).or(statuses.next()).unwrap_or(Self::Converged)
    }
}

named! {
    /// Whether a label set is the task's own, a control task or a permutation. Saved plans have the variants' own names.
    #[derive(Deserialize, Serialize)]
    pub enum LabelKind {
        Real = "real",
        Control = "control",
        Permuted = "permuted",
    }
}

named! {
    /// What a task's labels are. The rows of a depth probe, whose task is a tree, have `Depth`.
    #[derive(Deserialize)]
    #[serde(rename_all = "lowercase")]
    pub enum Target {
        Classes = "classes",
        Values = "values",
        Multilabel = "multilabel",
        Tree = "tree",
        Depth = "depth",
    }
}

/// Makes cells of other crates' enums, given all the values of each.
macro_rules! cells_by_name {
    ($($type:ty: $expected:literal, $all:expr;)*) => {$(
        impl Cell for $type {
            const EXPECTED: &'static str = $expected;

            fn text(&self) -> String {
                self.name().into()
            }

            fn parse(text: &str) -> Option<Self> {
                $all.into_iter().find(|known| known.name() == text)
            }
        }
    )*};
}

cells_by_name! {
    Metric: "a metric", Metric::all();
    Kind: "a kind of probe", Kind::ALL.iter().copied();
    Prevalence: "natural or balanced", [Prevalence::Natural, Prevalence::Balanced];
    Breakdown: "distance or length", Breakdown::ALL;
    Part: "train, val or test", Part::ALL;
    EffectTest: "a test of an intervention", EffectTest::ALL;
}

impl Cell for EffectMeasure {
    const EXPECTED: &'static str = "a measure of an intervention";

    fn text(&self) -> String {
        self.to_string()
    }

    fn parse(text: &str) -> Option<Self> {
        Self::named(text)
    }
}
