//! All the metrics of the selected layer, its comparisons, its calibration, and the transfer sets.

use analysis::{Metric, Prevalence};
use results::Results;
use results::tables::{ComparisonRow, MetricRow, ReliabilityRow, SummaryRow, TEST_DATASET, Target};
use serde::Serialize;

use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown, metric_name};
use crate::rows::grouped;
use crate::sweep::LayerSweep;

#[derive(Default, Serialize)]
pub(crate) struct Details {
    tables: Vec<Table>,
    charts: Vec<Chart>,
}

impl Details {
    pub fn new(results: &Results, sweep: LayerSweep) -> Self {
        let Some(selected) = sweep.selected() else { return Self::default() };
        let tables = [metrics(results, selected), comparisons(results, sweep, selected)];
        Self {
            tables: tables.into_iter().filter(|table| !table.rows.is_empty()).collect(),
            charts: Vec::from_iter(reliability(results, selected)),
        }
    }
}

fn metrics(results: &Results, selected: &SummaryRow) -> Table {
    let column = |row: &MetricRow| match row.prevalence {
        Prevalence::Natural => row.dataset.clone(),
        Prevalence::Balanced => format!("{}, classes balanced", row.dataset),
    };
    let line = |(metric, rows): (Metric, Vec<&MetricRow>)| {
        Line::new(metric.name(), rows.iter().map(|row| Shown::new(Notation::of(metric), row.measurement())))
    };
    let columns = grouped(results.metrics.at(selected), column).into_iter().map(|(name, _)| name);
    Table {
        header: ["Metric".into()].into_iter().chain(columns).collect(),
        rows: grouped(results.metrics.at(selected), |row| row.metric).into_iter().map(line).collect(),
    }
}

fn lead(sweep: LayerSweep, comparison: &ComparisonRow) -> Shown {
    Shown::new(sweep.contrast.difference, comparison.measurement())
}

fn comparisons(results: &Results, sweep: LayerSweep, selected: &SummaryRow) -> Table {
    let compared = results.comparisons.at(selected).filter(|row| row.metric == sweep.contrast.metric);
    let rows = compared.map(|row| Line::new(&row.against, [lead(sweep, row)]));
    Table { header: vec!["Against".into(), format!("Lead in test {}", sweep.contrast.name)], rows: rows.collect() }
}

/// The comparisons of `layer` with each baseline.
pub(crate) fn against_baselines<'a>(
    results: &'a Results,
    sweep: LayerSweep<'a>,
    layer: &'a SummaryRow,
) -> impl Iterator<Item = &'a ComparisonRow> {
    let compared = results.comparisons.at(layer).filter(move |row| row.metric == sweep.contrast.metric);
    compared.filter(move |row| sweep.baselines().any(|baseline| baseline.layer == row.against))
}

/// What a sentence calls the baseline that has this `layer` in the tables.
pub(crate) fn baseline_name<'a>(results: &'a Results, layer: &'a str) -> &'a str {
    results.baselines.get(layer).map_or(layer, |baseline| &baseline.name)
}

/// The selected layer's comparison with the baseline that it leads by least.
pub(crate) fn closest_baseline<'a>(results: &'a Results, sweep: LayerSweep<'a>) -> Option<&'a ComparisonRow> {
    let difference = |row: &ComparisonRow| row.difference.unwrap_or(f64::MAX);
    against_baselines(results, sweep, sweep.selected()?).min_by(|a, b| difference(a).total_cmp(&difference(b)))
}

/// The baseline that the selected layer leads by least, its score, and that lead.
pub(crate) fn strongest_baseline<'a>(results: &'a Results, sweep: LayerSweep<'a>) -> Option<(&'a str, Shown, Shown)> {
    let closest = closest_baseline(results, sweep)?;
    let baseline = sweep.baselines().find(|baseline| baseline.layer == closest.against)?;
    let score = Shown::plain(sweep.contrast.notation, baseline.metrics.get(closest.metric).map(|score| score.value));
    Some((baseline_name(results, &baseline.layer), score, lead(sweep, closest)))
}

fn reliability(results: &Results, selected: &SummaryRow) -> Option<Chart> {
    let point = |bin: &ReliabilityRow| {
        let x = bin.confidence?;
        Some(Point {
            x,
            y: bin.accuracy?,
            band: None,
            label: format!("{} rows at {}", bin.n, Notation::Percent.show(x)),
        })
    };
    let bins = Series::new("test rows, by confidence", Style::REAL, results.reliability.at(selected).filter_map(point));
    if bins.points.is_empty() {
        return None;
    }
    let ends = [0.0, 1.0].map(|x| Point { x, y: x, band: None, label: Notation::Percent.show(x) });
    let diagonal = Series::new("calibrated", Style::REFERENCE, ends);
    Plot::new("Reliability".into(), "Accuracy", Notation::Percent, vec![bins, diagonal])
        .draw(Axis::linear("Confidence", Notation::Percent, [].into_iter()), None)
}

/// The accuracy or R² on each transfer set beside that on the test rows, if there are any such sets.
///
/// A probe that has turned over may have the accuracy of chance, so its ranking has a chart too.
pub(crate) fn transfer(results: &Results, sweep: LayerSweep) -> impl Iterator<Item = Chart> {
    let target = sweep.rows[0].target;
    let ranking = if target == Target::Values || target.is_of_trees() { Metric::Spearman } else { Metric::Auroc };
    let charts = [
        transfer_chart(results, sweep, "Transfer by depth", target.primary_metric()),
        transfer_chart(results, sweep, "Transfer of the ranking by depth", ranking),
    ];
    charts.into_iter().flatten()
}

fn transfer_chart(results: &Results, sweep: LayerSweep, title: &str, metric: Metric) -> Option<Chart> {
    let is_wanted = |row: &&MetricRow| row.metric == metric && row.prevalence == Prevalence::Natural;
    let sets = grouped(results.metrics.of_probe(&sweep.rows[0]).filter(is_wanted), |row| row.dataset.as_str());
    if sets.iter().all(|(name, _)| *name == TEST_DATASET) {
        return None;
    }
    let series = sets.iter().enumerate().map(|(index, (name, rows))| {
        sweep.series(*name, Style::nth(index), |layer| rows.iter().find(|row| row.layer == layer.layer)?.measurement())
    });
    let y_title = format!("Held-out {}", metric_name(metric));
    sweep.draw(Plot::new(title.into(), y_title, Notation::of(metric), series.collect()))
}
