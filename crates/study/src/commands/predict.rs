//! Applying a saved probe to new activations.

use std::path::{Path, PathBuf};

use analysis::{chances, predicted_tags, squared_length};
use data::{Combine, InMemory, LayerEntry, Pool, Reading, Sequences, list_cell};
use kernels::{Backend, Device, Kernels};
use results::{FolderProblem, ProbeDescription, Record};
use train::{TokenProbe, Tokens, Workspace, scan_sequences};

use crate::commands::applying::changed;
use crate::commands::score_table;
use crate::making::{Making, RunningPooling};
use crate::plan::{RawLayer, Scaled, ScaledTokens, join_sequences, read_like, read_pairs};
use crate::saved_probe::flagging;
use crate::{Error, SavedProbe, with_threads};

/// What to apply a probe to, and where.
#[derive(Debug)]
pub struct Prediction {
    /// A file with the probe's layer.
    pub activations: PathBuf,
    /// A table with a row for each of its tokens, if a column of that says which sequence each is in; or the
    /// table of pairs.
    pub labels: Option<PathBuf>,
    /// How to read it, where that differs from the study.
    pub reading: Reading,
    /// The inputs that are in memory, in place of files.
    pub in_memory: InMemory,
    /// Predictions are computed on this backend.
    pub backend: Backend,
    /// What does the arithmetic, if not the backend's default.
    pub kernels: Option<Kernels>,
    /// Whether to refuse activations that were made in another way than the probe's own.
    pub check: bool,
}

/// What a probe gives for each row.
#[derive(Debug)]
pub struct Scores {
    /// The classes, the tags, or the columns of values.
    pub names: Vec<String>,
    /// Row after row: what the probe itself gives, of which two classes have one.
    pub logits: Vec<f32>,
    /// Row after row: the probability of each class or tag, each value, or the squared length of a word's point.
    pub values: Vec<f64>,
    /// For classes, each row's likeliest one, unless its logits are not finite.
    pub predicted: Option<Vec<Option<usize>>>,
    /// What was assumed in reading the activations.
    pub notices: Vec<String>,
}

impl SavedProbe {
    /// The line that says that its scores of `what` were written to `out`.
    pub(crate) fn wrote(&self, what: &str, out: &Path) -> String {
        let ProbeDescription { id, task, layer, probe, .. } = &self.description;
        format!("Wrote {what} of task {task:?} to {}, from probe {probe:?} ({id}) on {layer:?}", out.display())
    }
}

impl Prediction {
    /// Writes the scores as a table, and returns a line that says what was applied, and any warnings.
    pub fn write(&self, saved: &SavedProbe, out: &Path) -> Result<(String, Vec<String>), Error> {
        score_table::refuse_to_replace(out, &self.in_memory.activations(&self.activations)?)?;
        if saved.description.kind.tree_measure().is_some() {
            return self.write_trees(saved, out);
        }
        let ProbeDescription { threshold, false_positive_rate, .. } = saved.description;
        let Scores { names, logits, values, predicted, notices } = self.scores(saved)?;
        let is_multilabel = saved.predictor.is_multilabel;
        let prefix = if predicted.is_some() || is_multilabel { "p/" } else { "predicted/" };
        let record = |(row, scores): (usize, &[f64])| {
            let mut record = Record::default();
            record.text("row", Some(row));
            if let Some(predicted) = &predicted {
                record.text("predicted", predicted[row].map(|class| &names[class]));
            }
            if is_multilabel {
                let logits = &logits[row * names.len()..][..names.len()];
                let is_finite = logits.iter().all(|logit| logit.is_finite());
                record.text("predicted", is_finite.then(|| list_cell(predicted_tags(logits).map(|tag| &names[tag]))));
            }
            for (name, &score) in names.iter().zip(scores) {
                record.number(format!("{prefix}{name}"), Some(score));
            }
            if let Some(threshold) = threshold {
                record.text("flagged", logits[row].is_finite().then_some(f64::from(logits[row]) > threshold));
            }
            record
        };
        score_table::write(out, values.chunks(names.len()).enumerate().map(record))?;
        let wrote = saved.wrote(&format!("{} rows", values.len() / names.len()), out);
        Ok((wrote + &flagging(threshold, false_positive_rate), notices))
    }

    /// The scores, in memory.
    pub fn scores(&self, saved: &SavedProbe) -> Result<Scores, Error> {
        with_threads(None, || self.apply(saved))
    }

