//! Directions, their stability, the two-dimensional view and erasure, for the layer that validation prefers.

use analysis::{Interval, Measurement};
use results::Results;
use results::shown::{MOST_DRAWN, drawn};
use results::tables::{Eraser, ErasureRow, GeometryMeasure, StabilityRow, Target, Variation, ViewRow};
use serde::Serialize;

use crate::figure::{Axis, Chart, HeatMap, Plot, Point, Series, Shading, Stroke, Style};
use crate::grid::{Line, Table};
use crate::numbers::{Notation, Shown};
use crate::rows::{grouped, mean};
use crate::sweep::LayerSweep;
use crate::terms;

/// More classes than colours would make the view unreadable.
const DRAWN_CLASSES: usize = 7;

#[derive(Serialize)]
pub(crate) struct Geometry<'a> {
    layer: &'a str,
    directions: Vec<Table>,
    maps: Vec<HeatMap>,
    direction_terms: Vec<(&'static str, &'static str)>,
    view: Option<Chart>,
    view_checks: Option<Table>,
    erasure: Option<Table>,
    erasure_terms: Vec<(&'static str, &'static str)>,
    erasure_chart: Option<Chart>,
    notes: Vec<String>,
}

impl<'a> Geometry<'a> {
    pub fn new(results: &'a Results, sweep: LayerSweep<'a>) -> Self {
        let focus = sweep.focus();
        let stability: Vec<&StabilityRow> = results.stability.at(focus).collect();
        let erasure: Vec<&ErasureRow> = results.erasure.at(focus).collect();

        let by_variant = |row: &&StabilityRow| Entry::of_stability(row, row.variant.clone(), focus.target);
        let methods = stability.iter().filter(|row| row.variation == Variation::Method && row.against.is_none());
        let refits = stability.iter().filter(|row| {
            matches!(
                row.variation,
                Variation::Resample
                    | Variation::ResampleOf(_)
                    | Variation::Penalty
                    | Variation::WithoutNull
                    | Variation::Seed(_)
            ) && row.against.is_some()
        });
        let refits = refits.map(|row| Entry::of_stability(row, row.variation.to_string(), focus.target));
        let twins = stability.iter().filter(|row| row.variation == Variation::Twins);
        let directions = [
            table("Method", methods.map(by_variant)),
            table("Mean over refits, against the probe", refits),
            table("On twins", twins.map(by_variant)),
        ];
        let directions: Vec<Table> = directions.into_iter().flatten().collect();
        let view_checks =
            table("Space", stability.iter().filter(|row| row.variation == Variation::View).map(by_variant));
        let erasure_table = table("Eraser", erasure.iter().copied().map(Entry::of_erasure));

        let of_stability = stability.iter().map(|row| (row.variant.as_str(), &row.note));
        let of_erasure = erasure.iter().map(|row| (row.method.name(), &row.note));
        let noted = grouped(of_stability.chain(of_erasure).filter(|(_, note)| !note.is_empty()), |noted| noted);
        Self {
            layer: &focus.layer,
            direction_terms: terms::explained(directions.iter().chain(&view_checks).flat_map(Table::headings)),
            directions,
            maps: maps(results, sweep, &stability),
            view: view(&results.view.at(focus).collect::<Vec<_>>()),
            view_checks,
            erasure_terms: terms::explained(erasure_table.iter().flat_map(Table::headings)),
            erasure: erasure_table,
            erasure_chart: erasure_by_depth(results, sweep),
            notes: noted.into_iter().take(8).map(|((subject, note), _)| format!("{subject}: {note}")).collect(),
        }
    }
}

/// A row of stability or erasure, with the line and the column of the page's table that it belongs in.
struct Entry {
    line: String,
    column: String,
    notation: Notation,
    value: Option<f64>,
    interval: Option<Interval>,
}

impl Entry {
    fn of_stability(row: &StabilityRow, line: String, target: Target) -> Self {
        let column = format!("{} {}", row.dataset.as_deref().unwrap_or(""), heading(&row.measure)).trim().into();
        let is_share = row.measure == GeometryMeasure::Agreement && target == Target::Classes;
        let notation = if is_share { Notation::Percent } else { notation(&row.measure) };
        Self { line, column, notation, value: row.value, interval: row.interval }
    }

