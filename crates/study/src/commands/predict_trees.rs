//! Giving new sentences their trees.

use std::path::Path;

use analysis::PairTable;
use data::{Reading, Table};
use probe_core::TreeMeasure;
use results::Record;

use super::predict::{Prediction, Scores};
use super::score_table;
use crate::{Error, SavedProbe};

/// What a probe of trees gives for some sentences.
#[derive(Debug)]
pub struct PredictedTrees {
    /// The name of each sentence.
    pub sentences: Vec<String>,
    /// How many words each has.
    pub lengths: Vec<usize>,
    /// A structural probe gives each word's head: its place in the sentence from 1, or 0 for the most central word.
    pub heads: Option<Vec<usize>>,
    /// A depth probe gives each word's depth.
    pub depths: Option<Vec<f64>>,
    /// What was assumed in reading the inputs.
    pub notices: Vec<String>,
}

impl Prediction {
    /// The trees, in memory. Here `reading.sequence` names the column of the sentences, if not the study's.
    pub fn trees(&self, saved: &SavedProbe) -> Result<PredictedTrees, Error> {
        let no_trees = || Error::unsuitable(&saved.origin, "is not a probe of trees");
        let measure = saved.description.kind.tree_measure().ok_or_else(no_trees)?;
        if self.reading.offsets.is_some() || self.reading.pool.is_some_and(|pool| pool != data::Pool::None) {
            let cause = "a probe of trees reads single words, so it takes no offsets or pool";
            return Err(Error::unsuitable(&self.activations, cause));
        }
        let of_words = Self {
            activations: self.activations.clone(),
            labels: None,
            reading: Reading { sequence: None, ..self.reading.clone() },
            in_memory: self.in_memory.clone(),
            ..*self
        };
        let Scores { logits: points, values: depths, notices, .. } = of_words.scores(saved)?;
        let table = self.sentences(saved, depths.len())?;
        let sentences = table.sentences();
        let rank = saved.description.logits();
        let heads_of = |sentence: &std::ops::Range<usize>| {
            let distances = PairTable::of_points(&points[sentence.start * rank..sentence.end * rank], rank);
            let heads = distances.spanning_tree(&Vec::from_iter(0..sentence.len()));
            heads.into_iter().map(|head| head.map_or(0, |head| head + 1))
        };
        Ok(PredictedTrees {
            sentences: sentences.iter().map(|sentence| table.sentence_name(sentence.start).into()).collect(),
            lengths: sentences.iter().map(ExactSizeIterator::len).collect(),
            heads: (measure == TreeMeasure::Distances).then(|| sentences.iter().flat_map(heads_of).collect()),
            depths: (measure == TreeMeasure::Depths).then_some(depths),
            notices: [notices, table.notices].concat(),
        })
    }

    /// As [`Self::write`], for a probe of trees.
    pub(super) fn write_trees(&self, saved: &SavedProbe, out: &Path) -> Result<(String, Vec<String>), Error> {
        let PredictedTrees { sentences, lengths, heads, depths, notices } = self.trees(saved)?;
        let words =
            sentences.iter().zip(lengths).flat_map(|(name, length)| (1..=length).map(move |place| (name, place)));
        let record = |(row, (sentence, place)): (usize, (&String, usize))| {
            let mut record = Record::default();
            record.text("row", Some(row));
            record.text("sentence", Some(sentence));
            record.text("place", Some(place));
            heads.iter().for_each(|heads| record.text("head", Some(heads[row])));
            depths.iter().for_each(|depths| record.number("depth", Some(depths[row])));
            record
        };
        score_table::write(out, words.enumerate().map(record))?;
        Ok((saved.wrote(&format!("{} sentences", sentences.len()), out), notices))
    }

    /// The table of so many `words`, with its sentences marked. It is the one given, or else the extraction's rows.
    fn sentences(&self, saved: &SavedProbe, words: usize) -> Result<Table, Error> {
        let fitted = saved.description.sentence.as_deref();
        let named = self.reading.sequence.as_deref();
        let unknown = || {
            let cause = "nothing says which sentence each word is in; give a table of the words as --labels and name \
                         its column of sentences with --sequence, or in Python pass sentences=";
            Error::unsuitable(&self.activations, cause)
        };
        let mut table = match &self.labels {
            Some(labels) => self.in_memory.table(labels, named.or(fitted))?,
            None => {
                self.in_memory.extracted_rows(&self.in_memory.activations(&self.activations)?)?.ok_or_else(unknown)?
            }
        };
        table.align(words, &self.activations)?;
        let column = match named {
            Some(name) => table.column(name)?,
            None => fitted.and_then(|name| table.column(name).ok()).or(table.text_numbers()).ok_or_else(unknown)?,
        };
        let name = column.name().to_owned();
        let cells: Vec<String> = column.cells().map(String::from).collect();
        table.mark_sentences(&name, &cells)?;
        Ok(table)
    }
}
