//! Saying how two tables differ.

use std::collections::HashSet;
use std::path::Path;

use csv::{Reader, StringRecord};
use data::listed;

/// How the table in `other` differs from the one in `file`, as a clause.
///
/// If `other` is of a later release, the columns and the rows that only it has do not count.
pub fn table_difference(file: &Path, other: &Path, is_later: bool) -> Option<String> {
    compare(file, other, is_later).unwrap_or_else(|cause| Some(format!("cannot be compared: {cause}")))
}

fn compare(file: &Path, other: &Path, is_later: bool) -> csv::Result<Option<String>> {
    let header = Reader::from_path(file)?.headers()?.clone();
    let other_header = Reader::from_path(other)?.headers()?.clone();
    let places: Option<Vec<usize>> =
        header.iter().map(|name| other_header.iter().position(|other| other == name)).collect();
    let Some(places) = places.filter(|_| is_later || header == other_header) else {
        return Ok(Some("has other columns".into()));
    };
    let rows = || Reader::from_path(file).map(Reader::into_records);
    let in_common = |row: StringRecord| StringRecord::from_iter(places.iter().map(|&place| &row[place]));
    let other_rows = || Reader::from_path(other).map(|table| table.into_records().map(|row| row.map(in_common)));

    let count = rows()?.count();
    let other_count = other_rows()?.count();
    if count != other_count {
        let digest = |row: StringRecord| blake3::hash(format!("{row:?}").as_bytes());
        let known: HashSet<_> = other_rows()?.map(|row| row.map(digest)).collect::<Result<_, _>>()?;
        let wanted: HashSet<_> = rows()?.map(|row| row.map(digest)).collect::<Result<_, _>>()?;
        let lacking = wanted.difference(&known).count();
        let clause = format!("has {other_count} rows in place of {count}, and lacks {lacking} of those");
        return Ok((lacking > 0 || !is_later).then_some(clause));
    }

    let mut differs = vec![false; header.len()];
    let mut widest: f64 = 0.0;
    for (row, other_row) in rows()?.zip(other_rows()?) {
        for (column, (cell, other_cell)) in row?.iter().zip(&other_row?).enumerate().filter(|(_, (a, b))| a != b) {
            differs[column] = true;
            if let (Ok(value), Ok(other_value)) = (cell.parse::<f64>(), other_cell.parse::<f64>()) {
                widest = widest.max((value - other_value).abs());
            }
        }
    }
    let columns: Vec<&str> = header.iter().zip(differs).filter_map(|(name, differs)| differs.then_some(name)).collect();
    let size = if widest > 0.0 { format!(", by up to {widest:.1e}") } else { String::new() };
    Ok((!columns.is_empty()).then(|| format!("differs in {}{size}", listed(&columns))))
}
