//! Directions, their stability, the two-dimensional view and erasure, for the layer that validation prefers.

use serde::Serialize;

use crate::Results;
use crate::depth::Depth;
use crate::figure::{Axis, Chart, HeatMap, Plot, Point, Series, Shading, Stroke, Style};
use crate::grid::{Line, Table};
use crate::numbers::{Headline, Shown, Unit};
use crate::table::{Row, grouped, mean};

/// More classes than colours would make the view unreadable.
const DRAWN_CLASSES: usize = 7;

#[derive(Serialize)]
pub(crate) struct Geometry<'a> {
    layer: &'a str,
    directions: Vec<Table>,
    maps: Vec<HeatMap>,
    view: Option<Chart>,
    view_checks: Option<Table>,
    erasure: Option<Table>,
    erasure_chart: Option<Chart>,
    notes: Vec<String>,
}

impl<'a> Geometry<'a> {
    pub fn new(results: &'a Results, depth: Depth<'a>) -> Self {
        let focus = depth.focus();
        let [stability, erasure, points] =
            [&results.stability, &results.erasure, &results.view].map(|table| table.at(focus).collect::<Vec<_>>());
        let of =
            |is_wanted: fn(&str) -> bool| stability.iter().copied().filter(move |row| is_wanted(row.text("variation")));
        let alone = of(|variation| variation == "method").filter(|row| row.text("against").is_empty());
        let refits = of(|variation| ["resample", "penalty"].contains(&variation) || variation.starts_with("seed:"));
        let refits = refits.filter(|row| !row.text("against").is_empty());
        let noted =
            grouped(stability.iter().chain(&erasure).copied().filter(|row| !row.text("note").is_empty()), |row| {
                format!("{}{}: {}", row.text("variant"), row.text("method"), row.text("note"))
            });
        Self {
            layer: focus.text("layer"),
            directions: [
                figures("Method", alone, |row| row.text("variant").into()),
                figures("Mean over refits, against the probe", refits, |row| row.text("variation").into()),
            ]
            .into_iter()
            .flatten()
            .collect(),
            maps: maps(results, depth, &stability),
            view: view(&points),
            view_checks: figures("Space", of(|variation| variation == "view"), |row| row.text("variant").into()),
            erasure: figures("Eraser", erasure.iter().copied(), |row| match row.text("matched_to") {
                "" if row.text("method") == "none" => "none".into(),
                "" => format!("{}, rank {}", row.text("method"), row.text("rank")),
                matched => format!("{} matched to {matched}", row.text("method")),
            }),
            erasure_chart: erasure_by_depth(results, depth),
            notes: noted.into_iter().take(8).map(|(note, _)| note).collect(),
        }
    }
}

fn unit(measure: &str) -> Unit {
    match measure {
        "angle" => Unit::Degrees,
        "rank" => Unit::Whole,
        _ if ["accuracy", "_share", "preservation", "distortion"].iter().any(|end| measure.ends_with(end)) => {
            Unit::Percent
        }
        _ => Unit::Plain,
    }
}

/// A line for each `name` and a column for each measure. Repeats are averaged, and then have no interval.
fn figures<'a>(
    heading: &str,
    rows: impl Iterator<Item = &'a Row> + Clone,
    name: impl Fn(&Row) -> String,
) -> Option<Table> {
    let column =
        |row: &Row| format!("{} {}", row.text("dataset"), row.text("measure").replace('_', " ")).trim().to_owned();
    let columns: Vec<String> = grouped(rows.clone(), column).into_iter().map(|(column, _)| column).collect();
    let line = |(name, rows): (String, Vec<&Row>)| {
        let cell = |wanted: &String| match &rows
            .iter()
            .copied()
            .filter(|row| column(row) == *wanted)
            .collect::<Vec<_>>()[..]
        {
            [] => Shown::default(),
            own => Shown::new(
                unit(own[0].text("measure")),
                mean(own, "value"),
                own[0].interval("").filter(|_| own.len() == 1),
            ),
        };
        Line::new(&name, columns.iter().map(cell))
    };
    let rows: Vec<Line> = grouped(rows, name).into_iter().map(line).collect();
    (!rows.is_empty()).then(|| Table { header: [heading.to_owned()].into_iter().chain(columns).collect(), rows })
}

