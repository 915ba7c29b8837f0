//! Which heads and features carry a task, and what one layer has to do with another.

use analysis::Measurement;
use results::Results;
use results::shown::MOST_DRAWN;
use results::tables::{CapacityRow, FeatureRow, SummaryRow, Target};
use serde::Serialize;

use crate::figure::{Axis, Chart, HeatMap, Plot, Point, Series, Shading, Style};
use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown};
use crate::rows::{grouped, mean};
use crate::sweep::LayerSweep;

/// The table of features stops here; `features.csv` has them all.
const LISTED_FEATURES: usize = 20;

/// The figures of one task and probe.
#[derive(Serialize)]
pub(crate) struct Units {
    maps: Vec<HeatMap>,
    charts: Vec<Chart>,
    features: Option<Table>,
}

impl Units {
    pub fn new(results: &Results, sweep: LayerSweep) -> Self {
        Self {
            maps: head_maps(sweep).chain(layer_transfer(results, sweep)).collect(),
            charts: [by_k(results, sweep), conditional(results, sweep)].into_iter().flatten().collect(),
            features: features(results, sweep),
        }
    }
}

/// The block and the head of a layer called `head_N_H`.
fn head_of(row: &SummaryRow) -> Option<(&str, &str)> {
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    row.layer.strip_prefix("head_")?.split_once('_').filter(|&(block, head)| is_number(block) && is_number(head))
}

/// Each head's score, and its p-value allowing for the search over all of them.
fn head_maps(sweep: LayerSweep<'_>) -> impl Iterator<Item = HeatMap> {
    let heads = || sweep.layers.iter().filter_map(|row| Some((head_of(row)?, row)));
    let map = |title: String, shading, read: &dyn Fn(&SummaryRow) -> Option<f64>| {
        let entries = heads().map(|((block, head), row)| (block, head, read(row)));
        heads().nth(1).and_then(|_| HeatMap::new((title, ["Layer", "Head"]), shading, false, entries))
    };
    let is_tested = sweep.is_tested();
    let metric = sweep.drawn_metric();
    let score = |row: &SummaryRow| if is_tested { Some(row.metrics.get(metric.metric)?.value) } else { row.val.get() };
    let (low, high) = heads()
        .filter_map(|(_, row)| score(row))
        .fold((1.0f64, 0.0f64), |(low, high), value| (low.min(value), high.max(value)));
    let by_score = Shading { notation: metric.notation, range: [low, high.max(low + 0.01)] };
    let title = format!("{} {} by head", if is_tested { "Test" } else { "Validation" }, metric.name);
    let by_p = Shading { notation: Notation::Plain, range: [0.2, 0.0] };
    let p_title = format!("p-value, adjusted for the search over {} layers", sweep.layers.len());
    [map(title, by_score, &score), map(p_title, by_p, &|row| row.p_adjusted)].into_iter().flatten()
}

fn layer_transfer(results: &Results, sweep: LayerSweep) -> Option<HeatMap> {
    let metric = sweep.rows[0].target.primary_metric();
    let rows = results.layer_transfer.of_probe(&sweep.rows[0]).filter(|row| row.metric == metric);
    let entries = rows.map(|row| (row.fitted_on.as_str(), row.scored_on.as_str(), row.value));
    let title = format!("Each layer's probe on the others: {}", sweep.metric.name);
    HeatMap::new(
        (HeatMap::title(&title, sweep.layers.len() > MOST_DRAWN), ["Fitted on", "Scored on"]),
        Shading { notation: sweep.metric.notation, range: [0.0, 1.0] },
        false,
        entries,
    )
}

fn by_k(results: &Results, sweep: LayerSweep) -> Option<Chart> {
    let focus = Some(sweep.focus()).filter(|row| row.kind == probe_core::Kind::Sparse)?;
    let series = |name, style, score: fn(&CapacityRow) -> Option<f64>| {
        let point = |(k, rows): (Option<usize>, Vec<&CapacityRow>)| {
            Some(Point { x: k? as f64, y: mean(&rows, score)?, band: None, label: format!("k = {}", k?) })
        };
        Series::new(name, style, grouped(results.capacity.at(focus), |row| row.setting.k).into_iter().filter_map(point))
    };
    let series = vec![
        series("real labels", Style::REAL, |row| row.val.get()),
        series(sweep.controls_name(), Style::CONTROL, |row| row.val_control.get()),
    ];
    let y_title = format!("Validation {}", sweep.metric.name);
    let plot = Plot::new(format!("The best k features of {}", focus.layer), y_title, sweep.metric.notation, series);
    let axis = Axis::counts("Features read (k)", plot.points().map(|point| point.x));
    plot.draw(axis, None)
}

fn conditional(results: &Results, sweep: LayerSweep) -> Option<Chart> {
    let given = &results.conditional.of_probe(&sweep.rows[0]).next()?.given;
    let bits = |layer: &SummaryRow| {
        let row = results.conditional.at(layer).next()?;
        Some(Measurement { value: row.bits?, interval: row.interval })
    };
    let series = vec![sweep.series(format!("beyond {given}"), Style::DIFFERENCE, bits)];
    let plot = Plot::new(format!("Information beyond {given}"), "Bits a label", Notation::Amount, series);
    sweep.draw_at_any_depth(plot)
}

/// What the sign of a feature's weight means.
fn effect(row: &FeatureRow, target: Target) -> Option<String> {
    let weight = row.weight.filter(|&weight| weight != 0.0)?;
    let [positive, negative] =
        if target == Target::Values { ["raises", "lowers"] } else { ["counts for", "counts against"] };
    Some(format!("{} {}", if weight > 0.0 { positive } else { negative }, row.output.as_ref()?))
}

/// The first features of the probe that validation chose on the selected layer, in the first fold.
fn features(results: &Results, sweep: LayerSweep) -> Option<Table> {
    let focus = sweep.focus();
    let chosen: Vec<&FeatureRow> = results.features.at(focus).filter(|row| row.id == focus.id).collect();
    let line = |row: &&FeatureRow| {
        let cells = [
            Shown::text(row.rank.to_string()),
            Shown::plain(Notation::Amount, row.weight),
            Shown::text(effect(row, focus.target).unwrap_or_default()),
            Shown::plain(Notation::Percent, row.frequency),
        ];
        Line::new(&row.feature.to_string(), cells)
    };
    let shown = chosen.len().min(LISTED_FEATURES);
    let heading = format!("Feature of {} ({shown} of {})", focus.layer, chosen.len());
    let header = [&heading, "Rank", "Weight", "A higher value", "Resamples that choose it"].map(String::from).into();
    (shown > 0).then(|| Table { header, rows: chosen[..shown].iter().map(line).collect() })
}
