//! Turning a column of lists, or columns of 0 and 1, into the tags of a multilabel task.

use std::collections::{BTreeMap, HashMap};

use crate::categories::{MAX_CLASSES, are_too_many};
use crate::lists::{is_bracketed, is_broken, items};
use crate::spelling::{canonical, is_same_value, missing_among_numbers, number, tidy};
use crate::{Column, Fault, InputError, Label};

/// The different sets of tags that rows have. A row's label is one of them, so controls treat it like a class.
#[derive(Clone, Debug)]
pub struct Tags {
    /// The columns of 0 and 1 in their order; or the lists' items, sorted as classes are.
    pub names: Vec<String>,
    /// The places among `names` of each set's tags, in rising order.
    pub sets: Vec<Vec<u32>>,
    /// Each row's place in `sets`, or `None` if any of its cells is missing.
    pub labels: Vec<Label>,
    /// What was left out in reading.
    pub notices: Vec<String>,
}

/// The flag that `cell` spells, if it is one.
fn flag(cell: &str) -> Option<bool> {
    match cell {
        "0" => Some(false),
        "1" => Some(true),
        _ => [(0.0, "false", false), (1.0, "true", true)].into_iter().find_map(|(value, word, flag)| {
            (number(cell.trim()) == Some(value) || is_same_value(cell, word)).then_some(flag)
        }),
    }
}

/// Says whether a cell stands for no label. Beside lists and flags, `NA` and its like do.
fn missing_test(missing: &[String]) -> impl Fn(&str) -> bool + use<> {
    let marks: Vec<String> = missing_among_numbers(missing).iter().map(|text| canonical(text)).collect();
    move |cell| marks.contains(&canonical(cell))
}

impl Tags {
    /// Whether all cells of `column` that are not `missing` are lists, and some list has several items.
    pub fn are_in(column: Column, missing: &[String]) -> bool {
        let is_missing = missing_test(missing);
        column.cells().all(|cell| is_bracketed(cell) || is_missing(cell) || is_broken(cell))
            && column.cells().any(|cell| is_bracketed(cell) && (is_broken(cell) || items(cell).len() > 1))
    }

    /// One of `classes` that is several of the others with separators between, as in `0,11`.
    pub fn joined_among(classes: &[String]) -> Option<&String> {
        let is_joined = |class: &&String| {
            let parts = items(class);
            parts.len() > 1 && parts.iter().all(|part| classes.contains(part))
        };
        classes.iter().find(is_joined)
    }

    /// Reads a lone column of lists, or several of 0 and 1. Any of `missing` stands for no label.
    pub fn read(columns: &[Column], missing: &[String]) -> Result<Self, InputError> {
        match columns {
            &[column] => Self::read_lists(column, missing),
            _ => Self::read_flags(columns, missing),
        }
    }

    /// The sets, numbered by the `names` of a task that has as many `columns`; or else the first tag that it lacks.
    pub fn sets_in(&self, names: &[String], columns: usize) -> Result<Vec<Vec<u32>>, String> {
        if columns > 1 {
            return Ok(self.sets.clone());
        }
        let known: HashMap<String, u32> = names.iter().map(|name| canonical(name)).zip(0..).collect();
        let place = |name: &String| known.get(&canonical(name)).copied().ok_or_else(|| name.clone());
        let places: Vec<u32> = self.names.iter().map(place).collect::<Result<_, _>>()?;
        Ok(self.sets.iter().map(|set| in_order(set.iter().map(|&tag| places[tag as usize]))).collect())
    }

    fn new(names: Vec<String>, rows: impl Iterator<Item = Option<Vec<u32>>>) -> Self {
        let mut codes = HashMap::new();
        let mut sets = Vec::new();
        let label = |row: Option<Vec<u32>>| {
            Some(*codes.entry(row?).or_insert_with_key(|set| {
                sets.push(set.clone());
                sets.len() as u32 - 1
            }))
        };
        let labels = rows.map(label).collect();
        Self { names, sets, labels, notices: Vec::new() }
    }

