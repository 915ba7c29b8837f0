//! A study's inputs, read and checked: everything that can be refused is refused here, before any fit.

mod fold;
mod input;
mod task;
mod transfer;

use std::path::Path;
use std::sync::Arc;

use analysis::Metric;
use data::{Activations, Categories, InputError, Table, listed};
use train::{Grid, Target};

use crate::settings::{Conditions, Probe, Settings};
use crate::{Error, Study};
pub(crate) use fold::{Fold, Purpose, Subset};
pub(crate) use input::{Input, Opened, Scaled, Stored};
pub(crate) use task::{LabelKind, LabelSet, Task};
pub(crate) use transfer::Transfer;

/// Rows are numbered among those that `where` keeps.
pub(crate) struct Plan<'a> {
    pub settings: &'a Settings,
    /// What validation chooses by, unless that is the loss.
    pub criterion: Option<Metric>,
    /// The layers in order of depth, then the baselines.
    pub inputs: Vec<Input>,
    pub table: Table,
    /// How many rows the files have.
    pub input_rows: usize,
    pub groups: Categories,
    /// A single one without cross-validation.
    pub folds: Vec<Fold>,
    pub tasks: Vec<Task>,
    /// One for each `[[probe]]`.
    pub grids: Vec<Grid>,
    pub transfers: Vec<Transfer>,
    /// What was assumed or left out in reading the inputs.
    pub notices: Vec<String>,
}

/// One task under one `[[probe]]`.
#[derive(Clone, Copy)]
pub(crate) struct Pairing<'a> {
    pub task: &'a Task,
    pub probe: &'a Probe,
    pub grid: &'a Grid,
}

impl<'a> Pairing<'a> {
    /// One for each label set, the real labels first.
    pub fn targets(self) -> impl Iterator<Item = Target<'a>> {
        self.task.label_sets.iter().map(move |set| Target {
            labels: &set.labels,
            space: &self.task.space,
            grid: self.grid,
        })
    }
}

impl<'a> Plan<'a> {
    pub fn new(study: &'a Study) -> Result<Self, Error> {
        let settings = &study.settings;
        let data = &settings.data;
        let file = Arc::new(Activations::open(&data.activations)?);
        let entries = file.layers(data.layers.as_deref())?;
        let input_rows = entries[0].shape[0];
        let table = read_table(&data.labels, input_rows, &data.activations, &data.conditions)?;

        let mut notices = table.notices.clone();
        let skipped: Vec<_> =
            file.tensors().iter().filter(|tensor| !tensor.is_layer()).map(|tensor| &tensor.name).collect();
        if data.layers.is_none() && !skipped.is_empty() {
            notices.push(format!("tensors that are not [rows, width] floats were left out: {}", listed(&skipped)));
        }

        let drafts = task::read(study, &table, &mut notices)?;
        let groups = read_groups(&table, data.group.as_deref())?;
        let folds = fold::plan(study, &table, &groups, task::lone_classes(&drafts), &mut notices)?;
        let tasks = task::complete(study, drafts, &task::Shared { table: &table, groups: &groups, folds: &folds })?;
        let layers = Stored::verify(&file, entries, table.input_rows())?;
        let inputs = input::plan(study, &table, layers)?;
        let grids = settings.probe.iter().map(Probe::grid).collect();

        let (criterion, transfers) = (study.criterion(), Vec::new());
        let mut plan =
            Self { settings, criterion, inputs, table, input_rows, groups, folds, tasks, grids, transfers, notices };
        for set in &settings.transfer {
            let (transfer, notices) = Transfer::new(study, set, &plan)?;
            plan.transfers.push(transfer);
            plan.notices.extend(notices);
        }
        Ok(plan)
    }

    /// For each task, each `[[probe]]`.
    pub fn pairings(&self) -> impl Iterator<Item = Pairing<'_>> {
        let probes = self.settings.probe.iter().zip(&self.grids);
        self.tasks.iter().flat_map(move |task| probes.clone().map(move |(probe, grid)| Pairing { task, probe, grid }))
    }
}

fn read_table(labels: &Path, rows: usize, activations: &Path, conditions: &Conditions) -> Result<Table, InputError> {
    let mut table = Table::open(labels)?;
    table.align(rows, activations)?;
    table.keep_where(conditions.iter().map(|(column, cells)| (column.as_str(), &cells.0[..])))?;
    Ok(table)
}

fn read_groups(table: &Table, column: Option<&str>) -> Result<Categories, InputError> {
    column.map_or(Ok(Categories::singletons(table.row_count())), |column| Categories::groups(table.column(column)?))
}
