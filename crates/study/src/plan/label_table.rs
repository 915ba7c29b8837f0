//! A label table, lined up with its activations.

use std::path::Path;

use data::{Activations, Categories, InMemory, InMemoryColumn, InputError, Reading, Selection, Table, canonical};

use crate::Study;
use crate::settings::Data;

/// The table of `data`, with a row for each row of `selection` that `where` keeps.
///
/// With a `sequence` column, the rows of both become sequences.
pub(super) fn read_table(study: &Study, data: &Data, selection: &mut Selection) -> Result<Table, InputError> {
    let mut table = study.in_memory.table(&data.labels, Some(&study.settings.task[0].label[0]))?;
    table.decimal = data.decimal;
    match data.id.as_ref().zip(selection.ids.as_ref()) {
        Some((column, ids)) => table.join(column, ids)?,
        None => table.align(selection.layers[0].shape[0], &data.activations)?,
    }
    join_sequences(&mut table, &data.reading(), selection)?;
    table.keep_where(data.conditions.iter().map(|(column, cells)| (column.as_str(), &cells.0[..])))?;
    Ok(table)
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

/// A table that only numbers the rows of activations that have none.
pub(super) fn blank_table(activations: &Path, rows: usize) -> Result<Table, InputError> {
    let mut lent = InMemory::default();
    lent.add_table(activations, vec![(String::new(), InMemoryColumn::Integers((0..rows as i64).collect()))]);
    lent.table(activations, None)
}

/// A warning if both sides seem to have ids, since a table in another order would get the wrong labels unnoticed.
pub(super) fn unused_ids(file: &Activations, table: &Table) -> Option<String> {
    let name =
        &file.tensors().iter().find(|tensor| tensor.looks_like_ids() && table.column(&tensor.name).is_ok())?.name;
    Some(format!("rows are matched by their order, though both files have {name:?}; to join on it, set id = {name:?}"))
}

/// Rows with the same `id` have the same row of the table, and so the same group. Without groups, they form one.
pub(super) fn read_groups(table: &Table, group: Option<&str>, data: &Data) -> Result<Categories, InputError> {
    // Beside a column of sequences, ids are those of tokens.
    match (group, data.id.as_deref().filter(|_| data.reading().sequence_column().is_none())) {
        (Some(group), _) => Categories::groups(table.column(group)?),
        (None, Some(id)) => Ok(Categories::of(table.column(id)?.cells().map(canonical))),
        (None, None) => Ok(Categories::singletons(table.row_count())),
    }
}

pub(super) fn group_names(table: &Table, column: Option<&str>, groups: &Categories) -> Result<Vec<String>, InputError> {
    let mut names = Vec::new();
    for (cell, &code) in
        column.map(|name| table.column(name)).transpose()?.iter().flat_map(|found| found.cells()).zip(&groups.codes)
    {
        if code == names.len() {
            names.push(cell.trim().to_owned());
        }
    }
    Ok(names)
}
