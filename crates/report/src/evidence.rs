//! All the metrics of the selected layer, its comparisons, its calibration, and the transfer sets.

use serde::Serialize;

use crate::Results;
use crate::depth::Depth;
use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::grid::{Line, Table};
use crate::numbers::{Shown, Unit};
use crate::table::{Row, grouped};

#[derive(Default, Serialize)]
pub(crate) struct Details {
    tables: Vec<Table>,
    charts: Vec<Chart>,
}

impl Details {
    pub fn new(results: &Results, depth: Depth) -> Self {
        let Some(selected) = depth.selected() else { return Self::default() };
        let tables = [metrics(results, selected), comparisons(results, depth, selected)];
        Self {
            tables: tables.into_iter().filter(|table| !table.rows.is_empty()).collect(),
            charts: Vec::from_iter(reliability(results, selected)),
        }
    }
}

fn metrics(results: &Results, selected: &Row) -> Table {
    let column = |row: &Row| {
        format!(
            "{}{}",
            row.text("dataset"),
            if row.text("prevalence") == "balanced" { ", classes balanced" } else { "" }
        )
    };
    let line = |(metric, rows): (&str, Vec<&Row>)| {
        let unit =
            if metric.contains("accuracy") || metric.starts_with("recall") { Unit::Percent } else { Unit::Plain };
        Line::new(metric, rows.iter().map(|row| Shown::new(unit, row.number("value"), row.interval(""))))
    };
    let header = ["Metric".into()]
        .into_iter()
        .chain(grouped(results.metrics.at(selected), column).into_iter().map(|(name, _)| name));
    Table {
        header: header.collect(),
        rows: grouped(results.metrics.at(selected), |row| row.text("metric")).into_iter().map(line).collect(),
    }
}

fn lead(depth: Depth, comparison: &Row) -> Shown {
    Shown::new(depth.headline.difference, comparison.number("difference"), comparison.interval(""))
}

fn comparisons(results: &Results, depth: Depth, selected: &Row) -> Table {
    let rows = results.comparisons.at(selected).map(|row| Line::new(row.text("against"), [lead(depth, row)]));
    Table { header: vec!["Against".into(), format!("Lead in test {}", depth.headline.name)], rows: rows.collect() }
}

/// The comparisons of `layer` with each baseline.
pub(crate) fn against_baselines<'a>(
    results: &'a Results,
    depth: Depth<'a>,
    layer: &'a Row,
) -> impl Iterator<Item = &'a Row> {
    let is_baseline = move |row: &&Row| depth.baselines().any(|baseline| baseline.text("layer") == row.text("against"));
    results.comparisons.at(layer).filter(is_baseline)
}

/// The baseline that the selected layer leads by least, its score, and that lead.
pub(crate) fn strongest_baseline<'a>(results: &'a Results, depth: Depth<'a>) -> Option<(&'a str, Shown, Shown)> {
    let difference = |row: &Row| row.number("difference").unwrap_or(f64::MAX);
    let closest =
        against_baselines(results, depth, depth.selected()?).min_by(|a, b| difference(a).total_cmp(&difference(b)))?;
    let own = depth.baselines().find(|baseline| baseline.text("layer") == closest.text("against"))?;
    let score = Shown::new(depth.headline.unit, depth.headline.read(own, ""), None);
    Some((own.text("layer").trim_start_matches("baseline:"), score, lead(depth, closest)))
}

fn reliability(results: &Results, selected: &Row) -> Option<Chart> {
    let bin = |row: &Row| {
        let x = row.number("confidence")?;
        Some(Point {
            x,
            y: row.number("accuracy")?,
            band: None,
            label: format!("{} rows at {}", row.text("n"), Unit::Percent.show(x)),
        })
    };
    let bins =
        Some(Series::new("test rows, by confidence", Style::REAL, results.reliability.at(selected).filter_map(bin)))
            .filter(|bins| !bins.points.is_empty())?;
    let diagonal = Series::new(
        "calibrated",
        Style::REFERENCE,
        [0.0, 1.0].map(|x| Point { x, y: x, band: None, label: Unit::Percent.show(x) }),
    );
    Plot::new("Reliability".into(), "Accuracy", Unit::Percent, vec![bins, diagonal])
        .draw(Axis::linear("Confidence", Unit::Percent, [].into_iter()), None)
}

/// The headline score on each transfer set beside that on the test rows, if there are any such sets.
///
/// A probe that has turned over may have the accuracy of chance, so its ranking has a chart too.
pub(crate) fn transfer(results: &Results, depth: Depth) -> impl Iterator<Item = Chart> {
    let headline = depth.headline;
    let ranking = if headline.column == "r2" { ("spearman", "Spearman") } else { ("auroc", "AUROC") };
    let charts = [
        transfer_chart(results, depth, "Transfer by depth", (headline.column, headline.name), headline.unit),
        transfer_chart(results, depth, "Transfer of the ranking by depth", ranking, Unit::Plain),
    ];
    charts.into_iter().flatten()
}

fn transfer_chart(
    results: &Results,
    depth: Depth,
    title: &str,
    (metric, name): (&str, &str),
    unit: Unit,
) -> Option<Chart> {
    let scores = results
        .metrics
        .beside(&depth.rows[0])
        .filter(|row| row.text("metric") == metric && row.text("prevalence") == "natural");
    let sets =
        Some(grouped(scores, |row| row.text("dataset"))).filter(|sets| sets.iter().any(|(name, _)| *name != "test"))?;
    let series = |(place, (name, rows)): (usize, &(&str, Vec<&Row>))| {
        depth.series(*name, Style::nth(place), |layer| {
            let row = rows.iter().find(|row| row.text("layer") == layer.text("layer"))?;
            Some((row.number("value")?, row.interval("")))
        })
    };
    depth.draw(Plot::new(title.into(), format!("Held-out {name}"), unit, sets.iter().enumerate().map(series).collect()))
}