    fn of_erasure(row: &ErasureRow) -> Self {
        let method = row.method.name();
        let line = match (&row.matched_to, row.rank) {
            (Some(matched), _) => format!("{method} matched to {}", matched.name()),
            (None, Some(rank)) if row.method != Eraser::Unedited => format!("{method}, rank {rank}"),
            (None, _) => method.into(),
        };
        let column = heading(&row.measure);
        Self { line, column, notation: notation(&row.measure), value: row.value, interval: row.interval }
    }
}

fn heading(measure: &GeometryMeasure) -> String {
    // What follows a colon is the name of one of the user's columns.
    match measure.name().split_once(':') {
        Some((kind, column)) => format!("{kind}: {column}"),
        None => measure.name().replace('_', " "),
    }
}

fn notation(measure: &GeometryMeasure) -> Notation {
    use GeometryMeasure::*;
    match measure {
        Angle => Notation::Degrees,
        Rank => Notation::Whole,
        Accuracy | LinearAccuracy | MlpAccuracy | FlipRate | Disagreement => Notation::Percent,
        VarianceShare | NullShare | NeighbourhoodPreservation | Distortion => Notation::Percent,
        Agreement | R2 | LinearR2 | Other(_) => Notation::Plain,
    }
}

/// The mean of some repeats. Only a lone one keeps its interval.
fn averaged(repeats: &[&Entry]) -> Option<Measurement> {
    let value = mean(repeats, |entry| entry.value)?;
    Some(Measurement { value, interval: repeats[0].interval.filter(|_| repeats.len() == 1) })
}

fn table(heading: &str, entries: impl Iterator<Item = Entry>) -> Option<Table> {
    let entries: Vec<Entry> = entries.collect();
    let columns: Vec<&String> =
        grouped(entries.iter(), |entry| &entry.column).into_iter().map(|(name, _)| name).collect();
    let line = |(name, entries): (&String, Vec<&Entry>)| {
        let cell = |column: &&String| {
            let repeats: Vec<&Entry> = entries.iter().copied().filter(|entry| entry.column == **column).collect();
            repeats.first().map(|first| Shown::new(first.notation, averaged(&repeats))).unwrap_or_default()
        };
        Line::new(name, columns.iter().map(cell))
    };
    let rows: Vec<Line> = grouped(entries.iter(), |entry| &entry.line).into_iter().map(line).collect();
    let header = [heading.to_owned()].into_iter().chain(columns.into_iter().cloned()).collect();
    (!rows.is_empty()).then_some(Table { header, rows })
}

fn maps(results: &Results, sweep: LayerSweep, stability: &[&StabilityRow]) -> Vec<HeatMap> {
    // A column may have so many values that only some are drawn.
    let map = |title: &str, sides: [&str; 2], variation: &Variation, measure: &GeometryMeasure| {
        let of_variation = stability.iter().filter(|row| row.variation == *variation);
        let rows = of_variation.filter(|row| row.measure == *measure);
        let is_angle = *measure == GeometryMeasure::Angle;
        let entries = rows.map(|row| match (row.variant.as_str(), row.against.as_deref().unwrap_or("")) {
            (later, earlier) if is_angle => (earlier, later, row.value),
            (fitted_on, scored_on) => (fitted_on, scored_on, row.value),
        });
        let names = grouped(entries.clone().flat_map(|(row, column, _)| [row, column]), |name| name);
        let drawn = drawn(names.iter().map(|(name, _)| *name));
        let entries = entries.filter(|(row, column, _)| drawn.contains(row) && drawn.contains(column));
        let title = HeatMap::title(title, names.len() > MOST_DRAWN);
        let shading = Shading { notation: sweep.metric.notation, ..Shading::SHARE };
        if is_angle {
            HeatMap::of_angles(title, sides[0], entries)
        } else {
            HeatMap::new((title, sides), shading, false, entries)
        }
    };
    let angles =
        |title: &str, side: &str, variation: &Variation| map(title, [side; 2], variation, &GeometryMeasure::Angle);
    let mut maps = vec![angles("Mean angle between methods", "Method", &Variation::Method)];
    maps.push(angles_between_layers(results, sweep));

    let score = if sweep.rows[0].target == Target::Values { GeometryMeasure::R2 } else { GeometryMeasure::Accuracy };
    for (variation, _) in grouped(stability.iter(), |row| &row.variation) {
        let Variation::By(column) = variation else { continue };
        let title = format!("Held-out {}, fitted on one {column} and scored on another", sweep.metric.name);
        maps.push(map(&title, ["Fitted on", "Scored on"], variation, &score));
        maps.push(angles(&format!("Mean angle between the probes of each {column}"), column, variation));
    }
    maps.into_iter().flatten().collect()
}

