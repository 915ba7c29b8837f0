//! Labels that carry no real signal: control tasks (Hewitt and Liang 2019) and permutations.
//!
//! A row whose real label is missing stays missing in all of them.

use std::collections::BTreeMap;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use crate::{Categories, Label};

/// A count that is so many deviations above its mean is not there by chance.
const CLEAR_DEVIATIONS: f64 = 3.0;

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
    /// Nothing: each group's labels move round by a random number of rows, which keeps their runs.
    Rotate,
    /// The labels of whole groups of one size, which are rotated too.
    Matched,
}

/// Draws permutations of one task's labels.
pub struct Shuffler<'a> {
    labels: &'a [Label],
    /// Labels are exchanged between the units of a block. A unit is some rows, in order.
    blocks: Vec<Vec<Vec<usize>>>,
    turns: Turns,
}

/// The rotations that a unit's labels may take as they move. A turn of 0 is always as likely as any other.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Turns {
    None,
    Any,
    /// Only those that leave it as many runs as it has.
    KeepingRuns,
}

impl Turns {
    /// Where groups are sorted by label, or otherwise begin with a new run far more often than a rotation of them
    /// would, any turn would cut their runs. Features that drift along a group would then fit the real labels best.
    fn for_units<'a>(labels: &[Label], units: impl Iterator<Item = &'a Vec<usize>>) -> Self {
        let (mut excess, mut variance) = (0.0, 0.0);
        for rows in units {
            let starts = (0..rows.len()).filter(|&place| starts_run(labels, rows, place)).count();
            let chance = starts as f64 / rows.len() as f64;
            excess += f64::from(starts_run(labels, rows, 0)) - chance;
            variance += chance * (1.0 - chance);
        }
        if excess > CLEAR_DEVIATIONS * variance.sqrt() { Self::KeepingRuns } else { Self::Any }
    }

    fn draw(self, labels: &[Label], rows: &[usize], random: &mut impl Rng) -> usize {
        match self {
            Self::None => 0,
            Self::Any => random.random_range(0..rows.len()),
            Self::KeepingRuns => {
                let keeps_runs = |&turn: &usize| starts_run(labels, rows, turn) == starts_run(labels, rows, 0);
                let turns: Vec<usize> = (0..rows.len()).filter(keeps_runs).collect();
                turns[random.random_range(0..turns.len())]
            }
        }
    }
}

/// Whether the label at `place` among `rows` differs from the one before it. The last comes before the first.
fn starts_run(labels: &[Label], rows: &[usize], place: usize) -> bool {
    labels[rows[place]] != labels[rows[(place + rows.len() - 1) % rows.len()]]
}

