//! Rows of result tables, and their CSV form.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

use analysis::{Interval, Measurement};
use train::{Architecture, Setting};

use crate::plan::{LabelSet, Task};

/// A row's cells, each with its column's name. An undefined cell is empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Record(Vec<(Cow<'static, str>, String)>);

impl Record {
    pub fn text(mut self, column: impl Into<Cow<'static, str>>, text: impl Display) -> Self {
        self.0.push((column.into(), text.to_string()));
        self
    }

    pub fn optional(self, column: impl Into<Cow<'static, str>>, text: Option<impl Display>) -> Self {
        self.text(column, text.map_or(String::new(), |text| text.to_string()))
    }

    /// In the shortest form that reads back the same.
    pub fn number(self, column: impl Into<Cow<'static, str>>, value: Option<f64>) -> Self {
        self.optional(column, value.filter(|value| value.is_finite()).map(|value| format!("{value:?}")))
    }

    /// The value under `column`, and the interval under `{prefix}low` and `{prefix}high`.
    pub fn measurement(self, column: &'static str, prefix: &str, figure: Option<Measurement>) -> Self {
        let (low, high) = figure.and_then(|figure| figure.interval).map(|Interval { low, high }| (low, high)).unzip();
        self.number(column, figure.map(|figure| figure.value))
            .number(format!("{prefix}low"), low)
            .number(format!("{prefix}high"), high)
    }

    pub fn setting(self, setting: Option<&Setting>) -> Self {
        let (mut rank, mut hidden, mut features) = (None, None, None);
        match setting.map(|setting| &setting.architecture) {
            Some(Architecture::LowRank(size) | Architecture::Bilinear(size)) => rank = Some(size),
            Some(Architecture::Mlp(widths)) => {
                hidden = Some(widths.iter().map(usize::to_string).collect::<Vec<_>>().join("x"))
            }
            Some(Architecture::RandomFeatures(size)) => features = Some(size),
            Some(Architecture::Linear) | None => {}
        }
        let optimizer = setting.and_then(|setting| setting.optimizer);
        self.number("l2", setting.and_then(|setting| setting.l2))
            .number("dropout", optimizer.filter(|_| hidden.is_some()).map(|optimizer| optimizer.dropout))
            .optional("rank", rank)
            .optional("hidden", hidden)
            .optional("features", features)
            .number("learning_rate", optimizer.map(|optimizer| optimizer.learning_rate))
            .number("weight_decay", optimizer.map(|optimizer| optimizer.weight_decay))
    }

    /// `{prefix}accuracy` and `{prefix}r2`, of which the task has one.
    pub fn headline(self, task: &Task, prefix: &str, value: Option<f64>) -> Self {
        self.number(format!("{prefix}accuracy"), value.filter(|_| task.has_classes()))
            .number(format!("{prefix}r2"), value.filter(|_| !task.has_classes()))
    }

    pub fn labels(self, set: &LabelSet) -> Self {
        self.text("labels", set.kind.name()).text("labels_seed", set.seed)
    }

    /// Without spare room, for a record that is kept.
    pub fn shrunk(mut self) -> Self {
        self.0.shrink_to_fit();
        self
    }

    pub fn get(&self, column: &str) -> Option<&str> {
        self.filled().find(|(name, _)| *name == column).map(|(_, cell)| cell)
    }

    /// The cells that are not empty, with their columns.
    pub fn filled(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter(|(_, cell)| !cell.is_empty()).map(|(column, cell)| (&**column, &**cell))
    }
}

/// Puts a `'` before text that a spreadsheet would run, and before text that has one, so that readers can undo it.
fn guarded(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) && !text.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula || text.starts_with(['\'', '\t', '\r']) { format!("'{text}").into() } else { text.into() }
}

/// A CSV table that takes its header from its first row.
pub(crate) struct Sheet<W: Write> {
    writer: csv::Writer<W>,
    is_empty: bool,
    /// The first failure, kept for [`Sheet::flush`].
    outcome: io::Result<()>,
}

impl<W: Write> Sheet<W> {
    pub fn new(out: W) -> Self {
        Self { writer: csv::Writer::from_writer(out), is_empty: true, outcome: Ok(()) }
    }

    pub fn push(&mut self, record: &Record) {
        if std::mem::take(&mut self.is_empty) {
            self.write(record.0.iter().map(|(column, _)| &**column));
        }
        self.write(record.0.iter().map(|(_, cell)| &**cell));
    }

    fn write<'a>(&mut self, mut cells: impl Iterator<Item = &'a str>) {
        if self.outcome.is_ok() {
            let written = cells.try_for_each(|cell| self.writer.write_field(&*guarded(cell)));
            self.outcome = written.and_then(|()| self.writer.write_record(None::<&str>)).map_err(io::Error::from);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Writes what is left, and says whether every row was written.
    pub fn flush(&mut self) -> io::Result<()> {
        std::mem::replace(&mut self.outcome, Ok(())).and_then(|()| self.writer.flush())
    }

    pub fn into_inner(self) -> io::Result<W> {
        self.writer.into_inner().map_err(|error| error.into_error())
    }
}

#[cfg(test)]
mod tests {
    use super::guarded;

    #[test]
    fn formulas_are_guarded_and_numbers_are_not() {
        for text in ["=1+1", " =A1", "+A1", "-ing", "-inf", "@x", "'s", "\tx"] {
            assert_eq!(guarded(text), format!("'{text}"));
        }
        for text in ["-1", "+2.5", "a=b", ""] {
            assert_eq!(guarded(text), text);
        }
    }
}
