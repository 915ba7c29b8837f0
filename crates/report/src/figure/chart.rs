//! The geometry of a line chart. `chart.html` draws it.

use analysis::{Interval, Measurement};
use serde::Serialize;

use super::legend::{self, Key};
use super::text::{WIDTH, shortened, tenths, widest};
use super::{Axis, Stroke, Style};
use crate::numbers::Notation;

const FRAME: Frame = Frame { width: WIDTH, left: 58.0, right: WIDTH - 22.0, top: 22.0, bottom: 240.0 };
const MANY_DOTS: usize = 32;

#[derive(Clone, Copy, Serialize)]
struct Frame {
    width: f64,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
}

pub(crate) struct Point {
    pub x: f64,
    pub y: f64,
    pub band: Option<Interval>,
    /// What the point is, for the text on hover.
    pub label: String,
}

pub(crate) struct Series {
    pub name: String,
    pub style: Style,
    pub points: Vec<Point>,
}

impl Series {
    pub fn new(name: impl Into<String>, style: Style, points: impl IntoIterator<Item = Point>) -> Self {
        Self { name: name.into(), style, points: points.into_iter().collect() }
    }
}

/// A chart without its axes.
pub(crate) struct Plot {
    pub title: String,
    pub y_title: String,
    pub notation: Notation,
    pub series: Vec<Series>,
    /// What a band shows.
    pub band_meaning: &'static str,
}

#[derive(Serialize)]
pub(crate) struct Chart {
    title: String,
    x_title: String,
    y_title: String,
    frame: Frame,
    is_slanted: bool,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    x_title_y: f64,
    height: f64,
    selected_x: Option<f64>,
    lines: Vec<Line>,
    legend: Vec<Key>,
}

#[derive(Serialize)]
struct Tick {
    at: f64,
    label: String,
    is_zero: bool,
}

#[derive(Serialize)]
struct Line {
    style: Style,
    dots: Vec<Dot>,
    dot_radius: f64,
    /// The band's edge: along the top, then back along the bottom.
    band: Vec<[f64; 2]>,
}

#[derive(Serialize)]
struct Dot {
    x: f64,
    y: f64,
    hover: String,
}

impl Plot {
    /// A plot whose bands are intervals.
    pub fn new(title: String, y_title: impl Into<String>, notation: Notation, series: Vec<Series>) -> Self {
        Self { title, y_title: y_title.into(), notation, series, band_meaning: "Bands: 95% intervals" }
    }

    pub fn points(&self) -> impl Iterator<Item = &Point> {
        self.series.iter().flat_map(|series| &series.points)
    }

    /// The chart, with a mark at `selected`, unless there is nothing to draw.
    pub fn draw(self, x_axis: Axis, selected: Option<f64>) -> Option<Chart> {
        self.points().next()?;
        let heights = self.points().flat_map(|point| {
            [point.y].into_iter().chain(point.band.into_iter().flat_map(|band| [band.low, band.high]))
        });
        let y_axis = Axis::linear(&self.y_title, self.notation, heights);
        let longest = widest(x_axis.ticks.iter().map(|(_, label)| label));
        // A slanted name reaches to the left of its tick.
        let frame =
            Frame { left: tenths(FRAME.left.max(if x_axis.is_slanted { 0.75 * longest } else { 0.0 })), ..FRAME };
        let x = |value| tenths(frame.left + x_axis.share(value) * (frame.right - frame.left));
        let y = |value| tenths(frame.bottom - y_axis.share(value) * (frame.bottom - frame.top));
        let ticks = |axis: &Axis, place: &dyn Fn(f64) -> f64| {
            axis.ticks
                .iter()
                .map(|(value, label)| Tick { at: place(*value), label: label.clone(), is_zero: *value == 0.0 })
                .collect()
        };

        let line = |Series { name, style, points }: &Series| {
            let dot = |point: &Point| Dot {
                x: x(point.x),
                y: y(point.y),
                hover: format!(
                    "{}, {name}: {}",
                    point.label,
                    self.notation.with_interval(Measurement { value: point.y, interval: point.band })
                ),
            };
            let spans = || points.iter().filter_map(|point| Some((x(point.x), point.band?)));
            let edge =
                spans().map(|(x, band)| [x, y(band.high)]).chain(spans().rev().map(|(x, band)| [x, y(band.low)]));
            // A level reference needs only its ends.
            let is_level =
                style.stroke == Stroke::Dotted && points.len() > 2 && points.iter().all(|point| point.y == points[0].y);
            Line {
                style: *style,
                dots: points.iter().step_by(if is_level { points.len() - 1 } else { 1 }).map(dot).collect(),
                dot_radius: if points.len() > MANY_DOTS { 2.0 } else { 3.2 },
                band: edge.collect(),
            }
        };
        let drawn = || self.series.iter().filter(|series| !series.points.is_empty());
        let lines: Vec<Line> = drawn().map(line).collect();
        let x_title_y = tenths(frame.bottom + if x_axis.is_slanted { 30.0 + 0.65 * longest } else { 36.0 });
        let remark = lines.iter().any(|line| !line.band.is_empty()).then_some((self.band_meaning, None));
        let legend =
            legend::keys(drawn().map(|series| (&*series.name, Some(series.style))).chain(remark), x_title_y + 4.0);
        Some(Chart {
            x_ticks: ticks(&x_axis, &x),
            y_ticks: ticks(&y_axis, &y),
            selected_x: selected.map(x),
            height: legend.last().map_or(x_title_y, |key| key.y) + 6.0,
            is_slanted: x_axis.is_slanted,
            title: self.title,
            x_title: shortened(&x_axis.title, 60),
            y_title: shortened(&y_axis.title, 40),
            x_title_y,
            frame,
            lines,
            legend,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_land_where_the_axes_say() {
        let points = [(0.0, 0.0), (2.0, 0.6)].map(|(x, y)| Point { x, y, band: None, label: String::new() });
        let plot = Plot::new(String::new(), "", Notation::Percent, vec![Series::new("", Style::REAL, points)]);
        let chart = plot.draw(Axis::layers(&["a", "b", "c"]), None).unwrap();
        let dots: Vec<_> = chart.lines[0].dots.iter().map(|dot| (dot.x, dot.y)).collect();
        assert_eq!(dots, [(chart.x_ticks[0].at, chart.y_ticks[0].at), (chart.x_ticks[2].at, chart.y_ticks[3].at)]);
    }
}
