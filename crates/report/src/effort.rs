//! Learning curves and compression.

use results::Results;
use results::tables::{CodeRow, CurveRow, LabelKind};

use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::numbers::{Notation, without_interval};
use crate::rows::{grouped, mean, range};
use crate::sweep::LayerSweep;

/// The learning curves of a task's probes, each on its selected layer. Several probes' controls get a chart of their own.
pub(crate) fn learning_curves(results: &Results, probes: &[LayerSweep]) -> Vec<Chart> {
    let first = probes[0];
    let draw = |title: String, series| {
        let plot = Plot::new(title, format!("Validation {}", first.metric.name), first.metric.notation, series);
        let axis = Axis::counts("Training rows", plot.points().map(|point| point.x));
        Plot { band_meaning: "the range over repeats", ..plot }.draw(axis, None)
    };
    if probes.len() == 1 {
        let series = vec![
            Series::new("real labels", Style::REAL, learning_curve(results, first, Some(LabelKind::Real))),
            Series::new(first.controls_name(), Style::CONTROL, learning_curve(results, first, first.control_kind())),
        ];
        return Vec::from_iter(draw(format!("Learning curve of {}", first.focus().layer), series));
    }
    let chart = |(labels, kind): (&str, Option<LabelKind>)| {
        let series = |(index, &sweep): (usize, &LayerSweep)| {
            let name = format!("{}, {}", sweep.probe(), sweep.focus().layer);
            Series::new(name, Style::nth(index), learning_curve(results, sweep, kind))
        };
        draw(format!("Learning curve of each probe on {labels}"), probes.iter().enumerate().map(series).collect())
    };
    let kinds = [("real labels", Some(LabelKind::Real)), (first.controls_name(), first.control_kind())];
    kinds.into_iter().filter_map(chart).collect()
}

fn learning_curve(results: &Results, sweep: LayerSweep, kind: Option<LabelKind>) -> Vec<Point> {
    let point = |(_, rows): (usize, Vec<&CurveRow>)| {
        let x = mean(&rows, |row| Some(row.n_train as f64))?;
        let score = |row: &CurveRow| row.score.get();
        Some(Point { x, y: mean(&rows, score)?, band: range(&rows, score), label: format!("{x:.0} rows") })
    };
    let rows = results.curves.at(sweep.focus()).filter(|row| Some(row.labels) == kind);
    grouped(rows, |row| row.size).into_iter().filter_map(point).collect()
}

pub(crate) fn compression(results: &Results, sweep: LayerSweep) -> Option<Chart> {
    let series = |name, style, kind: Option<LabelKind>, bits: fn(&CodeRow) -> Option<f64>| {
        sweep.series(name, style, |layer| {
            let rows: Vec<&CodeRow> = results.codes.at(layer).filter(|row| Some(row.labels) == kind).collect();
            without_interval(Some(mean(&rows, |row| row.uniform_bits)? / mean(&rows, bits)?))
        })
    };
    let series = vec![
        series("real labels", Style::REAL, Some(LabelKind::Real), |row| row.bits),
        series(sweep.controls_name(), Style::CONTROL, sweep.control_kind(), |row| row.bits),
        series("class frequencies alone", Style::REFERENCE, Some(LabelKind::Real), |row| row.prior_bits),
    ];
    let plot = Plot::new("Compression by depth".into(), "Uniform bits / online code", Notation::Plain, series);
    sweep.draw_at_any_depth(plot)
}
