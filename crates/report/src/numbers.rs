//! Numbers as readers see them.

use analysis::{Interval, Measurement, Metric};
use results::tables::{Setting, Target};

/// How a number is written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Notation {
    /// A share.
    Percent,
    /// A difference of shares.
    Points,
    Plain,
    /// A difference of plain numbers.
    Signed,
    /// A number in the units of a behaviour, which may have any size.
    Amount,
    Degrees,
    Whole,
}

impl Notation {
    pub fn of(metric: Metric) -> Self {
        match metric {
            Metric::Accuracy | Metric::BalancedAccuracy | Metric::RecallAtLowFpr | Metric::Top5Accuracy => {
                Self::Percent
            }
            Metric::Uuas | Metric::RootAccuracy | Metric::ChainUuas | Metric::Chance => Self::Percent,
            _ => Self::Plain,
        }
    }

    /// What a value is multiplied by.
    pub fn factor(self) -> f64 {
        if matches!(self, Self::Percent | Self::Points) { 100.0 } else { 1.0 }
    }

    pub fn show(self, value: f64) -> String {
        let is_extreme = value.abs() >= 1e6 || (value != 0.0 && value.abs() < 1e-3);
        match self {
            // A small share must not read as none.
            Self::Percent if value > 0.0 && value < 1e-5 => "<0.001%".into(),
            Self::Percent if value > 0.0 && value < 1e-3 => format!("{:.3}%", 100.0 * value),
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

    pub fn span(self, Interval { low, high }: Interval) -> String {
        format!("({} to {})", self.show(low), self.show(high))
    }

    /// A value, and its interval if it has one.
    pub fn with_interval(self, Measurement { value, interval }: Measurement) -> String {
        self.show(value) + &interval.map_or(String::new(), |interval| format!(" {}", self.span(interval)))
    }
}

pub(crate) fn without_interval(value: Option<f64>) -> Option<Measurement> {
    value.map(|value| Measurement { value, interval: None })
}

/// A number and its interval, each empty if it is undefined.
#[derive(Default, serde::Serialize)]
pub(crate) struct Shown {
    value: String,
    interval: String,
}

impl Shown {
    pub fn text(value: String) -> Self {
        Self { value, interval: String::new() }
    }

    /// The same, with the `name` of what it measures before it.
    pub fn named(self, name: &str) -> Self {
        Self { value: format!("{name} {}", self.value), ..self }
    }

    pub fn plain(notation: Notation, value: Option<f64>) -> Self {
        Self::new(notation, without_interval(value))
    }

    pub fn new(notation: Notation, measurement: Option<Measurement>) -> Self {
        let Some(Measurement { value, interval }) = measurement else { return Self::default() };
        Self { value: notation.show(value), interval: interval.map(|ends| notation.span(ends)).unwrap_or_default() }
    }
}

/// What a sentence calls a metric.
pub fn metric_name(metric: Metric) -> &'static str {
    match metric {
        Metric::BalancedAccuracy => "balanced accuracy",
        Metric::Auroc => "AUROC",
        Metric::Auprc => "AUPRC",
        Metric::R2 => "R²",
        Metric::Uuas => "UUAS",
        Metric::RootAccuracy => "root accuracy",
        Metric::Spearman => "Spearman",
        _ => metric.name(),
    }
}

/// How a score that is compared is shown. The primary one is accuracy for classes, and R² for values.
#[derive(Clone, Copy)]
pub(crate) struct PrimaryMetric {
    pub metric: Metric,
    pub name: &'static str,
    pub notation: Notation,
    /// The notation of a difference of two such scores.
    pub difference: Notation,
}

impl PrimaryMetric {
    pub fn of(target: Target) -> Self {
        Self::new(target.primary_metric())
    }

    pub fn new(metric: Metric) -> Self {
        let notation = Notation::of(metric);
        let difference = if notation == Notation::Percent { Notation::Points } else { Notation::Signed };
        Self { metric, name: metric_name(metric), notation, difference }
    }

    /// A difference of two such scores, in a sentence.
    pub fn lead(self, difference: Measurement) -> String {
        self.difference.with_interval(difference) + if self.difference == Notation::Points { " points" } else { "" }
    }
}

/// The size of a probe, such as "rank 4". A linear probe has none.
pub(crate) fn sizes(setting: &Setting) -> impl Iterator<Item = String> {
    let rank = setting.rank.map(|rank| format!("rank {rank}"));
    let hidden = setting.hidden.as_ref().map(|widths| format!("hidden {widths}"));
    let features = setting.features.map(|features| format!("features {features}"));
    let heads = setting.heads.map(|heads| format!("heads {heads}"));
    let window = setting.window.map(|window| format!("window {window}"));
    let k = setting.k.map(|k| format!("k {k}"));
    let temperature = setting.temperature.map(|temperature| format!("temperature {temperature}"));
    [heads, setting.aggregate.clone(), window, rank, hidden, features, k, temperature].into_iter().flatten()
}

/// The size and the penalty of a setting, such as "rank 4, l2 0.1".
pub fn setting(setting: &Setting) -> String {
    let shown = |(key, value): (&str, Option<f64>)| {
        // A network goes without a penalty or dropout by default.
        let value = value.filter(|&value| value != 0.0 || (setting.learning_rate.is_none() && setting.l1.is_none()))?;
        Some(format!("{key} {value:?}").trim_end_matches(".0").to_owned())
    };
    let penalties = [("dropout", setting.dropout), ("l1", setting.l1), ("l2", setting.l2), ("C", setting.C)]
        .into_iter()
        .filter_map(shown);
    sizes(setting).chain(penalties).collect::<Vec<_>>().join(", ")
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
