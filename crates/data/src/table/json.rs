//! JSON: an object a line, or an array of objects, whose keys are the columns.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use serde::de::{DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::Table;
use super::lines::{lines, lone_name};
use super::python_json::to_standard;
use crate::{Fault, limits};

/// An object's keys and values, in the order of the file.
#[derive(Clone, Debug)]
pub struct Record<V = Value>(pub Vec<(String, V)>);

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Record<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de, V: Deserialize<'de>> Visitor<'de> for Record<V> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl<V: Serialize> Serialize for Record<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

fn parse_as<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(&to_standard(text))
}

/// Without the place, which the fault has.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).chars().take(120).collect()
}

/// By its name or else its start, since a CSV header or a label could begin with a brace too.
pub(super) fn is_json(path: &Path, text: &str) -> bool {
    let is_named = path
        .extension()
        .is_some_and(|extension| ["jsonl", "ndjson", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)));
    let opens_records = text.trim_start().strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{'));
    is_named || opens_records || records_of_lines::<Value>(text).next().is_some_and(|first| first.is_ok())
}

fn records_of_lines<V: DeserializeOwned>(text: &str) -> impl Iterator<Item = Result<(u64, Record<V>), Fault>> {
    lines(text).filter(|(_, line)| !line.trim().is_empty()).map(|(line, text)| {
        parse_as(text).map(|record| (line, record)).map_err(|error| Fault::NotJson { line, cause: cause(&error) })
    })
}

type Records<'a, V> = Box<dyn Iterator<Item = Result<(u64, Record<V>), Fault>> + 'a>;

/// Each with its line, or in an array with its place from 1. An array of plain values is one column, `lone_name`.
pub(super) fn records<'a, V: DeserializeOwned + 'a>(
    text: &'a str,
    lone_name: &'a str,
) -> Result<Records<'a, V>, Fault> {
    let Some(items) = text.trim_start().strip_prefix('[') else {
        let is_broken = records_of_lines::<Value>(text).next().is_some_and(|first| first.is_err());
        return match is_broken && parse_as::<Record>(text).is_ok() {
            true => Err(Fault::LoneJsonObject),
            false => Ok(Box::new(records_of_lines(text))),
        };
    };
    let records = match items.trim_start().starts_with(['{', '[']) {
        true => parse_as::<Vec<Record<V>>>(text),
        false => parse_as::<Vec<V>>(text)
            .map(|values| values.into_iter().map(|value| Record(vec![(lone_name.into(), value)])).collect()),
    };
    let records = records.map_err(|error| Fault::NotJsonArray { line: error.line(), cause: cause(&error) })?;
    Ok(Box::new((1..).zip(records).map(Ok)))
}

/// `null` and an absent key are empty cells. A list or an object is its JSON text.
pub(super) fn parse(path: &Path, text: &str, label: Option<&str>) -> Result<Table, Fault> {
    let lone_name = lone_name(label);
    let (mut keys, mut rows, mut given, mut are_all_nested) = (BTreeSet::new(), 0, 0, true);
    for record in records::<Value>(text, lone_name)? {
        let (_, Record(entries)) = record?;
        (rows, given) = (rows + 1, given + entries.len());
        are_all_nested &= entries.iter().all(|(_, value)| value.is_array() || value.is_object());
        keys.extend(entries.into_iter().map(|(key, _)| key));
    }
    if rows == 1 && given > 0 && are_all_nested {
        return Err(Fault::LoneJsonObject);
    }
    limits::ABSENT_CELLS.check((keys.len() * rows).saturating_sub(given))?;
    let header = Vec::from_iter(keys);
    let mut table = Table::with_header(path, header.clone())?;
    let mut has_string = vec![false; header.len()];
    for record in records::<Value>(text, lone_name)? {
        let ((line, Record(entries)), mut cells) = (record?, vec![String::new(); header.len()]);
        for (key, value) in entries {
            let column = header.partition_point(|name| *name < key);
            has_string[column] |= value.is_string();
            cells[column] = match value {
                Value::Null => String::new(),
                Value::String(text) => text,
                other => other.to_string(),
            };
        }
        table.push(line, cells.iter().map(String::as_str))?;
    }
    Ok(Table { is_typed_text: has_string, ..table })
}