impl<'a> Shuffler<'a> {
    /// `None` if the scheme is [`Scheme::Groups`] and a group has several labels.
    pub fn new(scheme: Scheme, labels: &'a [Label], groups: &Categories, sides: &Categories) -> Option<Self> {
        let members = groups.members().into_iter().map(|rows| labelled(labels, rows)).filter(|rows| !rows.is_empty());
        let alone = |rows: Vec<usize>| rows.into_iter().map(|row| vec![row]).collect();
        let blocks: Vec<Vec<Vec<usize>>> = match scheme {
            Scheme::Rows => sides.members().into_iter().map(|rows| alone(labelled(labels, rows))).collect(),
            Scheme::Within => members.map(alone).collect(),
            Scheme::Rotate => members.map(|rows| vec![rows]).collect(),
            Scheme::Matched => {
                let mut blocks = BTreeMap::<_, Vec<_>>::new();
                members.for_each(|rows| blocks.entry((sides.codes[rows[0]], rows.len())).or_default().push(rows));
                blocks.into_values().collect()
            }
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
        let turns = match scheme {
            Scheme::Rotate | Scheme::Matched => Turns::for_units(labels, blocks.iter().flatten()),
            Scheme::Rows | Scheme::Within | Scheme::Groups => Turns::None,
        };
        Some(Self { labels, blocks, turns })
    }

    /// The scheme that respects the groups, if one shuffles well enough; else [`Scheme::Rows`].
    pub fn best_scheme(labels: &[Label], groups: &Categories, sides: &Categories) -> Scheme {
        let changes = |scheme| Shuffler::new(scheme, labels, groups, sides).map(|shuffler| shuffler.expected_changes());
        if groups.count == labels.len() {
            return Scheme::Rows;
        }
        if changes(Scheme::Groups).is_some() {
            return Scheme::Groups;
        }
        let enough = changes(Scheme::Rows).map(|rows| rows / 2.0);
        [Scheme::Rotate, Scheme::Matched].into_iter().find(|&scheme| changes(scheme) >= enough).unwrap_or(Scheme::Rows)
    }

    /// About how many rows a permutation gives another label, on average.
    pub fn expected_changes(&self) -> f64 {
        let in_block = |units: &Vec<Vec<usize>>| {
            let rows: usize = units.iter().map(Vec::len).sum();
            let counts = class_counts(units.iter().flatten().map(|&row| self.labels[row]));
            counts.map(|count| (count * (rows - count)) as f64 / rows as f64).sum::<f64>()
        };
        self.blocks.iter().map(in_block).sum()
    }

    /// One permutation.
    pub fn draw(&self, random: &mut impl Rng) -> Vec<Label> {
        let mut permuted = self.labels.to_vec();
        let mut deck: Vec<&Vec<usize>> = Vec::new();
        for units in &self.blocks {
            deck.extend(units);
            deck.shuffle(random);
            for (rows, sources) in units.iter().zip(deck.drain(..)) {
                let turn = self.turns.draw(self.labels, sources, random);
                for (place, &row) in rows.iter().enumerate() {
                    permuted[row] = self.labels[sources[(place + turn) % sources.len()]];
                }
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
        for (scheme, blocks) in [
            (Scheme::Rows, sides.clone()),
            (Scheme::Matched, sides),
            (Scheme::Within, groups.members()),
            (Scheme::Rotate, groups.members()),
        ] {
            let shuffler = Shuffler::new(scheme, &real, &groups, &split).unwrap();
            let permuted = shuffler.draw(&mut stream(0, "", "", 0));
            assert_eq!(permuted[5], None);
            assert!(blocks.iter().all(|rows| sorted(&real, rows) == sorted(&permuted, rows)));
            let changed = real.iter().zip(&permuted).filter(|(a, b)| a != b).count();
            // Rotations change these labels four at a time, which doubles the deviation.
            let allowed = if matches!(scheme, Scheme::Rotate | Scheme::Matched) { 75.0 } else { 45.0 };
            assert!((changed as f64 - shuffler.expected_changes()).abs() < allowed, "{scheme:?}");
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
        assert_eq!(best(labels(|row| row % 2)), Scheme::Rotate);
        assert_eq!(best(labels(|row| usize::from(row == 0) + row / 4 % 2)), Scheme::Matched);

        let of_all_sizes = Categories::of((0..ROWS).map(usize::isqrt));
        let nearly_pure = labels(|row| usize::from(row == 2) + row.isqrt() % 2);
        assert_eq!(Shuffler::best_scheme(&nearly_pure, &of_all_sizes, &Categories::of([0; ROWS])), Scheme::Rows);
    }

    #[test]
    fn sorted_groups_keep_their_two_runs_and_others_take_any_turn() {
        let (groups, split) = layout();
        let real: Vec<Label> = (0..ROWS as u32).map(|row| Some(row / 2 % 2)).collect();
        let permuted = Shuffler::new(Scheme::Rotate, &real, &groups, &split).unwrap().draw(&mut stream(0, "", "", 0));
        assert!(permuted != real && permuted.chunks(2).all(|run| run[0] == run[1]));

        let mut random = stream(0, "", "", 1);
        let independent: Vec<Label> = (0..ROWS).map(|_| Some(random.random_range(0..2))).collect();
        assert_eq!(Shuffler::new(Scheme::Rotate, &independent, &groups, &split).unwrap().turns, Turns::Any);
    }

    #[test]
    fn a_rotation_keeps_the_order_of_a_group_and_takes_every_turn_alike() {
        let (groups, split) = layout();
        let real: Vec<Label> = (0..ROWS as u32).map(|row| Some(row % 4)).collect();
        let shuffler = Shuffler::new(Scheme::Rotate, &real, &groups, &split).unwrap();
        let mut turns = [0; 4];
        for seed in 0..20 {
            let permuted: Vec<u32> = shuffler.draw(&mut stream(seed, "", "", 0)).into_iter().flatten().collect();
            for group in permuted.chunks(4) {
                assert!(group.windows(2).all(|pair| pair[1] == (pair[0] + 1) % 4));
                turns[group[0] as usize] += 1;
            }
        }
        // 750 are expected, with a deviation of 24.
        assert!(turns.iter().all(|count| (670..830).contains(count)), "{turns:?}");
    }
}
