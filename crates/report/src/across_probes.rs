//! What one task's probes show together. There is at least one.

use crate::Results;
use crate::depth::Depth;
use crate::figure::{Axis, Chart, Plot, Point, Series, Style};
use crate::table::{Row, grouped, mean};

/// Every size of every probe, on the layer that the first probe selects.
pub(crate) fn capacity(results: &Results, probes: &[Depth]) -> Option<Chart> {
    let (layer, headline) = (probes[0].focus().text("layer"), probes[0].headline);
    let [real, control] = ["val_", "val_control_"].map(|prefix| format!("{prefix}{}", headline.column));
    let size = |row: &Row| {
        ["rank", "hidden", "features"]
            .iter()
            .find(|&&key| !row.text(key).is_empty())
            .map(|key| format!("{key} {}", row.text(key)))
    };
    let series = |(place, probe): (usize, &Depth)| {
        let sizes = grouped(results.capacity.beside(&probe.rows[0]).filter(|row| row.text("layer") == layer), size);
        let point = |(size, rows): (Option<String>, Vec<&Row>)| {
            let (y, x) = (mean(&rows, &real)?, mean(&rows, &real)? - mean(&rows, &control)?);
            let size = size.map_or(String::new(), |size| format!("{size}, "));
            Some(Point { x, y, band: None, label: format!("{size}selectivity {}", headline.difference.show(x)) })
        };
        Series::new(probe.rows[0].text("probe"), Style::nth(place), sizes.into_iter().filter_map(point))
    };
    let (title, y_title) =
        (format!("Capacity on {layer}: a point for each size"), format!("Validation {}", headline.name));
    let plot = Plot::new(title, y_title, headline.unit, probes.iter().enumerate().map(series).collect());
    // One point compares nothing.
    plot.points().nth(1)?;
    let axis = Axis::linear("Validation selectivity", headline.difference, plot.points().map(|point| point.x));
    plot.draw(axis, None)
}

/// Each other probe's lead over the first linear one.
pub(crate) fn gap(results: &Results, probes: &[Depth]) -> Option<Chart> {
    let linear = *probes.iter().find(|probe| probe.rows[0].text("kind") == "linear")?;
    let (name, headline) = (linear.rows[0].text("probe"), linear.headline);
    let lead = |row: &Row| match linear.is_tested() {
        true => {
            let paired =
                results.comparisons.at(row).find(|other| other.text("against").strip_prefix("probe:") == Some(name))?;
            Some((paired.number("difference")?, paired.interval("")))
        }
        false => {
            let other = linear.layers.iter().find(|other| other.text("layer") == row.text("layer"))?;
            Some((headline.read(row, "val_")? - headline.read(other, "val_")?, None))
        }
    };
    let others = probes.iter().enumerate().filter(|(_, probe)| probe.rows[0].text("probe") != name);
    let series =
        others.map(|(place, probe)| probe.series(probe.rows[0].text("probe"), Style::nth(place), lead)).collect();
    let y_title = format!("{} {} − linear", if linear.is_tested() { "Test" } else { "Validation" }, headline.name);
    linear.draw(Plot::new("Gap to the linear probe by depth".into(), y_title, headline.difference, series))
}