    /// The probe's layer in the activations, how it was read, and what was assumed in that.
    ///
    /// Sequences and tokens that have no pool of their own get this `pool`.
    pub(crate) fn open(
        &self,
        saved: &SavedProbe,
        pool: Option<Pool>,
    ) -> Result<(LayerEntry, Reading, Vec<String>), Error> {
        let (description, layer) = (&saved.description, &saved.description.layer);
        let activations = self.in_memory.activations(&self.activations)?;
        let mut reading = changed(&description.reading, &self.reading)?;
        if reading.pool.map_or(reading.has_sequences(), |named| named == Pool::None) {
            reading.pool = pool.or(reading.pool);
        }
        let extraction = activations.extraction();
        let making = Making { extraction: extraction.as_ref(), reading: &reading };
        let cautions = if self.check { saved.check_making(making, &self.activations)? } else { Vec::new() };
        let mut found = read_like(&activations, &reading, std::slice::from_ref(layer), description.is_only_layer)?;
        let expected = saved.predictor.width() / Combine::widening(&reading.combine).max(1);
        found.layers[0].assume_width(expected);
        let [rows, width] = found.layers[0].shape;
        if width != expected {
            let there = self.activations.display();
            let cause = format!("layer {layer:?} was {expected} wide in this run, but is {width} wide in {there}");
            return Err(Error::unsuitable(&saved.origin, cause));
        }
        match (reading.sequence_column(), &self.labels) {
            (_, labels) if let Some(columns) = &reading.pairs => {
                let lacks = || FolderProblem::NeedsPairs(columns.clone()).at(&self.activations);
                let mut table = self.in_memory.table(labels.as_ref().ok_or_else(lacks)?, None)?;
                read_pairs(&mut table, &reading, &mut found, |_| Ok(()))?;
                found.notices.extend(table.notices);
            }
            (Some(column), Some(labels)) => {
                let mut table = self.in_memory.table(labels, Some(column))?;
                table.align(rows, &self.activations)?;
                join_sequences(&mut table, &reading, &mut found)?;
                table.require_whole_runs(column)?;
                found.notices.extend(table.notices);
            }
            (Some(column), None) => {
                return Err(FolderProblem::NeedsSequences(column.into()).at(&self.activations).into());
            }
            (None, Some(labels)) => return Err(FolderProblem::NeedsNoLabels.at(labels).into()),
            (None, None) => {}
        }
        Ok((found.layers.remove(0), reading, [cautions, found.notices].concat()))
    }

    /// The tokens of `entry`, checked.
    pub(crate) fn sequences(&self, saved: &SavedProbe, entry: &LayerEntry) -> Result<Sequences, Error> {
        let lacks = || FolderProblem::NoSequences(saved.description.probe.clone()).at(&self.activations);
        let sequences = entry.sequences().ok_or_else(lacks)?;
        sequences.verify(&Vec::from_iter(0..entry.shape[0]))?;
        Ok(sequences)
    }

    /// What `scan` makes of the scores of each sequence's tokens.
    pub(crate) fn scan(
        &self,
        saved: &SavedProbe,
        probe: &TokenProbe,
        sequences: &Sequences,
        scan: fn(&TokenProbe, &[f32]) -> Vec<f32>,
    ) -> Result<Vec<f32>, Error> {
        let rows = Vec::from_iter(0..sequences.offsets.len() - 1);
        let device = Device::open(self.backend, None)?.with_kernels(self.kernels)?;
        let ScaledTokens { mut scaled, spans } = ScaledTokens::open(sequences, &rows)?;
        scaled.scaling = saved.predictor.centring();
        let tokens = Tokens { source: &scaled, spans: Some(&spans) };
        let found = scan_sequences(Workspace::ample(&device), tokens, &rows, std::slice::from_ref(probe), scan);
        Ok(found.map_err(Error::in_layer(&sequences.tokens.name))?.concat())
    }

    fn pooled_logits(&self, saved: &SavedProbe, entry: &LayerEntry) -> Result<Vec<f32>, Error> {
        let rows = Vec::from_iter(0..entry.shape[0]);
        let device = Device::open(self.backend, None)?.with_kernels(self.kernels)?;
        let source = Scaled { layer: RawLayer(entry.open(&rows)?.settled()?), scaling: saved.predictor.centring() };
        source.layer.0.verify()?;
        let probes = [&saved.predictor.centred];
        let outputs = train::predict(Workspace::ample(&device), &source, &rows, &probes, |_, outputs| outputs);
        Ok(outputs.map_err(Error::in_layer(&entry.name))?.concat())
    }

    fn apply(&self, saved: &SavedProbe) -> Result<Scores, Error> {
        let probe = &saved.predictor.centred;
        let description = &saved.description;
        // Only a probe of whole texts says how a whole sequence is pooled.
        let pool = match saved.making().running_pool(&description.layer) {
            RunningPooling::By(pool) if saved.making().recorded("unit") == Some("text") => Some(pool),
            _ => None,
        };
        let (entry, _, notices) = self.open(saved, pool)?;
        let logits = match TokenProbe::of(probe) {
            Some(probe) => self.scan(saved, &probe, &self.sequences(saved, &entry)?, TokenProbe::outputs),
            None => self.pooled_logits(saved, &entry),
        };
        entry.check_unchanged()?;
        let (logits, names) = (logits?, description.outputs().to_vec());
        if description.kind.tree_measure().is_some() {
            let values = logits.chunks(probe.outputs()).map(|point| squared_length(point).into()).collect();
            return Ok(Scores { names, logits, values, predicted: None, notices });
        }
        if description.classes.is_empty() {
            let values = saved.scores_of(&logits);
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
