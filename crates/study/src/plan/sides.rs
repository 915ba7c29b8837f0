//! The sets of rows within which permutations move labels.
//!
//! A split is stratified by the real labels, so a permutation is like them only if it keeps each side's classes. It
//! serves every repeat, as they do. So a p-value is exact on just those repeats whose sides it keeps.

use data::{Categories, Part, Shuffler};

use super::Fold;

/// Each further repeat cuts the sides finer. Permutations must still change this share of what they would without.
const KEPT_CHANGES: f64 = 0.95;

/// Each row's side in one repeat: its part of the split, or the one of the `folds` that tests it.
pub(super) fn of(folds: &[Fold]) -> Categories {
    let tested_by = |row: usize| folds.iter().position(|fold| fold.split.parts[row] == Part::Test);
    match folds {
        [lone] => Categories::of(&lone.split.parts),
        _ => Categories::of((0..folds[0].split.parts.len()).map(tested_by)),
    }
}

/// The shuffler that keeps the sides of the most `repeats` and still mixes well, and how many that is.
///
/// `first` keeps those of the first repeat, and `within` makes one that keeps other sides.
pub(super) fn keep_further<'a>(
    first: Shuffler<'a>,
    repeats: &[&[Fold]],
    within: impl Fn(&Categories) -> Option<Shuffler<'a>>,
) -> (Shuffler<'a>, usize) {
    let enough = KEPT_CHANGES * first.expected_changes();
    let mut shuffler = first;
    let mut cells = of(repeats[0]);
    for (kept, folds) in repeats.iter().enumerate().skip(1) {
        cells = Categories::of(cells.codes.into_iter().zip(of(folds).codes));
        match within(&cells).filter(|finer| finer.expected_changes() >= enough) {
            Some(finer) => shuffler = finer,
            None => return (shuffler, kept),
        }
    }
    (shuffler, repeats.len())
}
