//! Rows that are equal in every layer. A probe that has learnt one by heart gets the others right.

use std::collections::HashMap;
use std::ops::Range;

use data::{Categories, InputError, LayerEntry, RowSet, first_equal_rows, nearly_equal_rows};

use super::Fold;
use crate::settings::Settings;

/// Equal rows that are over this share of all are a common value, such as a first token's, and no copies.
const COMMON_SHARE: f64 = 0.01;
/// So few are copies however small the data.
const FEW: usize = 5;

fn is_common(equal: usize, all: usize) -> bool {
    equal > FEW && equal as f64 > COMMON_SHARE * all as f64
}

/// Which rows of one set equal which.
pub(super) struct Copies {
    /// For each row, the first that equals it.
    firsts: Vec<usize>,
}

impl Copies {
    /// Pairs are not compared here, since those that merely share a row belong together too.
    pub fn find(set: RowSet, settings: &Settings) -> Result<Self, InputError> {
        if set.layers[0].pairs().is_some() {
            return Ok(Self { firsts: (0..set.rows.len()).collect() });
        }
        Ok(Self { firsts: first_equal_rows(&[set], settings.reads_tokens())? })
    }

    /// Makes one group of those `groups` that are copies of each other, row for row.
    ///
    /// Texts that only begin alike stay apart, or a shared opening would chain them all into one group.
    pub fn merge(&self, groups: Categories) -> Categories {
        if self.firsts.iter().enumerate().all(|(row, &first)| row == first) {
            return groups;
        }
        let content = |rows: Vec<usize>| rows.into_iter().map(|row| self.firsts[row]).collect::<Vec<_>>();
        let contents = Categories::of(groups.members().into_iter().map(content));
        let counts = occurrences(&contents.codes);
        Categories::of(groups.codes.iter().map(|&group| {
            let content = contents.codes[group];
            (content, is_common(counts[content], groups.count).then_some(group))
        }))
    }

    /// The copies among `sentences` that follow one another from row 0. Those that only begin alike have other trees,
    /// and one word has none.
    pub fn of_whole(&self, sentences: &[Range<usize>]) -> Self {
        let mut starts = HashMap::new();
        let mut firsts = Vec::new();
        for sentence in sentences {
            let start = match &self.firsts[sentence.clone()] {
                [_] => sentence.start,
                words => *starts.entry(words).or_insert(sentence.start),
            };
            firsts.extend(start..start + sentence.len());
        }
        Self { firsts }
    }

    /// How many test rows of all `folds` equal a row that their fold's tested probes are fitted on.
    pub fn among_test_rows(&self, folds: &[Fold], has_final_fit: bool) -> usize {
        let in_fold = |fold: &Fold| {
            let mut is_trained = vec![false; self.firsts.len()];
            fold.fitted_rows(has_final_fit).into_iter().for_each(|row| is_trained[self.firsts[row]] = true);
            fold.test.iter().filter(|&&row| is_trained[self.firsts[row]]).count()
        };
        folds.iter().map(in_fold).sum()
    }
}

/// Whether each row of the `other` set is a copy of one of the rows that were `seen`.
///
/// The rows of one of its `texts` are copies only together. A monitor meets the openings that texts share, and they may
/// be what it flags most. If the set `is_extracted`, its batches may have rounded a copy otherwise.
///
/// A pair counts if either of its rows does.
pub(super) fn are_copies(
    seen: RowSet,
    other: RowSet,
    texts: &Categories,
    is_extracted: bool,
    settings: &Settings,
) -> Result<Vec<bool>, InputError> {
    if let Some((seen_pairs, pairs)) = seen.layers[0].pairs().zip(other.layers[0].pairs()) {
        let seen_members = seen_pairs.members(seen.rows.iter().copied());
        let members = pairs.members(other.rows.iter().copied());
        let seen_rows = row_set(seen.layers.iter().map(|layer| layer.unpaired()), &seen_members);
        let rows = row_set(other.layers.iter().map(|layer| layer.unpaired()), &members);
        let copied = are_copies(seen_rows, rows, &Categories::singletons(members.len()), is_extracted, settings)?;
        let is_copy = |row: usize| copied[members.partition_point(|&member| member < row)];
        return Ok(other.rows.iter().map(|&pair| pairs.of(pair).into_iter().any(is_copy)).collect());
    }
    let seen_count = seen.rows.len();
    let near_twins = if is_extracted { nearly_equal_rows(&seen, &other)? } else { Vec::new() };
    let mut firsts = first_equal_rows(&[seen, other], settings.reads_tokens())?;
    let (of_seen, of_other) = firsts.split_at_mut(seen_count);
    for (first, twin) in of_other.iter_mut().zip(near_twins).filter(|(first, _)| **first >= seen_count) {
        *first = twin.map_or(*first, |twin| of_seen[twin]);
    }
    let counts = occurrences(of_seen);
    let is_copy = |rows: Vec<usize>| {
        let is_seen = rows.iter().all(|&row| of_other[row] < seen_count);
        is_seen && rows.iter().any(|&row| !is_common(counts[of_other[row]], seen_count))
    };
    let copied: Vec<bool> = texts.members().into_iter().map(is_copy).collect();
    Ok(texts.codes.iter().map(|&text| copied[text]).collect())
}

pub(super) fn row_set<'a>(layers: impl IntoIterator<Item = &'a LayerEntry>, rows: &'a [usize]) -> RowSet<'a> {
    RowSet { layers: layers.into_iter().collect(), rows }
}

/// How often each code occurs. None is as large as their number.
fn occurrences(codes: &[usize]) -> Vec<usize> {
    let mut counts = vec![0; codes.len()];
    codes.iter().for_each(|&code| counts[code] += 1);
    counts
}
