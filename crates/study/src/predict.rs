//! Applying a saved probe to new activations.

use std::path::{Path, PathBuf};

use analysis::chances;
use data::{Activations, Reading, Scaling, Selection, listed, suggestion};
use kernels::{Backend, Device};
use probe_core::AnyProbes;
use report::{Row, SavedTask, read_table};
use serde::Deserialize;
use train::Workspace;

use crate::error::Refusal;
use crate::output::{begins_with, read_probe, write_whole};
use crate::plan::{Scaled, read_like};
use crate::sheet::{Record, Sheet};
use crate::{Error, check_flags};

/// Which probe of a results folder to apply, and to what.
#[derive(Debug)]
pub struct Prediction {
    /// The results folder.
    pub folder: PathBuf,
    /// A file with the probe's layer.
    pub activations: PathBuf,
    /// How to read it, where that differs from the study.
    pub reading: Reading,
    /// The table to write.
    pub out: PathBuf,
    /// Needed if the study has several.
    pub task: Option<String>,
    /// Needed if the study has several.
    pub probe: Option<String>,
    /// By default, the selected one.
    pub layer: Option<String>,
    /// Any saved fit, in place of the three above.
    pub id: Option<String>,
    /// Where to compute.
    pub backend: Backend,
}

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
    pub fn open(self, path: &Path, flags: &Reading, names: &[String]) -> Result<Selection, Error> {
        let reading = flags.clone().or(Reading { ids: None, ..self.reading });
        check_flags(&reading)?;
        Ok(read_like(path, &reading, names, self.layers.len() == 1)?)
    }
}

/// Refuses an `out` that is a file of the `activations`, or any other file without this command's `signature`.
pub(crate) fn refuse_to_replace(out: &Path, activations: &Path, signature: &str) -> Result<(), Error> {
    let Ok(own) = out.canonicalize() else { return Ok(()) };
    let is_input =
        Activations::open(activations)?.files().any(|input| input.canonicalize().is_ok_and(|input| input == own));
    let cause = match (is_input, begins_with(out, signature)) {
        (true, _) => "is an input of this command and would be replaced; choose another --out",
        (false, false) => "is not an earlier output of this command, and will not be replaced; choose another --out",
        (false, true) => return Ok(()),
    };
    Err(Refusal::Lacks(cause.into()).of(out))
}

/// The fit called `id` in a results folder, as a Burn module that takes raw activations: a stack of one.
pub fn load_probe(folder: impl AsRef<Path>, id: &str, device: &burn::tensor::Device) -> Result<AnyProbes, Error> {
    report::check_format(folder.as_ref())?;
    Ok(read_probe(folder.as_ref(), id)?.module(device))
}

impl Prediction {
    /// Writes the table, and returns a line that says what was applied, and any warnings.
    pub fn run(&self) -> Result<(String, Vec<String>), Error> {
        let fit = self.find()?;
        let [id, task, layer, name] = ["id", "task", "layer", "probe"].map(|column| fit.text(column));
        let (SavedTask { classes, columns }, probe) =
            (SavedTask::read(&self.folder, task)?, read_probe(&self.folder, id)?);
        let names = if classes.is_empty() { &columns } else { &classes };
        if probe.outputs() != if classes.len() == 2 { 1 } else { names.len() } {
            return Err(
                self.lacks(format!("the weights of {id} do not fit task {task:?}; its files are from different runs"))
            );
        }
        refuse_to_replace(&self.out, &self.activations, "row,predicted")?;
        let found = SavedData::read(&self.folder)?.0.open(&self.activations, &self.reading, &[layer.to_owned()])?;
        let entry = &found.layers[0];
        let (width, expected) = (entry.shape[1], probe.layers[0].weight.shape()[1]);
        if width != expected {
            let there = self.activations.display();
            return Err(
                self.lacks(format!("layer {layer:?} was {expected} wide in this run, but is {width} wide in {there}"))
            );
        }
        let rows: Vec<usize> = (0..entry.shape[0]).collect();
        let source = Scaled { layer: entry.open(&rows)?.settled()?, scaling: Scaling::none(width) };
        source.layer.verify()?;
        let outputs = train::predict(
            Workspace::ample(&Device::open(self.backend, None)?),
            &source,
            &rows,
            &[&probe],
            |_, outputs| outputs,
        );
        let outputs = outputs.map_err(Error::in_layer(layer))?.concat();

        write_whole(&self.out, |out| {
            let mut sheet = Sheet::new(out);
            for (row, outputs) in outputs.chunks(probe.outputs()).enumerate() {
                let (record, is_finite) =
                    (Record::default().text("row", row), outputs.iter().all(|output| output.is_finite()));
                let (record, scores, prefix) = if classes.is_empty() {
                    (record, outputs.iter().map(|&output| output.into()).collect(), "predicted/")
                } else {
                    let (best, chances) = chances(outputs);
                    (record.optional("predicted", is_finite.then(|| &classes[best])), chances, "p/")
                };
                sheet.push(
                    &names
                        .iter()
                        .zip(scores)
                        .fold(record, |record, (name, score)| record.number(format!("{prefix}{name}"), Some(score))),
                );
            }
            sheet.flush()
        })?;
        let line = format!(
            "Wrote {} rows of task {task:?} to {}, from probe {name:?} ({id}) on {layer:?}",
            rows.len(),
            self.out.display()
        );
        Ok((line, found.notices.clone()))
    }

    fn lacks(&self, cause: String) -> Error {
        Refusal::Lacks(cause).of(&self.folder)
    }

    /// Its row of `probes.csv`, which has its own layer even where the summary pools several.
    fn find(&self) -> Result<Row, Error> {
        report::check_format(&self.folder)?;
        let id = self.id.clone().map_or_else(|| self.chosen_id(), Ok)?;
        let fit = read_table(&self.folder, "probes.csv", |row| row.text("id") == id)?.pop();
        fit.ok_or_else(|| self.lacks(format!("has no fit {id:?} in probes.csv")))
    }

    fn chosen_id(&self) -> Result<String, Error> {
        let mut rows = read_table(&self.folder, "summary.csv", |row| self.layer.is_some() || row.is_selected())?;
        for (column, wanted) in [("task", &self.task), ("probe", &self.probe), ("layer", &self.layer)] {
            let mut names: Vec<String> = rows.iter().map(|row| row.text(column).to_owned()).collect();
            names.dedup();
            match wanted {
                Some(name) if names.contains(name) => rows.retain(|row| row.text(column) == name),
                Some(name) => return Err(self.lacks(format!("has no {column} {name:?}; {}", suggestion(name, &names)))),
                None if names.len() == 1 => {}
                None => return Err(self.lacks(format!("needs --{column}, which is one of {}", listed(&names)))),
            }
        }
        Ok(rows[0].text("id").into())
    }
}
