//! A table in a caller's memory, and saving the columns that a study read of it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, FloatType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type;
use rayon::prelude::*;
use unicode_normalization::UnicodeNormalization;

use super::storage::hash_columns;
use super::usage::{StandIn, Usage, Use};
use super::{InMemoryColumn, Table};
use crate::Fault;
use crate::spelling::canonical;

/// Named columns in memory, which note how they are read.
#[derive(Debug)]
pub struct LentTable {
    columns: Vec<(String, InMemoryColumn)>,
    usage: Arc<Usage>,
}

impl LentTable {
    pub(crate) fn new(columns: Vec<(String, InMemoryColumn)>) -> Self {
        Self { usage: Arc::new(Usage::new(columns.len())), columns }
    }

    pub(crate) fn open(&self, path: &Path) -> Result<Table, Fault> {
        Ok(Table { usage: Some(self.usage.clone()), ..Table::of_columns(path, &self.columns)? })
    }

    /// The columns that have been read so far, in order, each with its name.
    pub fn used(&self) -> impl Iterator<Item = (&str, &InMemoryColumn, Use)> {
        let columns = self.columns.iter().enumerate();
        columns.filter_map(|(place, (name, column))| Some((name.trim(), column, self.usage.of_column(place)?)))
    }

    /// A copy that has only `columns`, which must mean to a study what the used ones do.
    pub fn copy<'a>(&self, mut columns: Vec<(&'a str, Cow<'a, InMemoryColumn>)>) -> TableCopy<'a> {
        // A study whose labels are an array may need only the number of rows.
        if columns.is_empty() {
            let rows = self.columns.first().map_or(0, |(_, column)| column.to_cells().len());
            columns.push(("row", Cow::Owned(InMemoryColumn::Integers((0..rows as i64).collect()))));
        }
        let digests: Vec<_> = columns.par_iter().map(|(name, column)| (*name, column.to_cells().digest())).collect();
        let spelled = columns.iter().filter(|(_, column)| matches!(**column, InMemoryColumn::Spelled(_)));
        let stand_in = StandIn {
            columns: hash_columns(digests).finalize().to_string(),
            spelled: spelled.map(|(name, _)| name.to_string()).collect(),
            digests: self.usage.digests(),
        };
        TableCopy { columns, stand_in: serde_json::json!(stand_in).to_string() }
    }
}

/// Puts another name in place of each different value of `cells`. `name` is given the value and its number.
///
/// Cells that were equal stay so, and empty ones stay empty. Spellings of one value differ by spaces at their end.
pub fn renamed(cells: &[String], name: impl Fn(&str, usize) -> String) -> Vec<String> {
    let mut values = HashMap::<String, (String, Vec<String>)>::new();
    let rename = |cell: &String| {
        let number = values.len();
        let (name, spellings) = values.entry(canonical(cell)).or_insert_with_key(|value| {
            (if value.is_empty() { String::new() } else { name(value, number) }, Vec::new())
        });
        let spelling: String = cell.nfc().collect();
        let place = spellings.iter().position(|known| *known == spelling).unwrap_or(spellings.len());
        if place == spellings.len() {
            spellings.push(spelling);
        }
        format!("{name}{}", " ".repeat(place))
    };
    cells.iter().map(rename).collect()
}

/// Some columns of a [`LentTable`], ready to be saved as Parquet, which keeps their order and their types.
pub struct TableCopy<'a> {
    columns: Vec<(&'a str, Cow<'a, InMemoryColumn>)>,
    stand_in: String,
}

impl TableCopy<'_> {
    /// A digest of all that it holds.
    pub fn digest(&self) -> String {
        blake3::hash(self.stand_in.as_bytes()).to_string()
    }

    /// Writes the whole file.
    pub fn write(&self, out: &mut (dyn Write + Send)) -> io::Result<()> {
        self.write_parquet(out).map_err(io::Error::other)
    }

    fn write_parquet(&self, out: &mut (dyn Write + Send)) -> Result<(), ParquetError> {
        let fields = self.columns.iter().map(|(name, column)| field(name, column).map(Arc::new));
        let schema = Type::group_type_builder("labels").with_fields(fields.collect::<Result<_, _>>()?).build()?;
        // Thousands of columns of floats would gain nothing from a dictionary or a compression, and both take time.
        let mut properties = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_key_value_metadata(Some(vec![KeyValue::new(StandIn::KEY.into(), self.stand_in.clone())]));
        for (name, _) in self.columns.iter().filter(|(_, column)| !matches!(**column, InMemoryColumn::Floats(..))) {
            properties = properties.set_column_compression((*name).into(), Compression::SNAPPY);
        }
        let mut file = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?;
        let mut rows = file.next_row_group()?;
        for (_, column) in &self.columns {
            let mut writer = rows.next_column()?.expect("the schema has a field for each column");
            write_column(&mut writer, column)?;
            writer.close()?;
        }
        rows.close()?;
        file.close().map(drop)
    }
}

fn field(name: &str, column: &InMemoryColumn) -> Result<Type, ParquetError> {
    let (physical, converted) = match column {
        InMemoryColumn::Text(_) | InMemoryColumn::Spelled(_) => (Physical::BYTE_ARRAY, ConvertedType::UTF8),
        InMemoryColumn::Integers(_) => (Physical::INT64, ConvertedType::NONE),
        InMemoryColumn::Floats(_, true) => (Physical::FLOAT, ConvertedType::NONE),
        InMemoryColumn::Floats(_, false) => (Physical::DOUBLE, ConvertedType::NONE),
    };
    let field = Type::primitive_type_builder(name, physical).with_converted_type(converted);
    field.with_repetition(Repetition::REQUIRED).build()
}

fn write_column(writer: &mut SerializedColumnWriter, column: &InMemoryColumn) -> Result<usize, ParquetError> {
    match column {
        InMemoryColumn::Text(cells) | InMemoryColumn::Spelled(cells) => {
            let cells: Vec<ByteArray> = cells.iter().map(|cell| cell.as_str().into()).collect();
            writer.typed::<ByteArrayType>().write_batch(&cells, None, None)
        }
        InMemoryColumn::Integers(values) => writer.typed::<Int64Type>().write_batch(values, None, None),
        InMemoryColumn::Floats(values, true) => {
            let values: Vec<f32> = values.iter().map(|&value| value as f32).collect();
            writer.typed::<FloatType>().write_batch(&values, None, None)
        }
        InMemoryColumn::Floats(values, false) => writer.typed::<DoubleType>().write_batch(values, None, None),
    }
}
