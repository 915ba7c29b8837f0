//! A text file that is one column, with a cell on each line.

use std::path::Path;

use super::Table;
use super::lines::{fits, is_name, lines, stray_quote};
use crate::Fault;

/// One label a line. Commas and lone quotation marks are labels here, and an empty line may be a missing one.
pub(super) fn labels(path: &Path, text: &str, label: Option<&str>) -> Result<Table, Fault> {
    let cells = lines(text).map(|(number, line)| (number, unquoted(line)));
    let mut filled = cells.clone().filter(|(_, cell)| !cell.trim().is_empty());
    let (first_line, first) = filled.clone().next().ok_or(Fault::EmptyTable)?;
    let header = match label {
        // A title may stand above it, but a class that happens to have the column's name recurs.
        Some(label) => {
            let found = filled.clone().take(5).find(|(_, cell)| fits(cell, label));
            found.filter(|(_, name)| {
                filled.filter(|(_, cell)| is_name(cell, name.trim_start_matches("# "))).count() == 1
            })
        }
        None => (first.trim().parse::<f64>().is_err() && filled.by_ref().skip(1).all(|(_, cell)| cell != first))
            .then_some((first_line, first)),
    };
    let found = header.as_ref().map(|(_, name)| name.trim_start_matches("# "));
    let name = label.filter(|label| !label.contains('*')).or(found).or(label).unwrap_or("label");
    of_cells(path, cells, name, first_line, header.as_ref().map(|(line, _)| *line))
}

/// One text a line under a header, or in quotation marks over several lines.
pub(super) fn texts(path: &Path, text: &str, column: &str) -> Result<Table, Fault> {
    let (mut cells, is_quoted) = (Vec::<(u64, String)>::new(), stray_quote(text, b'\n').is_none());
    for (number, line) in lines(text) {
        match cells.last_mut() {
            Some((_, open)) if is_quoted && open.starts_with('"') && open.matches('"').count() % 2 == 1 => {
                open.extend(["\n", line]);
            }
            _ => cells.push((number, line.into())),
        }
    }
    let cells = cells.iter().map(|(number, cell)| (*number, unquoted(cell)));
    let mut filled = cells.clone().filter(|(_, cell)| !cell.trim().is_empty());
    let first = filled.clone().next().ok_or(Fault::EmptyTable)?;
    let header = filled.by_ref().take(5).find(|(_, cell)| is_name(cell, column)).unwrap_or(first.clone());
    of_cells(path, cells, &header.1, first.0, Some(header.0))
}

fn unquoted(cell: &str) -> String {
    let inner = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let inner = inner.filter(|inner| !inner.replace("\"\"", "").contains('"'));
    inner.map_or(cell.to_owned(), |inner| inner.replace("\"\"", "\""))
}

/// The column `name`, of the `cells` below its header. `first_line` is the first that is not blank.
fn of_cells(
    path: &Path,
    cells: impl Iterator<Item = (u64, String)>,
    name: &str,
    first_line: u64,
    header_line: Option<u64>,
) -> Result<Table, Fault> {
    let mut table = Table::with_header(path, vec![name.into()])?;
    match header_line {
        None => table.notices.push(format!("{} was read as one label a line, without a header", path.display())),
        Some(line) if line > first_line => {
            table.notices.push(format!("{}: line {first_line} was taken for a title above the header", path.display()))
        }
        Some(_) => {}
    }
    for (line, cell) in cells.filter(|&(line, _)| Some(line) > header_line) {
        table.push(line, [cell.as_str()].into_iter())?;
    }
    Ok(table)
}
