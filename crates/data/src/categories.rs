//! Turning a column's text into classes, groups and types.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::names::listed;
use crate::spelling::{canonical, is_same_value, missing_among_numbers, number, tidy};
use crate::{Column, Decimal, Fault, InputError};

/// A row's class or its row of values, or `None` if its label is missing.
pub type Label = Option<u32>;

pub(crate) const MAX_CLASSES: usize = 10_000;
/// Up to this many classes are believed however few the rows.
const FEW_CLASSES: usize = 20;

/// A code for each row, numbered by first appearance.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Categories {
    /// Each row's code.
    pub codes: Vec<usize>,
    /// The number of different codes.
    pub count: usize,
}

impl Categories {
    /// Every row in a category of its own.
    pub fn singletons(rows: usize) -> Self {
        Self { codes: (0..rows).collect(), count: rows }
    }

    /// Numbers the different `keys`.
    pub fn of<K: std::hash::Hash + Eq>(keys: impl IntoIterator<Item = K>) -> Self {
        let mut seen = HashMap::new();
        let code = |key| {
            let next = seen.len();
            *seen.entry(key).or_insert(next)
        };
        Self { codes: keys.into_iter().map(code).collect(), count: seen.len() }
    }

    /// Groups. Spellings of one value are one group, so that a stray space cannot leak rows across the split.
    pub fn groups(column: Column) -> Result<Self, InputError> {
        match column.cells_to_compare().position(|cell| cell.trim().is_empty()) {
            Some(row) => {
                Err(column.table.error(Fault::NoGroup { column: column.name().into(), line: column.line(row) }))
            }
            None => Ok(Self::of(column.cells_to_compare().map(canonical))),
        }
    }

    /// Types for control tasks. Case and spaces count, as they do to a tokenizer.
    pub fn types(column: Column) -> Self {
        Self::of(column.cells_to_compare().map(|cell| cell.nfc().collect::<String>()))
    }

    /// Those of the rows that have a label, numbered anew.
    pub fn of_labelled(&self, labels: &[Label]) -> Self {
        Self::of(labels.iter().zip(&self.codes).filter_map(|(label, code)| label.map(|_| code)))
    }

    /// The rows of each category.
    pub fn members(&self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.count];
        self.codes.iter().enumerate().for_each(|(row, &code)| members[code].push(row));
        members
    }
}

/// A column of class labels.
#[derive(Clone, Debug)]
pub struct Classes {
    /// Sorted by value if all are numbers, else by code point.
    pub names: Vec<String>,
    /// Each row's place in `names`.
    pub labels: Vec<Label>,
    /// Spellings that were merged, or that perhaps should have been.
    pub notices: Vec<String>,
}

impl Classes {
    /// Reads `column`, in which any of `missing` stands for no label. Among numbers, so do `NA` and its like.
    pub fn read(column: Column, missing: &[String]) -> Result<Self, InputError> {
        let literal = Self::read_literally(column, missing)?;
        let marks = missing_among_numbers(missing);
        let (marked, others): (Vec<&String>, Vec<_>) = literal.names.iter().partition(|name| marks.contains(name));
        if !marked.is_empty() && are_numbers(&others) { Self::read_literally(column, &marks) } else { Ok(literal) }
    }

    /// Reads further labels of a task that has the classes `names`, which decide whether `NA` is missing.
    pub fn read_like(column: Column, missing: &[String], names: &[String]) -> Result<Self, InputError> {
        match are_numbers(&Vec::from_iter(names)) {
            true => Self::read_literally(column, &missing_among_numbers(missing)),
            false => Self::read_literally(column, missing),
        }
    }

