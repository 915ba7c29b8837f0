//! Sharing rows out between training, validation and test, always in whole groups.

use std::collections::BTreeMap;

use rand::Rng;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::{Categories, Column, Fault, InputError, stream};

/// One side of a split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum Part {
    /// Rows that everything is fitted on.
    Train,
    /// Rows that everything is chosen on.
    Val,
    /// Rows that score the choice.
    Test,
}

impl Part {
    /// The three sides.
    pub const ALL: [Self; 3] = [Self::Train, Self::Val, Self::Test];

    /// The name in result files.
    pub fn name(self) -> &'static str {
        ["train", "val", "test"][self as usize]
    }

    /// The side that each cell of `column` names.
    pub fn read(column: Column) -> Result<Vec<Self>, InputError> {
        let parse = |(row, cell): (usize, &str)| {
            let fault =
                || Fault::UnknownPart { column: column.name().into(), line: column.line(row), value: cell.into() };
            Self::named(cell).ok_or_else(|| column.table.error(fault()))
        };
        column.cells().enumerate().map(parse).collect()
    }

    /// The side that `text` is a name of.
    pub fn named(text: &str) -> Option<Self> {
        match &*text.trim().to_lowercase() {
            "train" | "training" => Some(Self::Train),
            "val" | "dev" | "valid" | "validation" => Some(Self::Val),
            "test" | "testing" => Some(Self::Test),
            _ => None,
        }
    }
}

/// The share of rows that a drawn split aims to give each side.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs, reason = "the fields are the sides")]
pub struct Shares {
    pub train: f64,
    pub val: f64,
    pub test: f64,
}

impl Default for Shares {
    fn default() -> Self {
        Self { train: 0.7, val: 0.15, test: 0.15 }
    }
}

/// The side of every row.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Split {
    /// One for each row.
    pub parts: Vec<Part>,
}

impl Split {
    /// Reads a given split, which must have training rows and keep every group of `grouping` on one side.
    pub fn read(column: Column, grouping: Option<(Column, &Categories)>) -> Result<Self, InputError> {
        let parts = Part::read(column)?;
        if let Some((names, groups)) = grouping {
            let mut first_rows = vec![None; groups.count];
            for (row, (name, &group)) in names.cells().zip(&groups.codes).enumerate() {
                let first = *first_rows[group].get_or_insert(row);
                if parts[first] != parts[row] {
                    return Err(column.table.error(Fault::GroupAcrossSplit {
                        column: names.name().into(),
                        group: name.into(),
                        parts: [first, row].map(|row| parts[row].name()),
                        lines: [first, row].map(|row| column.line(row)),
                    }));
                }
            }
        }
        if !parts.contains(&Part::Train) {
            return Err(column.table.error(Fault::EmptyPart {
                column: column.name().into(),
                part: "train",
                advice: "",
            }));
        }
        Ok(Self { parts })
    }

    /// Draws a split, giving each stratum its shares as nearly as whole groups allow.
    pub fn draw(groups: &Categories, strata: Option<&Categories>, shares: Shares, seed: u64) -> Result<Self, Fault> {
        let mut split = Self { parts: vec![Part::Train; groups.codes.len()] };
        split.deal_training_groups(groups, strata, shares, &mut stream(seed, "split", "", 0))?;
        Ok(split)
    }

    /// Deals the groups into `count` folds. Each split tests on one fold, and validates on `val` of the other rows.
    pub fn folds(
        groups: &Categories,
        strata: Option<&Categories>,
        count: usize,
        val: f64,
        seed: u64,
    ) -> Result<Vec<Self>, Fault> {
        // Beside the fold under test there must be a group to train on and one to validate on.
        let needed = count.max(4);
        if groups.count < needed {
            return Err(Fault::TooFewGroups { found: groups.count, needed });
        }
        let hands =
            deal(groups.members(), strata, &vec![1.0 / count as f64; count], &mut stream(seed, "folds", "", 0))?;
        let split = |(fold, hand): (u64, Vec<usize>)| {
            let mut split = Self { parts: vec![Part::Train; groups.codes.len()] };
            hand.into_iter().for_each(|row| split.parts[row] = Part::Test);
            let shares = Shares { train: 1.0 - val, val, test: 0.0 };
            split
                .deal_training_groups(groups, strata, shares, &mut stream(seed, "inner split", "", fold))
                .map(|()| split)
        };
        (0..).zip(hands).map(split).collect()
    }

    /// Moves whole training groups to the other sides, until the former training rows stand in `shares`.
    pub fn deal_training_groups(
        &mut self,
        groups: &Categories,
        strata: Option<&Categories>,
        shares: Shares,
        random: &mut impl Rng,
    ) -> Result<(), Fault> {
        let mut deck = groups.members();
        deck.retain(|rows| self.parts[rows[0]] == Part::Train);
        for (part, hand) in
            Part::ALL.into_iter().zip(deal(deck, strata, &[shares.train, shares.val, shares.test], random)?)
        {
            hand.into_iter().for_each(|row| self.parts[row] = part);
        }
        Ok(())
    }

