//! Numbers as readers see them.

/// How a figure is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    /// A share.
    Percent,
    /// A difference of shares.
    Points,
    Plain,
    /// A difference of plain numbers.
    Signed,
    /// In the units of a behaviour, which may have any size.
    Amount,
    Degrees,
    Whole,
}

impl Unit {
    /// What a value is multiplied by.
    pub fn factor(self) -> f64 {
        if matches!(self, Self::Percent | Self::Points) { 100.0 } else { 1.0 }
    }

    pub fn show(self, value: f64) -> String {
        let is_extreme = value.abs() >= 1e6 || (value != 0.0 && value.abs() < 1e-3);
        match self {
            Self::Percent => format!("{:.1}%", 100.0 * value),
            Self::Points => format!("{:+.1}", 100.0 * value),
            Self::Plain | Self::Amount if is_extreme => format!("{value:.2e}"),
            Self::Amount if value == 0.0 => "0".into(),
            Self::Amount => format!("{value:.*}", (2.0 - value.abs().log10().floor()).max(0.0) as usize),
            Self::Plain => format!("{value:.3}"),
            Self::Degrees => format!("{value:.0}°"),
            Self::Whole => format!("{value:.0}"),
            Self::Signed => format!("{value:+.3}"),
        }
        .replace('-', "−")
    }

    pub fn span(self, (low, high): (f64, f64)) -> String {
        format!("({} to {})", self.show(low), self.show(high))
    }

    /// A value, and its interval if it has one.
    pub fn with(self, value: f64, interval: Option<(f64, f64)>) -> String {
        self.show(value) + &interval.map_or(String::new(), |ends| format!(" {}", self.span(ends)))
    }
}

/// A figure and its interval, each empty if it is undefined.
#[derive(Default, serde::Serialize)]
pub(crate) struct Shown {
    value: String,
    interval: String,
}

impl Shown {
    pub fn text(value: String) -> Self {
        Self { value, interval: String::new() }
    }

    pub fn new(unit: Unit, value: Option<f64>, interval: Option<(f64, f64)>) -> Self {
        Self {
            value: value.map(|value| unit.show(value)).unwrap_or_default(),
            interval: interval.map(|ends| unit.span(ends)).unwrap_or_default(),
        }
    }
}

/// The score that selectivity compares: accuracy for classes, R² for values.
#[derive(Clone, Copy)]
pub(crate) struct Headline {
    pub column: &'static str,
    pub name: &'static str,
    pub unit: Unit,
    pub difference: Unit,
}

impl Headline {
    /// From a row of the summary.
    pub fn of(row: &crate::Row) -> Self {
        match row.text("target") {
            "values" => Self { column: "r2", name: "R²", unit: Unit::Plain, difference: Unit::Signed },
            _ => Self { column: "accuracy", name: "accuracy", unit: Unit::Percent, difference: Unit::Points },
        }
    }

    /// A difference of two such scores, in a sentence.
    pub fn lead(self, value: f64, interval: Option<(f64, f64)>) -> String {
        self.difference.with(value, interval) + if self.difference == Unit::Points { " points" } else { "" }
    }

    /// The figure whose column is this one's with a prefix.
    pub fn read(self, row: &crate::Row, prefix: &str) -> Option<f64> {
        row.number(&format!("{prefix}{}", self.column))
    }
}

/// Such as "1 layer" or "7 layers".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Three decimals, rounded up so that a result never looks stronger than it is.
///
/// At the `floor`, no permutation did as well, and more of them might have given any lower value.
pub fn p_value(p: f64, floor: f64) -> String {
    format!("{}{:.3}", if p <= floor { "≤ " } else { "" }, (p * 1e3 - 1e-9).ceil() / 1e3)
}

#[cfg(test)]
mod tests {
    #[test]
    fn p_values_round_up_and_mark_their_floor() {
        let shown = [0.05, 0.0501, 0.0001, 1.0].map(|p| super::p_value(p, 0.0001));
        assert_eq!(shown, ["0.050", "0.051", "≤ 0.001", "1.000"]);
    }
}
