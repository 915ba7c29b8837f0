//! Nested subsets of the training rows, in whole groups.

use rand::Rng;
use rand::seq::SliceRandom;

use crate::Categories;

/// Some rows, group after group in a random order.
pub struct GroupOrder {
    rows: Vec<usize>,
    /// Where each group ends.
    ends: Vec<usize>,
}

impl GroupOrder {
    /// Shuffles the groups of at least one row.
    pub fn new(rows: &[usize], groups: &Categories, random: &mut impl Rng) -> Self {
        let mut members = Categories::of(rows.iter().map(|&row| groups.codes[row])).members();
        members.shuffle(random);
        let ends = members.iter().scan(0, |end, group| {
            *end += group.len();
            Some(*end)
        });
        Self { ends: ends.collect(), rows: members.iter().flatten().map(|&place| rows[place]).collect() }
    }

    /// The end of a group that is nearest to `size` rows.
    pub fn cut_near(&self, size: f64) -> usize {
        let after = self.ends.partition_point(|&end| (end as f64) < size).min(self.ends.len() - 1);
        let (below, above) = (self.ends[after.saturating_sub(1)], self.ends[after]);
        if size - (below as f64) < above as f64 - size { below } else { above }
    }

    /// The rows between two cuts, in the order of the input.
    pub fn between(&self, start: usize, end: usize) -> Vec<usize> {
        let mut rows = self.rows[start..end].to_vec();
        rows.sort_unstable();
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stream;

    #[test]
    fn subsets_are_nested_whole_groups_near_their_size() {
        let (groups, rows) = (Categories::of((0..200).map(|row| row % 40)), Vec::from_iter((0..200).step_by(2)));
        let order = GroupOrder::new(&rows, &groups, &mut stream(0, "", "", 0));
        assert_eq!([0.1, 12.0, 13.0, 100.0, 500.0].map(|size| order.cut_near(size)), [5, 10, 15, 100, 100]);
        let (small, large) = (order.between(0, 10), order.between(0, 50));
        assert!(small.iter().all(|row| large.contains(row) && small.contains(&((row + 40) % 200))));
        assert_eq!(order.between(0, 100), rows);
    }
}
