//! Reading a transfer set, and holding it against the study's own rows.

use std::collections::HashSet;

use analysis::{LabelSpace, TagSets};
use data::{Categories, Classes, Fault, InputError, Label, Numbers, Part, Table, Tags, canonical, listed};

use super::copies::{Copies, are_copies, row_set};
use super::edition::in_edition;
use super::groups::{Kinship, Texts, sharing_of};
use super::label_table::{blank_table, read_table};
use super::output_array::{Examples, OutputArray, labels_digest};
use super::replies::Replies;
use super::twins::pairs;
use super::unread_texts::unread_texts;
use super::{Plan, Stored, Task, Transfer, read_like};
use crate::making::Making;
use crate::settings::{self, Data};
use crate::{Error, Study};

/// The set, its layers, and what was left out in reading it.
pub(super) fn read_transfer(
    study: &Study,
    settings: &settings::Transfer,
    plan: &Plan,
    seen: &Seen,
) -> Result<(Transfer, Vec<Stored>, Vec<String>), Error> {
    let (data, name) = (&plan.settings.data, &settings.name);
    let study_layers = seen.layers;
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
    if has_no_table && reading.pairs.is_some() {
        return Err(refuse("needs `labels`, a table that has the columns of `pairs`".into()));
    }
    reading.ids.take_if(|_| has_no_table);
    let file = study.in_memory.activations(activations)?;
    let extraction = file.extraction();
    let making = Making { extraction: extraction.as_ref(), reading: &reading.clone() };
    let cautions = if settings.check { compare_making(plan, making, names).map_err(refuse)? } else { Vec::new() };
    let mut selection = read_like(&file, &in_edition(study, reading.clone()), names, study_layers.len() == 1)?;
    for entry in &mut selection.layers {
        let expected = Stored::find(study_layers, &entry.name).map_err(refuse)?.entry.unpaired().shape[1];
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
        id: settings.id.clone().or(data.id.clone()),
        sequence: reading.sequence,
        pool: reading.pool,
        decimal: settings.decimal.or(data.decimal),
        ..data.clone()
    };
    let (mut table, id) = match has_no_table {
        true => (blank_table(activations, selection.layers[0].shape[0])?, None),
        false => read_table(study, &files, &file, &mut selection)?,
    };
    let mut notices = if *labels == data.labels { Vec::new() } else { table.notices.clone() };
    if let Some(column) = &settings.split {
        table.retain(&Part::read(table.column(column)?)?.iter().map(|&part| part == Part::Test).collect::<Vec<_>>());
    }
    let layers = Stored::verify(selection.layers, table.input_rows(), &plan.settings)?;
    notices.extend(selection.notices.into_iter().filter(|_| *activations != data.activations));
    let shared_group = data.group.as_deref().filter(|&group| table.column(group).is_ok());
    let group = settings.group.as_deref().or(shared_group);
    let texts_of = |table: &Table| Texts::read(study, table, &file, &layers[0].entry);
    let replies_of = |table: &Table| Replies::read(study, table, making, || texts_of(table), false);
    let mut tell =
        |count: usize, what: &str| notices.extend((count > 0).then(|| format!("transfer {name:?}: {what}: {count}")));
    // In another file, a group of the same name may well be another group.
    let is_same_file = layers.iter().all(|layer| study_layers.iter().any(|stored| stored.digest == layer.digest));
    let compared_group = shared_group.filter(|_| group == shared_group);
    if is_same_file {
        let texts = if data.group.is_none() { texts_of(&table)? } else { None };
        let is_seen = seen.in_same_file(&table, compared_group, texts);
        tell(leave_out(&mut table, &is_seen), "rows of groups that the probes were fitted or chosen on were left out");
    }
    if !study.is_first_edition() {
        let counterparts = layers.iter().map(|layer| Stored::find(study_layers, &layer.entry.name).map_err(refuse));
        let counterparts: Vec<&Stored> = counterparts.collect::<Result<_, _>>()?;
        let seen_rows = row_set(counterparts.iter().map(|layer| &layer.entry), &seen.rows);
        let rows = row_set(layers.iter().map(|layer| &layer.entry), table.input_rows());
        let replies = replies_of(&table)?;
        let texts = match texts_of(&table)? {
            _ if !replies.is_empty() => Categories::of(&replies.codes),
            Some(texts) if !making.reading.has_sequences() => Categories::of(&texts.numbers),
            _ => Categories::singletons(table.row_count()),
        };
        let is_extracted = extraction.as_ref().is_some_and(data::is_extracted);
        let is_copy = are_copies(seen_rows, rows, &texts, is_extracted, &plan.settings)?;
        let left_out = if data.pairs.is_some() { "pairs with rows" } else { "copies of rows" };
        tell(
            leave_out(&mut table, &is_copy),
            &format!("{left_out} that the probes were fitted or chosen on were left out"),
        );
    }
    let namesakes = seen.in_seen_group(&table, compared_group).into_iter().filter(|&is_seen| is_seen).count();
    tell(namesakes, "rows of groups that the probes were fitted or chosen on may flatter its scores");
    if table.row_count() == 0 {
        return Err(refuse("has no held-out rows; name other `activations`, or other rows with `where`".into()));
    }

    let groups = match group {
        Some(column) => Categories::groups(table.column(column)?)?,
        None => {
            let texts = texts_of(&table)?;
            if data.group.is_some() && texts.is_none() {
                notices.push(format!(
                    "transfer {name:?} has no groups, so its intervals take rows to be independent; name its `group`"
                ));
            }
            let rows = row_set(layers.iter().map(|layer| &layer.entry), table.input_rows());
            let copies = Copies::find(rows, &plan.settings)?;
            let sharing = sharing_of(study, &table, &file, layers.iter().map(|layer| &layer.entry))?;
            Kinship { texts: texts.as_ref(), id: id.as_deref(), copies: &copies, sharing: sharing.as_ref() }
                .groups(study, &table)?
        }
    };
    let missing = &settings.missing.as_ref().unwrap_or(&data.missing).0;
    let (mut read, mut absent) = (Vec::new(), Vec::new());
    let mut array_digests = Vec::new();
    for task in &plan.tasks {
        if let Some((source, values)) = task.array_of.map(|place| &study.settings.task[place]).zip(task.values()) {
            let has_own_rows = *activations == data.activations && (*labels == data.labels || data.pairs.is_none());
            let Some(path) = settings.outputs.as_ref().or(source.outputs.as_ref().filter(|_| has_own_rows)) else {
                if !is_benign {
                    return Err(refuse(format!("needs `outputs`, its own array for task {:?}", task.name)));
                }
                read.push(None);
                continue;
            };
            let examples = Examples { table: &table, layer: &layers[0].entry, id: id.as_deref() };
            let array = OutputArray::read(study, source, path, examples, &mut notices)?;
            array_digests.push(array.digest.clone());
            let (labels, values) = array.transferred(values)?;
            read.push(Some((labels, LabelSpace::Values(values))));
            continue;
        }
        let columns: Result<Vec<_>, _> = task.columns.iter().map(|column| table.column(column)).collect();
        read.push(match columns {
                Ok(columns) => Some(labels_in(task, &table, &columns, missing, &mut notices)?.map_err(|class| {
                    let (there, here, known) = (labels.display(), data.labels.display(), listed(task.output_names()));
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
    notices.extend(unread_texts(making, &table).iter().map(|notice| format!("transfer {name:?}: {notice}")));
    let twins = settings.twins.as_ref().map(|column| table.column(column)).transpose()?;
    let (twins, single) = twins.map(pairs).transpose().map_err(refuse)?.unwrap_or_default();
    notices
        .extend((single > 0).then(|| format!("transfer {name:?}: rows without a twin are in no flip rate: {single}")));
    let transfer = Transfer {
        name: name.clone(),
        rows: table.input_rows().to_vec(),
        lengths: layers[0].lengths(table.input_rows(), &plan.settings),
        replies: replies_of(&table)?,
        labels_digest: labels_digest(&table, &array_digests),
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

/// What any fold trains or validates on.
pub(super) struct Seen<'a> {
    layers: &'a [Stored],
    /// The rows of those layers, in order.
    rows: Vec<usize>,
    /// The names of their groups, or else the numbers of their extracted texts.
    groups: HashSet<String>,
}

impl<'a> Seen<'a> {
    /// It is empty if no transfer set will ask.
    pub fn of(plan: &Plan, layers: &'a [Stored], texts: Option<&Texts>) -> Self {
        let is_seen = |&row: &usize| plan.folds.iter().any(|fold| fold.split.parts[row] != Part::Test);
        let rows = (0..plan.rows.len()).filter(|_| !plan.settings.transfer.is_empty()).filter(is_seen);
        let name = |row: usize| texts.map(|texts| &texts.numbers[row]).or(plan.group_names.get(plan.groups.codes[row]));
        Self {
            layers,
            groups: rows.clone().filter_map(name).map(|name| canonical(name)).collect(),
            rows: rows.map(|row| plan.rows[row]).collect(),
        }
    }

    /// Whether each row of `table` has the name of such a group in `column`.
    fn in_seen_group(&self, table: &Table, column: Option<&str>) -> Vec<bool> {
        match column.and_then(|name| table.column(name).ok()) {
            Some(column) => column.cells_to_compare().map(|cell| self.groups.contains(&canonical(cell))).collect(),
            None => vec![false; table.row_count()],
        }
    }

    /// Whether each row was seen, or its group or its text. The `table` labels the study's own activations.
    fn in_same_file(&self, table: &Table, group: Option<&str>, texts: Option<Texts>) -> Vec<bool> {
        let of_seen_kin = match texts {
            Some(texts) => texts.numbers.iter().map(|number| self.groups.contains(number)).collect(),
            None => self.in_seen_group(table, group),
        };
        // Another table numbers its pairs otherwise, so those are compared by their rows, as copies are.
        if self.layers[0].entry.pairs().is_some() {
            return of_seen_kin;
        }
        let rows = table.input_rows().iter().zip(of_seen_kin);
        rows.map(|(row, is_kin)| is_kin || self.rows.binary_search(row).is_ok()).collect()
    }
}

/// Drops the rows that are flagged, and counts them.
fn leave_out(table: &mut Table, is_flagged: &[bool]) -> usize {
    table.retain(&is_flagged.iter().map(|flag| !flag).collect::<Vec<_>>());
    is_flagged.len() - table.row_count()
}

/// Labels with their space, or else a class that the task does not have.
type Translated = Result<(Vec<Label>, LabelSpace), String>;

fn labels_in(
    task: &Task,
    table: &Table,
    columns: &[data::Column],
    missing: &[String],
    notices: &mut Vec<String>,
) -> Result<Translated, InputError> {
    if let Some(tree) = &task.tree {
        let heads = columns[0].heads(missing)?;
        notices.extend(heads.notices);
        return Ok(Ok((heads.labels, LabelSpace::Trees(tree.trees(table)?))));
    }
    Ok(match &task.space {
        LabelSpace::Values(values) => Ok(Numbers::read(columns, missing)
            .map(|read| (read.labels, LabelSpace::Values(values.with_table(&read.table))))?),
        LabelSpace::Tags(known) => {
            let read = Tags::read(columns, missing)?;
            let sets = read.sets_in(&task.tags, columns.len());
            sets.map(|sets| (read.labels, LabelSpace::Tags(TagSets { sets, ..*known })))
        }
        space => {
            let read = Classes::read_like(columns[0], missing, &task.classes)?;
            let translate =
                |places: Vec<u32>| read.labels.iter().map(|label| label.map(|class| places[class as usize])).collect();
            read.places_in(&task.classes).map(|places| (translate(places), space.clone())).map_err(str::to_owned)
        }
    })
}
