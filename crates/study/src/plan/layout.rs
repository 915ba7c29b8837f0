//! The plan: which rows, folds, tasks and inputs a study has.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use analysis::{LabelSpace, Values};
use data::{Categories, InMemory};
use results::store::{Unit, UnitKey, ValidationScore};
use serde::{Deserialize, Serialize};

use super::replies::Replies;
use super::{Fold, Grids, Input, Task, TaskProbe, Transfer};
use crate::settings::Settings;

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
    /// The reply that each row is in, if rows are single tokens and a monitor needs that.
    #[serde(default, skip_serializing_if = "Replies::is_empty")]
    pub replies: Replies,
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
    /// The column of extracted texts that stands in for a group column, if one does.
    #[serde(default)]
    pub grouped_by: Option<String>,
    /// How many test rows of all folds equal a training row in every layer, or as pairs share a row with one.
    #[serde(default)]
    pub repeated_test_rows: usize,
    /// These are the folds of each repeat in turn. A repeat has a single fold without cross-validation.
    pub folds: Vec<Fold>,
    /// Whether validation rows were drawn from the training side of a given split. The first release's plans lack it.
    #[serde(default)]
    pub has_drawn_validation: Option<bool>,
    pub tasks: Vec<Task>,
    /// There is one for each `[[probe]]`.
    #[serde(skip)]
    pub grids: Vec<Grids>,
    /// The edition of the defaults that it was planned under. The first releases' plans lack it.
    #[serde(default)]
    pub edition: u32,
    pub transfers: Vec<Transfer>,
    /// What was assumed or left out in reading the inputs.
    pub notices: Vec<String>,
    /// The inputs that are in memory, of which the results keep the labels.
    #[serde(skip)]
    pub in_memory: InMemory,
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
        self.tasks.iter().any(Task::has_values)
    }

    /// The values of every regression: those of the tasks, and then those of the transfer sets.
    pub fn values(&self) -> impl Iterator<Item = &Values> {
        let transferred = self.transfers.iter().flat_map(|set| set.labels.iter().flatten().map(|(_, space)| space));
        let spaces = self.tasks.iter().map(|task| &task.space).chain(transferred);
        spaces.filter_map(|space| if let LabelSpace::Values(values) = space { Some(values) } else { None })
    }

    /// Lends the same values in the same order, to be changed.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Values> {
        let transferred =
            self.transfers.iter_mut().flat_map(|set| set.labels.iter_mut().flatten().map(|(_, space)| space));
        let spaces = self.tasks.iter_mut().map(|task| &mut task.space).chain(transferred);
        spaces.filter_map(|space| if let LabelSpace::Values(values) = space { Some(values) } else { None })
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

    /// The folds of each repeat of the split.
    pub fn repeats(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let repeats = self.settings.data.split.repeats();
        let folds = self.folds.len() / repeats;
        (0..repeats).map(move |repeat| repeat * folds..(repeat + 1) * folds)
    }

    /// Whether a repeat of the split has several folds.
    pub fn has_folds(&self) -> bool {
        self.folds.len() > self.repeats().len()
    }

    /// The folds of the first `count` repeats.
    pub fn first_repeats(&self, count: usize) -> Range<usize> {
        0..count * (self.folds.len() / self.repeats().len())
    }

    /// The test rows of some `folds`, one fold after another.
    pub fn test_rows(&self, folds: Range<usize>) -> Vec<usize> {
        self.folds[folds].iter().flat_map(|fold| fold.test.iter().copied()).collect()
    }

    /// The fewest groups with a label in `task` that any repeat tests on. Intervals need enough in each.
    pub fn fewest_test_groups(&self, task: &Task) -> usize {
        let in_repeat =
            |folds| Categories::of(task.labelled(&self.test_rows(folds)).map(|(row, _)| self.groups.codes[row])).count;
        self.repeats().map(in_repeat).min().unwrap_or(0)
    }

    /// The group of each test row that has a label in `task`, fold after fold.
    pub fn test_groups(&self, task: &Task) -> Categories {
        let labelled = self.folds.iter().flat_map(|fold| task.labelled(&fold.test));
        Categories::of(labelled.map(|(row, _)| self.groups.codes[row]))
    }

    /// Whether the test rows of some repeat, all its folds together, have every class of `task`.
    pub fn tests_every_class(&self, task: &Task) -> bool {
        self.repeats().any(|folds| task.has_every_class(&self.test_rows(folds)))
    }

    /// The fewest test rows with the first of a task's two classes that any repeat has.
    pub fn test_negatives(&self, task: &Task) -> usize {
        let in_repeat = |folds| task.labelled(&self.test_rows(folds)).filter(|&(_, label)| label == 0).count();
        self.repeats().map(in_repeat).min().unwrap_or(0)
    }

    /// The tokens of each of `rows`, if a probe reads them.
    pub fn lengths_of(&self, rows: &[usize]) -> Vec<usize> {
        rows.iter().map(|&row| self.lengths.get(row).copied().unwrap_or(1)).collect()
    }

    /// How many vectors `task_probe` reads of `rows`: their tokens, or else the rows themselves.
    pub fn rows_read(&self, task_probe: TaskProbe, rows: &[usize]) -> usize {
        if task_probe.probe.kind.reads_tokens() { self.lengths_of(rows).iter().sum() } else { rows.len() }
    }

    /// Names a fit by what was fitted, so that it keeps its id when the study around it grows.
    pub fn fit_id(&self, task_probe: TaskProbe, unit: &Unit, set: usize, [setting, seed]: [usize; 2]) -> String {
        let (labels, seed) = (&task_probe.task.label_sets[set], task_probe.seed(setting, seed));
        let layer = &self.inputs[unit.input].name;
        let subject = (
            self.settings.seed,
            &task_probe.task.name,
            layer,
            unit.fold,
            &task_probe.probe.name,
            task_probe.probe.kind.name(),
        );
        let fitted = serde_json::json!([
            subject,
            task_probe.setting(setting).described(),
            seed,
            labels.kind.name(),
            labels.seed
        ]);
        // The letter keeps spreadsheets from reading an id as a number.
        format!("p{}", &blake3::hash(fitted.to_string().as_bytes()).to_hex()[..15])
    }

    /// Every task under every `[[probe]]`, by task.
    pub fn task_probes(&self) -> impl Iterator<Item = TaskProbe<'_>> {
        let probes = self.settings.probe.iter().zip(&self.grids);
        self.tasks.iter().flat_map(move |task| {
            probes.clone().map(move |(probe, grids)| TaskProbe::new(task, probe, grids, self.edition))
        })
    }
}
