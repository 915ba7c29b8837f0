//! The geometry of a line chart. `chart.html` draws it.

use serde::Serialize;

use crate::axis::Axis;
use crate::numbers::Unit;

const FRAME: Frame = Frame { width: 520.0, height: 330.0, left: 58.0, right: 500.0, top: 22.0, bottom: 250.0 };
/// The room that level labels do not need.
const SLANT_ROOM: f64 = 36.0;
const MANY_DOTS: usize = 32;
/// How many of `series0`, `series1`, … the style sheet has.
const COLOURS: usize = 7;

#[derive(Clone, Copy, Serialize)]
struct Frame {
    width: f64,
    height: f64,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
}

pub(crate) struct Point {
    pub x: f64,
    pub y: f64,
    pub band: Option<(f64, f64)>,
    /// What the point is, for the text on hover.
    pub label: String,
}

pub(crate) struct Series {
    pub name: String,
    /// CSS classes.
    pub style: String,
    pub points: Vec<Point>,
}

impl Series {
    pub fn new(name: impl Into<String>, style: impl Into<String>, points: impl IntoIterator<Item = Point>) -> Self {
        Self { name: name.into(), style: style.into(), points: points.into_iter().collect() }
    }

    /// The style of the series at `place` among several of a kind.
    pub fn nth_style(place: usize) -> String {
        format!("series{}{}", place % COLOURS, if place / COLOURS % 2 == 1 { " dashed" } else { "" })
    }
}

/// A chart without its axes.
pub(crate) struct Plot {
    pub title: String,
    pub y_title: String,
    pub unit: Unit,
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
    selected_x: Option<f64>,
    dot_radius: f64,
    lines: Vec<Line>,
    band_meaning: Option<&'static str>,
}

#[derive(Serialize)]
struct Tick {
    at: f64,
    label: String,
    is_zero: bool,
}

#[derive(Serialize)]
struct Line {
    name: String,
    style: String,
    dots: Vec<Dot>,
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
    /// With bands for intervals.
    pub fn new(title: String, y_title: impl Into<String>, unit: Unit, series: Vec<Series>) -> Self {
        Self { title, y_title: y_title.into(), unit, series, band_meaning: "Bands: 95% intervals" }
    }

    pub fn points(&self) -> impl Iterator<Item = &Point> {
        self.series.iter().flat_map(|series| &series.points)
    }

    /// With a mark at `selected`. `None` if there is nothing to draw.
    pub fn draw(self, x_axis: Axis, selected: Option<f64>) -> Option<Chart> {
        self.points().next()?;
        let heights = self
            .points()
            .flat_map(|point| [point.y].into_iter().chain(point.band.into_iter().flat_map(<[f64; 2]>::from)));
        let y_axis = Axis::linear(&self.y_title, self.unit, heights);
        let frame = Frame { bottom: FRAME.bottom + if x_axis.is_slanted { 0.0 } else { SLANT_ROOM }, ..FRAME };
        let x = |value| tenths(frame.left + x_axis.share(value) * (frame.right - frame.left));
        let y = |value| tenths(frame.bottom - y_axis.share(value) * (frame.bottom - frame.top));
        let ticks = |axis: &Axis, place: &dyn Fn(f64) -> f64| {
            axis.ticks
                .iter()
                .map(|(value, label)| Tick { at: place(*value), label: label.clone(), is_zero: *value == 0.0 })
                .collect()
        };

        let line = |Series { name, style, points }: &Series| {
            let dot = |point: &Point| {
                let interval = point.band.map_or(String::new(), |ends| format!(" {}", self.unit.span(ends)));
                Dot {
                    x: x(point.x),
                    y: y(point.y),
                    hover: format!("{}, {name}: {}{interval}", point.label, self.unit.show(point.y)),
                }
            };
            let spans = || points.iter().filter_map(|point| Some((x(point.x), point.band?)));
            let edge = spans().map(|(x, (_, high))| [x, y(high)]).chain(spans().rev().map(|(x, (low, _))| [x, y(low)]));
            Line {
                name: name.clone(),
                style: style.clone(),
                dots: points.iter().map(dot).collect(),
                band: edge.collect(),
            }
        };
        let lines: Vec<Line> = self.series.iter().filter(|series| !series.points.is_empty()).map(line).collect();
        Some(Chart {
            x_ticks: ticks(&x_axis, &x),
            y_ticks: ticks(&y_axis, &y),
            selected_x: selected.map(x),
            dot_radius: if lines.iter().any(|line| line.dots.len() > MANY_DOTS) { 2.0 } else { 3.5 },
            band_meaning: lines.iter().any(|line| !line.band.is_empty()).then_some(self.band_meaning),
            is_slanted: x_axis.is_slanted,
            title: self.title,
            x_title: x_axis.title,
            y_title: y_axis.title,
            frame,
            lines,
        })
    }
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_land_where_the_axes_say() {
        let points = [(0.0, 0.0), (2.0, 0.6)].map(|(x, y)| Point { x, y, band: None, label: String::new() });
        let plot = Plot::new(String::new(), "", Unit::Percent, vec![Series::new("", "", points)]);
        let chart = plot.draw(Axis::layers(&["a", "b", "c"]), None).unwrap();
        let dots: Vec<_> = chart.lines[0].dots.iter().map(|dot| (dot.x, dot.y)).collect();
        assert_eq!(dots, [(chart.x_ticks[0].at, chart.y_ticks[0].at), (chart.x_ticks[2].at, chart.y_ticks[3].at)]);
    }
}
