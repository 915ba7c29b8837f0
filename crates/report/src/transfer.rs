//! Whether a probe holds on a transfer set. The run's warnings and the report's verdicts both judge by this.

use std::fmt;

use crate::Results;
use crate::depth::Reading;
use crate::numbers::Unit;
use crate::table::Row;

/// How a probe falls short on a transfer set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TransferFailure {
    /// It ranks the rows the wrong way round.
    Inverted,
    /// It still ranks the rows, but its predictions are not clearly better than chance.
    Shifted,
    /// It is not clearly better than chance.
    AtChance,
    /// It loses over half of its lead over chance on the test rows.
    Weakened,
}

impl fmt::Display for TransferFailure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Inverted => "turns over, and ranks the rows the wrong way round",
            Self::Shifted => "fails: it still ranks the rows, but its predictions are not clearly better than chance",
            Self::AtChance => "fails: it is not clearly better than chance",
            Self::Weakened => "loses over half of its lead over chance",
        })
    }
}

/// A metric, as a sentence names and shows it, and its value by chance.
struct Yardstick {
    metric: &'static str,
    name: &'static str,
    unit: Unit,
    chance: f64,
}

impl Yardstick {
    /// Of the ranking, and of the predictions.
    fn pair(classes: usize, has_every_class: bool) -> [Self; 2] {
        let of = |metric, name, unit, chance| Self { metric, name, unit, chance };
        if classes == 0 {
            return [of("spearman", "Spearman", Unit::Plain, 0.0), of("r2", "R²", Unit::Plain, 0.0)];
        }
        let (metric, name) =
            if has_every_class { ("balanced_accuracy", "balanced accuracy") } else { ("accuracy", "accuracy") };
        [of("auroc", "AUROC", Unit::Plain, 0.5), of(metric, name, Unit::Percent, 1.0 / classes as f64)]
    }
}

/// What a probe did on one transfer set.
pub struct TransferOutcome {
    /// `None` if it holds.
    pub failure: Option<TransferFailure>,
    /// The scores behind that, for a sentence.
    pub figures: String,
}

impl TransferOutcome {
    /// `there` and `on_test` give a metric's value and interval by its name. A task of values has no `classes`.
    ///
    /// `None` if the probe was not scored there.
    pub fn new(classes: usize, there: impl Fn(&str) -> Reading, on_test: impl Fn(&str) -> Reading) -> Option<Self> {
        let [ranking, predicting] = Yardstick::pair(classes, there("balanced_accuracy").is_some());
        let with_ends = |reading: Reading| reading.map(|(value, ends)| (value, ends.unwrap_or((value, value))));
        let (score, (low, high)) = with_ends(there(predicting.metric))?;
        // Without an interval to show it, the ranking must lie halfway from chance to a full reversal.
        let is_inverted = there(ranking.metric).is_some_and(|(value, ends)| {
            value <= ranking.chance - (1.0 - ranking.chance) / 2.0
                || ends.is_some_and(|(_, high)| high < ranking.chance)
        });
        let still_ranks = there(ranking.metric).and_then(|(_, ends)| ends).is_some_and(|(low, _)| low > ranking.chance);
        let is_weakened =
            on_test(predicting.metric).is_some_and(|(test, _)| score < (test + predicting.chance) / 2.0 && high < test);
        let failure = if is_inverted {
            Some(TransferFailure::Inverted)
        } else if low <= predicting.chance {
            Some(if still_ranks { TransferFailure::Shifted } else { TransferFailure::AtChance })
        } else {
            is_weakened.then_some(TransferFailure::Weakened)
        };
        let shown = |yardstick: &Yardstick| {
            there(yardstick.metric)
                .map(|(value, ends)| format!("{} {}", yardstick.name, yardstick.unit.with(value, ends)))
        };
        Some(Self { failure, figures: [predicting, ranking].iter().filter_map(shown).collect::<Vec<_>>().join(", ") })
    }

    /// For each transfer set that the probe of a summary `row` was scored on, with its name.
    pub(crate) fn all<'a>(results: &'a Results, row: &'a Row) -> Vec<(&'a str, Self)> {
        let reader = |dataset: &'a str| {
            move |metric: &str| {
                let wanted = [dataset, "natural", metric];
                let is_wanted = |own: &&Row| ["dataset", "prevalence", "metric"].map(|key| own.text(key)) == wanted;
                let own = results.metrics.at(row).find(is_wanted)?;
                Some((own.number("value")?, own.interval("")))
            }
        };
        let classes = results.manifest.tasks[row.text("task")]["classes"].as_array().map_or(0, Vec::len);
        let outcome = |name| Some((name, Self::new(classes, reader(name), reader("test"))?));
        results.manifest.transfer_names().into_iter().filter_map(outcome).collect()
    }
}
