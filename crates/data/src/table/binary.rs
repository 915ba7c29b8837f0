//! Typed tables, which are Parquet and files of arrays, read a column at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use rayon::prelude::*;

use super::Table;
use super::cells::Cells;
use super::lines::lone_name;
use super::usage::StandIn;
use crate::activations::{Array, Element, Region, arrays_of, is_named_like_labels, npy};
use crate::file::InputFile;
use crate::names::{listed, matches_pattern};
use crate::parquet_file::{ParquetColumn, ParquetFile, cell, list};
use crate::{Bytes, Fault, limits};

/// A vector is one column, called `label`. A matrix has columns `label_0`, `label_1` and so on.
pub(super) fn npy(file: &Arc<InputFile>, whole: Bytes, label: Option<&str>) -> Result<Table, Fault> {
    let array = npy::array(Region::in_memory(file, whole.clone()), &whole)?;
    let header = match array.shape[..] {
        [_] | [_, 1] => vec![lone_name(label).to_owned()],
        [_, columns] => (0..columns.min(limits::COLUMNS.most + 1)).map(|column| format!("label_{column}")).collect(),
        _ => return Err(Fault::NotAVector(array.shape)),
    };
    let mut table = Table::with_header(file, header)?;
    table.is_typed_text.fill(matches!(array.element, Element::Text { .. }));
    let columns = columns_of(&array, table.header.len())?;
    table.with_columns(columns)
}

/// The columns of a vector, or of a matrix that is `width` wide.
fn columns_of(array: &Array, width: usize) -> Result<Vec<Cells>, Fault> {
    if array.element.is_float() {
        let values = array.numbers().map_err(|error| *error.fault)?;
        let column = |first| {
            Cells::floats(values.iter().skip(first).step_by(width).copied().collect(), array.element != Element::F64)
        };
        return Ok((0..width).into_par_iter().map(column).collect());
    }
    let cells = array.cells().map_err(|error| *error.fault)?;
    Ok((0..width).map(|first| Cells::Text(cells.iter().skip(first).step_by(width).collect())).collect())
}

/// Each vector is a column, and a matrix that is named like labels has the columns `NAME_0`, `NAME_1` and so on.
///
/// Arrays with other rows than the `label`, or else than the most of them, are left out. So are the activations.
pub(super) fn arrays(file: &Arc<InputFile>, whole: &Bytes, label: Option<&str>) -> Result<Table, Fault> {
    let (mut flat, mut nested_columns) = (Vec::new(), Vec::new());
    for (name, array) in arrays_of(file, whole)? {
        let name = if name.is_empty() { lone_name(label).to_owned() } else { name };
        let is_wanted = Some(name.as_str()) == label;
        match (&array.element, &array.shape[..]) {
            (Element::Other(kind), _) if is_wanted => return Err(Fault::UnreadableElement(kind.clone())),
            (Element::Other(_) | Element::Sparse, _) => {}
            (_, [_] | [_, 1]) => flat.push((vec![name], array)),
            (_, &[_, width]) if width > 1 && is_named_like_labels(&name) && !is_wanted => {
                limits::COLUMNS.check(width)?;
                flat.push(((0..width).map(|column| format!("{name}_{column}")).collect(), array));
            }
            _ => nested_columns.push(name),
        }
    }
    let mut counts = BTreeMap::<usize, usize>::new();
    flat.iter().for_each(|(_, array)| *counts.entry(array.shape[0]).or_default() += 1);
    let commonest = counts.into_iter().max_by_key(|&(_, count)| count).ok_or(Fault::NoVectors)?.0;
    let wanted = flat.iter().find(|(names, _)| label.is_some_and(|label| matches_pattern(label, &names[0])));
    let rows = wanted.map_or(commonest, |(_, array)| array.shape[0]);
    flat.retain(|(_, array)| array.shape[0] == rows);

    let table = Table::with_header(file, flat.iter().flat_map(|(names, _)| names.clone()).collect())?;
    limits::CELLS.check(rows.saturating_mul(table.header.len()))?;
    let (mut columns, mut is_typed_text) = (Vec::new(), Vec::new());
    for (names, array) in &flat {
        columns.extend(columns_of(array, names.len())?);
        is_typed_text.resize(columns.len(), matches!(array.element, Element::Text { .. } | Element::Listed(_)));
    }
    Table { is_typed_text, nested_columns, ..table }.with_columns(columns)
}

/// Nested columns are left out, but for the `label`'s if it has lists of integers, flags or texts.
pub(super) fn parquet(path: &Path, file: &ParquetFile, label: Option<&str>) -> Result<Table, Fault> {
    let is_read = |column: &ParquetColumn| column.is_plain() || (Some(column.name()) == label && column.has_tags());
    let (plain, nested): (Vec<_>, Vec<_>) = file.columns().into_iter().partition(is_read);
    if let ([], [first, ..]) = (&plain[..], &nested[..]) {
        return Err(Fault::NestedColumn(first.name().into()));
    }
    file.check_size(&plain)?;
    let names = |columns: &[ParquetColumn]| columns.iter().map(|column| column.name().to_owned()).collect::<Vec<_>>();
    let mut table = Table::with_header(path, names(&plain))?;
    table.is_typed_text =
        plain.iter().map(|column| column.leaves[0].1.converted_type() == ConvertedType::UTF8).collect();
    table.stand_in = file.recorded(StandIn::KEY).and_then(|text| serde_json::from_str(text).ok());
    let spelled = BTreeSet::from_iter(table.stand_in.iter().flat_map(|stand_in| &stand_in.spelled));
    table.is_typed_text.iter_mut().zip(&table.header).for_each(|(is_text, name)| *is_text &= !spelled.contains(name));
    table.nested_columns = names(&nested);
    if !nested.is_empty() {
        table.notices.push(format!("{}: nested columns were left out: {}", path.display(), listed(&names(&nested))));
    }
    let cells = |column: &ParquetColumn| match column.leaves[0].1.physical_type() {
        _ if !column.is_plain() => file.read(column, list).map(Cells::Text),
        Physical::FLOAT => Ok(Cells::floats(floats(file, column.leaves[0].0)?, true)),
        Physical::DOUBLE => Ok(Cells::floats(floats(file, column.leaves[0].0)?, false)),
        _ => file.read(column, cell).map(Cells::Text),
    };
    table.with_columns(plain.iter().map(cells).collect::<Result<_, _>>()?)
}

fn floats(file: &ParquetFile, leaf: usize) -> Result<Vec<f64>, Fault> {
    let mut values = Vec::new();
    for (index, group) in file.row_groups().iter().enumerate() {
        match file.leaf_reader(index, leaf)? {
            ColumnReader::FloatColumnReader(reader) => append(reader, group.num_rows() as usize, &mut values)?,
            ColumnReader::DoubleColumnReader(reader) => append(reader, group.num_rows() as usize, &mut values)?,
            _ => return Err(Fault::damaged("a column is not of the type in its schema")),
        }
    }
    Ok(values)
}

/// With NaN for each null.
fn append<T: DataType<T: Into<f64>>>(
    mut reader: ColumnReaderImpl<T>,
    rows: usize,
    out: &mut Vec<f64>,
) -> Result<(), Fault> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    let (found, ..) = reader.read_records(rows, Some(&mut levels), None, &mut values)?;
    // A column that cannot have nulls has no levels.
    levels.resize(found, 1);
    let mut values = values.into_iter().map(Into::into);
    out.extend(levels.iter().map(|&level| if level > 0 { values.next() } else { None }.unwrap_or(f64::NAN)));
    Ok(())
}
