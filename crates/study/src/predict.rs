//! Applying a saved probe to new activations.

use std::path::PathBuf;

use analysis::chances;
use data::{InMemory, Reading, Scaling};
use kernels::{Backend, Device};
use results::tables::FitRow;
use results::{Manifest, Record, write_records};
use train::Workspace;

use crate::applying::{open_layers, refuse_to_replace};
use crate::plan::Scaled;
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
    /// The inputs that are in memory, in place of files.
    pub in_memory: InMemory,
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
        let probe = &saved.probe;
        let classes = &saved.task.classes;
        let FitRow { id, task, layer, probe: name, .. } = &saved.fit;
        let activations = self.in_memory.activations(&self.activations)?;
        refuse_to_replace(&self.out, &activations, "row,predicted")?;
        let found =
            open_layers(&Manifest::read(&self.folder)?, &activations, &self.reading, std::slice::from_ref(layer))?;
        let entry = &found.layers[0];
        let (width, expected) = (entry.shape[1], probe.layers[0].weight.shape()[1]);
        if width != expected {
            let there = self.activations.display();
            let cause = format!("layer {layer:?} was {expected} wide in this run, but is {width} wide in {there}");
            return Err(Error::unsuitable(&self.folder, cause));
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
            let mut record = Record::default();
            record.text("row", Some(row));
            let (scores, prefix) = if classes.is_empty() {
                (outputs.iter().map(|&output| output.into()).collect(), "predicted/")
            } else {
                let (best, chances) = chances(outputs);
                record.text("predicted", outputs.iter().all(|output| output.is_finite()).then(|| &classes[best]));
                (chances, "p/")
            };
            for (name, score) in saved.outputs().iter().zip(scores) {
                record.number(format!("{prefix}{name}"), Some(score));
            }
            record
        };
        write_records(&self.out, outputs.chunks(probe.outputs()).enumerate().map(record))?;
        let line = format!(
            "Wrote {} rows of task {task:?} to {}, from probe {name:?} ({id}) on {layer:?}",
            rows.len(),
            self.out.display()
        );
        Ok((line, found.notices.clone()))
    }
}
