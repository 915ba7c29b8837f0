//! Sharing rows out between training, validation and test, always in whole groups.

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::{Categories, Column, Dealer, Fault, InputError, stream};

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
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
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
            for (row, (name, &group)) in names.cells_to_compare().zip(&groups.codes).enumerate() {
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
    pub fn draw(dealer: &Dealer, shares: Shares, seed: u64) -> Result<Self, Fault> {
        let mut split = Self::all_training(dealer);
        split.deal_training_groups(dealer, shares, &mut stream(seed, "split", "", 0))?;
        Ok(split)
    }

    /// Deals the groups into `count` folds. Each split tests on one fold, and validates on `val` of the other rows,
    /// which `inner` deals.
    pub fn folds(dealer: &Dealer, inner: &Dealer, count: usize, val: f64, seed: u64) -> Result<Vec<Self>, Fault> {
        // Beside the fold under test there must be a group to train on and one to validate on.
        let needed = count.max(4);
        if dealer.members.len() < needed {
            return Err(Fault::TooFewGroups { found: dealer.members.len(), needed });
        }
        let hands = dealer.folds(count, &mut stream(seed, "folds", "", 0))?;
        let split = |(fold, hand): (u64, Vec<usize>)| {
            let mut split = Self::all_training(dealer);
            split.assign(dealer, &hand, Part::Test);
            let shares = Shares { train: 1.0 - val, val, test: 0.0 };
            split.deal_training_groups(inner, shares, &mut stream(seed, "inner split", "", fold)).map(|()| split)
        };
        (0..).zip(hands).map(split).collect()
    }

    /// Moves whole training groups to the other sides, until the former training rows stand in `shares`.
    pub fn deal_training_groups(
        &mut self,
        dealer: &Dealer,
        shares: Shares,
        random: &mut impl Rng,
    ) -> Result<(), Fault> {
        let deck: Vec<usize> =
            (0..dealer.members.len()).filter(|&group| self.parts[dealer.members[group][0]] == Part::Train).collect();
        let hands = dealer.sides(&deck, [shares.train, shares.val, shares.test], random)?;
        for (part, hand) in Part::ALL.into_iter().zip(hands) {
            self.assign(dealer, &hand, part);
        }
        Ok(())
    }

    fn all_training(dealer: &Dealer) -> Self {
        Self { parts: vec![Part::Train; dealer.members.iter().map(Vec::len).sum()] }
    }

    fn assign(&mut self, dealer: &Dealer, groups: &[usize], part: Part) {
        for &row in groups.iter().flat_map(|&group| &dealer.members[group]) {
            self.parts[row] = part;
        }
    }

    /// The rows on one side, in order.
    pub fn rows(&self, part: Part) -> Vec<usize> {
        (0..self.parts.len()).filter(|&row| self.parts[row] == part).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drawn_split_keeps_groups_whole_and_meets_its_shares() {
        let groups = Categories::of((0..3000usize).map(|row| (row * row / 9000, row % 2)));
        let split = Split::draw(&Dealer::new(&groups, None, &[]), Shares::default(), 0).unwrap();
        assert!(groups.members().iter().all(|rows| rows.iter().all(|&row| split.parts[row] == split.parts[rows[0]])));
        for (part, rows) in Part::ALL.into_iter().zip([2100, 450, 450]) {
            assert!(split.rows(part).len().abs_diff(rows) < 50, "{part:?}");
        }
        assert_ne!(split.parts, Split::draw(&Dealer::new(&groups, None, &[]), Shares::default(), 1).unwrap().parts);
    }

    #[test]
    fn a_rare_stratum_reaches_every_side() {
        let strata = Categories::of((0..1000).map(|row| row % 100 == 0));
        for seed in 0..20 {
            let split =
                Split::draw(&Dealer::new(&Categories::singletons(1000), Some(&strata), &[]), Shares::default(), seed)
                    .unwrap();
            let rare = Part::ALL.map(|part| split.rows(part).iter().filter(|&row| row % 100 == 0).count());
            assert!(matches!(rare, [6..=8, 1..=2, 1..=2]), "{rare:?}");
        }
    }

    #[test]
    fn large_groups_are_tested_as_often_as_small_ones() {
        let groups = Categories::of((0..4000usize).map(|row| if row < 400 { row / 40 } else { row }));
        let tested = |seed| {
            let split = Split::draw(&Dealer::new(&groups, None, &[]), Shares::default(), seed).unwrap();
            split.rows(Part::Test).iter().filter(|&&row| row < 400).count() / 40
        };
        assert!((110..190).contains(&(0..100).map(tested).sum::<usize>()));
    }

    #[test]
    fn folds_test_each_group_once_and_keep_it_whole() {
        let groups = Categories::of((0..600).map(|row| row / 3));
        let dealer = Dealer::new(&groups, None, &[]);
        let splits = Split::folds(&dealer, &dealer, 4, 0.2, 0).unwrap();
        assert!((0..600).all(|row| splits.iter().filter(|split| split.parts[row] == Part::Test).count() == 1));
        for split in splits {
            assert_eq!(Part::ALL.map(|part| split.rows(part).len()), [360, 90, 150]);
            assert!(split.parts.chunks(3).all(|group| group == [group[0]; 3]));
        }
    }

    #[test]
    fn three_groups_fill_three_sides_and_two_are_refused() {
        let split = Split::draw(&Dealer::new(&Categories::singletons(3), None, &[]), Shares::default(), 0).unwrap();
        assert_eq!(Part::ALL.map(|part| split.rows(part).len()), [1, 1, 1]);
        let refused = Split::draw(&Dealer::new(&Categories::singletons(2), None, &[]), Shares::default(), 0);
        assert!(matches!(refused, Err(Fault::TooFewGroups { found: 2, needed: 3 })));
    }

    fn groups_in(split: &Split, groups: &Categories, part: Part) -> usize {
        Categories::of(split.rows(part).iter().map(|&row| groups.codes[row])).count
    }

    #[test]
    fn a_few_huge_groups_leave_no_side_short_of_groups() {
        let sizes = (1..=200).map(|rank| (1200.0 / f64::from(rank).powf(1.3)).max(1.0) as usize);
        let groups = Categories::of(sizes.enumerate().flat_map(|(group, size)| vec![group; size]));
        let splits: Vec<Split> = (0..40)
            .map(|seed| Split::draw(&Dealer::new(&groups, None, &[]), Shares::default(), seed).unwrap())
            .collect();
        for split in &splits {
            assert!(Part::ALL.iter().all(|&part| groups_in(split, &groups, part) >= 15));
        }
    }

    #[test]
    fn every_class_of_every_task_is_trained_on() {
        // Two tasks of 15 classes, each class in two groups, beside a class that has all the other rows.
        let groups = Categories::of((0..300).map(|row| row / 3));
        let labels =
            |first: u32| (0..300u32).map(|row| Some((row / 6).wrapping_sub(first).min(15))).collect::<Vec<_>>();
        let tasks = [labels(0), labels(20)];
        let tasks = tasks.each_ref().map(Vec::as_slice);
        let (dealer, plain) = (Dealer::new(&groups, None, &tasks), Dealer::new(&groups, None, &[]));
        let is_sound = |split: &Split| {
            tasks
                .iter()
                .all(|labels| Categories::of(split.rows(Part::Train).iter().map(|&row| labels[row])).count == 16)
        };
        for seed in 0..30 {
            let [split, first] = [&dealer, &plain].map(|dealer| Split::draw(dealer, Shares::default(), seed).unwrap());
            assert!(is_sound(&split) && groups_in(&split, &groups, Part::Test) == 15);
            assert_eq!(split.parts == first.parts, is_sound(&first));

            let folds = Split::folds(&dealer, &dealer, 3, 0.15, seed).unwrap();
            assert!(folds.iter().all(is_sound), "{seed}");
            assert!((0..300).all(|row| folds.iter().filter(|split| split.parts[row] == Part::Test).count() == 1));
        }
    }

    #[test]
    fn a_class_for_each_group_keeps_its_first_deal() {
        let groups = Categories::of((0..200).map(|row| row / 5));
        let labels: Vec<_> = groups.codes.iter().map(|&group| Some(group as u32)).collect();
        let parts = |tasks| Split::draw(&Dealer::new(&groups, None, tasks), Shares::default(), 0).unwrap().parts;
        let tasks = [&labels[..]];
        assert_eq!(parts(&tasks), parts(&[]));
    }
}
