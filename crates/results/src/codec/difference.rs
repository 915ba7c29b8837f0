//! Saying how two tables differ.

use std::path::Path;

use data::listed;

/// How the table in `other` differs from the one in `file`, as a clause. Columns that only `other` has do not count.
pub fn table_difference(file: &Path, other: &Path) -> Option<String> {
    compare(file, other).unwrap_or_else(|cause| Some(format!("cannot be compared: {cause}")))
}

fn compare(file: &Path, other: &Path) -> csv::Result<Option<String>> {
    let mut first = csv::Reader::from_path(file)?;
    let mut second = csv::Reader::from_path(other)?;
    let header = first.headers()?.clone();
    let other_header = second.headers()?.clone();
    let places = header.iter().map(|name| other_header.iter().position(|other| other == name));
    let places: Vec<Option<usize>> = places.collect();
    let mut differs = vec![false; header.len()];
    let mut widest: f64 = 0.0;
    let mut other_rows = second.records();
    for row in first.records() {
        let Some(other_row) = other_rows.next().transpose()? else { return Ok(Some("has fewer rows".into())) };
        for (column, cell) in row?.iter().enumerate() {
            let other_cell = places[column].map(|place| &other_row[place]);
            if other_cell == Some(cell) {
                continue;
            }
            differs[column] = true;
            if let Some((a, b)) = cell.parse::<f64>().ok().zip(other_cell.and_then(|cell| cell.parse::<f64>().ok())) {
                widest = widest.max((a - b).abs());
            }
        }
    }
    if other_rows.next().is_some() {
        return Ok(Some("has more rows".into()));
    }
    let columns: Vec<&str> = header.iter().zip(differs).filter_map(|(name, differs)| differs.then_some(name)).collect();
    let size = if widest > 0.0 { format!(", by up to {widest:.1e}") } else { String::new() };
    Ok((!columns.is_empty()).then(|| format!("differs in {}{size}", listed(&columns))))
}
