//! How the terminal writes a score.

use analysis::{Measurement, Metric};

/// Accuracy and the shares of a tree are in per cent. An interval follows in brackets.
pub(crate) fn show(metric: Metric, Measurement { value, interval }: Measurement) -> String {
    let number = |value: f64| match metric {
        Metric::Accuracy | Metric::Uuas | Metric::RootAccuracy | Metric::ChainUuas | Metric::Chance => {
            format!("{:.1}", 100.0 * value)
        }
        _ => format!("{value:.3}"),
    };
    let interval = interval.map_or(String::new(), |ends| format!(" [{}, {}]", number(ends.low), number(ends.high)));
    format!("{:>5}{interval}", number(value))
}