    fn read_flags(columns: &[Column], missing: &[String]) -> Result<Self, InputError> {
        let is_missing = missing_test(missing);
        let mut rows = vec![Vec::new(); columns[0].table.row_count()];
        let mut gaps = vec![0; rows.len()];
        for (tag, column) in (0..).zip(columns) {
            for (row, cell) in column.cells().enumerate() {
                match flag(cell) {
                    Some(true) => rows[row].push(tag),
                    Some(false) => {}
                    None if is_missing(cell) => gaps[row] += 1,
                    None => {
                        let line = column.line(row);
                        let fault = Fault::NotAFlag { column: column.name().into(), line, value: cell.into() };
                        return Err(column.table.error(fault));
                    }
                }
            }
        }
        let names = columns.iter().map(|column| column.name().into()).collect();
        let mut tags = Self::new(names, rows.into_iter().zip(&gaps).map(|(set, &gaps)| (gaps == 0).then_some(set)));
        let partial = gaps.iter().filter(|gaps| (1..columns.len()).contains(gaps)).count();
        let first = columns[0].name();
        let notice =
            format!("rows that have only some of the labels that begin with column {first:?} were left out: {partial}");
        tags.notices.extend((partial > 0).then_some(notice));
        Ok(tags)
    }

    fn read_lists(column: Column, missing: &[String]) -> Result<Self, InputError> {
        if let Some((row, cell)) = column.cells().enumerate().find(|(_, cell)| is_broken(cell)) {
            let fault = Fault::BrokenList { column: column.name().into(), line: column.line(row), value: cell.into() };
            return Err(column.table.error(fault));
        }
        let left_out: Vec<String> = missing.iter().map(|text| canonical(text)).collect();
        let is_missing = missing_test(missing);
        // Among bare words, `NA` and `None` are labels.
        let has_words = column.cells().filter(|cell| !is_bracketed(cell) && !is_missing(cell));
        let has_words = has_words.flat_map(items).any(|item| number(&item).is_none());
        let list = |cell: &str| {
            let is_absent = if has_words { left_out.contains(&canonical(cell)) } else { is_missing(cell) };
            (!is_absent).then(|| items(cell))
        };
        let mut lists: Vec<Option<Vec<String>>> = column.cells().map(list).collect();
        if let Some(tags) = Self::of_indicators(&lists) {
            return Ok(tags);
        }
        lists.iter_mut().flatten().for_each(|list| list.retain(|item| !left_out.contains(&canonical(item))));

        let mut spellings = BTreeMap::<String, String>::new();
        for item in lists.iter().flatten().flatten() {
            spellings.entry(canonical(item)).or_insert_with(|| tidy(item));
        }
        let mentions = lists.iter().flatten().map(Vec::len).sum();
        if are_too_many(spellings.len(), mentions) {
            let fault = Fault::TooManyTags { column: column.name().into(), tags: spellings.len(), most: MAX_CLASSES };
            return Err(column.table.error(fault));
        }
        let mut names: Vec<String> = spellings.into_values().collect();
        if names.iter().all(|name| number(name).is_some()) {
            names.sort_by(|a, b| number(a).partial_cmp(&number(b)).unwrap_or(std::cmp::Ordering::Equal));
        }
        let places: HashMap<String, u32> = names.iter().map(|name| canonical(name)).zip(0..).collect();
        let set = |list: Vec<String>| in_order(list.iter().map(|item| places[&canonical(item)]));
        Ok(Self::new(names, lists.into_iter().map(|list| list.map(set))))
    }

    /// Lists of one length that hold only 0 and 1 have a flag for each tag. Those tags are named by their places.
    fn of_indicators(lists: &[Option<Vec<String>>]) -> Option<Self> {
        let count = lists.iter().flatten().next()?.len();
        let is_indicator = |list: &Vec<String>| list.len() == count && list.iter().all(|item| flag(item).is_some());
        let set = |list: &Vec<String>| {
            (0..).zip(list).filter(|(_, item)| flag(item) == Some(true)).map(|(tag, _)| tag).collect()
        };
        lists.iter().flatten().all(is_indicator).then(|| {
            Self::new((0..count).map(|tag| tag.to_string()).collect(), lists.iter().map(|list| list.as_ref().map(set)))
        })
    }
}

fn in_order(tags: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut set: Vec<u32> = tags.collect();
    set.sort_unstable();
    set.dedup();
    set
}
