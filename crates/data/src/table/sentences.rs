//! Tables whose rows are words, of which each run is a sentence with a tree.

use std::ops::Range;

use super::storage::Sentences;
use super::{Column, Table};
use crate::spelling::{canonical, is_same_value};
use crate::{Fault, InputError, Label};

/// The work on a sentence grows with the square of its length, and a longer one comes of a wrong column.
const MOST_WORDS: usize = 2000;

impl Table {
    /// Takes each run of one value among `cells`, which are of `column`, for a sentence.
    ///
    /// Call it after [`Self::align`], and before any row is left out. A sentence is then kept or left out whole.
    pub fn mark_sentences(&mut self, column: &str, cells: &[String]) -> Result<(), InputError> {
        let mut sentences = Sentences { column: column.into(), numbers: Vec::new(), names: Vec::new() };
        for run in cells.chunk_by(|a, b| a == b || is_same_value(a, b)) {
            let first = sentences.numbers.len();
            let name = canonical(&run[0]);
            if name.is_empty() {
                return Err(self.refuse(first, format!("column {column:?} is empty, but every word needs a sentence")));
            }
            if run.len() > MOST_WORDS {
                let words = run.len();
                let cause =
                    format!("{name:?} of column {column:?} has {words} words, and a sentence may have {MOST_WORDS}");
                return Err(self.refuse(first, cause));
            }
            sentences.numbers.resize(first + run.len(), sentences.names.len());
            sentences.names.push(name);
        }
        self.sentences = Some(sentences);
        Ok(())
    }

    /// The column of its sentences and the number of each row's, if they are marked.
    pub fn sentence_numbers(&self) -> Option<(&str, Vec<usize>)> {
        let Sentences { column, numbers, .. } = self.sentences.as_ref()?;
        Some((column, self.input_rows.iter().map(|&row| numbers[row]).collect()))
    }

    /// The rows of each marked sentence.
    pub fn sentences(&self) -> Vec<Range<usize>> {
        let (_, numbers) = self.sentence_numbers().unwrap_or_default();
        let runs = numbers.chunk_by(|a, b| a == b);
        runs.scan(0, |next, run| Some(std::mem::replace(next, *next + run.len())..*next)).collect()
    }

    /// What the sentence of `row` is called.
    pub fn sentence_name(&self, row: usize) -> &str {
        self.sentences.as_ref().map_or("", |marked| &marked.names[marked.numbers[self.input_rows[row]]])
    }

    /// `is_kept` without the rest of each sentence that it cuts, whose heads would point to the wrong words.
    pub(super) fn in_whole_sentences(&mut self, is_kept: &[bool]) -> Vec<bool> {
        let mut is_kept = is_kept.to_vec();
        let mut cut = 0;
        for sentence in self.sentences() {
            let flags = &mut is_kept[sentence];
            if flags.contains(&true) && flags.contains(&false) {
                flags.fill(false);
                cut += 1;
            }
        }
        if cut > 0 {
            self.notices.push(format!(
                "{}: sentences that would lose some of their words were left out whole: {cut}. A task's `ignore` \
                 leaves words out of the scores only",
                self.path.display()
            ));
        }
        is_kept
    }

    fn refuse(&self, row: usize, cause: String) -> InputError {
        self.error(Fault::InSentence { line: self.rows[row].line, cause })
    }
}

/// A column of heads.
pub struct Heads {
    /// Each word's head: its place in the sentence from 1, or 0 for the root. A sentence that is left out has none.
    pub labels: Vec<Label>,
    /// What was left out.
    pub notices: Vec<String>,
}

impl Column<'_> {
    /// Fails if it changes within a sentence, which could then lie on two sides of a split.
    pub fn require_one_value_a_sentence(self) -> Result<(), InputError> {
        let cells: Vec<&str> = self.cells().collect();
        for sentence in self.table.sentences() {
            let first = cells[sentence.start];
            if let Some(row) =
                sentence.into_iter().find(|&row| cells[row] != first && !is_same_value(cells[row], first))
            {
                let cause = format!(
                    "column {:?} changes within sentence {:?}, from {first:?} to {:?}; a sentence has one group, and \
                     lies on one side of the split",
                    self.name(),
                    self.table.sentence_name(row),
                    cells[row]
                );
                return Err(self.table.refuse(row, cause));
            }
        }
        Ok(())
    }

    /// Reads it as heads, and fails unless those of each marked sentence make a tree.
    pub fn heads(self, missing: &[String]) -> Result<Heads, InputError> {
        let numbers = self.numbers(missing)?;
        let mut labels = vec![None; numbers.len()];
        let mut lone_words = 0;
        let mut incomplete = 0;
        for sentence in self.table.sentences() {
            let Some(heads) = numbers[sentence.clone()].iter().copied().collect::<Option<Vec<f64>>>() else {
                incomplete += 1;
                continue;
            };
            if let Some((word, flaw)) = flaw(&heads) {
                let name = self.table.sentence_name(sentence.start);
                let cause = format!("column {:?} makes no tree of sentence {name:?}: {flaw}", self.name());
                return Err(self.table.refuse(sentence.start + word, cause));
            }
            if heads.len() == 1 {
                lone_words += 1;
            } else {
                labels[sentence].iter_mut().zip(heads).for_each(|(label, head)| *label = Some(head as u32));
            }
        }
        let notice = |(count, which): (usize, &str)| {
            let place = format!("{}, column {:?}", self.table.path.display(), self.name());
            (count > 0).then(|| format!("{place}: sentences {which} were left out: {count}"))
        };
        let counts = [(lone_words, "of one word"), (incomplete, "with a missing head")];
        Ok(Heads { labels, notices: counts.into_iter().filter_map(notice).collect() })
    }
}

/// The index of a word that keeps `heads` from being a tree, and how it does.
fn flaw(heads: &[f64]) -> Option<(usize, String)> {
    let words = heads.len();
    if let Some(word) = heads.iter().position(|&head| head.fract() != 0.0 || head < 0.0 || head > words as f64) {
        let allowed = format!("a head is a place in the sentence, from 1 to {words}, or 0 for the root");
        return Some((word, format!("word {} has the head {}, but {allowed}", word + 1, heads[word])));
    }
    let roots = Vec::from_iter((0..words).filter(|&word| heads[word] == 0.0));
    if let [first, second, ..] = roots[..] {
        return Some((second, format!("it has several roots, words {} and {}", first + 1, second + 1)));
    }
    // A way up that is as long as the sentence has entered a circle.
    let way_up = |word: usize| std::iter::successors(Some(word), |&word| (heads[word] as usize).checked_sub(1));
    let word = (0..words).find_map(|word| way_up(word).nth(words))?;
    Some((word, format!("the heads go in a circle, from word {} back to it", word + 1)))
}
