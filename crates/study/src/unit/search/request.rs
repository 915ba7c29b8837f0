//! What a search is asked for.

use results::tables::LabelKind;

use crate::plan::TaskProbe;
use crate::running::stopwatch::Stopwatch;
use crate::unit::scoring::Scorer;

/// What the fits are for, which decides what each label set needs.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::unit) enum Aim {
    /// Permutations make their own choices for the p-value, and the matched sets follow the real labels.
    Study,
    /// Only the matched sets are drawn beside the real labels.
    Curve,
    /// Every label set has a code of its own.
    Code,
    RealLabels,
}

impl Aim {
    /// Whether a label set is fitted at the setting that the real labels choose.
    pub(super) fn follows(self, task_probe: TaskProbe, set: usize) -> bool {
        matches!(self, Self::Study | Self::Curve) && set < task_probe.matched
    }

    /// Whether a label set chooses a setting of its own. Where the whole grid is fitted, those that follow do too.
    pub(super) fn chooses(self, task_probe: TaskProbe, set: usize) -> bool {
        let is_permuted = task_probe.task.label_sets[set].kind == LabelKind::Permuted;
        let needs_choice = set == 0 || self == Self::Code || (self == Self::Study && is_permuted);
        needs_choice || (self.follows(task_probe, set) && !task_probe.searches())
    }
}

/// Layers of one width, and what is to be fitted on them.
pub(in crate::unit) struct Search<'a> {
    /// Each layer has one.
    pub scorers: &'a [Scorer<'a>],
    pub train: &'a [usize],
    pub task_probes: &'a [TaskProbe<'a>],
    pub aim: Aim,
    /// How many layers are scored side by side.
    pub scored_at_once: usize,
    /// A search that is part of another phase has none.
    pub stopwatch: Option<&'a Stopwatch>,
    /// Is told the place among `task_probes` and the fitted setting of each fit that ends.
    pub on_fit: &'a (dyn Fn(usize, usize) + Sync),
}
