//! Writing a table of scores, which replaces only one that was written here and has not changed since.
//!
//! A table has no room for a signature, so its digest lies in a hidden file beside it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use data::Activations;
use results::{FolderProblem, Record, write_records, write_whole};

use crate::Error;
use crate::commands::applying::refuse_input;

/// Refuses an `out` that is a file of the `activations`, or any file but an unchanged table of scores.
pub(super) fn refuse_to_replace(out: &Path, activations: &Activations) -> Result<(), Error> {
    refuse_input(out, activations)?;
    let is_unchanged = |saved: String| out.is_file() && digest(out).is_ok_and(|found| found == saved);
    if !out.exists() || fs::read_to_string(digest_file(out)).is_ok_and(is_unchanged) {
        return Ok(());
    }
    Err(FolderProblem::EditedOutput.at(out).into())
}

pub(super) fn write(out: &Path, records: impl IntoIterator<Item = Record>) -> Result<(), Error> {
    write_records(out, records)?;
    Ok(write_whole(&digest_file(out), |file| file.write_all(digest(out)?.as_bytes()))?)
}

fn digest(file: &Path) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(file)?)?.finalize().to_string())
}

fn digest_file(out: &Path) -> PathBuf {
    out.with_file_name(OsString::from_iter([".".as_ref(), out.file_name().unwrap_or_default(), ".digest".as_ref()]))
}
