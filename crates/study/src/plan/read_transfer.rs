//! Reading a transfer set, and holding it against the study's own rows.

use std::collections::HashSet;

use analysis::LabelSpace;
use data::{Classes, Fault, InputError, Label, Numbers, Part, Table, canonical, listed};

use super::label_table::{blank_table, read_groups, read_table};
use super::monitored::Replies;
use super::twins::pairs;
use super::{Plan, Stored, Task, Transfer, read_like};
use crate::making::Making;
use crate::settings::{self, Data};
use crate::{Error, Study};

/// The set, its layers, and what was left out in reading it.
/// `own` are the study's layers, beside its [`seen_groups`].
pub(super) fn read_transfer(
    study: &Study,
    settings: &settings::Transfer,
    plan: &Plan,
    (study_layers, seen_groups): (&[Stored], &HashSet<String>),
) -> Result<(Transfer, Vec<Stored>, Vec<String>), Error> {
    let (data, name) = (&plan.settings.data, &settings.name);
    let refuse = |cause: String| study.error(format!("transfer {name:?}"), cause);
    let (activations, labels) =
        (settings.activations.as_ref().unwrap_or(&data.activations), settings.labels.as_ref().unwrap_or(&data.labels));

    let study_names: Vec<String> = study_layers.iter().map(|layer| layer.entry.name.clone()).collect();
    let names = settings.layers.as_ref().unwrap_or(&study_names);
    let (is_benign, mut reading) = (plan.settings.is_benign(name), settings.reading(data));
    let has_no_table = is_benign && settings.labels.is_none() && settings.activations.is_some();
    if has_no_table && (reading.sequence_column().is_some() || !settings.conditions.is_empty()) {
        return Err(refuse(
            "needs `labels`, a table that has the columns of `sequence` and `where`, if no other".into(),
        ));
    }
    reading.ids.take_if(|_| has_no_table);
    let file = study.in_memory.activations(activations)?;
    let extraction = file.extraction();
    let making = Making { extraction: extraction.as_ref(), reading: &reading.clone() };
    let cautions = if settings.check { compare_making(plan, making, names).map_err(refuse)? } else { Vec::new() };
    let mut selection = read_like(&file, &reading, names, study_layers.len() == 1)?;
    for entry in &mut selection.layers {
        let expected = Stored::find(study_layers, &entry.name).map_err(refuse)?.entry.shape[1];
        entry.assume_width(expected);
        let (layer, width) = (&entry.name, entry.shape[1]);
        if width != expected {
            let (there, here) = (activations.display(), data.activations.display());
            return Err(refuse(format!("layer {layer:?} is {width} wide in {there}, but {expected} wide in {here}")));
        }
    }

    let files = Data {
        activations: activations.clone(),
        labels: labels.clone(),
        conditions: settings.conditions.clone(),
        id: settings.id(data).cloned().filter(|_| !has_no_table),
        sequence: reading.sequence,
        pool: reading.pool,
        decimal: settings.decimal.or(data.decimal),
        ..data.clone()
    };
    let mut table = match has_no_table {
        true => blank_table(activations, selection.layers[0].shape[0])?,
        false => read_table(study, &files, &mut selection)?,
    };
    let mut notices = if *labels == data.labels { Vec::new() } else { table.notices.clone() };
    if let Some(column) = &settings.split {
        table.retain(&Part::read(table.column(column)?)?.iter().map(|&part| part == Part::Test).collect::<Vec<_>>());
    }
    let layers = Stored::verify(selection.layers, table.input_rows(), &plan.settings)?;
    notices.extend(selection.notices.into_iter().filter(|_| *activations != data.activations));
    let column =
        data.group.as_ref().filter(|&group| settings.group.as_ref().is_none_or(|set_group| set_group == group));
    let in_seen_group: Vec<bool> = match column.and_then(|group| table.column(group).ok()) {
        Some(column) => column.cells().map(|cell| seen_groups.contains(&canonical(cell))).collect(),
        None => vec![false; table.row_count()],
    };
    // In another file, a group of the same name may well be another group.
    let (count, consequence) =
        if layers.iter().all(|layer| study_layers.iter().any(|stored| stored.digest == layer.digest)) {
            (leave_out_seen(&mut table, plan, &in_seen_group), "were left out")
        } else {
            (in_seen_group.iter().filter(|&&is_seen| is_seen).count(), "may flatter its scores")
        };
    notices.extend((count > 0).then(|| {
        format!("transfer {name:?}: rows of groups that the probes were fitted or chosen on {consequence}: {count}")
    }));
    if table.row_count() == 0 {
        return Err(refuse("has no held-out rows; name other `activations`, or other rows with `where`".into()));
    }

    let groups = read_groups(
        &table,
        settings.group.as_deref().or(data.group.as_deref().filter(|group| table.column(group).is_ok())),
        &files,
    )?;
    if settings.group.is_none() && data.group.as_ref().is_some_and(|group| table.column(group).is_err()) {
        notices.push(format!(
            "transfer {name:?} has no groups, so its intervals take rows to be independent; name its `group`"
        ));
    }
    let missing = &settings.missing.as_ref().unwrap_or(&data.missing).0;
    let (mut read, mut absent) = (Vec::new(), Vec::new());
    for task in &plan.tasks {
        let columns: Result<Vec<_>, _> = task.columns.iter().map(|column| table.column(column)).collect();
        read.push(match columns {
                Ok(columns) => Some(labels_in(task, &columns, missing)?.map_err(|class| {
                    let (there, here, known) = (labels.display(), data.labels.display(), listed(&task.classes));
                    refuse(format!("{there} has class {class:?} in column {:?}, but {here} has {known}; list it under `missing` to leave it out", task.columns[0]))
                })?),
                Err(error) if !matches!(*error.fault, Fault::UnknownColumn { .. }) => return Err(error.into()),
                Err(_) if is_benign => None,
                Err(error) if absent.len() + 1 == plan.tasks.len() => return Err(error.into()),
                Err(_) => {
                    absent.push(&task.name);
                    None
                }
            });
    }
    notices.extend(
        (!absent.is_empty()).then(|| format!("transfer {name:?} has no column for some tasks: {}", listed(&absent))),
    );
    notices.extend(cautions.iter().map(|caution| format!("transfer {name:?}: {caution}")));
    let twins = settings.twins.as_ref().map(|column| table.column(column)).transpose()?;
    let (twins, single) = twins.map(pairs).transpose().map_err(refuse)?.unwrap_or_default();
    notices
        .extend((single > 0).then(|| format!("transfer {name:?}: rows without a twin are in no flip rate: {single}")));
    let transfer = Transfer {
        name: name.clone(),
        rows: table.input_rows().to_vec(),
        lengths: layers[0].lengths(table.input_rows(), &plan.settings),
        replies: Replies::read(study, &table, making, false)?,
        labels_digest: table.digest(),
        groups,
        layers: layers.iter().map(|layer| layer.content(&layer.entry.name)).collect(),
        labels: read,
        recenter: settings.recenter,
        twins,
    };
    Ok((transfer, layers, notices))
}

