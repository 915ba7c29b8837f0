//! What `run.json` says of the study.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Phrases of the warnings that can reverse a reading, the gravest first.
const GRAVE: [&str; 8] = [
    "did not converge",
    "on transfer set",
    "no group column",
    "intervals need",
    "not clearly better",
    "no controls were run",
    "there is no p-value",
    "some classes have no",
];

#[derive(Deserialize, Serialize)]
pub(crate) struct Manifest {
    pub study: Value,
    #[serde(default)]
    pub extraction: Value,
    #[serde(default, skip_serializing)]
    pub inputs: Value,
    pub rows: Value,
    pub tasks: Value,
    pub versions: Value,
    timings: Value,
    pub files: Vec<String>,
    pub folds: usize,
    probes: usize,
    backend: String,
    device: String,
    pub warnings: Vec<String>,
}

/// The `name` of each of a study's repeated sections.
pub(crate) fn names(sections: &Value) -> Vec<&str> {
    sections.as_array().into_iter().flatten().filter_map(|section| section["name"].as_str()).collect()
}

impl Manifest {
    pub fn layer_count(&self) -> usize {
        self.study["data"]["layers"].as_array().map_or(0, Vec::len)
    }

    pub fn group(&self) -> Option<&str> {
        self.study["data"]["group"].as_str()
    }

    pub fn transfer_names(&self) -> Vec<&str> {
        names(&self.study["transfer"])
    }

    pub fn first_linear_probe(&self) -> Option<&str> {
        self.study["probe"].as_array()?.iter().find(|probe| probe["kind"] == "linear")?["name"].as_str()
    }

    /// Whether some `[[task]]` has this value of a key.
    pub fn has_task(&self, key: &str, value: impl Into<Value>) -> bool {
        let value = value.into();
        self.study["task"].as_array().into_iter().flatten().any(|task| task[key] == value)
    }

    /// The columns that control tasks give labels to.
    pub fn type_columns(&self) -> Vec<&str> {
        let tasks = self.study["task"].as_array().into_iter().flatten();
        Vec::from_iter(tasks.filter_map(|task| task["type"].as_str()).collect::<std::collections::BTreeSet<_>>())
    }

    /// The control tasks and the permutations that were run, for the tasks that have any.
    pub fn control_counts(&self) -> [usize; 2] {
        let is_permuted = self.tasks.as_object().into_iter().flatten().any(|(_, task)| !task["permutation"].is_null());
        [("tasks", !self.type_columns().is_empty()), ("permutations", is_permuted)]
            .map(|(key, is_run)| self.study["controls"][key].as_u64().filter(|_| is_run).unwrap_or(0) as usize)
    }

    /// The least p-value that the permutations can give.
    pub fn p_floor(&self) -> f64 {
        1.0 / (1.0 + self.study["controls"]["permutations"].as_f64().unwrap_or(0.0))
    }

    /// The share of a task's test rows that have its commonest class there. With folds, every row is a test row.
    pub fn commonest_share(&self, task: &str) -> Option<f64> {
        let (counts, parts) = (&self.tasks[task]["class_counts"], ["test", "train", "val"]);
        let parts = &parts[..if self.folds > 1 { 3 } else { 1 }];
        let of_class = |class: usize| parts.iter().filter_map(|part| counts[part][class].as_f64()).sum::<f64>();
        let classes = || counts["test"].as_array().into_iter().flat_map(|all| 0..all.len()).map(of_class);
        Some(classes().reduce(f64::max)? / classes().sum::<f64>())
    }

    /// What to add to the study if a figure has no interval.
    pub fn lines_for_intervals(&self) -> &'static str {
        match self.study["evaluate"]["bootstrap"].as_u64() {
            Some(0) => "[evaluate]\nbootstrap = 1000",
            _ => "[data]\nsplit = { folds = 5 }  # tests on every group; an interval needs ten",
        }
    }

    /// Those that change the reading, and the others.
    pub fn warnings(&self) -> [Vec<&str>; 2] {
        let rank = |warning: &&str| GRAVE.iter().position(|phrase| warning.contains(phrase));
        let (mut grave, others): (Vec<_>, _) =
            self.warnings.iter().map(String::as_str).partition(|own| rank(own).is_some());
        grave.sort_by_key(rank);
        [grave, others]
    }
}
