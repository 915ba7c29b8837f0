//! A study's inputs, read and checked: everything that can be refused is refused here, before any fit.

mod covariates;
mod fold;
mod input;
mod label_layer;
#[cfg(feature = "gpu")]
mod resident;
mod source;
mod task;
mod transfer;

use std::collections::{BTreeMap, BTreeSet};

use data::{Activations, Categories, InputError, Selection, Table, canonical};
use serde::{Deserialize, Serialize};
use train::{Grid, Target};

use crate::settings::{Data, Probe, Settings};
use crate::store::Key;
use crate::{Error, Study};
pub(crate) use covariates::Covariate;
pub(crate) use fold::{Fold, Purpose, Subset};
pub(crate) use input::{Content, Input, Origin, Stored, read_like};
pub(crate) use source::{Opened, Scaled};
pub(crate) use task::{LabelKind, LabelSet, Task};
pub(crate) use transfer::Transfer;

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
    pub labels_digest: String,
    /// The columns that the label table's own types call text, so that a class such as `1` is no number there.
    #[serde(default)]
    pub text_columns: BTreeSet<String>,
    /// The model and the pooling, if the activations tell.
    #[serde(default)]
    pub extraction: Option<BTreeMap<String, String>>,
    pub groups: Categories,
    /// As each is first spelled; none without a group column.
    #[serde(default)]
    pub group_names: Vec<String>,
    /// A single one without cross-validation.
    pub folds: Vec<Fold>,
    pub tasks: Vec<Task>,
    /// One for each `[[probe]]`.
    #[serde(skip)]
    pub grids: Vec<Grid>,
    pub transfers: Vec<Transfer>,
    /// What was assumed or left out in reading the inputs.
    pub notices: Vec<String>,
}

/// What only the fits need.
pub(crate) struct Sources {
    /// One for each of [`Plan::inputs`].
    pub inputs: Vec<Origin>,
    /// The layers of each of [`Plan::transfers`].
    pub transfers: Vec<Vec<Stored>>,
    pub covariates: covariates::Covariates,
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

    /// Whether some setting is fitted in the basis of the layer's training rows.
    pub fn needs_design(self) -> bool {
        self.grid.settings.iter().any(|setting| setting.needs_design(&self.task.space))
    }
}

impl Plan {
    pub fn new(study: &Study) -> Result<(Self, Sources), Error> {
        let (settings, data) = (&study.settings, &study.settings.data);
        let file = study.lent.activations(&data.activations)?;
        let selection = file.layers(&data.reading(), data.layers.as_deref())?;
        let (input_rows, table) = (selection.layers[0].shape[0], read_table(study, data, &selection)?);
        let mut notices = [table.notices.clone(), selection.notices].concat();
        notices.extend(data.id.is_none().then(|| unused_ids(&file, &table)).flatten());

        let drafts = task::read(study, &table, &mut notices)?;
        let groups = read_groups(&table, data.group.as_deref(), data.id.as_deref())?;
        let repeats = table.row_count() - groups.count;
        if data.group.is_none() && repeats > 0 {
            notices.push(format!(
                "rows of the activations that repeat an id were kept on one side of the split, as one group: {repeats}"
            ));
        }
        let classes = task::class_labels(&drafts);
        let folds = fold::plan(study, &table, &groups, (&classes, drafts.len() == 1), &mut notices)?;
        let tasks = task::complete(study, drafts, &task::Shared { table: &table, groups: &groups, folds: &folds })?;
        let covariates = covariates::read(study, &table, &folds[0])?;
        let layers = Stored::verify(selection.layers, table.input_rows())?;
        let (inputs, origins) =
            input::plan(study, &table, (&layers, selection.ids.as_deref()), &mut notices)?.into_iter().unzip();

        let mut plan = Self {
            settings: settings.clone(),
            inputs,
            rows: table.input_rows().to_vec(),
            input_rows,
            labels_digest: table.digest(),
            text_columns: table.columns().filter(|own| own.is_typed_text()).map(|own| own.name().into()).collect(),
            extraction: file.extraction(),
            group_names: group_names(&table, data.group.as_deref(), &groups)?,
            groups,
            folds,
            tasks,
            grids: settings.probe.iter().map(Probe::grid).collect(),
            transfers: Vec::new(),
            notices,
        };
        if settings.has_geometry() {
            // Directions and erasers are saved as TASK/LAYER/METHOD, and both names may hold a slash.
            let names =
                plan.tasks.iter().flat_map(|task| plan.layers().map(|input| format!("{}/{}", task.name, input.name)));
            study.require_distinct("task", &names.collect::<Vec<_>>())?;
        }
        let seen_groups = transfer::seen_groups(&plan);
        drop(table);
        let mut sources = Sources { inputs: origins, transfers: Vec::new(), covariates };
        for set in &settings.transfer {
            let (transfer, layers, notices) = Transfer::new(study, set, &plan, (&layers, &seen_groups))?;
            plan.transfers.push(transfer);
            plan.notices.extend(notices);
            sources.transfers.push(layers);
        }
        Ok((plan, sources))
    }

