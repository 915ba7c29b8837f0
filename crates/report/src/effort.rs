//! Learning curves and compression.

use crate::Results;
use crate::depth::Depth;
use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::numbers::Unit;
use crate::table::{Row, grouped, mean, range};

/// The selected layer's, with its controls.
pub(crate) fn learning_curve(results: &Results, depth: Depth) -> Option<Chart> {
    let (layer, headline, (kind, controls)) = (depth.focus(), depth.headline, depth.controls());
    let series = |name, style, kind: &str| {
        let sizes = grouped(results.curves.at(layer).filter(|row| row.text("labels") == kind), |row| row.text("size"));
        let point = |(_, rows): (_, Vec<&Row>)| {
            let (x, band) = (mean(&rows, "n_train")?, range(&rows, headline.column));
            Some(Point { x, y: mean(&rows, headline.column)?, band, label: format!("{x:.0} rows") })
        };
        Series::new(name, style, sizes.into_iter().filter_map(point))
    };
    let (title, y_title) =
        (format!("Learning curve of {}", layer.text("layer")), format!("Validation {}", headline.name));
    let plot = Plot::new(
        title,
        y_title,
        headline.unit,
        vec![series("real labels", Style::REAL, "real"), series(controls, Style::CONTROL, kind)],
    );
    let axis = Axis::counts("Training rows", plot.points().map(|point| point.x));
    Plot { band_meaning: "Bands: the range over repeats", ..plot }.draw(axis, None)
}

pub(crate) fn compression(results: &Results, depth: Depth) -> Option<Chart> {
    let series = |name, style, kind: &str, cost: &str| {
        depth.series(name, style, |layer| {
            let rows: Vec<&Row> = results.codes.at(layer).filter(|row| row.text("labels") == kind).collect();
            Some((mean(&rows, "uniform_bits")? / mean(&rows, cost)?, None))
        })
    };
    let (kind, controls) = depth.controls();
    let series = vec![
        series("real labels", Style::REAL, "real", "bits"),
        series(controls, Style::CONTROL, kind, "bits"),
        series("class frequencies alone", Style::REFERENCE, "real", "prior_bits"),
    ];
    depth.draw(Plot::new("Compression by depth".into(), "Uniform bits / online code", Unit::Plain, series))
}
