//! `burnprobe inspect`: what was understood of the inputs, and a study to start from.

mod description;
mod labels;
mod starter;
mod tasks;
mod tensors;

use std::path::Path;

use data::{Activations, Fault, Reading, Table, is_array_file};
use description::Description;
use starter::Starter;
use study::Error;

use crate::terminal::{printable, warn};

/// With `labels`, the descriptions are comments, so that the whole output is a study file.
pub(crate) fn describe(file: &Path, labels: Option<&Path>, reading: &Reading) -> Result<String, Error> {
    study::check_reading(reading)?;
    let mut starter = Starter::default();
    let text = match labels {
        None => describe_either(file, reading, &mut starter)?.text,
        Some(labels) => {
            let layers = tensors::describe(file, &Activations::open(file)?, reading, &mut starter);
            let table = labels::describe(labels, &Table::open(labels, None)?, &mut starter);
            if let Some((stored, other)) = layers.rows.zip(table.rows).filter(|(stored, other)| stored != other) {
                warn(&format!(
                    "the activations have {stored} rows and the labels {other}; they must line up, or be joined by `id`"
                ));
            }
            let both = format!("{}\n\n{}", layers.text, table.text);
            both.lines().map(|line| format!("# {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
        }
    };
    let study: Vec<String> = starter.lines().iter().map(|line| printable(line)).collect();
    Ok(format!("{text}\n\n{}", study.join("\n")))
}

/// A lone file may be activations or a label table.
fn describe_either(file: &Path, reading: &Reading, starter: &mut Starter) -> Result<Description, Error> {
    if is_array_file(file) {
        let activations = Activations::open(file)?;
        let is_column = matches!(activations.tensors(), [lone] if lone.shape().len() == 1);
        if !(is_column && file.extension().is_some_and(|extension| extension == "npy")) {
            return Ok(tensors::describe(file, &activations, reading, starter));
        }
    }
    // The reader of arrays can say more about a binary file.
    let table = Table::open(file, None).map_err(|error| match (&*error.fault, Activations::open(file)) {
        (Fault::NotText, Err(not_arrays)) if file.is_file() => not_arrays,
        _ => error,
    })?;
    Ok(labels::describe(file, &table, starter))
}
