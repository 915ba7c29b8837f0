//! Fields that span several columns.

use analysis::{Interval, Measurement, Metric};
use probe_core::Temperature;

use super::terms::Target;
use crate::codec::{Cell, Cells, Field, Record};

impl Field for Option<Interval> {
    fn write(&self, prefix: &'static str, record: &mut Record) {
        write_interval(*self, prefix, record);
    }

    fn read(prefix: &'static str, cells: &Cells) -> Result<Self, String> {
        read_interval(prefix, cells)
    }
}

fn write_interval(interval: Option<Interval>, prefix: &str, record: &mut Record) {
    record.number(format!("{prefix}low"), interval.map(|interval| interval.low));
    record.number(format!("{prefix}high"), interval.map(|interval| interval.high));
}

fn read_interval(prefix: &str, cells: &Cells) -> Result<Option<Interval>, String> {
    let low: Option<f64> = cells.get(&format!("{prefix}low"))?;
    Ok(low.zip(cells.get(&format!("{prefix}high"))?).map(|(low, high)| Interval { low, high }))
}

/// The value is under `NAME`, and its interval under `NAME_low` and `NAME_high`.
impl Field for Option<Measurement> {
    fn write(&self, name: &'static str, record: &mut Record) {
        record.number(name, self.map(|measurement| measurement.value));
        write_interval(self.and_then(|measurement| measurement.interval), &format!("{name}_"), record);
    }

    fn read(name: &'static str, cells: &Cells) -> Result<Self, String> {
        let interval = read_interval(&format!("{name}_"), cells)?;
        Ok(cells.get::<Option<f64>>(name)?.map(|value| Measurement { value, interval }))
    }
}

/// The metrics that are defined for a row, each in the columns of its own name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics(pub Vec<(Metric, Measurement)>);

impl Metrics {
    /// The value of `metric` with its interval, if it is defined.
    pub fn get(&self, metric: Metric) -> Option<Measurement> {
        self.0.iter().find(|(defined, _)| *defined == metric).map(|&(_, measurement)| measurement)
    }
}

impl Field for Metrics {
    fn write(&self, _: &'static str, record: &mut Record) {
        for metric in Metric::all() {
            match metric.is_reference() {
                true => record.number(metric.name(), self.get(metric).map(|reference| reference.value)),
                false => self.get(metric).write(metric.name(), record),
            }
        }
    }

    fn read(_: &'static str, cells: &Cells) -> Result<Self, String> {
        let mut defined = Vec::new();
        // A table may be older than any metric but those that conclusions rest on.
        let is_expected = |metric: &Metric| cells.has(metric.name()) || matches!(metric, Metric::Accuracy | Metric::R2);
        for metric in Metric::all().filter(is_expected) {
            let measurement = match metric.is_reference() {
                true => cells.get::<Option<f64>>(metric.name())?.map(|value| Measurement { value, interval: None }),
                false => Field::read(metric.name(), cells)?,
            };
            defined.extend(measurement.map(|measurement| (metric, measurement)));
        }
        Ok(Self(defined))
    }
}

/// The score that selectivity compares. It is under its target's primary metric, as in `PREFIXaccuracy` or `PREFIXr2`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PrimaryScore(Option<(Target, f64)>);

impl PrimaryScore {
    /// The score of a task that has this `target`.
    pub fn new(target: Target, value: Option<f64>) -> Self {
        Self(value.filter(|value| value.is_finite()).map(|value| (target, value)))
    }

    /// The score, if it is defined.
    pub fn get(self) -> Option<f64> {
        self.0.map(|(_, value)| value)
    }
}

impl Target {
    /// Every target.
    pub const ALL: [Self; 5] = [Self::Classes, Self::Values, Self::Multilabel, Self::Tree, Self::Depth];
    /// Those that a task can have.
    pub const OF_TASKS: [Self; 4] = [Self::Classes, Self::Values, Self::Multilabel, Self::Tree];

    /// Whether its task is a tree.
    pub fn is_of_trees(self) -> bool {
        matches!(self, Self::Tree | Self::Depth)
    }

    /// The metric that selectivity compares.
    pub fn primary_metric(self) -> Metric {
        match self {
            Self::Classes => Metric::Accuracy,
            Self::Values => Metric::R2,
            Self::Multilabel => Metric::Auprc,
            Self::Tree => Metric::Uuas,
            Self::Depth => Metric::RootAccuracy,
        }
    }
}

impl Field for PrimaryScore {
    fn write(&self, prefix: &'static str, record: &mut Record) {
        for target in Target::ALL {
            let value = self.0.filter(|&(scored, _)| scored == target).map(|(_, value)| value);
            record.number(format!("{prefix}{}", target.primary_metric().name()), value);
        }
    }