/// The warnings about how a set's `layers` were made, or else the cause for refusing it.
fn compare_making(plan: &Plan, given: Making, layers: &[String]) -> Result<Vec<String>, String> {
    let reading = plan.settings.data.reading();
    let mut cautions = Vec::new();
    for layer in layers {
        for probe in &plan.settings.probe {
            let compared = plan.making(&reading).compare(given, layer, probe.kind.reads_tokens());
            cautions = compared.map_err(|cause| format!("{cause}; if that is meant, set its `check` to false"))?;
        }
    }
    Ok(cautions)
}

fn seen_rows(plan: &Plan) -> HashSet<usize> {
    plan.folds.iter().flat_map(|fold| fold.train.iter().chain(&fold.val)).copied().collect()
}

/// The names of the groups that any fold trains or validates on, if a transfer set will ask.
pub(super) fn seen_groups(plan: &Plan) -> HashSet<String> {
    if plan.settings.transfer.is_empty() {
        return HashSet::new();
    }
    let names = seen_rows(plan).into_iter().filter_map(|row| plan.group_names.get(plan.groups.codes[row]));
    names.map(|name| canonical(name)).collect()
}

/// Drops the rows that were seen or whose group was, and counts them. The table labels the study's own activations.
fn leave_out_seen(table: &mut Table, plan: &Plan, in_seen_group: &[bool]) -> usize {
    let seen: HashSet<usize> = seen_rows(plan).into_iter().map(|row| plan.rows[row]).collect();
    let is_kept: Vec<bool> =
        table.input_rows().iter().zip(in_seen_group).map(|(row, is_seen)| !is_seen && !seen.contains(row)).collect();
    table.retain(&is_kept);
    is_kept.len() - table.row_count()
}

/// Labels with their space, or else a class that the task does not have.
type Translated = Result<(Vec<Label>, LabelSpace), String>;

fn labels_in(task: &Task, columns: &[data::Column], missing: &[String]) -> Result<Translated, InputError> {
    Ok(match &task.space {
        LabelSpace::Values(values) => Ok(Numbers::read(columns, missing)
            .map(|read| (read.labels, LabelSpace::Values(values.with_table(&read.table))))?),
        space => {
            let read = Classes::read(columns[0], missing)?;
            let translate =
                |places: Vec<u32>| read.labels.iter().map(|label| label.map(|class| places[class as usize])).collect();
            read.places_in(&task.classes).map(|places| (translate(places), space.clone())).map_err(str::to_owned)
        }
    })
}
