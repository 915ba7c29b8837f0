//! The sentences of a study of trees, and what its tasks have beside their heads.

use analysis::Trees;
use data::{Fault, InputError, Label, Table};
use serde::{Deserialize, Serialize};
use train::algebra::thinned;

use super::Fold;
use crate::settings::{Conditions, SplitSource};
use crate::{Error, Study};

/// The report draws so many test sentences.
const SHOWN_SENTENCES: usize = 4;
/// They have so many words, if any sentence does. A longer one does not fit across a page.
const SHOWN_LENGTHS: std::ops::RangeInclusive<usize> = 6..=14;

/// What only a task of trees has.
#[derive(Deserialize, Serialize)]
pub(crate) struct TreeTask {
    pub ignore: Conditions,
    /// There are some if `data.text` names the column of the words. They are chosen before any fit.
    pub shown: Vec<ShownSentence>,
}

/// A test sentence of the first fold.
#[derive(Deserialize, Serialize)]
pub(crate) struct ShownSentence {
    pub first_row: usize,
    pub words: Vec<String>,
}

/// Refuses groups or a split that cut a sentence.
pub(super) fn require_whole_sentences(study: &Study, table: &Table) -> Result<(), InputError> {
    let data = &study.settings.data;
    let split = if let SplitSource::Column(column) = &data.split { Some(column) } else { None };
    let mut columns = split.into_iter().chain(&data.group).filter(|_| study.settings.has_trees());
    columns.try_for_each(|column| table.column(column)?.require_one_value_a_sentence())
}

impl TreeTask {
    /// `ignore` may list only values that the study's own `table` has.
    pub(super) fn new(
        study: &Study,
        ignore: &Conditions,
        table: &Table,
        fold: &Fold,
        labels: &[Label],
    ) -> Result<Self, Error> {
        for (column, cells) in ignore {
            table.rows_with(column, &cells.0).map_err(|error| match &*error.fault {
                Fault::UnknownValue { value, hint, .. } => study.error(
                    "task.ignore",
                    format!("no word that the study keeps has {value:?} in column {column:?}; {hint}"),
                ),
                _ => error.into(),
            })?;
        }
        let mut task = Self { ignore: ignore.clone(), shown: Vec::new() };
        let Some(column) = &study.settings.data.text else { return Ok(task) };
        let words: Vec<&str> = table.column(column)?.cells().collect();
        let mut sentences = task.trees(table)?.sentences(&fold.test, labels);
        if sentences.iter().any(|sentence| SHOWN_LENGTHS.contains(&sentence.len())) {
            sentences.retain(|sentence| SHOWN_LENGTHS.contains(&sentence.len()));
        }
        for index in thinned(&Vec::from_iter(0..sentences.len()), SHOWN_SENTENCES) {
            let rows = sentences[index].clone();
            task.shown.push(ShownSentence {
                first_row: rows.start,
                words: words[rows].iter().map(|&word| word.into()).collect(),
            });
        }
        Ok(task)
    }

    /// The sentences of `table`, which is the study's or a transfer set's, with the words that are ignored there.
    pub(super) fn trees(&self, table: &Table) -> Result<Trees, InputError> {
        let mut is_ignored = vec![false; table.row_count()];
        for (column, cells) in &self.ignore {
            for value in cells.0.chunks(1) {
                match table.rows_with(column, value) {
                    Err(error) if matches!(*error.fault, Fault::UnknownValue { .. }) => {}
                    found => {
                        is_ignored.iter_mut().zip(found?).for_each(|(is_ignored, has_value)| *is_ignored |= has_value)
                    }
                }
            }
        }
        Ok(Trees::new(&table.sentences(), is_ignored))
    }
}
