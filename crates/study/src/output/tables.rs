//! The CSV files.

use std::borrow::Cow;
use std::io::{self, Write};

use kernels::Status;
use serde::{Serialize, Serializer};

use super::Run;
use crate::plan::Plan;
use crate::task::LabelKind;

/// Puts a `'` before text that a spreadsheet would run, and before text that has one, so that readers can undo it.
fn guarded(text: &str) -> Cow<'_, str> {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) && !is_number;
    if is_formula || text.starts_with(['\'', '\t', '\r']) { format!("'{text}").into() } else { text.into() }
}

pub(crate) fn spreadsheet_text<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&guarded(text))
}

pub(super) fn write_rows(out: &mut dyn Write, rows: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    rows.into_iter().try_for_each(|row| writer.serialize(row))?;
    writer.flush()
}

#[derive(Serialize)]
struct ProbeRow<'a> {
    id: String,
    task: Cow<'a, str>,
    layer: Cow<'a, str>,
    probe: Cow<'a, str>,
    l2: f64,
    fold: u32,
    seed: u32,
    labels: &'static str,
    labels_seed: u64,
    n_train: usize,
    objective: Option<f32>,
    iterations: u32,
    status: &'static str,
    train_accuracy: Option<f64>,
    val_accuracy: Option<f64>,
    val_loss: Option<f64>,
    note: &'static str,
}

pub(super) fn write_probes(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    let blocks = (0..run.units[0].blocks.len())
        .flat_map(|block| run.units.iter().map(move |unit| (unit.layer, &unit.blocks[block])));
    let series = blocks.flat_map(|(layer, block)| block.iter().map(move |fitted| (layer, fitted)));
    let rows = series.flat_map(|(layer, fitted)| {
        let series = fitted.series;
        fitted.fits.iter().enumerate().map(move |(penalty, outcome)| {
            let is_finite = outcome.status != Status::Diverged;
            ProbeRow {
                id: run.plan.id(layer, series, penalty),
                task: guarded(&series.task.name),
                layer: guarded(layer),
                probe: guarded(series.probe),
                l2: series.path.l2[penalty],
                fold: 0,
                seed: 0,
                labels: series.labels.kind.name(),
                labels_seed: series.labels.seed,
                n_train: outcome.train_rows,
                objective: is_finite.then_some(outcome.objective),
                iterations: outcome.iterations,
                status: outcome.status.name(),
                train_accuracy: is_finite.then(|| outcome.train_correct as f64 / outcome.train_rows as f64),
                val_accuracy: outcome.val.accuracy(),
                val_loss: outcome.val.loss(),
                note: if is_finite && outcome.val.loss().is_some() { "" } else { "the logits are not finite" },
            }
        })
    });
    write_rows(out, rows)
}

pub(super) fn write_assignments(out: &mut dyn Write, plan: &Plan) -> io::Result<()> {
    let columns: Vec<_> =
        plan.tasks.iter().flat_map(|task| task.label_sets.iter().map(move |set| (task, set))).collect();
    let mut writer = csv::Writer::from_writer(out);
    writer.write_field("split")?;
    writer.write_record(columns.iter().map(|(task, set)| match set.kind {
        LabelKind::Real => guarded(&task.name).into_owned(),
        kind => guarded(&format!("{}/{}/{}", task.name, kind.name(), set.seed)).into_owned(),
    }))?;
    for (row, part) in plan.split.parts.iter().enumerate() {
        writer.write_field(part.name())?;
        for (task, set) in &columns {
            writer.write_field(&*guarded(set.labels[row].map_or("", |class| &task.classes[usize::from(class)])))?;
        }
        writer.write_record(None::<&str>)?;
    }
    writer.flush()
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