    /// In order of depth. They are the first inputs.
    pub fn layers(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().filter(|input| input.is_layer)
    }

    /// Every unit, by input and then fold.
    pub fn keys(&self) -> impl Iterator<Item = Key> + use<> {
        let folds = self.folds.len();
        (0..self.inputs.len()).flat_map(move |input| (0..folds).map(move |fold| (input, fold)))
    }

    /// Ridge regression's closed form does.
    pub fn needs_exact_basis(&self) -> bool {
        self.tasks.iter().any(|task| !task.has_classes())
    }

    /// A digest of the groups and their sides, if they differ from the seed's first deal of the study's own groups.
    ///
    /// Earlier releases always took that deal. So this joins the fingerprint, to keep their units apart from these.
    pub fn revised_split(&self) -> Option<String> {
        let is_grouped_by_id = self.settings.data.group.is_none() && self.groups.count < self.rows.len();
        (is_grouped_by_id || self.folds.iter().any(|fold| fold.split.is_revised)).then(|| {
            let mut digest = blake3::Hasher::new();
            for &group in &self.groups.codes {
                digest.update(&(group as u64).to_le_bytes());
            }
            for fold in &self.folds {
                digest.update(&fold.split.parts.iter().map(|&part| part as u8).collect::<Vec<_>>());
            }
            digest.finalize().to_string()
        })
    }

    /// How many test rows of all folds have the first of a task's two classes.
    pub fn test_negatives(&self, task: &Task) -> usize {
        self.folds.iter().flat_map(|fold| task.labelled(&fold.test)).filter(|&(_, label)| label == 0).count()
    }

    /// For each task, each `[[probe]]`.
    pub fn pairings(&self) -> impl Iterator<Item = Pairing<'_>> {
        let probes = self.settings.probe.iter().zip(&self.grids);
        self.tasks.iter().flat_map(move |task| probes.clone().map(move |(probe, grid)| Pairing { task, probe, grid }))
    }
}

/// The table of `data`, with a row for each row of `selection` that `where` keeps.
fn read_table(study: &Study, data: &Data, selection: &Selection) -> Result<Table, InputError> {
    let mut table = study.lent.table(&data.labels, Some(&study.settings.task[0].label[0]))?;
    table.decimal = data.decimal;
    match data.id.as_ref().zip(selection.ids.as_ref()) {
        Some((column, ids)) => table.join(column, ids)?,
        None => table.align(selection.layers[0].shape[0], &data.activations)?,
    }
    table.keep_where(data.conditions.iter().map(|(column, cells)| (column.as_str(), &cells.0[..])))?;
    Ok(table)
}

/// A warning if both sides seem to have ids, since a table in another order would get the wrong labels unnoticed.
fn unused_ids(file: &Activations, table: &Table) -> Option<String> {
    let name =
        &file.tensors().iter().find(|tensor| tensor.looks_like_ids() && table.column(&tensor.name).is_ok())?.name;
    Some(format!("rows are matched by their order, though both files have {name:?}; to join on it, set id = {name:?}"))
}

/// Rows with the same `id` have the same row of the table, and so the same group. Without groups, they form one.
fn read_groups(table: &Table, group: Option<&str>, id: Option<&str>) -> Result<Categories, InputError> {
    match (group, id) {
        (Some(group), _) => Categories::groups(table.column(group)?),
        (None, Some(id)) => Ok(Categories::of(table.column(id)?.cells().map(canonical))),
        (None, None) => Ok(Categories::singletons(table.row_count())),
    }
}

fn group_names(table: &Table, column: Option<&str>, groups: &Categories) -> Result<Vec<String>, InputError> {
    let mut names = Vec::new();
    for (cell, &code) in
        column.map(|name| table.column(name)).transpose()?.iter().flat_map(|own| own.cells()).zip(&groups.codes)
    {
        names.extend((code == names.len()).then(|| cell.trim().to_owned()));
    }
    Ok(names)
}
