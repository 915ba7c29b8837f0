//! A table of texts to extract activations from. Its cells keep their types and lists, where a label table's are text.

use std::collections::HashMap;
use std::path::Path;

use parquet::record::Field;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::content::{Content, Format};
use super::json::{self, Record};
use super::{Table, binary, delimited};
use crate::parquet_file::{ParquetFile, cell};
use crate::{Fault, InputError, limits};

type Columns = Vec<(String, Vec<Cell>)>;

const NULL: Cell = Cell::Plain(Value::Null);

/// A JSON value whose objects keep the order of their keys, in which a chat template prints a call's arguments.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Cell {
    Object(Record<Cell>),
    List(Vec<Cell>),
    Plain(Value),
}

/// Any file that [`Table::open`] reads.
#[derive(Debug, Serialize)]
pub struct TextTable {
    /// Each with its name, in the order of the file.
    pub columns: Columns,
    /// What was assumed in reading.
    pub notices: Vec<String>,
}

impl TextTable {
    /// `column` is the one that should have the texts.
    pub fn open(path: &Path, column: &str) -> Result<Self, InputError> {
        let content = Content::open(path)?;
        let (mut table, notice) = content.read(|format| match format {
            Format::Npy(whole) => Self::of_table(binary::npy(&content.file, whole, Some(column))?),
            Format::Arrays(whole) => Self::of_table(binary::arrays(&content.file, &whole, Some(column))?),
            Format::Parquet(whole) => Self::new(ParquetFile::with(whole, parquet_columns)?, Vec::new()),
            Format::Json(text) => Self::new(json_columns(&text, column)?, Vec::new()),
            Format::Delimited(text) if text.trim().is_empty() => Self::new(Vec::new(), Vec::new()),
            Format::Delimited(text) => Self::of_table(delimited::parse_texts(path, &text, column)?),
        })?;
        table.notices.extend(notice);
        Ok(table)
    }

    fn new(columns: Columns, notices: Vec<String>) -> Result<Self, Fault> {
        let mut counts = HashMap::<&str, usize>::new();
        columns.iter().for_each(|(name, _)| *counts.entry(name).or_default() += 1);
        match columns.iter().find(|(name, _)| counts[&**name] > 1) {
            Some((name, _)) => Err(Fault::RepeatedColumn { name: name.clone(), count: counts[&**name] }),
            None => Ok(Self { columns, notices }),
        }
    }

    /// A row of empty cells is a spacer. In a lone column it is an empty text, unless it comes after the last.
    fn of_table(mut table: Table) -> Result<Self, Fault> {
        let last = table.rows.iter().rposition(|row| row.stored.is_some());
        let is_text =
            |place: usize| table.rows[place].stored.is_some() || (table.header.len() == 1 && Some(place) < last);
        table.retain(&(0..table.rows.len()).map(is_text).collect::<Vec<_>>());
        let columns = table.columns().enumerate().filter_map(|(place, column)| {
            let name = match column.name() {
                "" if column.cells().all(|cell| cell.trim().is_empty()) => return None,
                "" => format!("column_{place}"),
                name => name.to_owned(),
            };
            Some((name, column.cells().map(|text| Cell::Plain(text.into())).collect()))
        });
        Self::new(columns.collect(), table.notices.clone())
    }
}

fn json_columns(text: &str, lone_name: &str) -> Result<Columns, Fault> {
    let (mut columns, mut places, mut given) = (Columns::new(), HashMap::new(), 0);
    for (row, record) in json::records(text, lone_name)?.enumerate() {
        let (_, Record(entries)) = record?;
        given += entries.len();
        columns.iter_mut().for_each(|(_, cells)| cells.push(NULL));
        for (key, value) in entries {
            let place = *places.entry(key.clone()).or_insert(columns.len());
            if place == columns.len() {
                limits::ABSENT_CELLS.check(((place + 1) * (row + 1)).saturating_sub(given))?;
                columns.push((key, vec![NULL; row + 1]));
            }
            columns[place].1[row] = value;
        }
        limits::ABSENT_CELLS.check((columns.len() * (row + 1)).saturating_sub(given))?;
    }
    Ok(columns)
}

fn parquet_columns(file: &ParquetFile) -> Result<Columns, Fault> {
    let columns = file.columns();
    file.check_size(&columns)?;
    columns.iter().map(|column| Ok((column.name().to_owned(), file.read(column, nested)?))).collect()
}

fn nested(field: &Field) -> Cell {
    match field {
        Field::ListInternal(list) => Cell::List(list.elements().iter().map(nested).collect()),
        Field::Group(record) => {
            Cell::Object(Record(record.get_column_iter().map(|(name, field)| (name.clone(), nested(field))).collect()))
        }
        Field::MapInternal(map) => {
            Cell::Object(Record(map.entries().iter().map(|(key, field)| (cell(key), nested(field))).collect()))
        }
        plain => Cell::Plain(value(plain)),
    }
}

/// Dates, decimals, bytes and infinities become text, since JSON has no type for them.
fn value(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        &Field::Bool(flag) => flag.into(),
        &Field::Float(number) => value(&Field::Double(number.into())),
        &Field::Float16(number) => value(&Field::Double(number.into())),
        &Field::Double(number) if !number.is_infinite() => number.into(),
        &Field::Byte(number) => number.into(),
        &Field::Short(number) => number.into(),
        &Field::Int(number) => number.into(),
        &Field::Long(number) => number.into(),
        &Field::UByte(number) => number.into(),
        &Field::UShort(number) => number.into(),
        &Field::UInt(number) => number.into(),
        &Field::ULong(number) => number.into(),
        other => cell(other).into(),
    }
}
