//! Applying a saved probe to new activations.

use std::path::PathBuf;

use analysis::chances;
use data::{Lent, Reading, Scaling};
use kernels::{Backend, Device};
use report::SavedTask;
use train::Workspace;

use crate::applying::{SavedData, refuse_to_replace};
use crate::error::Refusal;
use crate::output::write_table;
use crate::plan::Scaled;
use crate::sheet::Record;
use crate::{Choice, Error, SavedProbe, with_threads};

/// Which probe of a results folder to apply, and to what.
#[derive(Debug)]
pub struct Prediction {
    /// The results folder.
    pub folder: PathBuf,
    /// A file with the probe's layer.
    pub activations: PathBuf,
    /// How to read it, where that differs from the study.
    pub reading: Reading,
    /// Opens it.
    pub lent: Lent,
    /// The table to write.
    pub out: PathBuf,
    /// The probe.
    pub choice: Choice,
    /// Where to compute.
    pub backend: Backend,
}

impl Prediction {
    /// Writes the table, and returns a line that says what was applied, and any warnings.
    pub fn run(&self) -> Result<(String, Vec<String>), Error> {
        with_threads(None, || self.apply())
    }

    fn apply(&self) -> Result<(String, Vec<String>), Error> {
        let saved = SavedProbe::open(&self.folder, &self.choice)?;
        let (SavedProbe { fit, probe, task: SavedTask { classes, .. } }, names) = (&saved, saved.outputs());
        let [id, task, layer, name] = ["id", "task", "layer", "probe"].map(|column| fit.text(column));
        let activations = self.lent.activations(&self.activations)?;
        refuse_to_replace(&self.out, &activations, "row,predicted")?;
        let found = SavedData::read(&self.folder)?.0.open(&activations, &self.reading, &[layer.to_owned()])?;
        let entry = &found.layers[0];
        let (width, expected) = (entry.shape[1], probe.layers[0].weight.shape()[1]);
        if width != expected {
            let there = self.activations.display();
            let cause = format!("layer {layer:?} was {expected} wide in this run, but is {width} wide in {there}");
            return Err(Refusal::Lacks(cause).of(&self.folder));
        }
        let rows: Vec<usize> = (0..entry.shape[0]).collect();
        let source = Scaled { layer: entry.open(&rows)?.settled()?, scaling: Scaling::none(width) };
        source.layer.verify()?;
        let outputs = train::predict(
            Workspace::ample(&Device::open(self.backend, None)?),
            &source,
            &rows,
            &[probe],
            |_, outputs| outputs,
        );
        entry.check_unchanged()?;
        let outputs = outputs.map_err(Error::in_layer(layer))?.concat();

        let record = |(row, outputs): (usize, &[f32])| {
            let (record, is_finite) =
                (Record::default().text("row", row), outputs.iter().all(|output| output.is_finite()));
            let (record, scores, prefix) = if classes.is_empty() {
                (record, outputs.iter().map(|&output| output.into()).collect(), "predicted/")
            } else {
                let (best, chances) = chances(outputs);
                (record.optional("predicted", is_finite.then(|| &classes[best])), chances, "p/")
            };
            names
                .iter()
                .zip(scores)
                .fold(record, |record, (name, score)| record.number(format!("{prefix}{name}"), Some(score)))
        };
        write_table(&self.out, outputs.chunks(probe.outputs()).enumerate().map(record))?;
        let line = format!(
            "Wrote {} rows of task {task:?} to {}, from probe {name:?} ({id}) on {layer:?}",
            rows.len(),
            self.out.display()
        );
        Ok((line, found.notices.clone()))
    }
}
