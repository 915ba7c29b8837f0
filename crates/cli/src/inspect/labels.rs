//! The columns of a label table.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use data::{Column, Part, Table};

use super::description::Description;
use super::starter::{Starter, key};
use super::tasks;
use crate::terminal::{columns, warn};

const SHOWN_VALUES: usize = 6;
const SHOWN_CHARS: usize = 24;

/// Adds the table's keys and tasks to the `starter`.
pub(super) fn describe(file: &Path, table: &Table, starter: &mut Starter) -> Description {
    table.notices.iter().for_each(|notice| warn(notice));
    let described = columns(&["column", "values", "empty", "commonest"], table.columns().map(column));

    let is_split = |column: &Column| {
        let filled: HashSet<&str> = column.cells().filter(|cell| !cell.trim().is_empty()).collect();
        !filled.is_empty() && filled.into_iter().all(|cell| Part::named(cell).is_some())
    };
    let added = table.added_columns();
    let is_offered = |column: &Column| !column.name().is_empty() && !added.contains(&column.name());
    let (splits, others): (Vec<Column>, Vec<_>) = table.columns().filter(is_offered).partition(is_split);

    starter.labels.push(key("labels", file.to_string_lossy()));
    starter.labels.extend(splits.first().map(|column| key("split", column.name())));
    starter.labels.push("# group = \"document\"  # the column whose rows must stay on one side of the split".into());
    starter.tasks = tasks::guess(&others);
    Description { text: format!("{} rows\n\n{described}", table.row_count()), rows: Some(table.row_count()) }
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
