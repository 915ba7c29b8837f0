//! The columns of a label table.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use data::{Classes, Column, Part, Table};

use super::starter::key;
use crate::terminal::{columns, warn};

const SHOWN_VALUES: usize = 6;
const SHOWN_CHARS: usize = 24;

/// The table, and the starter study's lines after `[data]`.
pub(super) fn describe(file: &Path, table: &Table) -> (String, Vec<String>) {
    table.notices.iter().for_each(|notice| warn(notice));
    let described = columns(&["column", "values", "empty", "commonest"], table.columns().map(column));

    let is_split = |column: &Column| {
        let filled: HashSet<&str> = column.cells().filter(|cell| !cell.trim().is_empty()).collect();
        !filled.is_empty() && filled.into_iter().all(|cell| Part::named(cell).is_some())
    };
    let (splits, others): (Vec<Column>, Vec<_>) =
        table.columns().filter(|column| !column.name().is_empty()).partition(is_split);
    let classes = |column: &Column| {
        Classes::read(*column, &[String::new()]).ok().map(|read| read.names.len()).filter(|&count| count > 1)
    };
    let fewest =
        others.iter().filter_map(|column| Some((classes(column)?, column.name()))).min_by_key(|&(count, _)| count);
    let values = || others.iter().find(|column| column.numbers(&[String::new()]).is_ok()).map(|column| column.name());

    let mut lines = vec!["activations = \"activations.safetensors\"".into(), key("labels", file.to_string_lossy())];
    lines.extend(splits.first().map(|column| key("split", column.name())));
    lines.extend(
        ["# group = \"document\"  # the column whose rows must stay on one side of the split", "", "[[task]]"]
            .map(String::from),
    );
    lines.extend(match (fewest, fewest.is_none().then(values).flatten()) {
        (Some((_, name)), _) => vec![format!("{}  # a guess: the column with the fewest classes", key("label", name))],
        (_, Some(name)) => {
            vec![format!("{}  # a guess: the first column of numbers", key("label", name)), key("target", "values")]
        }
        _ => vec!["label = \"label\"  # the column to decode".into()],
    });
    (format!("{} rows\n\n{described}", table.row_count()), lines)
}

fn column(column: Column) -> Vec<String> {
    let mut counts = HashMap::<&str, usize>::new();
    column.cells().for_each(|cell| *counts.entry(cell.trim()).or_default() += 1);
    let empty = counts.remove("").unwrap_or(0);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(value, count)| (std::cmp::Reverse(count), value));

    let show = |(value, count): &(&str, usize)| match value.char_indices().nth(SHOWN_CHARS) {
        Some((cut, _)) => format!("{}… ({count})", &value[..cut]),
        None => format!("{value} ({count})"),
    };
    let more = (counts.len() > SHOWN_VALUES).then(|| "…".to_owned());
    let commonest: Vec<String> = counts.iter().take(SHOWN_VALUES).map(show).chain(more).collect();
    vec![column.name().into(), counts.len().to_string(), empty.to_string(), commonest.join(", ")]
}
