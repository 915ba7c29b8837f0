//! Which columns of a label table could be decoded.

use data::{Classes, Column};

use super::starter::key;

/// A column with more classes than this is more often a name or a group than a label.
const MAX_CLASSES: usize = 20;
const MAX_OFFERED: usize = 8;

/// How many classes a column has, if it can be read as two or more.
fn class_count(column: Column) -> Option<usize> {
    Classes::read(column, &[String::new()]).ok().map(|read| read.names.len()).filter(|&count| count > 1)
}

/// Whether a column has many different numbers, and is not just the rows' own numbers.
fn is_quantity(column: Column) -> bool {
    let numbers: Option<Vec<i64>> = column.cells().map(|cell| cell.trim().parse().ok()).collect();
    let counts_rows =
        numbers.is_some_and(|numbers| numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1])));
    let is_varied = column.cells().any(|cell| Some(cell) != column.cells().next());
    let has_few_classes = class_count(column).is_some_and(|count| count <= MAX_CLASSES);
    is_varied && !counts_rows && !has_few_classes && column.numbers(&[String::new()]).is_ok()
}

/// A `[[task]]` for the likeliest label, and the columns of numbers as a regression to switch on.
pub(super) fn guess(columns: &[Column]) -> Vec<String> {
    let counted = columns.iter().filter_map(|&column| Some((class_count(column)?, column.name())));
    let fewest = counted.min_by_key(|&(count, _)| count);
    let quantities = columns.iter().filter(|&&column| is_quantity(column)).map(|column| column.name());
    let quantities: Vec<&str> = quantities.take(MAX_OFFERED).collect();
    let regression = format!("{}  # regression", key("target", "values"));

    let mut lines = vec!["[[task]]".to_owned()];
    let offered = match (fewest, quantities.first()) {
        (Some((count, name)), first) if count <= MAX_CLASSES || first.is_none() => {
            lines.push(format!("{}  # a guess: the column with the fewest classes", key("label", name)));
            !quantities.is_empty()
        }
        (_, Some(name)) => {
            lines.extend([
                format!("{}  # a guess: the first column of numbers", key("label", name)),
                regression.clone(),
            ]);
            quantities.len() > 1
        }
        _ => return Vec::new(),
    };
    if offered {
        let label =
            format!("{}  # columns of numbers; a list is one probe with several outputs", key("label", quantities));
        lines.push(String::new());
        lines.extend(["[[task]]".into(), label, regression].map(|line| format!("# {line}")));
    }
    lines
}
