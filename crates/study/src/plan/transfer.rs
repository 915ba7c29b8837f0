//! Another set of rows to score the chosen probes on.

use std::collections::HashSet;
use std::sync::Arc;

use analysis::Space;
use data::{Activations, Categories, Classes, InputError, Label, Numbers, Part, Scaling, Table, listed, suggestion};

use super::{Input, Plan, Scaled, Stored, Task, read_groups, read_table};
use crate::settings;
use crate::{Error, Study};

pub(crate) struct Transfer {
    pub name: String,
    pub table: Table,
    pub groups: Categories,
    pub layers: Vec<Stored>,
    /// For each task whose columns the table has: each row's label, and what those stand for.
    pub labels: Vec<Option<(Vec<Label>, Space)>>,
    recenter: bool,
}

impl Transfer {
    /// With what was left out in reading it.
    pub(super) fn new(study: &Study, settings: &settings::Transfer, plan: &Plan) -> Result<(Self, Vec<String>), Error> {
        let (data, name) = (&plan.settings.data, &settings.name);
        let refuse = |cause: String| study.error(format!("transfer {name:?}"), cause);
        let (activations, labels) = (
            settings.activations.as_ref().unwrap_or(&data.activations),
            settings.labels.as_ref().unwrap_or(&data.labels),
        );

        let own: Vec<&Stored> = plan.inputs.iter().filter(|input| input.is_layer).filter_map(Input::stored).collect();
        let own_names: Vec<String> = own.iter().map(|layer| layer.entry.name.clone()).collect();
        let file = Arc::new(Activations::open(activations)?);
        let entries = file.layers(Some(settings.layers.as_ref().unwrap_or(&own_names)))?;
        for entry in &entries {
            let (layer, width) = (&entry.name, entry.shape[1]);
            let counterpart = own.iter().find(|own| own.entry.name == *layer);
            let expected = counterpart
                .ok_or_else(|| refuse(format!("the study has no layer {layer:?}; {}", suggestion(layer, &own_names))))?
                .entry
                .shape[1];
            if width != expected {
                let (there, here) = (activations.display(), data.activations.display());
                return Err(refuse(format!(
                    "layer {layer:?} is {width} wide in {there}, but {expected} wide in {here}"
                )));
            }
        }

        let mut table = read_table(labels, entries[0].shape[0], activations, &settings.conditions)?;
        let mut notices = if *labels == data.labels { Vec::new() } else { table.notices.clone() };
        if let Some(column) = &settings.split {
            table
                .retain(&Part::read(table.column(column)?)?.iter().map(|&part| part == Part::Test).collect::<Vec<_>>());
        }
        let layers = Stored::verify(&file, entries, table.input_rows())?;
        if layers.iter().all(|layer| own.iter().any(|own| own.digest == layer.digest)) {
            let left_out = leave_out_seen(&mut table, plan);
            notices.extend((left_out > 0).then(|| {
                format!("transfer {name:?}: rows that the probes were fitted or chosen on were left out: {left_out}")
            }));
        }
        if table.row_count() == 0 {
            return Err(refuse("has no held-out rows; name other `activations`, or other rows with `where`".into()));
        }

        let groups = read_groups(
            &table,
            settings.group.as_deref().or(data.group.as_deref().filter(|group| table.column(group).is_ok())),
        )?;
        if data.group.is_some() && settings.group.is_none() && groups.count == table.row_count() {
            notices.push(format!(
                "transfer {name:?} has no groups, so its intervals take rows to be independent; name its `group`"
            ));
        }
        let missing = &settings.missing.as_ref().unwrap_or(&data.missing).0;
        let (mut read, mut absent) = (Vec::new(), Vec::new());
        for task in &plan.tasks {
            let columns: Result<Vec<_>, _> = task.columns.iter().map(|column| table.column(column)).collect();
            read.push(match columns {
                Ok(columns) => Some(task.labels_in(&columns, missing)?.map_err(|class| {
                    let (there, here, known) = (labels.display(), data.labels.display(), listed(&task.classes));
                    refuse(format!("{there} has class {class:?} in column {:?}, but {here} has {known}; list it under `missing` to leave it out", task.columns[0]))
                })?),
                Err(error) if absent.len() + 1 == plan.tasks.len() => return Err(error.into()),
                Err(_) => {
                    absent.push(&task.name);
                    None
                }
            });
        }
        notices.extend(
            (!absent.is_empty())
                .then(|| format!("transfer {name:?} has no column for some tasks: {}", listed(&absent))),
        );
        Ok((Self { name: name.clone(), table, groups, layers, labels: read, recenter: settings.recenter }, notices))
    }

    /// For the study's task at `index`.
    pub fn has_every_class(&self, index: usize, task: &Task) -> bool {
        let present: HashSet<u32> =
            self.labels[index].iter().flat_map(|(labels, _)| labels).flatten().copied().collect();
        !task.has_classes() || present.len() == task.classes.len()
    }

    pub fn rows(&self) -> Vec<usize> {
        (0..self.table.row_count()).collect()
    }

    /// The layer of this name, if the set has it, scaled as the probes' training rows were.
    pub fn open(&self, layer: &str, scaling: &Scaling) -> Result<Option<Scaled<'_>>, InputError> {
        let Some(stored) = self.layers.iter().find(|stored| stored.entry.name == layer) else { return Ok(None) };
        let (layer, mut scaling) = (stored.open(self.table.input_rows())?, scaling.clone());
        if self.recenter {
            scaling.mean = Scaling::fit(&layer, &self.rows(), false)?.mean;
        }
        Ok(Some(Scaled { layer, scaling }))
    }
}

/// For a table of the study's own activations: drops the rows that any fold trains or validates on, and counts them.
fn leave_out_seen(table: &mut Table, plan: &Plan) -> usize {
    let seen = plan.folds.iter().flat_map(|fold| fold.train.iter().chain(&fold.val));
    let seen: HashSet<usize> = seen.map(|&row| plan.table.input_rows()[row]).collect();
    let is_kept: Vec<bool> = table.input_rows().iter().map(|row| !seen.contains(row)).collect();
    table.retain(&is_kept);
    is_kept.len() - table.row_count()
}

/// Labels with their space, or else a class that the task does not have.
type Translated = Result<(Vec<Label>, Space), String>;

impl Task {
    fn labels_in(&self, columns: &[data::Column], missing: &[String]) -> Result<Translated, InputError> {
        Ok(match &self.space {
            Space::Values(values) => Ok(Numbers::read(columns, missing)
                .map(|read| (read.labels, Space::Values(values.with_table(&read.table))))?),
            space => {
                let read = Classes::read(columns[0], missing)?;
                let translate =
                    |places: Vec<u32>| read.labels.iter().map(|label| label.map(|own| places[own as usize])).collect();
                read.places_in(&self.classes).map(|places| (translate(places), space.clone())).map_err(str::to_owned)
            }
        })
    }
}
