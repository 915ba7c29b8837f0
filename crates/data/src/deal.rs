//! Dealing whole groups to the sides of a split, or to folds.
//!
//! The first deal goes by rows alone. It stands unless a side is short of groups or a class would not be trained on, so a
//! seed's split stays the same wherever it is sound.

use std::collections::{BTreeMap, BTreeSet};

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};

use crate::{Categories, Fault, Label};

/// Deals by rows that are tried before each group counts as one, whatever its size.
const REDEALS: usize = 20;
/// A side with this many groups is never short of them.
const AMPLE_GROUPS: usize = 30;
/// What a test set needs for intervals.
const TEST_GROUPS: usize = 10;
/// How many groups of a class, and how many partners for each, are tried in an exchange.
const OFFERS: usize = 4;
const PARTNERS: usize = 64;

/// The groups that each side has.
type Hands = Vec<Vec<usize>>;

/// What a drawn split must respect.
pub struct Dealer<'a> {
    /// The rows of each group.
    pub(crate) members: Vec<Vec<usize>>,
    strata: Option<&'a Categories>,
    tasks: &'a [&'a [Label]],
}

/// Where a class must have rows.
#[derive(Clone, Copy)]
enum Cover {
    /// On the first side, which trains.
    Training,
    /// In two folds, so that each can be tested by a probe that saw the class.
    TwoFolds,
}

impl Cover {
    /// `rows` are the class's on each side.
    fn is_lacking(self, rows: &[u32]) -> bool {
        let sides = rows.iter().filter(|&&count| count > 0).count();
        match self {
            Self::Training => sides > 0 && rows[0] == 0,
            Self::TwoFolds => sides == 1,
        }
    }
}

impl<'a> Dealer<'a> {
    /// Each stratum is shared out evenly, and each class of `tasks` gets training rows if whole groups allow.
    pub fn new(groups: &Categories, strata: Option<&'a Categories>, tasks: &'a [&'a [Label]]) -> Self {
        Self { members: groups.members(), strata, tasks }
    }

    /// The same dealer with other strata.
    pub fn stratified_by(&self, strata: Option<&'a Categories>) -> Self {
        Self { members: self.members.clone(), strata, tasks: self.tasks }
    }

    /// The training, validation and test groups of `deck`.
    pub(crate) fn sides(&self, deck: &[usize], shares: [f64; 3], random: &mut impl Rng) -> Result<Hands, Fault> {
        let is_short = |hands: &Hands| {
            (0..3).any(|side| {
                let expected = (shares[side] * deck.len() as f64) as usize;
                let for_intervals = if side == 2 && expected >= TEST_GROUPS { TEST_GROUPS } else { 0 };
                hands[side].len() < (expected / 2).clamp(for_intervals, AMPLE_GROUPS)
            })
        };
        let rows = |group: usize| self.members[group].len() as f64;
        let mut hands = self.deal(deck, &shares, &rows, random)?;
        for attempt in 0..=REDEALS {
            if is_short(&hands) {
                hands = self.deal(deck, &shares, if attempt < REDEALS { &rows } else { &|_| 1.0 }, random)?;
            }
        }
        self.cover_classes(&mut hands, Cover::Training, random);
        Ok(hands)
    }

    /// The groups of each of `count` folds.
    pub(crate) fn folds(&self, count: usize, random: &mut impl Rng) -> Result<Hands, Fault> {
        let (deck, shares) = (Vec::from_iter(0..self.members.len()), vec![1.0 / count as f64; count]);
        let rows = |group: usize| self.members[group].len() as f64;
        let mut hands = self.deal(&deck, &shares, &rows, random)?;
        // Beside the fold under test there must be a group to train on and one to validate on.
        if hands.iter().any(|hand| hand.len() + 2 > deck.len()) {
            hands = self.deal(&deck, &shares, &|_| 1.0, random)?;
        }
        self.cover_classes(&mut hands, Cover::TwoFolds, random);
        Ok(hands)
    }

    /// Each side gets its share of the groups' total `size`. A side with a share gets one group at least.
    fn deal(
        &self,
        deck: &[usize],
        shares: &[f64],
        size: &dyn Fn(usize) -> f64,
        random: &mut impl Rng,
    ) -> Result<Hands, Fault> {
        let sides: Vec<usize> = (0..shares.len()).filter(|&side| shares[side] > 0.0).collect();
        if deck.len() < sides.len() {
            return Err(Fault::TooFewGroups { found: deck.len(), needed: sides.len() });
        }
        let mut deck = deck.to_vec();
        deck.shuffle(random);
        if let Some(strata) = self.strata {
            deck.sort_by_cached_key(|&group| commonest(self.members[group].iter().map(|&row| strata.codes[row])));
        }

        // Each group goes to the side furthest behind its share, so every stretch of the deck is shared out evenly.
        // The group's own size has no say, or the largest groups would never be tested.
        let mean_size = deck.iter().map(|&group| size(group)).sum::<f64>() / deck.len() as f64;
        let (mut hands, mut owed) = (vec![Vec::new(); shares.len()], vec![0.0; shares.len()]);
        for group in deck {
            let claim = |side: usize| owed[side] + shares[side] * mean_size;
            let side =
                sides.iter().copied().fold(sides[0], |best, side| if claim(side) > claim(best) { side } else { best });
            sides.iter().for_each(|&side| owed[side] += shares[side] * size(group));
            owed[side] -= size(group);
            hands[side].push(group);
        }
        for &side in &sides {
            if hands[side].is_empty() {
                let spare = hands.iter_mut().max_by_key(|hand| hand.len()).and_then(Vec::pop);
                hands[side].extend(spare);
            }
        }
        Ok(hands)
    }

    /// Exchanges groups between sides where that covers more classes.
    fn cover_classes(&self, hands: &mut Hands, cover: Cover, random: &mut impl Rng) {
        let mut tally = Tally::new(self, hands, cover);
        let deck = hands.concat();
        for ((task, class), mut offers) in tally.groups_of_lacking_classes(&deck) {
            if matches!(cover, Cover::TwoFolds) && offers.len() < 2 {
                continue;
            }
            // A validation group is given up before a test group, and a small one before a large one.
            offers.sort_by_key(|&group| (tally.side_of[group], self.members[group].len()));
            for offer in offers.into_iter().take(OFFERS) {
                if !tally.is_lacking((task, class)) {
                    break;
                }
                let mut partners: Vec<usize> = deck.sample(random, PARTNERS).copied().collect();
                partners.retain(|&partner| tally.side_of[partner] != tally.side_of[offer]);
                partners.retain(|&partner| matches!(cover, Cover::TwoFolds) || tally.side_of[partner] == 0);
                partners.sort_by_key(|&partner| self.members[partner].len().abs_diff(self.members[offer].len()));
                for partner in partners {
                    if tally.exchange_if_better([offer, partner]) {
                        break;
                    }
                }
            }
        }
        hands.iter_mut().for_each(Vec::clear);
        for group in deck {
            hands[tally.side_of[group]].push(group);
        }
    }

    /// The task and the class of each label in a group.
    fn labels(&self, group: usize) -> impl Iterator<Item = (usize, usize)> {
        let rows = &self.members[group];
        self.tasks.iter().enumerate().flat_map(move |(task, labels)| {
            rows.iter().filter_map(move |&row| labels[row].map(|class| (task, class as usize)))
        })
    }
}

/// How many rows each class has on each side.
struct Tally<'a> {
    dealer: &'a Dealer<'a>,
    cover: Cover,
    sides: usize,
    side_of: Vec<usize>,
    /// For each task, by class and then side.
    rows: Vec<Vec<u32>>,
}

