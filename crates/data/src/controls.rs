//! Labels that carry no real signal: control tasks (Hewitt and Liang 2019) and permutations.
//!
//! A row whose real label is missing stays missing in all of them.

use std::collections::BTreeMap;

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use serde::{Deserialize, Serialize};

use crate::{Categories, Label};

/// Gives each type one label, drawn from the labels of the `train` rows.
pub fn control_task(labels: &[Label], types: &Categories, train: &[usize], random: &mut impl Rng) -> Vec<Label> {
    let pool: Vec<u32> = train.iter().filter_map(|&row| labels[row]).collect();
    let of_type: Vec<Label> = (0..types.count).map(|_| pool.choose(random).copied()).collect();
    labels.iter().zip(&types.codes).map(|(label, &kind)| label.and(of_type[kind])).collect()
}

/// The share of the labelled `test` rows whose type a labelled `train` row has; 0 if there are none.
pub fn seen_share(labels: &[Label], types: &Categories, train: &[usize], test: &[usize]) -> f64 {
    let [train, test] = [train, test].map(|rows| labelled(labels, rows.to_vec()));
    let mut is_seen = vec![false; types.count];
    train.iter().for_each(|&row| is_seen[types.codes[row]] = true);
    test.iter().filter(|&&row| is_seen[types.codes[row]]).count() as f64 / test.len().max(1) as f64
}

/// What a permutation exchanges. Labels never leave their side: their part of the split, or their fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    /// The labels of any two rows.
    Rows,
    /// The labels of rows in the same group.
    Within,
    /// The labels of whole groups, each of which has one.
    Groups,
}

/// Draws permutations of one task's labels.
pub struct Shuffler<'a> {
    labels: &'a [Label],
    /// Labels are exchanged between the units of a block. A unit is some rows with one label.
    blocks: Vec<Vec<Vec<usize>>>,
}

impl<'a> Shuffler<'a> {
    /// `None` if the scheme is [`Scheme::Groups`] and a group has several labels.
    pub fn new(scheme: Scheme, labels: &'a [Label], groups: &Categories, sides: &Categories) -> Option<Self> {
        let members = groups.members().into_iter().map(|rows| labelled(labels, rows)).filter(|rows| !rows.is_empty());
        let alone = |rows: Vec<usize>| rows.into_iter().map(|row| vec![row]).collect();
        let blocks = match scheme {
            Scheme::Rows => sides.members().into_iter().map(|rows| alone(labelled(labels, rows))).collect(),
            Scheme::Within => members.map(alone).collect(),
            Scheme::Groups => {
                let mut blocks = vec![Vec::new(); sides.count];
                for rows in members {
                    if rows.iter().any(|&row| labels[row] != labels[rows[0]]) {
                        return None;
                    }
                    blocks[sides.codes[rows[0]]].push(rows);
                }
                blocks
            }
        };
        Some(Self { labels, blocks })
    }

    /// The scheme that respects the groups, if one shuffles well enough; else [`Scheme::Rows`].
    pub fn best_scheme(labels: &[Label], groups: &Categories, sides: &Categories) -> Scheme {
        let changes = |scheme| Shuffler::new(scheme, labels, groups, sides).map(|shuffler| shuffler.expected_changes());
        match (changes(Scheme::Groups), changes(Scheme::Within), changes(Scheme::Rows)) {
            _ if groups.count == labels.len() => Scheme::Rows,
            (Some(_), _, _) => Scheme::Groups,
            (None, Some(within), Some(rows)) if 2.0 * within >= rows => Scheme::Within,
            _ => Scheme::Rows,
        }
    }

    /// How many units a permutation gives another label, on average.
    pub fn expected_changes(&self) -> f64 {
        let in_block = |units: &Vec<Vec<usize>>| {
            let counts = class_counts(units.iter().map(|rows| self.labels[rows[0]]));
            counts.map(|count| (count * (units.len() - count)) as f64 / units.len() as f64).sum::<f64>()
        };
        self.blocks.iter().map(in_block).sum()
    }

