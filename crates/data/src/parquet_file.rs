//! A Parquet file, for its labels, its texts or its embeddings. Each column is read alone, so none spoils another.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once};

use parquet::basic::{Repetition, Type as Physical};
use parquet::column::reader::ColumnReader;
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::{ColumnDescPtr, Type};

use crate::spelling::float_cell;
use crate::{Bytes, Fault, limits, list_cell};

pub(crate) struct ParquetFile {
    reader: SerializedFileReader<bytes::Bytes>,
}

/// A column of the table. Parquet stores one leaf for it, or one for each of its fields if it has records.
pub(crate) struct ParquetColumn {
    schema: Arc<Type>,
    /// Each with its place among the leaves of the file.
    pub leaves: Vec<(usize, ColumnDescPtr)>,
}

impl ParquetColumn {
    pub fn name(&self) -> &str {
        self.schema.name()
    }

    /// Whether a cell is one value, and not a list or a record.
    pub fn is_plain(&self) -> bool {
        self.schema.is_primitive() && self.schema.get_basic_info().repetition() != Repetition::REPEATED
    }

    /// Whether a cell is one list of integers, flags or texts.
    pub fn has_tags(&self) -> bool {
        let [(_, leaf)] = &self.leaves[..] else { return false };
        let kinds = [Physical::BOOLEAN, Physical::INT32, Physical::INT64, Physical::BYTE_ARRAY];
        leaf.max_rep_level() == 1 && kinds.contains(&leaf.physical_type())
    }
}

/// A CSV header can begin with these letters, but not with a control character after them.
pub(crate) fn is_parquet(whole: &[u8]) -> bool {
    whole.starts_with(b"PAR1") && whole.get(4).is_some_and(|&byte| byte < b' ' && !byte.is_ascii_whitespace())
}

impl ParquetFile {
    /// Does `work` on the file that has these bytes.
    pub fn with<T>(whole: Bytes, work: impl FnOnce(&Self) -> Result<T, Fault>) -> Result<T, Fault> {
        without_panic(|| work(&Self { reader: SerializedFileReader::new(bytes::Bytes::from_owner(whole))? }))
            .unwrap_or_else(|| Err(Fault::damaged("the Parquet reader cannot decode it")))
    }

    pub fn row_groups(&self) -> &[RowGroupMetaData] {
        self.reader.metadata().row_groups()
    }

    /// What the file's metadata has under `key`.
    pub fn recorded(&self, key: &str) -> Option<&str> {
        let entries = self.reader.metadata().file_metadata().key_value_metadata()?;
        entries.iter().find(|entry| entry.key == key)?.value.as_deref()
    }

    pub fn row_count(&self) -> usize {
        self.row_groups().iter().map(|group| group.num_rows() as usize).fold(0, usize::saturating_add)
    }

    pub fn columns(&self) -> Vec<ParquetColumn> {
        let described = self.reader.metadata().file_metadata().schema_descr();
        let fields = described.root_schema().get_fields().iter();
        let mut columns: Vec<_> =
            fields.map(|field| ParquetColumn { schema: field.clone(), leaves: Vec::new() }).collect();
        for (place, leaf) in described.columns().iter().enumerate() {
            columns[described.get_column_root_idx(place)].leaves.push((place, leaf.clone()));
        }
        columns
    }

    /// Checks that `columns` are small enough to be held in memory.
    pub fn check_size(&self, columns: &[ParquetColumn]) -> Result<(), Fault> {
        limits::CELLS.check(self.row_count().saturating_mul(columns.len()))?;
        let leaves = columns.iter().flat_map(|column| &column.leaves);
        let chunks = leaves.flat_map(|&(leaf, _)| self.row_groups().iter().map(move |group| group.column(leaf)));
        limits::TABLE_BYTES.check(chunks.map(|chunk| chunk.uncompressed_size() as usize).fold(0, usize::saturating_add))
    }

    pub fn leaf_reader(&self, row_group: usize, leaf: usize) -> Result<ColumnReader, Fault> {
        Ok(self.reader.get_row_group(row_group)?.get_column_reader(leaf)?)
    }

    fn cells(&self, column: &ParquetColumn) -> Result<impl Iterator<Item = Result<Field, Fault>>, Fault> {
        let root = self.reader.metadata().file_metadata().schema().name();
        let projection = Type::group_type_builder(root).with_fields(vec![column.schema.clone()]).build()?;
        let rows = self.reader.get_row_iter(Some(projection))?.take(self.row_count());
        Ok(rows.map(|row| Ok(row?.into_columns().pop().map_or(Field::Null, |(_, field)| field))))
    }

    /// Null if there are no rows.
    pub fn first_cell(&self, column: &ParquetColumn) -> Result<Field, Fault> {
        without_panic(|| self.cells(column)?.next().unwrap_or(Ok(Field::Null)))
            .unwrap_or_else(|| Err(Fault::ParquetColumn(column.name().into())))
    }

    /// What `convert` makes of each cell of `column`.
    pub fn read<T, C: FromIterator<T>>(&self, column: &ParquetColumn, convert: fn(&Field) -> T) -> Result<C, Fault> {
        without_panic(|| self.cells(column)?.map(|field| Ok(convert(&field?))).collect())
            .unwrap_or_else(|| Err(Fault::ParquetColumn(column.name().into())))
    }
}

/// As a table would show it.
pub(crate) fn cell(field: &Field) -> String {
    match field {
        Field::Null => String::new(),
        Field::Str(text) => text.clone(),
        Field::Bytes(bytes) => bytes.as_utf8().map_or_else(|_| format!("{:02x?}", bytes.data()), String::from),
        Field::Float16(value) => float_cell(value.to_f32()),
        &Field::Float(value) => float_cell(value),
        &Field::Double(value) => float_cell(value),
        other => other.to_string(),
    }
}

/// A list as a table would show it.
pub(crate) fn list(field: &Field) -> String {
    let Field::ListInternal(list) = field else { return cell(field) };
    list_cell(&Vec::from_iter(list.elements().iter().map(cell)))
}

impl From<ParquetError> for Fault {
    fn from(cause: ParquetError) -> Self {
        Self::NotParquet(cause.to_string())
    }
}

thread_local!(static IS_PANIC_EXPECTED: Cell<bool> = const { Cell::new(false) });

/// The Parquet library panics on some damaged files and rare types, which must be errors like any other.
fn without_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    let was_expected = IS_PANIC_EXPECTED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_PANIC_EXPECTED.set(was_expected);
    outcome.ok()
}

/// Keeps those panics from also being printed. The hook belongs to the whole process.
pub(crate) fn hide_expected_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_PANIC_EXPECTED.get() {
                usual(info);
            }
        }));
    });
}
