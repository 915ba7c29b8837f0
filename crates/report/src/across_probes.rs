//! What one task's probes show together. There is at least one probe.

use probe_core::Kind;
use results::Results;
use results::tables::{CapacityRow, ComparisonRow, SummaryRow};

use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::numbers::{sizes, without_interval};
use crate::rows::{grouped, mean};
use crate::sweep::LayerSweep;

/// Every size of every probe, on the layer that the first probe selects.
pub(crate) fn capacity(results: &Results, probes: &[LayerSweep]) -> Option<Chart> {
    let layer = &probes[0].focus().layer;
    let metric = probes[0].metric;
    let point = |(size, rows): (Option<String>, Vec<&CapacityRow>)| {
        let y = mean(&rows, |row| row.val.get())?;
        let x = y - mean(&rows, |row| row.val_control.get())?;
        let start = size.as_ref().map_or(String::new(), |size| format!("{size}, "));
        let label = format!("{start}selectivity {}", metric.difference.show(x));
        Some((Point { x, y, band: None, label }, size.unwrap_or_default()))
    };
    let series = |(index, sweep): (usize, &LayerSweep)| {
        let rows = results.capacity.of_probe(&sweep.rows[0]).filter(|row| row.layer == *layer);
        let by_size = grouped(rows, |row| sizes(&row.setting).next());
        let (points, tags): (Vec<Point>, Vec<String>) = by_size.into_iter().filter_map(point).unzip();
        Series { tags, ..Series::new(sweep.probe(), Style::nth(index), points) }
    };
    let title = format!("Capacity on {layer}: a point for each size");
    let y_title = format!("Validation {}", metric.name);
    let plot = Plot::new(title, y_title, metric.notation, probes.iter().enumerate().map(series).collect());
    // Where each probe has one size, the table of probes says as much.
    plot.series.iter().find(|series| series.points.len() > 1)?;
    let axis = Axis::linear("Validation selectivity", metric.difference, plot.points().map(|point| point.x));
    plot.draw(axis, None)
}

/// Each other probe's lead over the first linear one.
pub(crate) fn gap(results: &Results, probes: &[LayerSweep]) -> Option<Chart> {
    let linear = *probes.iter().find(|sweep| sweep.rows[0].kind == Kind::Linear)?;
    let against = ComparisonRow::against_probe(linear.probe());
    let lead = |row: &SummaryRow| {
        if linear.is_tested() {
            let mut compared = results.comparisons.at(row).filter(|comparison| comparison.against == against);
            return compared.find(|comparison| comparison.metric == row.target.primary_metric())?.measurement();
        }
        let of_linear = linear.layers.iter().find(|other| other.layer == row.layer)?;
        without_interval(Some(row.val.get()? - of_linear.val.get()?))
    };
    let others = probes.iter().enumerate().filter(|(_, sweep)| sweep.probe() != linear.probe());
    let series = others.map(|(index, sweep)| sweep.series(sweep.probe(), Style::nth(index), lead)).collect();
    let y_title = format!("{} {} − linear", if linear.is_tested() { "Test" } else { "Validation" }, linear.metric.name);
    linear.draw(Plot::new("Gap to the linear probe by depth".into(), y_title, linear.metric.difference, series))
}
