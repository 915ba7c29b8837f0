//! The plan: which rows, folds, tasks and inputs a study has.

use std::collections::{BTreeMap, BTreeSet};

use data::Categories;
use results::store::{Unit, UnitKey, ValidationScore};
use serde::{Deserialize, Serialize};
use train::{Grid, Target};

use super::{Fold, Input, Task, Transfer};
use crate::settings::{ProbeSpec, Search, Settings};
use crate::unit::convert;

/// All that the tables need, beside the units. Rows are numbered among those that `where` keeps.
#[derive(Deserialize, Serialize)]
pub(crate) struct Plan {
    pub settings: Settings,
    /// The layers in order of depth, then the baselines.
    pub inputs: Vec<Input>,
    /// Each row's place in the files.
    pub rows: Vec<usize>,
    /// How many rows the files have.
    pub input_rows: usize,
    /// The tokens of each row, if rows are sequences and a probe or a monitor needs that.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lengths: Vec<usize>,
    pub labels_digest: String,
    /// The columns that the label table's own types call text, so that a class such as `1` is no number there.
    #[serde(default)]
    pub text_columns: BTreeSet<String>,
    /// The model and the pooling, if the activations tell.
    #[serde(default)]
    pub extraction: Option<BTreeMap<String, String>>,
    pub groups: Categories,
    /// Each group as it is first spelled. There are no names without a group column.
    #[serde(default)]
    pub group_names: Vec<String>,
    /// There is a single fold without cross-validation.
    pub folds: Vec<Fold>,
    /// Whether validation rows were drawn from the training side of a given split. The first release's plans lack it.
    #[serde(default)]
    pub has_drawn_validation: Option<bool>,
    pub tasks: Vec<Task>,
    /// There is a grid for each `[[probe]]`. Where validation chooses a seed, each seed is a setting of it.
    #[serde(skip)]
    pub grids: Vec<Grid>,
    /// These grids have the fits of `grids` in the same order, as the solvers take them.
    #[serde(skip)]
    pub fitted_grids: Vec<Grid>,
    pub transfers: Vec<Transfer>,
    /// What was assumed or left out in reading the inputs.
    pub notices: Vec<String>,
}

/// One task under one `[[probe]]`.
#[derive(Clone, Copy)]
pub(crate) struct TaskProbe<'a> {
    pub task: &'a Task,
    pub probe: &'a ProbeSpec,
    pub grid: &'a Grid,
    pub fitted: &'a Grid,
}

impl<'a> TaskProbe<'a> {
    /// The target of each label set, the real labels first.
    pub fn targets(self) -> impl Iterator<Item = Target<'a>> {
        self.task.label_sets.iter().map(move |set| Target {
            labels: &set.labels,
            space: &self.task.space,
            grid: self.fitted,
        })
    }

    /// Names a fit by what was fitted, so that it keeps its id when the study around it grows.
    pub fn fit_id(self, plan: &Plan, unit: &Unit, set: usize, [setting, seed]: [usize; 2]) -> String {
        let (labels, seed) = (&self.task.label_sets[set], self.seed(setting, seed));
        let layer = &plan.inputs[unit.input].name;
        let subject = (plan.settings.seed, &self.task.name, layer, unit.fold, &self.probe.name, self.probe.kind.name());
        let fitted =
            serde_json::json!([subject, self.setting(setting).described(), seed, labels.kind.name(), labels.seed]);
        // The letter keeps spreadsheets from reading an id as a number.
        format!("p{}", &blake3::hash(fitted.to_string().as_bytes()).to_hex()[..15])
    }

    /// The seed that a setting's fit at `place` was trained from.
    pub fn seed(self, setting: usize, place: usize) -> usize {
        (setting * self.grid.seeds + place) % self.fitted.seeds
    }

    /// The columns of one of the grid's settings.
    pub fn setting(self, index: usize) -> results::tables::Setting {
        convert::setting(self.probe, &self.grid.settings[index])
    }

    /// Whether label sets may leave their paths early. Regression has every penalty's fit for the price of one.
    pub fn searches_early(self) -> bool {
        self.probe.search == Search::Early && self.task.has_classes()
    }

    /// Whether some setting is fitted in the basis of the layer's training rows.
    pub fn needs_design(self) -> bool {
        self.grid.settings.iter().any(|setting| setting.needs_design(&self.task.space))
    }
}

