//! Pairs that share a row. A probe that has learnt a row by heart gets its other pairs right.

use std::collections::HashMap;

use data::{Categories, Pairs, Part, Table};

use super::Fold;
use crate::settings::SplitSource;
use crate::{Error, Study};

/// Connected pairs that are over this share of all do not fit even the training side of the default split.
const LARGEST_GROUP_SHARE: f64 = 0.7;

/// What the two rows of each pair have in common with other pairs' rows.
pub(super) struct Sharing {
    /// Each pair's rows, numbered so that copies are one.
    rows: Vec<[usize; 2]>,
    /// The same, numbered so that the words or tokens of one extracted text are one too.
    kin: Vec<[usize; 2]>,
    /// Both kinds of number are below this.
    count: usize,
}

impl Sharing {
    /// Takes those of the `pairs` that are `kept`. `rows` and `kin` number their `members`, which are in order.
    pub fn new(pairs: &Pairs, kept: &[usize], members: &[usize], rows: &Categories, kin: &Categories) -> Self {
        let numbered = |numbers: &Categories| {
            let number = |row: usize| numbers.codes[members.partition_point(|&member| member < row)];
            Vec::from_iter(kept.iter().map(|&pair| pairs.of(pair).map(number)))
        };
        Self { rows: numbered(rows), kin: numbered(kin), count: members.len() }
    }

    /// Makes a group of the pairs that shared rows or texts connect, however far apart.
    pub fn groups(&self) -> Categories {
        let mut parents = Vec::from_iter(0..self.count);
        for pair in &self.kin {
            let [first, second] = pair.map(|member| root(&mut parents, member));
            parents[first.max(second)] = first.min(second);
        }
        Categories::of(self.kin.iter().map(|&[first, _]| root(&mut parents, first)))
    }

    /// How many test pairs of all `folds` share a row with a pair that their fold's tested probes are fitted on.
    pub fn among_test_pairs(&self, folds: &[Fold], has_final_fit: bool) -> usize {
        let in_fold = |fold: &Fold| {
            let mut is_trained = vec![false; self.count];
            fold.fitted_rows(has_final_fit)
                .into_iter()
                .flat_map(|pair| self.rows[pair])
                .for_each(|row| is_trained[row] = true);
            fold.test.iter().filter(|&&pair| self.rows[pair].iter().any(|&row| is_trained[row])).count()
        };
        folds.iter().map(in_fold).sum()
    }
}

/// The member that stands for all those that are joined to `member`. The way there is shortened for the next call.
fn root(parents: &mut [usize], mut member: usize) -> usize {
    while parents[member] != member {
        parents[member] = parents[parents[member]];
        member = parents[member];
    }
    member
}

/// Refuses to draw a split of these `groups` of connected pairs, if one has nearly all.
pub(super) fn require_separable(study: &Study, groups: &Categories) -> Result<(), Error> {
    let all = groups.codes.len();
    let largest = groups.members().iter().map(Vec::len).max().unwrap_or(0);
    if largest as f64 <= LARGEST_GROUP_SHARE * all as f64 {
        return Ok(());
    }
    let cause = format!(
        "{largest} of the {all} pairs are connected through shared rows or texts, so no drawn split keeps its test rows \
         unseen; pair rows only within documents or within the sides of a split, or else name a `group` or a `split` \
         column and set shared_rows = true under [data]"
    );
    Err(study.error("data.pairs", cause))
}

/// Refuses a given split or named `groups` that part the pairs of one row, unless the study allows that.
pub(super) fn require_rows_kept_together(
    study: &Study,
    table: &Table,
    pairs: &Pairs,
    groups: &Categories,
) -> Result<(), Error> {
    let data = &study.settings.data;
    if data.shared_rows {
        return Ok(());
    }
    let require = |key: &str, column: &str, parts: &Categories| -> Result<(), Error> {
        let Some((row, places)) = parted_row(table, pairs, parts) else { return Ok(()) };
        let cells = Vec::from_iter(table.column(column)?.cells_to_compare());
        let [first, second] = places.map(|place| format!("pair {} ({:?})", table.input_rows()[place], cells[place]));
        let cause = format!(
            "column {column:?} parts {first} from {second}, counting from 0, although both have row {row}, which a probe \
             could learn by heart; keep such pairs together, as a study without `{key}` does, or if rows are meant to \
             recur, set shared_rows = true under [data]"
        );
        Err(study.error(format!("data.{key}"), cause))
    };
    if let SplitSource::Column(column) = &data.split {
        require("split", column, &Categories::of(Part::read(table.column(column)?)?))?;
    }
    data.group.iter().try_for_each(|column| require("group", column, groups))
}

/// The first row that is in pairs of two different `parts`, with the places of those pairs in `table`.
fn parted_row(table: &Table, pairs: &Pairs, parts: &Categories) -> Option<(usize, [usize; 2])> {
    let mut first_places = HashMap::new();
    for (place, &pair) in table.input_rows().iter().enumerate() {
        for row in pairs.of(pair) {
            let first = *first_places.entry(row).or_insert(place);
            if parts.codes[first] != parts.codes[place] {
                return Some((row, [first, place]));
            }
        }
    }
    None
}
