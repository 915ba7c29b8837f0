//! A study's inputs, read and checked: everything that can be refused is refused here, before any fit.

use data::{Activations, Categories, Classes, Fault, Part, Shares, Split, Table, TensorEntry, listed};
use train::PenaltyPath;

use crate::settings::{Settings, SplitSource, TestMode};
use crate::task::{LabelSet, Rows, Task};
use crate::{Error, Study};

pub(crate) struct Plan<'a> {
    pub settings: &'a Settings,
    pub activations: Activations,
    pub layers: Vec<TensorEntry>,
    pub layer_digests: Vec<String>,
    pub labels_digest: String,
    pub groups: Categories,
    pub split: Split,
    pub tasks: Vec<Task>,
    /// One for each `[[probe]]`.
    pub paths: Vec<PenaltyPath>,
    /// What was assumed or left out in reading the inputs.
    pub notices: Vec<String>,
}

/// One label set of one task under one `[[probe]]`: a row of the grid, with a fit for each penalty.
#[derive(Clone, Copy)]
pub(crate) struct Series<'a> {
    pub task: &'a Task,
    pub probe: &'a str,
    pub path: &'a PenaltyPath,
    pub labels: &'a LabelSet,
}

impl<'a> Plan<'a> {
    pub fn new(study: &'a Study) -> Result<Self, Error> {
        let settings = &study.settings;
        let data = &settings.data;
        let activations = Activations::open(&data.activations)?;
        let layers = activations.layers(data.layers.as_deref())?;
        let rows = layers[0].shape[0];
        let mut table = Table::open(&data.labels)?;
        table.align(rows, &data.activations)?;

        let mut notices = table.notices.clone();
        let skipped: Vec<_> =
            activations.tensors().iter().filter(|tensor| !tensor.is_layer()).map(|tensor| &tensor.name).collect();
        if data.layers.is_none() && !skipped.is_empty() {
            notices.push(format!("tensors that are not [rows, width] floats were left out: {}", listed(&skipped)));
        }

        let read = |task: &crate::settings::Task| Classes::read(table.column(&task.label)?, &data.missing);
        let classes = settings.task.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        notices.extend(classes.iter().flat_map(|classes| classes.notices.clone()));
        let groups = match &data.group {
            Some(column) => Categories::groups(table.column(column)?)?,
            None => Categories::singletons(rows),
        };
        let strata = match (&data.stratify, &classes[..]) {
            (Some(column), _) => Some(Categories::of(Classes::read(table.column(column)?, &data.missing)?.labels)),
            (None, [lone]) => Some(Categories::of(&lone.labels)),
            (None, _) => None,
        };
        let split = split(settings, &table, &groups, strata.as_ref(), &mut notices)?;

        let shared = Rows { table: &table, groups: &groups, split: &split };
        let tasks = settings.task.iter().zip(classes).map(|(task, classes)| Task::new(study, task, classes, &shared));
        let tasks = tasks.collect::<Result<_, _>>()?;
        let layer_digests = layers.iter().map(|entry| activations.layer(entry)?.verify()).collect::<Result<_, _>>()?;
        let paths = (settings.probe.iter())
            .map(|probe| PenaltyPath {
                l2: probe.l2.clone(),
                tolerance: probe.tolerance,
                max_iterations: probe.max_iterations,
            })
            .collect();
        Ok(Self {
            settings,
            activations,
            layers,
            layer_digests,
            labels_digest: table.digest,
            groups,
            split,
            tasks,
            paths,
            notices,
        })
    }

    /// For each task and then each `[[probe]]`, a series for each label set, the real labels first.
    pub fn blocks(&self) -> Vec<Vec<Series<'_>>> {
        let mut blocks = Vec::new();
        for task in &self.tasks {
            for (probe, path) in self.settings.probe.iter().zip(&self.paths) {
                blocks.push(
                    task.label_sets.iter().map(|labels| Series { task, probe: &probe.name, path, labels }).collect(),
                );
            }
        }
        blocks
    }

    /// Names a fit by what was fitted, so that it keeps its id when the study around it grows.
    pub fn id(&self, layer: &str, series: Series, penalty: usize) -> String {
        let Series { task, probe, path, labels } = series;
        let fitted = (self.settings.seed, &task.name, layer, probe, path.l2[penalty], labels.kind.name(), labels.seed);
        // The letter keeps spreadsheets from reading an id as a number.
        format!("p{}", &blake3::hash(serde_json::json!(fitted).to_string().as_bytes()).to_hex()[..15])
    }
}

fn split(
    settings: &Settings,
    table: &Table,
    groups: &Categories,
    strata: Option<&Categories>,
    notices: &mut Vec<String>,
) -> Result<Split, data::InputError> {
    let column = match &settings.data.split {
        SplitSource::Drawn(shares) => {
            return Split::draw(groups, strata, *shares, settings.seed).map_err(|fault| table.error(fault));
        }
        SplitSource::Column(column) => column,
    };
    let group_names = settings.data.group.as_ref().map(|name| table.column(name)).transpose()?;
    let mut split = Split::read(table.column(column)?, group_names.map(|names| (names, groups)))?;
    if settings.evaluate.test != TestMode::None && !split.parts.contains(&Part::Test) {
        let advice = "; to run without them, set test = \"none\" under [evaluate]";
        return Err(table.error(Fault::EmptyPart { column: column.clone(), part: "test", advice }));
    }
    if !split.parts.contains(&Part::Val) {
        let shares = Shares { train: 0.85, val: 0.15, test: 0.0 };
        split.deal_training_groups(groups, strata, shares, settings.seed).map_err(|fault| table.error(fault))?;
        let drawn = split.rows(Part::Val).len();
        notices
            .push(format!("column {column:?} has no validation rows, so {drawn} were drawn from its training groups"));
    }
    Ok(split)
}