impl Plan {
    /// The layers in order of depth. They are the first inputs.
    pub fn layers(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| input.is_layer)
    }

    /// The input that `[conditional]` gives.
    pub fn given(&self) -> Option<usize> {
        let given = &self.settings.conditional.as_ref()?.given;
        let is_called = |input: &Input| {
            input.name == *given || input.baseline.as_ref().is_some_and(|baseline| baseline.name == *given)
        };
        self.inputs.iter().position(is_called)
    }

    /// Every unit, by input and then fold.
    pub fn keys(&self) -> impl Iterator<Item = UnitKey> + use<> {
        let folds = self.folds.len();
        (0..self.inputs.len()).flat_map(move |input| (0..folds).map(move |fold| (input, fold)))
    }

    /// Whether any task needs the full eigendecomposition, as ridge regression does.
    pub fn needs_exact_basis(&self) -> bool {
        self.tasks.iter().any(|task| !task.has_classes())
    }

    /// What a unit is called in messages and in the manifest.
    pub fn unit_name(&self, (input, fold): UnitKey) -> String {
        match self.folds.len() {
            1 => self.inputs[input].name.clone(),
            _ => format!("{} in fold {fold}", self.inputs[input].name),
        }
    }

    /// The layer that one fold's validation rows prefer for one of [`Self::task_probes`]. `units` are all of the study's.
    pub fn chosen_layer(&self, units: &[Unit], task_probe: usize, fold: usize) -> usize {
        let of_layers =
            (0..self.layers().count()).map(|layer| &units[layer * self.folds.len() + fold].task_probes[task_probe]);
        ValidationScore::best(of_layers.map(|results| results.sets[0].validation(results.chosen())))
    }

    /// The group of each test row that has a label in `task`, fold after fold.
    pub fn test_groups(&self, task: &Task) -> Categories {
        let labelled = self.folds.iter().flat_map(|fold| task.labelled(&fold.test));
        Categories::of(labelled.map(|(row, _)| self.groups.codes[row]))
    }

    /// Whether the test rows of all folds together have every class of `task`.
    pub fn tests_every_class(&self, task: &Task) -> bool {
        let rows: Vec<usize> = self.folds.iter().flat_map(|fold| fold.test.iter().copied()).collect();
        task.classes_where(&rows, |count| count == 0).is_empty()
    }

    /// How many test rows of all folds have the first of a task's two classes.
    pub fn test_negatives(&self, task: &Task) -> usize {
        self.folds.iter().flat_map(|fold| task.labelled(&fold.test)).filter(|&(_, label)| label == 0).count()
    }

    /// The transfer set that `[monitor]` takes its thresholds from, if it names one.
    pub fn benign_set(&self) -> Option<&Transfer> {
        self.transfers.iter().find(|set| self.settings.is_benign(&set.name))
    }

    /// The rows that the threshold of the task at `index` is taken from, if it has one: those of the benign set that
    /// are not labelled positive, or else the validation negatives.
    pub fn benign_rows(&self, index: usize, fold: &Fold) -> Option<Vec<usize>> {
        self.settings.monitor.as_ref().and(self.tasks[index].positive())?;
        let Some(set) = self.benign_set() else {
            return Some(
                self.tasks[index].labelled(&fold.val).filter(|&(_, label)| label == 0).map(|(row, _)| row).collect(),
            );
        };
        let is_positive = |row: usize| set.labels[index].as_ref().is_some_and(|(labels, _)| labels[row] == Some(1));
        Some((0..set.rows.len()).filter(|&row| !is_positive(row)).collect())
    }

    /// The tokens of each of `rows`, if a probe reads them.
    pub fn lengths_of(&self, rows: &[usize]) -> Vec<usize> {
        rows.iter().map(|&row| self.lengths.get(row).copied().unwrap_or(1)).collect()
    }

    /// Every task under every `[[probe]]`, by task.
    pub fn task_probes(&self) -> impl Iterator<Item = TaskProbe<'_>> {
        let probes = self.settings.probe.iter().zip(&self.grids).zip(&self.fitted_grids);
        self.tasks.iter().flat_map(move |task| {
            probes.clone().map(move |((probe, grid), fitted)| TaskProbe { task, probe, grid, fitted })
        })
    }
}
