//! Opening a table's file once, and telling its format.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::json;
use crate::activations::{has_named_arrays, npy};
use crate::arrow::{is_arrow, is_saved_dataset};
use crate::file::{InputFile, is_stream};
use crate::parquet_file::is_parquet;
use crate::{Bytes, Fault, InputError, text};

/// The bytes of a table.
#[derive(Clone, Debug)]
pub(crate) struct Content {
    pub(super) file: Arc<InputFile>,
    whole: Bytes,
}

pub(super) enum Format {
    Npy(Bytes),
    /// A file of named arrays, such as an `.npz`.
    Arrays(Bytes),
    Parquet(Bytes),
    Json(String),
    Delimited(String),
}

impl Content {
    /// A file is mapped, since a Parquet file can be mostly embeddings. A pipe is read to its end.
    pub fn open(path: &Path) -> Result<Self, InputError> {
        let opened = if is_stream(path) {
            let mut bytes = Vec::new();
            let outcome = std::fs::File::open(path).and_then(|mut pipe| pipe.read_to_end(&mut bytes));
            outcome.map(|_| (InputFile::named(path), Bytes::new(bytes))).map_err(Fault::Unreadable)
        } else if is_saved_dataset(path) {
            Err(Fault::Arrow)
        } else {
            InputFile::open(path)
        };
        opened.map(|(file, whole)| Self { file, whole }).map_err(|fault| fault.at(path))
    }

    /// What `parse` makes of it, and a notice about its encoding.
    pub(super) fn read<T>(
        &self,
        parse: impl FnOnce(Format) -> Result<T, Fault>,
    ) -> Result<(T, Option<String>), InputError> {
        let parsed = self.format().and_then(|(format, notice)| Ok((parse(format)?, notice)));
        self.file.check_unchanged().and(parsed).map_err(|fault| fault.at(&self.file))
    }

    fn format(&self) -> Result<(Format, Option<String>), Fault> {
        if self.whole.starts_with(npy::MAGIC) {
            return Ok((Format::Npy(self.whole.clone()), None));
        }
        if is_parquet(&self.whole) {
            return Ok((Format::Parquet(self.whole.clone()), None));
        }
        if has_named_arrays(&self.whole) {
            return Ok((Format::Arrays(self.whole.clone()), None));
        }
        if is_arrow(&self.whole) {
            return Err(Fault::Arrow);
        }
        // Text must stay valid once it is checked, which a map of a file cannot promise.
        let copy = self.whole.to_vec();
        let (text, notice) = text::decode(&self.file, &copy)?;
        Ok((if json::is_json(&self.file, &text) { Format::Json(text) } else { Format::Delimited(text) }, notice))
    }
}
