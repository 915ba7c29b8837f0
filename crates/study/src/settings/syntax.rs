//! The TOML parser's errors, in a study's terms.

use data::suggestion;

use crate::StudyError;

/// A message of serde's in a study's terms. Parsers give those only as text.
pub fn in_plain_words(message: &str) -> String {
    // serde gives the wrong name and then the right ones, each between backticks.
    let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    match names.split_first() {
        Some((name, known)) if message.starts_with("unknown field") => {
            format!("unknown key {name:?}; {}", suggestion(name, known))
        }
        Some((name, known)) if message.starts_with("unknown variant") => {
            format!("unknown value {name:?}; {}", suggestion(name, known))
        }
        Some((name, _)) if message.starts_with("missing field") => format!("the key {name:?} is missing"),
        _ => [
            ("a sequence", "a list in [brackets]"),
            ("u64", "a whole number from 0"),
            ("u32", "a whole number from 0"),
            ("usize", "a whole number from 0"),
            ("f64", "a number"),
        ]
        .iter()
        .fold(message.to_owned(), |message, (rust, plain)| {
            message.replace(&format!("expected {rust}"), &format!("expected {plain}"))
        }),
    }
}

/// The parser's error, with the line that it is on.
pub(super) fn syntax_error(origin: &str, text: &str, error: &toml::de::Error) -> StudyError {
    let place = match error.span().filter(|span| span.end > 0).and_then(|span| text.get(..span.start)) {
        Some(before) => {
            let number = before.matches('\n').count();
            let line: String = text.lines().nth(number).unwrap_or("").trim().chars().take(80).collect();
            format!("line {} (`{line}`)", number + 1)
        }
        // Without a place in the text, the parser ends its message with the key between backticks.
        None => match error.to_string().trim_end().rsplit_once("\nin `") {
            Some((_, key)) => key.trim_end_matches('`').into(),
            None => "the top level".into(),
        },
    };
    StudyError::new(origin, place, in_plain_words(error.message().trim()))
}