    /// The rows on one side, in order.
    pub fn rows(&self, part: Part) -> Vec<usize> {
        (0..self.parts.len()).filter(|&row| self.parts[row] == part).collect()
    }
}

/// The rows that each side gets of a `deck` of groups. A side with a share gets one group at least.
fn deal(
    mut deck: Vec<Vec<usize>>,
    strata: Option<&Categories>,
    shares: &[f64],
    random: &mut impl Rng,
) -> Result<Vec<Vec<usize>>, Fault> {
    let sides: Vec<usize> = (0..shares.len()).filter(|&side| shares[side] > 0.0).collect();
    if deck.len() < sides.len() {
        return Err(Fault::TooFewGroups { found: deck.len(), needed: sides.len() });
    }
    deck.shuffle(random);
    if let Some(strata) = strata {
        deck.sort_by_cached_key(|rows| commonest(rows.iter().map(|&row| strata.codes[row])));
    }

    // Each group goes to the side furthest behind its share, so every stretch of the deck is shared out evenly.
    // The group's own size has no say, or the largest groups would never be tested.
    let mean_rows = deck.iter().map(Vec::len).sum::<usize>() as f64 / deck.len() as f64;
    let (mut hands, mut owed) = (vec![Vec::new(); shares.len()], vec![0.0; shares.len()]);
    for rows in deck {
        let claim = |side: usize| owed[side] + shares[side] * mean_rows;
        let side =
            sides.iter().copied().fold(sides[0], |best, side| if claim(side) > claim(best) { side } else { best });
        sides.iter().for_each(|&side| owed[side] += shares[side] * rows.len() as f64);
        owed[side] -= rows.len() as f64;
        hands[side].push(rows);
    }
    for &side in &sides {
        if hands[side].is_empty() {
            let spare = hands.iter_mut().max_by_key(|hand| hand.len()).and_then(Vec::pop);
            hands[side].extend(spare);
        }
    }
    Ok(hands.iter().map(|hand| hand.concat()).collect())
}

fn commonest(codes: impl Iterator<Item = usize>) -> Option<usize> {
    let mut counts = BTreeMap::<usize, usize>::new();
    codes.for_each(|code| *counts.entry(code).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(code, _)| code)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drawn_split_keeps_groups_whole_and_meets_its_shares() {
        let groups = Categories::of((0..3000usize).map(|row| (row * row / 9000, row % 2)));
        let split = Split::draw(&groups, None, Shares::default(), 0).unwrap();
        assert!(groups.members().iter().all(|rows| rows.iter().all(|&row| split.parts[row] == split.parts[rows[0]])));
        for (part, rows) in Part::ALL.into_iter().zip([2100, 450, 450]) {
            assert!(split.rows(part).len().abs_diff(rows) < 50, "{part:?}");
        }
        assert_ne!(split.parts, Split::draw(&groups, None, Shares::default(), 1).unwrap().parts);
    }

    #[test]
    fn a_rare_stratum_reaches_every_side() {
        let strata = Categories::of((0..1000).map(|row| row % 100 == 0));
        for seed in 0..20 {
            let split = Split::draw(&Categories::singletons(1000), Some(&strata), Shares::default(), seed).unwrap();
            let rare = Part::ALL.map(|part| split.rows(part).iter().filter(|&row| row % 100 == 0).count());
            assert!(matches!(rare, [6..=8, 1..=2, 1..=2]), "{rare:?}");
        }
    }

    #[test]
    fn large_groups_are_tested_as_often_as_small_ones() {
        let groups = Categories::of((0..4000usize).map(|row| if row < 400 { row / 40 } else { row }));
        let tested = |seed| {
            let split = Split::draw(&groups, None, Shares::default(), seed).unwrap();
            split.rows(Part::Test).iter().filter(|&&row| row < 400).count() / 40
        };
        assert!((110..190).contains(&(0..100).map(tested).sum::<usize>()));
    }

    #[test]
    fn folds_test_each_group_once_and_keep_it_whole() {
        let groups = Categories::of((0..600).map(|row| row / 3));
        let splits = Split::folds(&groups, None, 4, 0.2, 0).unwrap();
        assert!((0..600).all(|row| splits.iter().filter(|split| split.parts[row] == Part::Test).count() == 1));
        for split in splits {
            assert_eq!(Part::ALL.map(|part| split.rows(part).len()), [360, 90, 150]);
            assert!(split.parts.chunks(3).all(|group| group == [group[0]; 3]));
        }
    }

    #[test]
    fn three_groups_fill_three_sides_and_two_are_refused() {
        let split = Split::draw(&Categories::singletons(3), None, Shares::default(), 0).unwrap();
        assert_eq!(Part::ALL.map(|part| split.rows(part).len()), [1, 1, 1]);
        let refused = Split::draw(&Categories::singletons(2), None, Shares::default(), 0);
        assert!(matches!(refused, Err(Fault::TooFewGroups { found: 2, needed: 3 })));
    }
}