    /// One permutation.
    pub fn draw(&self, random: &mut impl Rng) -> Vec<Label> {
        let mut permuted = self.labels.to_vec();
        let mut deck = Vec::new();
        for units in &self.blocks {
            deck.extend(units.iter().map(|rows| self.labels[rows[0]]));
            deck.shuffle(random);
            for (rows, label) in units.iter().zip(deck.drain(..)) {
                rows.iter().for_each(|&row| permuted[row] = label);
            }
        }
        permuted
    }
}

fn labelled(labels: &[Label], mut rows: Vec<usize>) -> Vec<usize> {
    rows.retain(|&row| labels[row].is_some());
    rows
}

fn class_counts(labels: impl Iterator<Item = Label>) -> impl Iterator<Item = usize> {
    let mut counts = BTreeMap::<Label, usize>::new();
    labels.for_each(|label| *counts.entry(label).or_default() += 1);
    counts.into_values()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream;

    const ROWS: usize = 600;

    /// Groups of four rows, a third of them on each side.
    fn layout() -> (Categories, Categories) {
        (Categories::of((0..ROWS).map(|row| row / 4)), Categories::of((0..ROWS).map(|row| row / 4 % 3)))
    }

    fn labels(class: impl Fn(usize) -> usize) -> Vec<Label> {
        (0..ROWS).map(|row| (row != 5).then(|| class(row) as u32)).collect()
    }

    fn sorted(labels: &[Label], rows: &[usize]) -> Vec<Label> {
        let mut labels: Vec<_> = rows.iter().map(|&row| labels[row]).collect();
        labels.sort();
        labels
    }

    #[test]
    fn a_control_task_labels_types_from_the_training_distribution() {
        let (_, split) = layout();
        let real = labels(|row| if split.codes[row] == 0 { usize::from(row % 4 == 0) } else { 2 });
        let control = control_task(
            &real,
            &Categories::of((0..ROWS).map(|row| row % 300)),
            &split.members()[0],
            &mut stream(0, "", "", 0),
        );
        assert_eq!(control[5], None);
        assert_eq!(control[6..300], control[306..]);
        assert!(!control.contains(&Some(2)));
        assert!((55..95).contains(&control[300..].iter().filter(|&&label| label == Some(1)).count()));
    }

    #[test]
    fn only_labelled_training_rows_make_a_type_seen() {
        let labels = [Some(0), None, Some(1), Some(0), Some(0), Some(0), Some(0), None];
        assert_eq!(seen_share(&labels, &Categories::of("axcaxyza".chars()), &[0, 1, 2], &[3, 4, 5, 6, 7]), 0.25);
    }

    #[test]
    fn each_scheme_keeps_what_it_must_and_changes_what_it_expects() {
        let (groups, split) = layout();
        let real = labels(|row| row % 2);
        let sides = split.members();
        for (scheme, blocks) in [(Scheme::Rows, sides), (Scheme::Within, groups.members())] {
            let shuffler = Shuffler::new(scheme, &real, &groups, &split).unwrap();
            let permuted = shuffler.draw(&mut stream(0, "", "", 0));
            assert_eq!(permuted[5], None);
            assert!(blocks.iter().all(|rows| sorted(&real, rows) == sorted(&permuted, rows)));
            let changed = real.iter().zip(&permuted).filter(|(a, b)| a != b).count();
            assert!((changed as f64 - shuffler.expected_changes()).abs() < 45.0, "{scheme:?}");
        }

        assert!(Shuffler::new(Scheme::Groups, &real, &groups, &split).is_none());
        let real = labels(|row| row / 4 % 2);
        let permuted = Shuffler::new(Scheme::Groups, &real, &groups, &split).unwrap().draw(&mut stream(0, "", "", 0));
        assert_ne!(permuted, real);
        assert!(permuted.chunks(4).all(|group| group.iter().flatten().all(|&label| Some(label) == group[0])));
    }

    #[test]
    fn the_best_scheme_follows_how_labels_lie_in_groups() {
        let (groups, split) = layout();
        let best = |labels: Vec<Label>| Shuffler::best_scheme(&labels, &groups, &split);
        assert_eq!(best(labels(|row| row / 4 % 2)), Scheme::Groups);
        assert_eq!(best(labels(|row| row % 2)), Scheme::Within);
        assert_eq!(best(labels(|row| usize::from(row == 0) + row / 4 % 2)), Scheme::Rows);
    }
}