    /// Reads `column`, in which only `missing` stand for no label.
    pub fn read_literally(column: Column, missing: &[String]) -> Result<Self, InputError> {
        let mut rows_by_spelling = BTreeMap::<&str, usize>::new();
        column.cells().for_each(|cell| *rows_by_spelling.entry(cell).or_default() += 1);
        let missing: Vec<String> = missing.iter().map(|text| canonical(text)).collect();
        let mut spellings = BTreeMap::<String, Vec<&str>>::new();
        for &spelling in rows_by_spelling.keys() {
            spellings.entry(canonical(spelling)).or_default().push(spelling);
        }
        spellings.retain(|key, _| !missing.contains(key));
        let mut classes: Vec<Vec<&str>> = spellings.into_values().collect();
        if classes.iter().all(|class| matches!(&*class[0].trim().to_lowercase(), "true" | "false")) {
            let (yes, no): (Vec<&str>, _) = classes.concat().into_iter().partition(|text| text.contains(['t', 'T']));
            classes = [no, yes].into_iter().filter(|class| !class.is_empty()).collect();
        }

        let rows = classes.iter().flatten().map(|spelling| rows_by_spelling[spelling]).sum();
        if are_too_many(classes.len(), rows) {
            let fault = Fault::TooManyClasses { column: column.name().into(), classes: classes.len(), rows };
            return Err(column.table.error(fault));
        }

        let shortest = |class: &[&str]| class.iter().map(|text| tidy(text)).min_by_key(String::len).unwrap_or_default();
        let mut classes: Vec<(String, Vec<&str>)> =
            classes.into_iter().map(|class| (shortest(&class), class)).collect();
        if classes.iter().all(|(name, _)| number(name).is_some()) {
            classes.sort_by(|(a, _), (b, _)| number(a).partial_cmp(&number(b)).unwrap_or(std::cmp::Ordering::Equal));
        }
        let code_of: HashMap<&str, u32> =
            (0..).zip(&classes).flat_map(|(code, (_, class))| class.iter().map(move |&text| (text, code))).collect();
        let labels = column.cells().map(|cell| code_of.get(cell).copied()).collect();
        let mut notices = spelling_notices(column.name(), &classes);
        let names: Vec<String> = classes.into_iter().map(|(name, _)| name).collect();
        notices.extend(placeholder(&names).map(|name| placeholder_notice(column.name(), name, "a class")));
        Ok(Self { names, labels, notices })
    }

    /// Makes `name` the second of two classes, and says whether it is one of them.
    pub fn put_second(&mut self, name: &str) -> bool {
        let [first, second] = &self.names[..] else { return false };
        let (is_first, is_second) = (is_same_value(first, name), is_same_value(second, name));
        if is_first {
            self.names.swap(0, 1);
            self.labels.iter_mut().flatten().for_each(|label| *label = 1 - *label);
        }
        is_first || is_second
    }

    /// The place among `names` of each of these classes, or else the first that has none.
    pub fn places_in(&self, names: &[String]) -> Result<Vec<u32>, &str> {
        let place =
            |category: &String| names.iter().position(|name| is_same_value(name, category)).map(|place| place as u32);
        self.names.iter().map(|category| place(category).ok_or(category.as_str())).collect()
    }
}

/// Whether so many `classes` in so many `rows` are past the limit, or are more likely names or numbers.
pub(crate) fn are_too_many(classes: usize, rows: usize) -> bool {
    classes > MAX_CLASSES || (classes > FEW_CLASSES && classes * 10 > rows * 9)
}

/// Whether there are several classes, and each is a number or a flag.
fn are_numbers(names: &[&String]) -> bool {
    let is_number = |name: &str| [Decimal::Point, Decimal::Comma].iter().any(|mark| mark.read(name, false).is_some());
    let is_flag = |name: &str| ["true", "false"].iter().any(|flag| name.eq_ignore_ascii_case(flag));
    names.len() > 1 && names.iter().all(|name| is_number(name) || is_flag(name))
}

fn spelling_notices(column: &str, classes: &[(String, Vec<&str>)]) -> Vec<String> {
    let mut by_lowercase = BTreeMap::<String, Vec<&str>>::new();
    classes.iter().for_each(|(name, _)| by_lowercase.entry(name.to_lowercase()).or_default().push(name));
    let merged: Vec<&str> =
        classes.iter().filter(|(_, class)| class.len() > 1).flat_map(|(_, class)| class.clone()).collect();
    let empty: Vec<&str> = classes.iter().map(|(name, _)| name.as_str()).filter(|name| name.is_empty()).collect();
    let apart: Vec<&str> = by_lowercase.into_values().filter(|names| names.len() > 1).flatten().collect();
    [
        ("different spellings of a class were merged", merged),
        ("classes that differ only in case were kept apart", apart),
        ("empty cells are a class, since `missing` does not list them", empty),
    ]
    .into_iter()
    .filter(|(_, names)| !names.is_empty())
    .map(|(what, names)| format!("in column {column:?}, {what}: {}", listed(&names)))
    .collect()
}

