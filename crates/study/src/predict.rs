//! Applying a saved probe to new activations.

use std::path::{Path, PathBuf};

use analysis::chances;
use data::{InMemory, Reading, Scaling};
use kernels::{Backend, Device};
use results::{ProbeDescription, Record, write_records};
use train::Workspace;

use crate::applying::{changed, refuse_to_replace};
use crate::plan::{Scaled, read_like};
use crate::{Error, SavedProbe, with_threads};

/// What to apply a probe to, and where.
#[derive(Debug)]
pub struct Prediction {
    /// A file with the probe's layer.
    pub activations: PathBuf,
    /// How to read it, where that differs from the study.
    pub reading: Reading,
    /// The inputs that are in memory, in place of files.
    pub in_memory: InMemory,
    /// Where to compute.
    pub backend: Backend,
}

/// What a probe gives for each row.
#[derive(Debug)]
pub struct Scores {
    /// The classes, or the columns of values.
    pub names: Vec<String>,
    /// Row after row: what the probe itself gives, of which two classes have one.
    pub logits: Vec<f32>,
    /// Row after row: the probability of each class, or each value.
    pub values: Vec<f64>,
    /// For classes, each row's likeliest one, unless its logits are not finite.
    pub predicted: Option<Vec<Option<usize>>>,
    /// What was assumed in reading the activations.
    pub notices: Vec<String>,
}

impl Prediction {
    /// Writes the scores as a table, and returns a line that says what was applied, and any warnings.
    pub fn write(&self, saved: &SavedProbe, out: &Path) -> Result<(String, Vec<String>), Error> {
        refuse_to_replace(out, &self.in_memory.activations(&self.activations)?, "row,predicted")?;
        let Scores { names, values, predicted, notices, .. } = self.scores(saved)?;
        let prefix = if predicted.is_some() { "p/" } else { "predicted/" };
        let record = |(row, scores): (usize, &[f64])| {
            let mut record = Record::default();
            record.text("row", Some(row));
            if let Some(predicted) = &predicted {
                record.text("predicted", predicted[row].map(|class| &names[class]));
            }
            for (name, &score) in names.iter().zip(scores) {
                record.number(format!("{prefix}{name}"), Some(score));
            }
            record
        };
        write_records(out, values.chunks(names.len()).enumerate().map(record))?;
        let (ProbeDescription { id, task, layer, probe, .. }, rows) = (&saved.description, values.len() / names.len());
        Ok((
            format!(
                "Wrote {rows} rows of task {task:?} to {}, from probe {probe:?} ({id}) on {layer:?}",
                out.display()
            ),
            notices,
        ))
    }

    /// The scores, in memory.
    pub fn scores(&self, saved: &SavedProbe) -> Result<Scores, Error> {
        with_threads(None, || self.apply(saved))
    }

    fn apply(&self, saved: &SavedProbe) -> Result<Scores, Error> {
        let (probe, description, layer) = (&saved.probe, &saved.description, &saved.description.layer);
        let activations = self.in_memory.activations(&self.activations)?;
        let reading = changed(&description.reading, &self.reading)?;
        let found = read_like(&activations, &reading, std::slice::from_ref(layer), description.is_only_layer)?;
        let entry = &found.layers[0];
        let (width, expected) = (entry.shape[1], saved.width());
        if width != expected {
            let there = self.activations.display();
            let cause = format!("layer {layer:?} was {expected} wide in this run, but is {width} wide in {there}");
            return Err(Error::unsuitable(&saved.origin, cause));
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
        let logits = outputs.map_err(Error::in_layer(layer))?.concat();

        let (names, notices) = (description.outputs().to_vec(), found.notices.clone());
        if description.classes.is_empty() {
            let values = logits.iter().copied().map(f64::from).collect();
            return Ok(Scores { names, logits, values, predicted: None, notices });
        }
        let (mut values, mut predicted) = (Vec::new(), Vec::new());
        for row in logits.chunks(probe.outputs()) {
            let (best, probabilities) = chances(row);
            predicted.push(row.iter().all(|logit| logit.is_finite()).then_some(best));
            values.extend(probabilities);
        }
        Ok(Scores { names, logits, values, predicted: Some(predicted), notices })
    }
}
