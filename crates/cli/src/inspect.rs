//! `burnprobe inspect`

use std::collections::HashMap;
use std::path::Path;

use data::{Activations, Column, InputError, Table};

use crate::terminal::{columns, say};

const SHOWN_VALUES: usize = 6;
const SHOWN_CHARS: usize = 24;

pub(crate) fn describe(file: &Path) -> Result<String, InputError> {
    match Activations::open(file) {
        Ok(activations) => Ok(tensors(&activations)),
        Err(error) if file.extension().is_some_and(|extension| extension == "safetensors") => Err(error),
        Err(not_tensors) => match Table::open(file) {
            Ok(table) => Ok(labels(&table)),
            Err(error) if matches!(*error.fault, data::Fault::NotText) => Err(not_tensors),
            Err(error) => Err(error),
        },
    }
}

fn tensors(activations: &Activations) -> String {
    let rows = activations.tensors().iter().map(|tensor| {
        let role = if tensor.is_layer() { "layer" } else { "left out: not [rows, width] floats" };
        vec![tensor.name.clone(), format!("{:?}", tensor.shape), tensor.type_name(), role.into()]
    });
    columns(&["tensor", "shape", "type", "read as"], rows)
}

fn labels(table: &Table) -> String {
    table.notices.iter().for_each(|notice| say(&format!("warning: {notice}")));
    let described = columns(&["column", "values", "empty", "commonest"], table.columns().map(column));
    format!("{} rows\n\n{described}", table.row_count())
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
