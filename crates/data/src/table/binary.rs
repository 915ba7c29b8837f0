//! Typed tables, Parquet and `.npy`, read a column at a time.

use std::cell::Cell;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::{Arc, Once};

use parquet::basic::{Repetition, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use rayon::prelude::*;

use super::Table;
use super::cells::{Cells, Text};
use crate::activations::{Element, arrays, float_cell};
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
    let table = Table::with_header(path, header).map_err(|fault| fault.at(path))?;
    let width = table.header.len();
    let columns = if array.element.is_float() {
        let values = array.numbers()?;
        let column = |first| {
            Cells::floats(values.iter().skip(first).step_by(width).copied().collect(), array.element != Element::F64)
        };
        (0..width).into_par_iter().map(column).collect()
    } else {
        let cells = array.cells()?;
        (0..width).map(|first| Cells::Text(cells.iter().skip(first).step_by(width).collect())).collect()
    };
    table.with_columns(columns).map_err(|fault| fault.at(path))
}

pub(super) fn parquet(path: &Path) -> Result<Table, Fault> {
    let file = File::open(path).map_err(Fault::Unreadable)?;
    without_panic(|| read_parquet(path, file))
        .unwrap_or_else(|| Err(Fault::damaged("the Parquet reader cannot decode it")))
}

fn read_parquet(path: &Path, file: File) -> Result<Table, Fault> {
    let reader = SerializedFileReader::new(file).map_err(unreadable)?;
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

    let is_float = |field: &&Arc<Type>| matches!(field.get_physical_type(), Physical::FLOAT | Physical::DOUBLE);
    let others: Vec<Arc<Type>> = plain.iter().copied().filter(|field| !is_float(field)).cloned().collect();
    let mut texts: Vec<Text> = others.iter().map(|_| Text::default()).collect();
    if !others.is_empty() {
        let projection = Type::group_type_builder(schema.name()).with_fields(others).build().map_err(unreadable)?;
        for row in reader.get_row_iter(Some(projection)).map_err(unreadable)?.take(rows) {
            let fields = row.map_err(unreadable)?.into_columns();
            texts.iter_mut().zip(fields).for_each(|(text, (_, field))| text.push(&cell(field)));
        }
    }

    let (leaves, mut texts) = (reader.metadata().file_metadata().schema_descr(), texts.into_iter());
    let plain_leaves = (0..leaves.num_columns()).filter(|&leaf| is_plain(&&leaves.get_column_root_ptr(leaf)));
    let mut columns: Vec<Cells> = plain
        .iter()
        .map(|field| match is_float(field) {
            true => Cells::floats(Vec::new(), field.get_physical_type() == Physical::FLOAT),
            false => Cells::Text(texts.next().unwrap_or_default()),
        })
        .collect();
    for (index, described) in groups.iter().enumerate() {
        let (group, rows) = (reader.get_row_group(index).map_err(unreadable)?, described.num_rows() as usize);
        for (column, leaf) in columns.iter_mut().zip(plain_leaves.clone()) {
            let Cells::Floats(floats) = column else { continue };
            match group.get_column_reader(leaf).map_err(unreadable)? {
                ColumnReader::FloatColumnReader(reader) => append(reader, rows, &mut floats.values)?,
                ColumnReader::DoubleColumnReader(reader) => append(reader, rows, &mut floats.values)?,
                _ => return Err(Fault::damaged("a column is not of the type in its schema")),
            }
        }
    }
    table.with_columns(columns)
}

/// With NaN for each null.
fn append<T: DataType<T: Into<f64>>>(
    mut reader: ColumnReaderImpl<T>,
    rows: usize,
    out: &mut Vec<f64>,
) -> Result<(), Fault> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let (found, ..) = reader.read_records(rows, Some(&mut levels), None, &mut values).map_err(unreadable)?;
    // A column that cannot have nulls has no levels.
    levels.resize(found, 1);
    let mut values = values.into_iter().map(Into::into);
    out.extend(levels.iter().map(|&level| if level > 0 { values.next() } else { None }.unwrap_or(f64::NAN)));
    Ok(())
}

fn unreadable(cause: parquet::errors::ParquetError) -> Fault {
    Fault::NotParquet(cause.to_string())
}

fn cell(field: Field) -> String {
    match field {
        Field::Null => String::new(),
        Field::Str(text) => text,
        Field::Bytes(bytes) => bytes.as_utf8().map_or_else(|_| format!("{:02x?}", bytes.data()), String::from),
        Field::Float16(value) => float_cell(value.to_f32()),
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
