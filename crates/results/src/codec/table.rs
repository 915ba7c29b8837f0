//! Reading and writing whole tables.

use std::borrow::Cow;
use std::io::{self, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use super::field::Cells;
use super::record::Record;
use crate::error::{Error, ReadError, unreadable};
use crate::staging::{Staged, Staging};

/// The type of the rows of one table.
pub trait Table: Sized {
    /// The table's name in the results folder.
    const FILE: &'static str;

    /// The row as text.
    fn record(&self) -> Record;

    /// Reads a row, or says what is wrong with it.
    fn read(cells: &Cells) -> Result<Self, String>;

    /// The columns that hold text.
    fn text_columns() -> Vec<&'static str>;
}

/// Defines a row type, whose fields are its columns in order. `as` gives a field another column name or prefix.
macro_rules! table {
    ($(#[$doc:meta])* pub struct $name:ident in $file:expr; $($field:ident $(as $column:literal)?: $type:ty,)*) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[allow(missing_docs, reason = "the manual describes each column once")]
        pub struct $name {
            $(pub $field: $type,)*
        }

        impl $crate::codec::Table for $name {
            const FILE: &'static str = $file;

            fn record(&self) -> $crate::codec::Record {
                let mut record = $crate::codec::Record::default();
                $($crate::codec::Field::write(&self.$field, table!(@name $field $($column)?), &mut record);)*
                record
            }

            fn read(cells: &$crate::codec::Cells) -> Result<Self, String> {
                Ok(Self { $($field: $crate::codec::Field::read(table!(@name $field $($column)?), cells)?,)* })
            }

            fn text_columns() -> Vec<&'static str> {
                [$(<$type as $crate::codec::Field>::text_columns(table!(@name $field $($column)?)),)*].concat()
            }
        }
    };
    (@name $field:ident) => { stringify!($field) };
    (@name $field:ident $column:literal) => { $column };
}
pub(crate) use table;

/// The rows of a folder's table that pass `is_wanted`. A table that was written is never empty.
pub fn read_table<T: Table>(folder: &Path, mut is_wanted: impl FnMut(&T) -> bool) -> Result<Vec<T>, ReadError> {
    let file = folder.join(T::FILE);
    let mut reader = csv::Reader::from_path(&file).map_err(unreadable(&file))?;
    let positions = reader.headers().map_err(unreadable(&file))?.iter().map(String::from).zip(0..).collect();
    let mut rows = Vec::new();
    let mut is_empty = true;
    let mut line = csv::StringRecord::new();
    while reader.read_record(&mut line).map_err(unreadable(&file))? {
        is_empty = false;
        let row = T::read(&Cells { positions: &positions, line: &line }).map_err(unreadable(&file))?;
        if is_wanted(&row) {
            rows.push(row);
        }
    }
    if is_empty { Err(unreadable(&file)("it has no rows")) } else { Ok(rows) }
}

/// Whether the header of a folder's table has `column`.
pub(crate) fn has_column<T: Table>(folder: &Path, column: &str) -> Result<bool, ReadError> {
    let file = folder.join(T::FILE);
    let mut reader = csv::Reader::from_path(&file).map_err(unreadable(&file))?;
    Ok(reader.headers().map_err(unreadable(&file))?.iter().any(|name| name == column))
}

/// Puts a `'` before text that a spreadsheet would run, and before text that has one, so that readers can undo it.
fn guarded(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) && !text.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula || text.starts_with(['\'', '\t', '\r']) { format!("'{text}").into() } else { text.into() }
}

fn write_line<'a>(writer: &mut csv::Writer<impl Write>, mut cells: impl Iterator<Item = &'a str>) -> io::Result<()> {
    cells.try_for_each(|cell| writer.write_field(&*guarded(cell)))?;
    Ok(writer.write_record(None::<&str>)?)
}

/// A table that is written a row at a time, under a temporary name. It takes its header from its first row.
pub struct TableWriter<T> {
    writer: csv::Writer<Staging>,
    file: PathBuf,
    is_empty: bool,
    /// The first failure is kept for [`Self::finish`].
    outcome: io::Result<()>,
    rows: PhantomData<T>,
}

impl<T: Table> TableWriter<T> {
    /// Begins the table of `T` in `folder`.
    pub fn new(folder: &Path) -> Result<Self, Error> {
        Self::begin(folder.join(T::FILE))
    }

    /// Adds a row.
    pub fn push(&mut self, row: &T) {
        self.write(&row.record());
    }
}

impl TableWriter<Record> {
    /// Begins a table whose columns are named by the user.
    pub fn of_records(file: PathBuf) -> Result<Self, Error> {
        Self::begin(file)
    }

    /// Adds a row.
    pub fn push_record(&mut self, record: &Record) {
        self.write(record);
    }
}

impl<T> TableWriter<T> {
    fn begin(file: PathBuf) -> Result<Self, Error> {
        let writer = csv::Writer::from_writer(Staging::new(file.clone())?);
        Ok(Self { writer, file, is_empty: true, outcome: Ok(()), rows: PhantomData })
    }

    fn write(&mut self, record: &Record) {
        if std::mem::take(&mut self.is_empty) {
            self.outcome = write_line(&mut self.writer, record.cells().map(|(column, _)| column));
        }
        if self.outcome.is_ok() {
            self.outcome = write_line(&mut self.writer, record.cells().map(|(_, cell)| cell));
        }
    }

    /// The whole file, ready to be published. A table without rows makes none.
    pub fn finish(self) -> Result<Option<Staged>, Error> {
        if self.is_empty { Ok(None) } else { self.stage().map(Some) }
    }

    fn stage(self) -> Result<Staged, Error> {
        let staging = self.writer.into_inner().map_err(|failure| Error::write(&self.file)(failure.into_error()))?;
        staging.finish(self.outcome)
    }
}

/// Replaces a folder's table by rename, once all of it is written.
pub fn write_table<T: Table>(folder: &Path, rows: impl IntoIterator<Item = T>) -> Result<(), Error> {
    write_records(&folder.join(T::FILE), rows.into_iter().map(|row| row.record()))
}

/// As [`write_table`], for a table whose columns are named by the user.
pub fn write_records(file: &Path, records: impl IntoIterator<Item = Record>) -> Result<(), Error> {
    let mut writer = TableWriter::of_records(file.to_owned())?;
    for record in records {
        writer.push_record(&record);
    }
    writer.stage()?.publish()
}

#[cfg(test)]
mod tests {
    use super::guarded;

    #[test]
    fn formulas_are_guarded_and_numbers_are_not() {
        for text in ["=1+1", " =A1", "+A1", "-ing", "-inf", "@x", "'s", "\tx"] {
            assert_eq!(guarded(text), format!("'{text}"));
        }
        for text in ["-1", "+2.5", "a=b", ""] {
            assert_eq!(guarded(text), text);
        }
    }
}
