//! Learning curves and compression.

use results::Results;
use results::tables::{CodeRow, CurveRow, LabelKind};

use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::numbers::{Notation, without_interval};
use crate::rows::{grouped, mean, range};
use crate::sweep::LayerSweep;

/// The learning curve of the selected layer, with its controls.
pub(crate) fn learning_curve(results: &Results, sweep: LayerSweep) -> Option<Chart> {
    let focus = sweep.focus();
    let point = |(_, rows): (usize, Vec<&CurveRow>)| {
        let x = mean(&rows, |row| Some(row.n_train as f64))?;
        let score = |row: &CurveRow| row.score.get();
        Some(Point { x, y: mean(&rows, score)?, band: range(&rows, score), label: format!("{x:.0} rows") })
    };
    let series = |name, style, kind: Option<LabelKind>| {
        let by_size = grouped(results.curves.at(focus).filter(|row| Some(row.labels) == kind), |row| row.size);
        Series::new(name, style, by_size.into_iter().filter_map(point))
    };
    let plot = Plot::new(
        format!("Learning curve of {}", focus.layer),
        format!("Validation {}", sweep.metric.name),
        sweep.metric.notation,
        vec![
            series("real labels", Style::REAL, Some(LabelKind::Real)),
            series(sweep.controls_name(), Style::CONTROL, sweep.control_kind()),
        ],
    );
    let axis = Axis::counts("Training rows", plot.points().map(|point| point.x));
    Plot { band_meaning: "Bands: the range over repeats", ..plot }.draw(axis, None)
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