    fn read(prefix: &'static str, cells: &Cells) -> Result<Self, String> {
        let mut score = None;
        for target in Target::ALL {
            let column = format!("{prefix}{}", target.primary_metric().name());
            // A table may be older than any target but the first two.
            let is_expected = matches!(target, Target::Classes | Target::Values);
            let value: Option<f64> = if is_expected { cells.get(&column)? } else { cells.get_if_any(&column)? };
            score = score.or(value.map(|value| (target, value)));
        }
        Ok(Self(score))
    }
}

/// The widths of an MLP's hidden layers, which are written as `64x64`.
#[derive(Clone, Debug, PartialEq)]
pub struct Widths(pub Vec<usize>);

impl std::fmt::Display for Widths {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0.iter().map(usize::to_string).collect::<Vec<_>>().join("x"))
    }
}

impl Cell for Widths {
    const EXPECTED: &'static str = "a list of widths such as 64x64";

    fn text(&self) -> String {
        self.to_string()
    }

    fn parse(text: &str) -> Option<Self> {
        text.split('x').map(|width| width.parse().ok()).collect::<Option<_>>().map(Self)
    }
}

/// Unlike other numbers in a table, it may be `inf`.
impl Cell for Temperature {
    const EXPECTED: &'static str = "a temperature";
    const IS_TEXT: bool = false;

    fn text(&self) -> String {
        self.to_string()
    }

    fn number(&self) -> Option<f64> {
        Some(self.0)
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().filter(|&value: &f64| value > 0.0).map(Self)
    }
}

/// Defines [`Setting`], with a column for each key. A table that is older than a key lacks its column.
macro_rules! setting {
    ($($key:ident: $type:ty,)*) => {
        /// The hyperparameters of a fit. Those that its kind of probe lacks are `None`.
        #[derive(Clone, Debug, Default, PartialEq)]
        #[allow(missing_docs, non_snake_case, reason = "each is the study key of its name")]
        pub struct Setting {
            $(pub $key: Option<$type>,)*
        }

        impl Field for Setting {
            fn write(&self, _: &'static str, record: &mut Record) {
                $(self.$key.write(stringify!($key), record);)*
            }

            fn read(_: &'static str, cells: &Cells) -> Result<Self, String> {
                Ok(Self { $($key: cells.get_if_any(stringify!($key))?,)* })
            }

            fn text_columns(_: &'static str) -> Vec<&'static str> {
                [$(<$type>::text_columns(stringify!($key)),)*].concat()
            }
        }
    };
}

setting! {
    l2: f64,
    C: f64,
    dropout: f64,
    rank: usize,
    hidden: Widths,
    features: usize,
    learning_rate: f64,
    weight_decay: f64,
    heads: usize,
    window: usize,
    aggregate: String,
    k: usize,
    l1: f64,
    temperature: Temperature,
}

impl Setting {
    /// The setting in one cell, such as `l2=0.1 rank=4`. A fit's id is made from this, so it must not change.
    pub fn described(&self) -> String {
        let mut record = Record::default();
        self.write("", &mut record);
        let filled = record.cells().filter(|(_, cell)| !cell.is_empty());
        filled.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
    }
}

/// A number for each class or column of values, under `PREFIX0`, `PREFIX1` and so on.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores(pub Vec<Option<f64>>);

impl Field for Scores {
    fn write(&self, prefix: &'static str, record: &mut Record) {
        for (index, &score) in self.0.iter().enumerate() {
            record.number(format!("{prefix}{index}"), score);
        }
    }

    fn read(prefix: &'static str, cells: &Cells) -> Result<Self, String> {
        let columns = (0usize..).map(|index| format!("{prefix}{index}")).take_while(|column| cells.has(column));
        columns.map(|column| cells.get(&column)).collect::<Result<_, _>>().map(Self)
    }
}

/// A column that was added after the first release. It reads as undefined where it is absent.
#[derive(Clone, Debug, PartialEq)]
pub struct Added<T>(pub Option<T>);

impl<T: Cell> Field for Added<T> {
    fn write(&self, name: &'static str, record: &mut Record) {
        self.0.write(name, record);
    }

    fn read(name: &'static str, cells: &Cells) -> Result<Self, String> {
        cells.get_if_any(name).map(Self)
    }

    fn text_columns(name: &'static str) -> Vec<&'static str> {
        T::text_columns(name)
    }
}

impl Field for Added<Measurement> {
    fn write(&self, name: &'static str, record: &mut Record) {
        self.0.write(name, record);
    }

    fn read(name: &'static str, cells: &Cells) -> Result<Self, String> {
        if cells.has(name) { Field::read(name, cells).map(Self) } else { Ok(Self(None)) }
    }
}
