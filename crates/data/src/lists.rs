//! Cells that hold several items, as JSON, Python or NumPy spell them, or with only separators between.

use serde_json::Value;

use crate::spelling::number;

const QUOTES: [char; 2] = ['\'', '"'];

/// The cell that lists `items`, which [`items`] reads back.
pub fn list_cell<'a>(items: impl IntoIterator<Item = &'a String>) -> String {
    Value::from_iter(items.into_iter().map(String::as_str)).to_string()
}

/// Whether `cell` is in square brackets, as a list is and a token such as `[CLS]` too.
pub(crate) fn is_bracketed(cell: &str) -> bool {
    cell.trim().starts_with('[') && cell.trim().ends_with(']')
}

/// Whether `cell` is only part of a list, as when it was cut off or NumPy left out its middle, or has text around one.
pub(crate) fn is_broken(cell: &str) -> bool {
    if is_bracketed(cell) {
        return !cell.contains(QUOTES) && cell.split([' ', ',', ']']).any(|word| word == "...");
    }
    let is_open = |rest: &str| rest.starts_with(|letter: char| letter.is_ascii_digit()) && !rest.contains(']');
    cell.split('[').skip(1).any(|rest| rest.starts_with(QUOTES)) || cell.trim().strip_prefix('[').is_some_and(is_open)
}

/// The items of `cell`. Without brackets they are separated by commas, semicolons or bars.
pub(crate) fn items(cell: &str) -> Vec<String> {
    let cell = cell.trim();
    if let Ok(values) = serde_json::from_str::<Vec<Value>>(cell) {
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        return values.into_iter().filter(|value| !value.is_null()).map(text).collect();
    }
    let within = |[open, close]: [&str; 2]| cell.strip_prefix(open)?.strip_suffix(close);
    match [["[", "]"], ["(", ")"], ["{", "}"], ["set(", ")"]].into_iter().find_map(within) {
        Some(inside) => python_items(inside),
        None => cell.split([',', ';', '|']).map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect(),
    }
}

/// NumPy writes no commas, so spaces separate items that are quoted or are numbers.
fn python_items(mut rest: &str) -> Vec<String> {
    let mut items = Vec::new();
    loop {
        rest = rest.trim_start_matches(|letter: char| letter == ',' || letter.is_whitespace());
        match rest.chars().next() {
            None => return items,
            Some(quote) if QUOTES.contains(&quote) => {
                let mut letters = rest[1..].chars();
                let mut item = String::new();
                while let Some(letter) = letters.next().filter(|&letter| letter != quote) {
                    match (letter == '\\').then(|| letters.next()).flatten() {
                        Some(escaped @ ('\\' | '\'' | '"')) => item.push(escaped),
                        // Any other escape stays as it is spelled, so that no two names become one.
                        Some(escaped) => item.extend([letter, escaped]),
                        None => item.push(letter),
                    }
                }
                items.push(item);
                rest = letters.as_str();
            }
            Some(_) => {
                let (item, after) = rest.split_once(',').unwrap_or((rest, ""));
                if item.split_whitespace().all(|word| number(word).is_some() || ["True", "False"].contains(&word)) {
                    items.extend(item.split_whitespace().map(String::from));
                } else {
                    items.push(item.trim().into());
                }
                rest = after;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn pythons_escapes_do_not_merge_names() {
        assert_eq!(super::items(r"['a\nb', 'anb', 'it\'s']"), [r"a\nb", "anb", "it's"]);
    }
}