fn maps(results: &Results, depth: Depth, stability: &[&Row]) -> Vec<HeatMap> {
    let of = |variation: &str, measure: &str| {
        let rows = stability.iter().filter(|row| (row.text("variation"), row.text("measure")) == (variation, measure));
        rows.map(|row| (row.text("variant"), row.text("against"), row.number("value"))).collect::<Vec<_>>()
    };
    let angles = |title: String, side: &str, variation| {
        HeatMap::new(
            (title, [side; 2]),
            Shading::ANGLE,
            true,
            of(variation, "angle").into_iter().map(|(own, earlier, value)| (earlier, own, value)),
        )
    };
    let mut maps = vec![angles("Mean angle between methods".into(), "Method", "method")];

    let between = results.angles.beside(depth.focus()).filter(|row| row.text("layer") != row.text("other_layer"));
    let between: Vec<&Row> = between
        .clone()
        .filter(|row| between.clone().next().is_some_and(|first| first.text("method") == row.text("method")))
        .collect();
    let pairs = between
        .chunk_by(|_, next| next.text("index") != "0")
        .map(|rows| (rows[0].text("layer"), rows[0].text("other_layer"), mean(rows, "degrees")));
    maps.push(between.first().and_then(|first| {
        HeatMap::new(
            (format!("Mean angle between layers, by {}", first.text("method")), ["Layer"; 2]),
            Shading::ANGLE,
            true,
            pairs,
        )
    }));

    let Headline { column: measure, name, unit, .. } = depth.headline;
    for (variation, _) in grouped(stability.iter().copied(), |row| row.text("variation")) {
        let Some(column) = variation.strip_prefix("by:") else { continue };
        let title = format!("Held-out {name}, fitted on one {column} and scored on another");
        maps.push(HeatMap::new(
            (title, ["Fitted on", "Scored on"]),
            Shading { unit, ..Shading::SHARE },
            false,
            of(variation, measure).into_iter(),
        ));
        maps.push(angles(format!("Mean angle between the probes of each {column}"), column, variation));
    }
    maps.into_iter().flatten().collect()
}

fn view(rows: &[&Row]) -> Option<Chart> {
    let reach = rows
        .iter()
        .flat_map(|row| ["x", "y"].map(|axis| row.number(axis)))
        .flatten()
        .map(f64::abs)
        .fold(f64::MIN_POSITIVE, f64::max);
    let point = |row: &&Row| {
        Some(Point {
            x: row.number("x")? / reach,
            y: row.number("y")? / reach,
            band: None,
            label: format!("row {}", row.text("row")),
        })
    };
    let mut classes = grouped(rows.iter().copied(), |row| row.text("label"));
    classes.sort_by_key(|(_, rows)| std::cmp::Reverse(rows.len()));
    let others: Vec<&Row> =
        classes.split_off(classes.len().min(DRAWN_CLASSES)).into_iter().flat_map(|(_, rows)| rows).collect();
    let named = classes
        .into_iter()
        .enumerate()
        .map(|(place, (name, rows))| (if name.is_empty() { "rows" } else { name }, Style::nth(place), rows));
    let series = named
        .chain([("others", Style::REFERENCE, others)])
        .map(|(name, style, rows)| Series::new(name, style.with(Stroke::Scatter), rows.iter().filter_map(point)));
    let plot = Plot::new(
        "Two principal components (exploratory)".into(),
        "Second component, rescaled",
        Unit::Plain,
        series.collect(),
    );
    let axis = Axis::linear("First component, rescaled", Unit::Plain, plot.points().map(|point| point.x));
    plot.draw(axis, None)
}

fn erasure_by_depth(results: &Results, depth: Depth) -> Option<Chart> {
    let measure = format!("linear_{}", depth.headline.column);
    let rows = results
        .erasure
        .beside(depth.focus())
        .filter(|row| row.text("measure") == measure && row.text("method") != "random-edit");
    let methods = grouped(rows, |row| (row.text("method"), row.text("matched_to")));
    let erasers: Vec<&str> =
        methods.iter().filter(|((_, matched), _)| matched.is_empty()).map(|((method, _), _)| *method).collect();
    let series = methods.iter().map(|&((method, matched), ref rows)| {
        let colour = Style::nth(erasers.iter().position(|&own| own == method || own == matched).unwrap_or(0));
        let (name, style) = if matched.is_empty() {
            (method.into(), colour)
        } else {
            (format!("random, as {matched}"), colour.with(Stroke::Dashed))
        };
        depth.series(name, style, |layer| {
            let own: Vec<&Row> = rows.iter().copied().filter(|row| row.text("layer") == layer.text("layer")).collect();
            Some((mean(&own, "value")?, own[0].interval("").filter(|_| own.len() == 1)))
        })
    });
    let y_title = format!("A new linear probe's {}", depth.headline.name);
    depth.draw(Plot::new("Erasure beside its controls".into(), y_title, depth.headline.unit, series.collect()))
}
