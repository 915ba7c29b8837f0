//! What the files are made from.

use results::Warning;
use results::store::{TaskProbeResults, Unit};

use super::Provenance;
use crate::plan::{Plan, TaskProbe};
use crate::running::stopwatch::Stopwatch;

pub(crate) struct Run<'a> {
    pub plan: &'a Plan,
    /// The units are by input, and then by fold.
    pub units: &'a [Unit],
    pub warnings: &'a [Warning],
    pub provenance: &'a Provenance,
    pub stopwatch: &'a Stopwatch,
}

impl Run<'_> {
    /// All results by task, then probe, then input, then fold, each with the name of its input.
    pub(super) fn all_results(&self) -> impl Iterator<Item = (TaskProbe<'_>, &Unit, &TaskProbeResults, &str)> {
        self.plan.task_probes().enumerate().flat_map(move |(index, task_probe)| {
            let name = |unit: &Unit| self.plan.inputs[unit.input].name.as_str();
            self.units.iter().map(move |unit| (task_probe, unit, &unit.task_probes[index], name(unit)))
        })
    }
}
