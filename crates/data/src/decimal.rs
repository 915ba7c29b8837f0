//! Reading a number under either decimal mark.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Decimal {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

impl Decimal {
    /// The other mark may stand between thousands only if the mark `is_stated`.
    pub(crate) fn read(self, cell: &str, is_stated: bool) -> Option<f64> {
        let plain = cell.trim().parse().ok().filter(|_| self == Self::Point);
        let rewritten = || {
            let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
            // Word processors and some exports write a minus sign where a hyphen is meant.
            let text = cell.trim().replace('−', "-");
            let whole = text.split(mark).next()?;
            let is_clear = !text.contains(other)
                || (is_stated && is_grouped(whole, other) && !text[whole.len()..].contains(other));
            is_clear.then(|| text.replace(other, "").replace(mark, "."))?.parse().ok()
        };
        plain.or_else(rewritten).filter(|value: &f64| value.is_finite())
    }
}

/// Whether `text` is a whole number with `mark` between its thousands.
pub(crate) fn is_grouped(text: &str, mark: char) -> bool {
    let groups: Vec<&str> = text.trim().trim_start_matches(['-', '+', '−']).split(mark).collect();
    let is_digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
    let begins_well = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
    groups.len() > 1 && is_digits && begins_well && groups[1..].iter().all(|group| group.len() == 3)
}
