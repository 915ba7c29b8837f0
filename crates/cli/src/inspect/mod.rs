//! `burnprobe inspect`: what was understood of a file, and a study to start from.

mod labels;
mod starter;
mod tensors;

use std::path::Path;

use data::{Activations, Fault, InputError, Reading, Table, is_array_file};
use study::Error;

use crate::terminal::printable;

pub(crate) fn describe(file: &Path, reading: &Reading) -> Result<String, Error> {
    study::check_reading(reading)?;
    let (description, starter) = if is_array_file(file) {
        let activations = Activations::open(file)?;
        match activations.tensors() {
            [lone] if lone.shape().len() == 1 && file.extension().is_some_and(|own| own == "npy") => table(file)?,
            _ => tensors::describe(file, &activations, reading),
        }
    } else {
        // The reader of arrays can say more about a binary file.
        table(file).map_err(|error| match (&*error.fault, Activations::open(file)) {
            (Fault::NotText, Err(not_arrays)) if file.is_file() => not_arrays,
            _ => error,
        })?
    };
    let starter: Vec<String> = starter.iter().map(|line| printable(line)).collect();
    Ok(format!("{description}\n\n# A study to start from:\n[data]\n{}", starter.join("\n")))
}

fn table(file: &Path) -> Result<(String, Vec<String>), InputError> {
    Ok(labels::describe(file, &Table::open(file, None)?))
}
