//! Applying a saved probe to new activations.

use std::path::{Path, PathBuf};

use analysis::chances;
use data::{Reading, Scaling};
use kernels::{Backend, Device};
use probe_core::AnyProbes;
use report::{Row, SavedTask, read_table};
use train::Workspace;

use crate::Error;
use crate::applying::{SavedData, choose, refuse_to_replace};
use crate::error::Refusal;
use crate::output::{read_probe, write_whole};
use crate::plan::Scaled;
use crate::sheet::{Record, Sheet};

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
            let name = choose(column, column, wanted.as_ref(), &names).map_err(|cause| self.lacks(cause))?;
            rows.retain(|row| row.text(column) == name);
        }
        Ok(rows[0].text("id").into())
    }
}