/// The class that seems to stand for no label, as −1 does in hub tables and −100 in PyTorch: the only negative number.
/// Classes of −1 and 1 alone are a convention of their own.
fn placeholder(names: &[String]) -> Option<&String> {
    let is_negative = |name: &&String| number(name).is_some_and(|value| value < 0.0 && value.fract() == 0.0);
    let values: Vec<_> = names.iter().map(|name| number(name)).collect();
    let negatives = values.iter().flatten().filter(|&&value| value < 0.0).count();
    names.iter().find(is_negative).filter(|_| negatives == 1 && values != [Some(-1.0), Some(1.0)])
}

pub(crate) fn placeholder_notice(column: &str, cell: &str, role: &str) -> String {
    format!(
        "in column {column:?}, {cell} is taken as {role}. If it marks rows without a label, as it does in tables from \
         the Hugging Face Hub, set missing = [\"\", \"{cell}\"] under [data]"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::tests::table;

    fn classes(cells: &[&str]) -> Result<Classes, InputError> {
        let table = table(&format!("y,other\n{}", cells.iter().map(|cell| format!("{cell},x\n")).collect::<String>()));
        Classes::read(table.column("y").unwrap(), &[String::new()])
    }

    #[test]
    fn numbers_sort_by_value_and_text_by_code_point() {
        assert_eq!(classes(&["10", "2", "-1", "0.5"]).unwrap().names, ["-1", "0.5", "2", "10"]);
        assert_eq!(classes(&["10", "2", "b", "B"]).unwrap().names, ["10", "2", "B", "b"]);
    }

    #[test]
    fn na_is_missing_among_numbers_and_flags_and_a_class_among_words() {
        for cells in [["10", "NA", "2", "nan"], ["TRUE", "NA", "FALSE", "#N/A"]] {
            assert_eq!(classes(&cells).unwrap().labels, [Some(1), None, Some(0), None]);
        }
        assert_eq!(classes(&["EU", "NA", "7"]).unwrap().names, ["7", "EU", "NA"]);
        let table = table("y,other\n0,x\n1,x\nNA,x\n");
        assert_eq!(Classes::read(table.column("y").unwrap(), &[]).unwrap().names, ["0", "1", "NA"]);
    }

    #[test]
    fn spellings_of_one_value_are_one_class() {
        for cells in [["0", "1.0", "", " 1"], ["FALSE", "True", " ", "TRUE"], ["a", "e\u{301}", "", "é "]] {
            let classes = classes(&cells).unwrap();
            assert_eq!(classes.labels, [Some(0), Some(1), None, Some(1)], "{cells:?}");
            assert!(classes.notices[0].contains("merged"));
        }
    }

    #[test]
    fn classes_that_differ_in_case_stay_apart_with_a_notice() {
        let classes = classes(&["Noun", "noun", "verb"]).unwrap();
        assert_eq!(classes.names.len(), 3);
        assert!(classes.notices[0].ends_with("kept apart: \"Noun\", \"noun\""));
    }

    #[test]
    fn a_lone_negative_class_gets_a_notice_unless_it_is_the_opposite_of_one() {
        for (cells, is_noticed) in [
            (&["0", "1", "-1"][..], true),
            (&["0", "-1.0"], true),
            (&["3", "-100", "7"], true),
            (&["yes", "no", "-1"], true),
            (&["1", "-1"], false),
            (&["-2", "-1", "0"], false),
        ] {
            assert_eq!(classes(cells).unwrap().notices.concat().contains("set missing"), is_noticed, "{cells:?}");
        }
    }

    #[test]
    fn a_column_of_ids_is_refused() {
        let ids: Vec<String> = (0..50).map(|id| id.to_string()).collect();
        let error = classes(&ids.iter().map(String::as_str).collect::<Vec<_>>()).unwrap_err();
        assert!(matches!(*error.fault, Fault::TooManyClasses { classes: 50, rows: 50, .. }));
    }
}
