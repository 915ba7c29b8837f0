//! What `predict` and `erase` share: both apply something that a study saved to new activations.

use std::path::Path;

use data::{Activations, Reading, Selection, listed, suggestion};
use results::files::begins_with;
use results::{FolderProblem, Manifest};

use crate::plan::read_like;
use crate::{Error, check_reading};

/// Some of the study's layers in other activations, read as the study's were except where `changes` differ.
pub(crate) fn open_layers(
    manifest: &Manifest,
    file: &Activations,
    changes: &Reading,
    names: &[String],
) -> Result<Selection, Error> {
    let data = &manifest.study.data;
    Ok(read_like(file, &changed(&data.reading, changes)?, names, data.layers.len() == 1)?)
}

/// How a study read its activations, except where `changes` differ.
pub(crate) fn changed(original: &Reading, changes: &Reading) -> Result<Reading, Error> {
    let reading = changes.clone().or(Reading { ids: None, ..original.clone() });
    check_reading(&reading)?;
    Ok(reading)
}

/// Refuses an `out` that is a file of the `activations`, or any other file without this command's `signature`.
pub(crate) fn refuse_to_replace(out: &Path, activations: &Activations, signature: &str) -> Result<(), Error> {
    refuse_input(out, activations)?;
    if out.exists() && !begins_with(out, signature) { Err(FolderProblem::ForeignOutput.at(out).into()) } else { Ok(()) }
}

/// Refuses an `out` that is a file of the `activations`.
pub(crate) fn refuse_input(out: &Path, activations: &Activations) -> Result<(), Error> {
    let Ok(target) = out.canonicalize() else { return Ok(()) };
    let is_input = activations.files().any(|input| input.canonicalize().is_ok_and(|input| input == target));
    if is_input { Err(FolderProblem::OutputIsInput.at(out).into()) } else { Ok(()) }
}

/// The one of `names` that `option` asks for, or else the only one. A refusal calls it a `what`.
pub(crate) fn choose(
    option: &'static str,
    what: &str,
    wanted: Option<&String>,
    names: &[String],
) -> Result<String, FolderProblem> {
    match (wanted, names) {
        (Some(name), _) if names.contains(name) => Ok(name.clone()),
        (Some(name), _) => {
            Err(FolderProblem::Unsuitable(format!("has no {what} {name:?}; {}", suggestion(name, names))))
        }
        (None, [lone]) => Ok(lone.clone()),
        (None, _) => Err(FolderProblem::Ambiguous { option, choices: listed(names) }),
    }
}
