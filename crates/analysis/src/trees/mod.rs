//! Syntax trees as labels, and how well a probe's projections of words give them (Hewitt and Manning 2019).
//!
//! A word's label is its head: the head's place in the sentence from 1, or 0 for the root. A sentence is judged as soon
//! as its words are projected, and only a [`WordScore`] for each word is kept.

mod bands;
mod judge;
mod scores;
mod spanning;

use std::ops::Range;

use rand::Rng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

pub use bands::{Band, Breakdown};
pub use judge::WordScore;
pub(crate) use scores::WordScores;
pub use spanning::{PairTable, squared_length};

/// Where the sentences lie among the rows, and which words the scores leave out.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Trees {
    /// This lists 0, and then where each sentence ends.
    offsets: Vec<usize>,
    is_ignored: Vec<bool>,
}

/// The tree of one sentence.
pub struct Tree<'a> {
    /// The index of each word's head. The root has none.
    heads: Vec<Option<usize>>,
    is_ignored: &'a [bool],
}

impl Trees {
    /// The `sentences` follow one another from row 0, and each row has a flag.
    pub fn new(sentences: &[Range<usize>], is_ignored: Vec<bool>) -> Self {
        Self { offsets: [0].into_iter().chain(sentences.iter().map(|sentence| sentence.end)).collect(), is_ignored }
    }

    /// The rows of each sentence that begins at one of `rows` and has `labels`.
    pub fn sentences(&self, rows: &[usize], labels: &[Option<u32>]) -> Vec<Range<usize>> {
        let begun = |&row: &usize| Some(row..self.offsets[self.offsets.binary_search(&row).ok()? + 1]);
        rows.iter().filter(|&&row| labels[row].is_some()).filter_map(begun).collect()
    }

    /// The words of the longest sentence.
    pub fn longest(&self) -> usize {
        self.offsets.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0)
    }

    /// The tree that `labels` give one of [`Self::sentences`].
    pub fn tree(&self, sentence: Range<usize>, labels: &[Option<u32>]) -> Tree<'_> {
        let heads = labels[sentence.clone()].iter().map(|&label| (label? as usize).checked_sub(1));
        Tree { heads: heads.collect(), is_ignored: &self.is_ignored[sentence] }
    }

    /// The same trees, each with its words at random nodes. Ignored words move only among themselves, so the part of a
    /// tree that is scored keeps its shape.
    pub fn shuffled(&self, labels: &[Option<u32>], random: &mut impl Rng) -> Vec<Option<u32>> {
        let mut shuffled = labels.to_vec();
        for sentence in self.sentences(&self.offsets[..self.offsets.len() - 1], labels) {
            let tree = self.tree(sentence.clone(), labels);
            let mut word_at = vec![0; sentence.len()];
            for is_ignored in [false, true] {
                let nodes = tree.words(is_ignored);
                let mut words = nodes.clone();
                words.shuffle(random);
                nodes.into_iter().zip(words).for_each(|(node, word)| word_at[node] = word);
            }
            for (&word, head) in word_at.iter().zip(&tree.heads) {
                shuffled[sentence.start + word] = Some(head.map_or(0, |head| word_at[head] as u32 + 1));
            }
        }
        shuffled
    }
}

impl Tree<'_> {
    /// The edges between each word and the root.
    pub fn depths(&self) -> Vec<f32> {
        let depth = |&head: &Option<usize>| std::iter::successors(head, |&word| self.heads[word]).count() as f32;
        self.heads.iter().map(depth).collect()
    }

    /// The edges between each two words.
    pub fn distances(&self) -> PairTable {
        let depths = self.depths();
        let mut order = Vec::from_iter(0..depths.len());
        order.sort_unstable_by(|&a, &b| depths[a].total_cmp(&depths[b]));
        let mut distances = PairTable::zeros(depths.len());
        // The way from a word to any that lies no deeper leads through its head.
        for (count, &word) in order.iter().enumerate() {
            let Some(head) = self.heads[word] else { continue };
            for &other in &order[..count] {
                distances.set(word, other, distances.row(head)[other] + 1.0);
            }
        }
        distances
    }

    /// The words that the scores leave out, or else the others.
    fn words(&self, is_ignored: bool) -> Vec<usize> {
        (0..self.heads.len()).filter(|&word| self.is_ignored[word] == is_ignored).collect()
    }
}
