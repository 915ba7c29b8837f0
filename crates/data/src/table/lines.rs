//! What the readers of text tables share.

use super::column::folded;
use crate::names::matches_pattern;

/// Each line with its number, under any of the three line endings.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (u64, &str)> + Clone {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')))
}

/// Where the first field opens whose quotation mark does not close at a field's end. The CSV reader would carry on.
pub(super) fn stray_quote(text: &str, separator: u8) -> Option<usize> {
    let bytes = text.as_bytes();
    let is_boundary = |byte: &u8| [separator, b'\n', b'\r'].contains(byte);
    let mut quotes = text.match_indices('"').map(|(at, _)| at).peekable();
    while let Some(opening) = quotes.next() {
        if opening > 0 && !is_boundary(&bytes[opening - 1]) {
            continue;
        }
        let closing = loop {
            match quotes.next() {
                Some(at) if quotes.next_if_eq(&(at + 1)).is_some() => {}
                Some(at) => break at,
                None => return Some(opening),
            }
        };
        if !bytes[closing + 1..].iter().find(|&&byte| byte != b' ').is_none_or(is_boundary) {
            return Some(opening);
        }
    }
    None
}

/// What to call a lone column that has no name, given the column that a task wants.
pub(super) fn lone_name(label: Option<&str>) -> &str {
    label.filter(|label| !label.contains('*')).unwrap_or("label")
}

/// Whether `cell` could be the header that `pattern` names or matches. No number is taken for one by a `*`.
pub(super) fn fits(cell: &str, pattern: &str) -> bool {
    let is_number = cell.trim().parse::<f64>().is_ok();
    is_name(cell, pattern) || (!is_number && matches_pattern(&folded(pattern), &folded(cell.trim_start_matches("# "))))
}

pub(super) fn is_name(cell: &str, name: &str) -> bool {
    folded(cell.trim_start_matches("# ")) == folded(name)
}
