//! The spellings of a cell, and which of them mean the same.

use std::fmt;

use unicode_normalization::UnicodeNormalization;

/// What R, pandas, spreadsheets, databases and statistics packages write for a number that is missing.
const ABSENT_NUMBERS: [&str; 19] = [
    "NA", "N/A", "n/a", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "<NA>", "NaN", "nan", "-nan", "NULL",
    "null", "None", "\\N", ".", "?",
];

/// The cells that are missing in a column of numbers: those `listed`, and `NA` and its like if the empty cell is one.
pub(crate) fn missing_among_numbers(listed: &[String]) -> Vec<String> {
    let marks = ABSENT_NUMBERS.iter().filter(|_| listed.iter().any(|cell| cell.trim().is_empty()));
    listed.iter().cloned().chain(marks.map(|&mark| mark.into())).collect()
}

pub(crate) fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

pub(crate) fn tidy(text: &str) -> String {
    text.trim().nfc().collect()
}

/// The same for all spellings of a value. Only whole numbers lose their zeros, since "1.10" may be no "1.1".
pub fn canonical(text: &str) -> String {
    let mut text = tidy(text);
    if let Some((whole, fraction)) = text.split_once('.')
        && whole.parse::<i128>().is_ok()
        && !fraction.is_empty()
        && fraction.bytes().all(|digit| digit == b'0')
    {
        text.truncate(whole.len());
    }
    text
}

/// Whether two cells are spellings of one value.
pub(crate) fn is_same_value(a: &str, b: &str) -> bool {
    let is_flag = |flag: &str| a.trim().eq_ignore_ascii_case(flag) && b.trim().eq_ignore_ascii_case(flag);
    a == b || canonical(a) == canonical(b) || is_flag("true") || is_flag("false")
}

/// In a typed file, NaN is how a missing value is written.
pub(crate) fn float_cell<T: Into<f64> + Copy + fmt::Display>(value: T) -> String {
    if value.into().is_nan() { String::new() } else { value.to_string() }
}
