//! What `predict` and `erase` share: both apply something that a study saved to new activations.

use std::path::Path;

use data::{Activations, Reading, Selection, listed, suggestion};
use report::begins_with;
use serde::Deserialize;

use crate::error::Refusal;
use crate::plan::read_like;
use crate::{Error, check_flags};

/// What `run.json` says of the study's activations.
#[derive(Deserialize)]
pub(crate) struct SavedData {
    pub layers: Vec<String>,
    #[serde(flatten)]
    reading: Reading,
}

impl SavedData {
    /// With the names of the study's tasks.
    pub fn read(folder: &Path) -> Result<(Self, Vec<String>), Error> {
        #[derive(Deserialize)]
        struct Study {
            data: SavedData,
        }
        #[derive(Deserialize)]
        struct Manifest {
            study: Study,
            tasks: std::collections::BTreeMap<String, serde::de::IgnoredAny>,
        }
        let Manifest { study, tasks } = report::read_manifest(folder)?;
        Ok((study.data, tasks.into_keys().collect()))
    }

    /// Some of those layers in other activations, read as the study's were except where `flags` differ.
    pub fn open(self, file: &Activations, flags: &Reading, names: &[String]) -> Result<Selection, Error> {
        let reading = flags.clone().or(Reading { ids: None, ..self.reading });
        check_flags(&reading)?;
        Ok(read_like(file, &reading, names, self.layers.len() == 1)?)
    }
}

/// Refuses an `out` that is a file of the `activations`, or any other file without this command's `signature`.
pub(crate) fn refuse_to_replace(out: &Path, activations: &Activations, signature: &str) -> Result<(), Error> {
    let Ok(own) = out.canonicalize() else { return Ok(()) };
    let is_input = activations.files().any(|input| input.canonicalize().is_ok_and(|input| input == own));
    let cause = match (is_input, begins_with(out, signature)) {
        (true, _) => "is an input of this command and would be replaced; choose another --out",
        (false, false) => "is not an earlier output of this command, and will not be replaced; choose another --out",
        (false, true) => return Ok(()),
    };
    Err(Refusal::Lacks(cause.into()).of(out))
}

/// The one of `names` that `--flag` asks for, or else the only one. A refusal calls it a `what`.
pub(crate) fn choose(flag: &str, what: &str, wanted: Option<&String>, names: &[String]) -> Result<String, String> {
    match (wanted, names) {
        (Some(name), _) if names.contains(name) => Ok(name.clone()),
        (Some(name), _) => Err(format!("has no {what} {name:?}; {}", suggestion(name, names))),
        (None, [lone]) => Ok(lone.clone()),
        (None, _) => Err(format!("needs --{flag}, which is one of {}", listed(names))),
    }
}
