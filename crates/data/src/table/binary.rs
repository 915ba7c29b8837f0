//! Typed tables, Parquet and `.npy`, as the text that a CSV of them would hold. Their rows count as lines, from 1.

use std::cell::Cell;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Arc, Once};

use parquet::basic::Repetition;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;

use super::Table;
use crate::activations::{arrays, float_cell};
use crate::names::listed;
use crate::{Fault, InputError, limits};

/// A vector is one column, called `label`. A matrix has columns `label_0`, `label_1` and so on.
pub(super) fn npy(path: &Path, label: Option<&str>) -> Result<Table, InputError> {
    let (array, label) = (arrays(path)?.remove(0).1, label.filter(|label| !label.contains('*')));
    let header = match array.shape[..] {
        [_] | [_, 1] => vec![label.unwrap_or("label").to_owned()],
        [_, columns] => (0..columns.min(limits::COLUMNS.most + 1)).map(|column| format!("label_{column}")).collect(),
        _ => return Err(Fault::NotAVector(array.shape).at(path)),
    };
    let mut table = Table::with_header(path, header).map_err(|fault| fault.at(path))?;
    for (line, row) in (1..).zip(array.cells()?.chunks(table.header.len())) {
        table.push(line, row.iter().map(String::as_str)).map_err(|fault| fault.at(path))?;
    }
    Ok(table)
}

pub(super) fn parquet(path: &Path) -> Result<Table, Fault> {
    let file = File::open(path).map_err(Fault::Unreadable)?;
    without_panic(|| read_parquet(path, file))
        .unwrap_or_else(|| Err(Fault::damaged("the Parquet reader cannot decode it")))
}

fn read_parquet(path: &Path, file: File) -> Result<Table, Fault> {
    let reader = SerializedFileReader::new(file).map_err(Fault::damaged)?;
    let (schema, groups) = (reader.metadata().file_metadata().schema(), reader.metadata().row_groups());
    let is_plain =
        |field: &&Arc<Type>| field.is_primitive() && field.get_basic_info().repetition() != Repetition::REPEATED;
    let (plain, nested): (Vec<_>, Vec<_>) = schema.get_fields().iter().partition(is_plain);
    let names = |fields: &[&Arc<Type>]| fields.iter().map(|field| field.name().to_owned()).collect::<Vec<_>>();
    let mut table = Table::with_header(path, names(&plain))?;
    if !nested.is_empty() {
        table.notices.push(format!("{}: nested columns were left out: {}", path.display(), listed(&names(&nested))));
    }
    let rows = groups.iter().map(|group| group.num_rows() as usize).fold(0, usize::saturating_add);
    limits::CELLS.check(rows.saturating_mul(plain.len()))?;
    limits::TABLE_BYTES
        .check(groups.iter().map(|group| group.total_byte_size() as usize).fold(0, usize::saturating_add))?;

    let projection = Type::group_type_builder(schema.name()).with_fields(plain.into_iter().cloned().collect()).build();
    for (line, row) in
        (1..).zip(reader.get_row_iter(Some(projection.map_err(Fault::damaged)?)).map_err(Fault::damaged)?)
    {
        let cells: Vec<String> =
            row.map_err(Fault::damaged)?.into_columns().into_iter().map(|(_, field)| cell(field)).collect();
        table.push(line, cells.iter().map(String::as_str))?;
    }
    Ok(table)
}

fn cell(field: Field) -> String {
    match field {
        Field::Null => String::new(),
        Field::Str(text) => text,
        Field::Bytes(bytes) => bytes.as_utf8().map_or_else(|_| format!("{:02x?}", bytes.data()), String::from),
        Field::Float16(value) => float_cell(value.to_f32()),
        Field::Float(value) => float_cell(value),
        Field::Double(value) => float_cell(value),
        other => other.to_string(),
    }
}

/// The Parquet library panics on some damaged files and rare types, which must be errors like any other.
fn without_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_EXPECTED.get() {
                usual(info);
            }
        }));
    });
    IS_EXPECTED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).ok();
    IS_EXPECTED.set(false);
    outcome
}
