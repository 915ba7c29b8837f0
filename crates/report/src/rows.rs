//! Grouping and averaging the rows of a table.

use analysis::Interval;

/// Rows with the same `key`, in order of first appearance.
pub(crate) fn grouped<T: Copy, K: PartialEq>(rows: impl Iterator<Item = T>, key: impl Fn(T) -> K) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for row in rows {
        let wanted = key(row);
        match groups.iter_mut().rev().find(|(key, _)| *key == wanted) {
            Some((_, members)) => members.push(row),
            None => groups.push((wanted, vec![row])),
        }
    }
    groups
}

/// The mean of a field, if there are rows and all have it.
pub(crate) fn mean<T>(rows: &[&T], field: impl Fn(&T) -> Option<f64>) -> Option<f64> {
    let total: Option<f64> = rows.iter().map(|row| field(row)).sum();
    Some(total? / rows.len() as f64).filter(|mean| mean.is_finite())
}

/// The least and the greatest value of a field, if there are several rows.
pub(crate) fn range<T>(rows: &[&T], field: impl Fn(&T) -> Option<f64>) -> Option<Interval> {
    let values = || rows.iter().filter_map(|row| field(row));
    let range = Interval { low: values().reduce(f64::min)?, high: values().reduce(f64::max)? };
    (rows.len() > 1).then_some(range)
}
