//! A label table, lined up with its activations.

use std::path::Path;

use data::{Activations, Ids, InMemory, InMemoryColumn, InputError, Pairs, Reading, Selection, Table, canonical};

use crate::settings::Data;
use crate::{Error, Study};

/// The table of `data`, with a row for each row of `selection` that `where` keeps. `file` has those layers.
///
/// With a `sequence` column, the rows of both become sequences. Otherwise any column that they were joined on is named.
pub(super) fn read_table(
    study: &Study,
    data: &Data,
    file: &Activations,
    selection: &mut Selection,
) -> Result<(Table, Option<String>), Error> {
    let mut table = open_table(study, &data.labels)?;
    table.decimal = data.decimal;
    let reading = data.reading();
    let keep = |table: &mut Table| {
        table.keep_where(data.conditions.iter().map(|(column, cells)| (column.as_str(), &cells.0[..])))
    };
    if reading.pairs.is_some() {
        read_pairs(&mut table, &reading, selection, keep)?;
        return Ok((table, None));
    }
    let id = match (&data.id, &selection.ids) {
        (Some(column), Some(ids)) => table.join(column, ids).map(|()| Some(column.clone()))?,
        (None, _) if !study.is_first_edition() => join_on_carried_ids(&mut table, file, selection)?,
        _ => None,
    };
    if id.is_none() {
        table.align(selection.layers[0].shape[0], &data.activations)?;
    }
    // Ids and labels that lie beside the layers have their use.
    if !selection.left_out.is_empty() && selection.left_out.iter().all(|name| table.column(name).is_ok()) {
        selection.notices.clear();
    }
    join_sequences(&mut table, &reading, selection)?;
    if let Some(column) = reading.sequence_column().filter(|_| !study.is_first_edition()) {
        table.require_whole_runs(column)?;
    }
    mark_sentences(study, &mut table, file)?;
    keep(&mut table)?;
    Ok((table, id.filter(|_| reading.sequence_column().is_none())))
}

/// Marks the sentences of a `table` that is lined up with the `file`, if the study is of trees.
fn mark_sentences(study: &Study, table: &mut Table, file: &Activations) -> Result<(), Error> {
    if !study.settings.has_trees() {
        return Ok(());
    }
    let extracted;
    let column = match &study.settings.task[0].sentence {
        Some(name) => Some(table.column(name)?),
        None if table.is_extracted() => table.text_numbers(),
        None => {
            extracted = study.in_memory.extracted_rows(file)?.filter(|rows| rows.row_count() == table.row_count());
            extracted.as_ref().and_then(Table::text_numbers)
        }
    };
    let cause =
        "is needed, since these rows are not the words of an extraction; name the column that tells sentences apart";
    let column = column.ok_or_else(|| study.error("task.sentence", cause))?;
    let name = column.name().to_owned();
    let cells: Vec<String> = column.cells_to_compare().map(String::from).collect();
    Ok(table.mark_sentences(&name, &cells)?)
}

/// The table at `path`. An array of outputs may stand for one, which then has no cells to read.
fn open_table(study: &Study, path: &Path) -> Result<Table, InputError> {
    let settings = &study.settings;
    let mut arrays =
        settings.task.iter().map(|task| &task.outputs).chain(settings.transfer.iter().map(|set| &set.outputs));
    if arrays.any(|array| array.as_deref() == Some(path)) {
        let file = study.in_memory.activations(path)?;
        if let Some(array) =
            file.tensors().first().filter(|_| file.tensors().iter().all(|tensor| tensor.shape().len() > 1))
        {
            return blank_table(path, file.outputs(&array.name)?.shape[0]);
        }
    }
    study.in_memory.table(path, Some(&settings.task[0].label[0]))
}

/// Joins `table` on ids that both sides have, unless they are in one order already, and returns their column.
fn join_on_carried_ids(
    table: &mut Table,
    file: &Activations,
    selection: &Selection,
) -> Result<Option<String>, InputError> {
    let mut carried = file.carried_ids(&selection.layers[0], |name| table.column(name).is_ok())?;
    carried.retain(|ids| !are_in_order(table, ids));
    // Of several, one may number documents and so recur, while another numbers the rows.
    let mut refusal = None;
    for Ids { name, cells } in carried {
        match table.join(&name, &cells) {
            Ok(()) => return Ok(Some(name)),
            Err(error) => refusal = refusal.or(Some(error.in_joining(&name))),
        }
    }
    refusal.map_or(Ok(None), Err)
}

/// Empty cells do not count, since a table may have rows of nothing else.
fn are_in_order(table: &Table, ids: &Ids) -> bool {
    let is_filled = |id: &String| !id.is_empty();
    let carried = ids.cells.iter().map(|id| canonical(id)).filter(is_filled);
    table.column(&ids.name).is_ok_and(|column| column.cells().map(canonical).filter(is_filled).eq(carried))
}

/// If `reading` names a column of sequences, makes a row of each in the `table` and in the layers that it is lined up with.
pub(crate) fn join_sequences(
    table: &mut Table,
    reading: &Reading,
    selection: &mut Selection,
) -> Result<(), InputError> {
    if let Some(column) = reading.sequence_column() {
        let offsets = table.join_runs(column)?;
        selection.layers =
            selection.layers.drain(..).map(|layer| layer.in_runs(offsets.clone(), reading.pool)).collect();
    }
    Ok(())
}

/// If `reading` names columns of pairs, gives the layers a row for each row of the `table`.
///
/// Only the pairs that `keep` leaves must name rows.
pub(crate) fn read_pairs(
    table: &mut Table,
    reading: &Reading,
    selection: &mut Selection,
    keep: impl FnOnce(&mut Table) -> Result<(), InputError>,
) -> Result<(), InputError> {
    let Some(columns) = &reading.pairs else { return Ok(()) };
    let first = &selection.layers[0];
    table.align_as_pairs(first.path())?;
    let count = table.row_count();
    keep(table)?;
    let pairs = Pairs::read(table, count, columns, &reading.combine, first.shape[0])?;
    selection.layers = selection.layers.iter().map(|layer| layer.paired(&pairs)).collect::<Result<_, _>>()?;
    Ok(())
}

/// A table that only numbers the rows of activations that have none.
pub(super) fn blank_table(activations: &Path, rows: usize) -> Result<Table, InputError> {
    let mut lent = InMemory::default();
    lent.add_table(activations, vec![(String::new(), InMemoryColumn::Integers((0..rows as i64).collect()))]);
    lent.table(activations, None)
}