/// The map is of the first method only.
fn angles_between_layers(results: &Results, sweep: LayerSweep) -> Option<HeatMap> {
    let rows = results.angles.of_probe(sweep.focus());
    let title = format!("Mean angle between layers, by {}", rows.clone().next()?.method);
    let pairs = rows.map(|row| (row.layer.as_str(), row.other_layer.as_str(), row.degrees));
    HeatMap::of_angles(HeatMap::title(&title, sweep.layers.len() > MOST_DRAWN), "Layer", pairs)
}

fn view(rows: &[&ViewRow]) -> Option<Chart> {
    let reach = rows
        .iter()
        .flat_map(|row| [row.x, row.y])
        .map(|value| f64::from(value.abs()))
        .fold(f64::MIN_POSITIVE, f64::max);
    let point = |row: &&ViewRow| Point {
        x: f64::from(row.x) / reach,
        y: f64::from(row.y) / reach,
        band: None,
        label: format!("row {}", row.row),
    };
    let mut classes = grouped(rows.iter().copied(), |row| row.label.as_deref());
    classes.sort_by_key(|(_, rows)| std::cmp::Reverse(rows.len()));
    let others: Vec<&ViewRow> =
        classes.split_off(classes.len().min(DRAWN_CLASSES)).into_iter().flat_map(|(_, rows)| rows).collect();
    let named =
        classes.into_iter().enumerate().map(|(index, (name, rows))| (name.unwrap_or("rows"), Style::nth(index), rows));
    let series = named
        .chain([("others", Style::REFERENCE, others)])
        .map(|(name, style, rows)| Series::new(name, style.with(Stroke::Scatter), rows.iter().map(point)));
    let plot = Plot::new(
        "Two principal components (exploratory)".into(),
        "Second component, rescaled",
        Notation::Plain,
        series.collect(),
    );
    let axis = Axis::linear("First component, rescaled", Notation::Plain, plot.points().map(|point| point.x));
    plot.draw(axis, None)
}

fn erasure_by_depth(results: &Results, sweep: LayerSweep) -> Option<Chart> {
    let measure = match sweep.rows[0].target {
        Target::Values => GeometryMeasure::LinearR2,
        _ => GeometryMeasure::LinearAccuracy,
    };
    let rows = results
        .erasure
        .of_probe(sweep.focus())
        .filter(|row| row.measure == measure && row.method != Eraser::RandomEdit);
    let methods = grouped(rows, |row| (&row.method, row.matched_to.as_ref()));
    let erasers: Vec<&Eraser> =
        methods.iter().filter(|((_, matched), _)| matched.is_none()).map(|((method, _), _)| *method).collect();
    let series = methods.iter().map(|&((method, matched), ref rows)| {
        let colour = erasers.iter().position(|&eraser| eraser == method || Some(eraser) == matched).unwrap_or(0);
        let (name, style) = match matched {
            None => (method.name().into(), Style::nth(colour)),
            Some(matched) => (format!("random, as {}", matched.name()), Style::nth(colour).with(Stroke::Dashed)),
        };
        sweep.series(name, style, |layer| {
            let repeats: Vec<Entry> =
                rows.iter().copied().filter(|row| row.layer == layer.layer).map(Entry::of_erasure).collect();
            averaged(&repeats.iter().collect::<Vec<_>>())
        })
    });
    let y_title = format!("A new linear probe's {}", sweep.metric.name);
    sweep.draw(Plot::new("Erasure beside its controls".into(), y_title, sweep.metric.notation, series.collect()))
}
