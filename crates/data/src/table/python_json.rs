//! What Python's `json.dumps` writes beyond the standard, or beyond what a parser of 64-bit numbers keeps.

use std::borrow::Cow;

/// With `null` for `NaN`, strings for infinities and for integers past 64 bits, and U+FFFD for half of a surrogate pair.
pub(super) fn to_standard(json: &str) -> Cow<'_, str> {
    let (mut rewritten, mut copied) = (String::new(), 0);
    let (bytes, mut at, mut is_in_string) = (json.as_bytes(), 0, false);
    while at < bytes.len() {
        let (len, replacement) = match bytes[at] {
            b'"' => {
                is_in_string = !is_in_string;
                (1, None)
            }
            b'\\' if is_in_string => escape(&json[at..]),
            byte if !is_in_string && is_in_word(byte) => word(&json[at..]),
            _ => (1, None),
        };
        if let Some(replacement) = replacement {
            rewritten.extend([&json[copied..at], &replacement]);
            copied = at + len;
        }
        at += len;
    }
    if copied == 0 { json.into() } else { (rewritten + &json[copied..]).into() }
}

/// How many bytes a token has, and what to write in its place.
type Token = (usize, Option<String>);

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.')
}

fn word(rest: &str) -> Token {
    let word = &rest[..rest.bytes().take_while(|&byte| is_in_word(byte)).count()];
    let is_integer = word.len() > 18 && word.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    let replacement = match word {
        "NaN" => Some("null".into()),
        "Infinity" => Some("\"inf\"".into()),
        "-Infinity" => Some("\"-inf\"".into()),
        _ if is_integer && word.parse::<i64>().is_err() && word.parse::<u64>().is_err() => Some(format!("\"{word}\"")),
        _ => None,
    };
    (word.len(), replacement)
}

fn escape(rest: &str) -> Token {
    let code = |at: usize| u16::from_str_radix(rest.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    match (code(0), code(6)) {
        (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, None),
        (Some(0xd800..=0xdfff), _) => (6, Some("\\ufffd".into())),
        _ => (2, None),
    }
}
