//! Reading a table in whichever format it has.

use std::path::Path;

use super::content::{Content, Format};
use super::{Table, binary, delimited, json};
use crate::InputError;
use crate::parquet_file::ParquetFile;

impl Table {
    /// Reads delimited text, JSON, Parquet, `.npy`, the vectors in a file of arrays, or one label a line.
    ///
    /// A lone column without a header is called `label`, which is the column that a task wants.
    pub fn open(path: &Path, label: Option<&str>) -> Result<Self, InputError> {
        Self::of_content(&Content::open(path)?, label)
    }

    pub(crate) fn of_content(content: &Content, label: Option<&str>) -> Result<Self, InputError> {
        let file = &content.file;
        let (mut table, notice) = content.read(|format| match format {
            Format::Npy(whole) => binary::npy(file, whole, label),
            Format::Arrays(whole) => binary::arrays(file, &whole, label),
            Format::Parquet(whole) => ParquetFile::with(whole, |parquet| binary::parquet(file, parquet, label)),
            Format::Json(text) => json::parse(file, &text, label),
            Format::Delimited(text) => delimited::parse(file, &text, label),
        })?;
        table.notices.extend(notice);
        Ok(table)
    }
}
