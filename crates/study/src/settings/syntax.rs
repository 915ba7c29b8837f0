//! From the text of a study to its settings, with the place of any fault.

use toml::de::{DeTable, DeValue};

use super::Settings;
use super::value::{Mismatch, Step, Value};
use crate::StudyError;

const TOP: &str = "the top level";

/// Reads a file that a person wrote, so a fault is placed by its line.
pub(super) fn read_file(origin: &str, text: &str) -> Result<Settings, StudyError> {
    parse(origin, text)?
        .read()
        .map_err(|mismatch| StudyError::new(origin, line_at(text, offset_of(text, &mismatch)), mismatch.to_string()))
}

/// Reads text that a program wrote, so a fault is placed by its key.
pub(super) fn read_composed(origin: &str, text: &str) -> Result<Settings, StudyError> {
    parse(origin, text)?
        .read()
        .map_err(|mismatch| StudyError::new(origin, mismatch.key().unwrap_or(TOP.into()), mismatch.to_string()))
}

fn parse(origin: &str, text: &str) -> Result<Value, StudyError> {
    toml::from_str(text).map_err(|error| {
        let offset = error.span().filter(|span| span.end > 0).map(|span| span.start);
        StudyError::new(origin, line_at(text, offset), error.message().trim())
    })
}

/// Where in `text` the wrong key or value starts.
fn offset_of(text: &str, mismatch: &Mismatch) -> Option<usize> {
    let top = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let wrong_key = mismatch.wrong_key.clone().map(Step::Key);
    let (mut value, mut offset) = (&top, None);
    for step in mismatch.path.iter().chain(&wrong_key) {
        let inner = match step {
            Step::Key(key) => value.get(key.as_str())?,
            Step::Item(place) => value.get(*place)?,
        };
        (value, offset) = (inner.get_ref(), Some(inner.span().start));
    }
    offset
}

fn line_at(text: &str, offset: Option<usize>) -> String {
    let Some(before) = offset.and_then(|offset| text.get(..offset)) else { return TOP.into() };
    let number = before.matches('\n').count();
    let line: String = text.lines().nth(number).unwrap_or("").trim().chars().take(80).collect();
    format!("line {} (`{line}`)", number + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = "[data]\nactivations = 'x'\nlabels = 'y'\n[[task]]\nlabel = 'y'\n";

    #[test]
    fn a_fault_is_placed_and_worded_for_a_user() {
        for (rest, line, key, cause) in [
            (
                "[controls]\npermutatons = 1",
                7,
                "controls",
                "unknown key \"permutatons\"; did you mean \"permutations\"?",
            ),
            ("[[probe]]\n[[probe]]\nkind = 'mpl'", 8, "probe.kind", "unknown value \"mpl\"; did you mean \"mlp\"?"),
            ("[[probe]]\nrank = 1.5", 7, "probe.rank", "expected a whole number from 0, but got 1.5"),
            ("[[probe]]\nl2 = [1,\n'a']", 8, "probe.l2", "expected a number, but got \"a\""),
            ("[probe]\nl2 = 1", 6, "probe", "expected a list in [brackets], but got keys with values"),
            ("[[baseline]]\nwords = 'w'", 6, "baseline", "the key \"name\" is missing"),
            ("[[transfer]]\nlayers = [3]", 7, "transfer.layers", "expected text in \"quotes\", but got 3"),
            ("[data.split]\ntrain = 0.8\ntest = 0.2", 6, "data.split", "the share of \"val\" is missing"),
        ] {
            let text = format!("{START}{rest}");
            let of_file = read_file("s", &text).unwrap_err().to_string();
            assert!(of_file.starts_with(&format!("s: line {line} (")) && of_file.contains(cause), "{of_file}");
            let composed = read_composed("s", &text).unwrap_err().to_string();
            assert!(composed.starts_with(&format!("s: {key}: {cause}")), "{composed}");
        }
    }
}
