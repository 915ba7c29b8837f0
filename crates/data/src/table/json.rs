//! JSON Lines: an object a line, whose keys are the columns.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value};

use super::Table;
use super::delimited::lines;
use crate::{Fault, limits};

/// By its first line, since a CSV header or a label could begin with a brace too.
pub(super) fn is_json_lines(path: &Path, text: &str) -> bool {
    let is_named = path
        .extension()
        .is_some_and(|own| ["jsonl", "ndjson", "json"].iter().any(|known| own.eq_ignore_ascii_case(known)));
    is_named || objects(text).next().is_some_and(|first| first.is_ok())
}

fn objects(text: &str) -> impl Iterator<Item = Result<(u64, Map<String, Value>), Fault>> {
    lines(text).filter(|(_, line)| !line.trim().is_empty()).map(|(line, text)| {
        serde_json::from_str(text)
            .or_else(|_| serde_json::from_str(&with_null_for_nan(text)))
            .map(|object| (line, object))
            .map_err(|cause| {
                let message = cause.to_string();
                let cause =
                    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).chars().take(120).collect();
                Fault::NotJson { line, cause }
            })
    })
}

/// Python writes a missing float as a bare `NaN`, which JSON does not have.
fn with_null_for_nan(line: &str) -> String {
    let (mut is_in_string, mut rewritten) = (false, String::new());
    for part in line.split_inclusive('"') {
        rewritten.push_str(&if is_in_string { part.into() } else { part.replace("NaN", "null") });
        let backslashes = part.trim_end_matches('"').chars().rev().take_while(|&letter| letter == '\\').count();
        is_in_string ^= backslashes % 2 == 0;
    }
    rewritten
}

/// `null` and an absent key are empty cells. A list or an object is its JSON text.
pub(super) fn parse(path: &Path, text: &str) -> Result<Table, Fault> {
    let (mut keys, mut rows, mut given) = (BTreeSet::new(), 0, 0);
    for object in objects(text) {
        let (_, object) = object?;
        (rows, given) = (rows + 1, given + object.len());
        keys.extend(object.into_iter().map(|(key, _)| key));
    }
    limits::ABSENT_CELLS.check(keys.len() * rows - given)?;
    let mut table = Table::with_header(path, keys.iter().cloned().collect())?;
    for object in objects(text) {
        let (line, mut object) = object?;
        let cell = |key| match object.remove(key) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => text,
            Some(other) => other.to_string(),
        };
        table.push(line, keys.iter().map(cell).collect::<Vec<_>>().iter().map(String::as_str))?;
    }
    Ok(table)
}