impl<'a> Tally<'a> {
    fn new(dealer: &'a Dealer<'a>, hands: &Hands, cover: Cover) -> Self {
        let (sides, mut side_of) = (hands.len(), vec![0; dealer.members.len()]);
        let mut dealt = Vec::new();
        for (side, hand) in hands.iter().enumerate() {
            for &group in hand {
                side_of[group] = side;
                dealt.extend(dealer.members[group].iter().map(|&row| (row, side)));
            }
        }
        let count = |labels: &&[Label]| {
            let classes = labels.iter().flatten().max().map_or(0, |&last| last as usize + 1);
            let mut rows = vec![0; classes * sides];
            for &(row, side) in &dealt {
                if let Some(class) = labels[row] {
                    rows[class as usize * sides + side] += 1;
                }
            }
            rows
        };
        Self { dealer, cover, sides, side_of, rows: dealer.tasks.iter().map(count).collect() }
    }

    fn is_lacking(&self, (task, class): (usize, usize)) -> bool {
        self.cover.is_lacking(&self.rows[task][class * self.sides..][..self.sides])
    }

    fn groups_of_lacking_classes(&self, deck: &[usize]) -> BTreeMap<(usize, usize), Vec<usize>> {
        let classes = (0..self.rows.len())
            .flat_map(|task| (0..self.rows[task].len() / self.sides).map(move |class| (task, class)));
        let mut lacking: BTreeMap<_, Vec<usize>> =
            classes.filter(|&class| self.is_lacking(class)).map(|class| (class, Vec::new())).collect();
        if lacking.is_empty() {
            return lacking;
        }
        for &group in deck {
            for class in self.dealer.labels(group) {
                if let Some(groups) = lacking.get_mut(&class).filter(|groups| groups.last() != Some(&group)) {
                    groups.push(group);
                }
            }
        }
        lacking
    }

    fn exchange_if_better(&mut self, groups: [usize; 2]) -> bool {
        let touched: BTreeSet<_> = groups.iter().flat_map(|&group| self.dealer.labels(group)).collect();
        let lacking = |tally: &Self| touched.iter().filter(|&&class| tally.is_lacking(class)).count();
        let before = lacking(self);
        self.exchange(groups);
        let is_better = lacking(self) < before;
        if !is_better {
            self.exchange(groups);
        }
        is_better
    }

    fn exchange(&mut self, [first, second]: [usize; 2]) {
        for (group, other) in [(first, second), (second, first)] {
            for (task, class) in self.dealer.labels(group) {
                self.rows[task][class * self.sides + self.side_of[group]] -= 1;
                self.rows[task][class * self.sides + self.side_of[other]] += 1;
            }
        }
        self.side_of.swap(first, second);
    }
}

fn commonest(codes: impl Iterator<Item = usize>) -> Option<usize> {
    let mut counts = BTreeMap::<usize, usize>::new();
    codes.for_each(|code| *counts.entry(code).or_default() += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(code, _)| code)
}
