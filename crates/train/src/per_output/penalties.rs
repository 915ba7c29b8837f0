//! The penalties that each output chooses among.

use std::ops::Range;

use probe_core::ProbeSpec;

use crate::Grid;

/// What a probe with `l2_per_output` tries.
#[derive(Clone, Debug)]
pub struct OutputPenalties {
    /// The strongest comes first.
    pub all: Vec<f64>,
    /// Every output tries these. Only one that prefers an end of them tries further ones.
    pub(crate) listed: Range<usize>,
    /// This says when a fit has converged.
    pub(crate) grid: Grid,
}

impl OutputPenalties {
    /// Takes them from a complete `spec`.
    pub fn of(spec: &ProbeSpec) -> Self {
        let mut shared = spec.clone();
        shared.l2_per_output = false;
        let all = Vec::from_iter(shared.penalties().into_iter().flatten());
        let listed = spec.l2.as_deref().unwrap_or(&all);
        let first = all.partition_point(|&l2| l2 > listed[0]);
        Self { listed: first..first + listed.len(), all, grid: Grid::of(&shared) }
    }
}
