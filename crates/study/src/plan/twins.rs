//! The pairs in a transfer set's column of twins.

use std::collections::BTreeMap;

use data::{Column, canonical};

/// The rows of each pair and the number of rows that are in none, or else what is wrong with the column.
pub(super) fn pairs(column: Column) -> Result<(Vec<[usize; 2]>, usize), String> {
    let mut members = BTreeMap::<String, Vec<usize>>::new();
    for (row, cell) in column.cells_to_compare().enumerate().filter(|(_, cell)| !cell.trim().is_empty()) {
        members.entry(canonical(cell)).or_default().push(row);
    }
    let name = column.name();
    if let Some((value, rows)) = members.iter().find(|(_, rows)| rows.len() > 2) {
        return Err(format!("twins: {} rows have {value:?} in column {name:?}, but a pair has two", rows.len()));
    }
    let mut pairs: Vec<[usize; 2]> = members.into_values().filter_map(|rows| rows.try_into().ok()).collect();
    if pairs.is_empty() {
        return Err(format!(
            "twins: no two rows have the same value in column {name:?}, once any that the probes were fitted or chosen on \
             are left out"
        ));
    }
    pairs.sort_unstable();
    let single = column.cells_to_compare().count() - 2 * pairs.len();
    Ok((pairs, single))
}
