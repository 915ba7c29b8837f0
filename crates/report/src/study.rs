//! What the report asks of the manifest.

use std::collections::BTreeSet;

use analysis::in_per_cent;
use probe_core::{Kind, ProbeSpec};
use results::Results;
use results::manifest::{Manifest, TypeRole};
use results::tables::Target;

/// Facts about a study that several parts of the report need.
pub(crate) trait StudyFacts {
    /// The name of the model, if the activations' file gives it.
    fn model(&self) -> Option<&str>;
    fn group(&self) -> Option<&str>;
    /// What a sentence calls one of the splits that each make their own choices.
    fn split_noun(&self) -> &'static str;
    fn transfer_names(&self) -> Vec<&str>;
    fn baseline_names(&self) -> Vec<&str>;
    /// The probe that `[directions]` is about.
    fn first_linear_probe(&self) -> Option<&str>;
    /// Whether `[directions]` refits the probe of this name. It does so to those that are one dense linear map.
    fn is_refittable(&self, probe: &str) -> bool;
    fn type_role(&self, task: &str) -> Option<TypeRole>;
    fn has_target(&self, target: Target) -> bool;
    /// The columns that control tasks give labels to.
    fn type_columns(&self) -> Vec<&str>;
    /// The number of control tasks that were run, for the tasks that have any.
    fn control_tasks(&self) -> usize;
    /// The number of permutations that were run, for the tasks that have any.
    fn permutations(&self) -> usize;
    /// The least p-value that the permutations can give.
    fn p_floor(&self) -> f64;
    /// The share of a task's test rows that have its commonest class there. With folds, every row is a test row.
    fn commonest_share(&self, task: &str) -> Option<f64>;
    /// The false positive rate that the study asks of its monitors, in per cent.
    fn meant_rate(&self) -> Option<String>;
    /// What to add to the study if a figure has no interval.
    fn lines_for_intervals(&self) -> &'static str;
}

impl StudyFacts for Manifest {
    fn model(&self) -> Option<&str> {
        self.extraction.as_ref()?.get("model").map(String::as_str)
    }

    fn group(&self) -> Option<&str> {
        self.study.data.group.as_deref().or(self.grouped_by.as_deref())
    }

    fn split_noun(&self) -> &'static str {
        if self.folds > 1 { "fold" } else { "repeat" }
    }

    fn transfer_names(&self) -> Vec<&str> {
        self.study.transfer.iter().map(|set| set.name.as_str()).collect()
    }

    fn baseline_names(&self) -> Vec<&str> {
        self.study.baseline.iter().map(|baseline| baseline.name.as_str()).collect()
    }

    fn first_linear_probe(&self) -> Option<&str> {
        Some(&self.study.probe.iter().find(|probe| is_dense_linear(probe))?.name)
    }

    fn is_refittable(&self, probe: &str) -> bool {
        let spec = self.study.probe.iter().find(|spec| spec.name == probe);
        spec.is_some_and(|spec| is_dense_linear(spec) || spec.kind == Kind::MeanDifference)
    }

    fn type_role(&self, task: &str) -> Option<TypeRole> {
        self.tasks.get(task)?.type_role
    }

    fn has_target(&self, target: Target) -> bool {
        // A column of lists makes a multilabel task of one that names no target.
        match target {
            Target::Classes => self.tasks.values().any(|task| !task.classes.is_empty()),
            Target::Multilabel => self.tasks.values().any(|task| !task.tags.is_empty()),
            _ => self.study.task.iter().any(|task| task.target == target),
        }
    }

    fn type_columns(&self) -> Vec<&str> {
        Vec::from_iter(self.study.task.iter().filter_map(|task| task.type_column.as_deref()).collect::<BTreeSet<_>>())
    }

    fn control_tasks(&self) -> usize {
        if self.type_columns().is_empty() { 0 } else { self.study.controls.tasks }
    }

    fn permutations(&self) -> usize {
        if self.tasks.values().any(|task| task.permutation.is_some()) { self.study.controls.permutations } else { 0 }
    }

    fn p_floor(&self) -> f64 {
        1.0 / (1.0 + self.study.controls.permutations as f64)
    }

    fn commonest_share(&self, task: &str) -> Option<f64> {
        let counts = &self.tasks.get(task)?.class_counts;
        let sides = if self.folds > 1 { vec![&counts.test, &counts.train, &counts.val] } else { vec![&counts.test] };
        let of_class = |class: usize| sides.iter().filter_map(|side| side.get(class)).sum::<usize>();
        let classes = || (0..counts.test.len()).map(of_class);
        Some(classes().max()? as f64 / classes().sum::<usize>() as f64)
    }

    fn meant_rate(&self) -> Option<String> {
        Some(in_per_cent(self.study.monitor.as_ref()?.false_positive_rate))
    }

    fn lines_for_intervals(&self) -> &'static str {
        match self.study.evaluate.bootstrap {
            0 => "[evaluate]\nbootstrap = 1000",
            _ => "[data]\nsplit = { folds = 5 }  # tests on every group; an interval needs ten",
        }
    }
}

fn is_dense_linear(probe: &ProbeSpec) -> bool {
    probe.kind == Kind::Linear && probe.l1.is_none()
}

/// The most random edits of any intervention.
pub(crate) fn most_random_edits(results: &Results) -> Option<usize> {
    results.interventions.all().filter_map(|row| row.repeat).max().map(|repeat| repeat + 1)
}
