//! The geometry of a line chart. `chart.html` draws it.

use analysis::{Interval, Measurement};
use serde::Serialize;

use super::legend::{self, Key};
use super::style::DOT_RADIUS;
use super::tags::{self, Tag};
use super::text::{WIDTH, shortened, tenths, widest};
use super::{Axis, Stroke, Style};
use crate::numbers::Notation;

const FRAME: Frame = Frame { width: WIDTH, left: 58.0, right: WIDTH - 22.0, top: 22.0, bottom: 240.0 };
const MANY_DOTS: usize = 32;
/// More bands than this would merge, so each point gets a bar instead.
const MOST_BANDS: usize = 2;
/// Bars stand this far apart, and no further than this from their place.
const BAR_PITCH: f64 = 4.0;
const BAR_REACH: f64 = 9.0;
/// Points that lie closer than this hide each other.
const HIDDEN_WITHIN: f64 = 1.5;

#[derive(Clone, Copy, Serialize)]
struct Frame {
    width: f64,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
}

#[derive(Clone)]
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
    /// What is written beside each of the points, if anything.
    pub tags: Vec<String>,
}

impl Series {
    pub fn new(name: impl Into<String>, style: Style, points: impl IntoIterator<Item = Point>) -> Self {
        Self { name: name.into(), style, points: points.into_iter().collect(), tags: Vec::new() }
    }

    fn has_band(&self) -> bool {
        self.points.iter().any(|point| point.band.is_some())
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
    tags: Vec<Tag>,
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
    /// Each bar's place, top and bottom, in place of a band.
    bars: Vec<[f64; 3]>,
    /// The path of each dot's mark, unless that is a plain dot.
    outline: Option<String>,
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
        Self { title, y_title: y_title.into(), notation, series, band_meaning: "95% intervals" }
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

        let drawn: Vec<&Series> = self.series.iter().filter(|series| !series.points.is_empty()).collect();
        let banded = drawn.iter().filter(|series| series.has_band()).count();
        let has_bars = banded > MOST_BANDS;
        let longest_line = drawn.iter().map(|series| series.points.len()).max().unwrap_or(1);
        let room = (2.0 * BAR_REACH).min(0.7 * (frame.right - frame.left) / longest_line as f64);
        let pitch = if has_bars { BAR_PITCH.min(room / (banded - 1) as f64) } else { 0.0 };
        let mut shifts = (0..banded).map(|place| pitch * (place as f64 - (banded - 1) as f64 / 2.0));
        let mut lines = Vec::new();
        for series in &drawn {
            let shift = if series.has_band() { shifts.next().unwrap_or(0.0) } else { 0.0 };
            lines.push(Line::new(series, self.notation, has_bars, |value| tenths(x(value) + shift), y));
        }

        let x_title_y = tenths(frame.bottom + if x_axis.is_slanted { 30.0 + 0.65 * longest } else { 36.0 });
        let mut remarks = coincidences(&drawn, |point| [x(point.x), y(point.y)]);
        match banded {
            0 => {}
            1..=MOST_BANDS => remarks.push(format!("Bands: {}", self.band_meaning)),
            _ => remarks.push(format!("Bars, set side by side: {}", self.band_meaning)),
        }
        let names = drawn.iter().map(|series| (&*series.name, Some(series.style)));
        let legend = legend::keys(names.chain(remarks.iter().map(|remark| (&**remark, None))), x_title_y + 4.0);
        Some(Chart {
            x_ticks: ticks(&x_axis, &x),
            y_ticks: ticks(&y_axis, &y),
            tags: tags(&drawn, &lines, frame),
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

impl Line {
    fn new(
        series: &Series,
        notation: Notation,
        has_bars: bool,
        x: impl Fn(f64) -> f64,
        y: impl Fn(f64) -> f64,
    ) -> Self {
        let Series { name, style, points, .. } = series;
        let dot = |point: &Point| {
            let value = notation.with_interval(Measurement { value: point.y, interval: point.band });
            Dot { x: x(point.x), y: y(point.y), hover: format!("{}, {name}: {value}", point.label) }
        };
        let span = |point: &Point| point.band.map(|band| [x(point.x), y(band.high), y(band.low)]);
        let spans: Vec<[f64; 3]> = points.iter().filter_map(span).collect();
        let tops = spans.iter().map(|&[x, top, _]| [x, top]);
        let edge = tops.chain(spans.iter().rev().map(|&[x, _, bottom]| [x, bottom]));
        // A level reference needs only its ends.
        let is_level =
            style.stroke == Stroke::Dotted && points.len() > 2 && points.iter().all(|point| point.y == points[0].y);
        let dot_radius = if points.len() > MANY_DOTS { 2.0 } else { DOT_RADIUS };
        Self {
            style: *style,
            dots: points.iter().step_by(if is_level { points.len() - 1 } else { 1 }).map(dot).collect(),
            dot_radius,
            band: if has_bars { Vec::new() } else { edge.collect() },
            bars: if has_bars { spans } else { Vec::new() },
            outline: style.outline(dot_radius),
        }
    }
}

/// A remark for each series that an earlier one hides. `place` says where a point is drawn.
fn coincidences(all: &[&Series], place: impl Fn(&Point) -> [f64; 2]) -> Vec<String> {
    let hides = |upper: &Series, lower: &Series| {
        let is_near =
            |(a, b): (&Point, &Point)| place(a).into_iter().zip(place(b)).all(|(a, b)| (a - b).abs() < HIDDEN_WITHIN);
        upper.points.len() == lower.points.len() && upper.points.iter().zip(&lower.points).all(is_near)
    };
    let remark = |(index, lower): (usize, &&Series)| {
        let upper = all[..index].iter().find(|upper| hides(upper, lower))?;
        Some(format!("“{}” lies on “{}”", shortened(&lower.name, 22), shortened(&upper.name, 22)))
    };
    all.iter().enumerate().filter_map(remark).collect()
}

fn tags(all: &[&Series], lines: &[Line], frame: Frame) -> Vec<Tag> {
    let mut wanted = Vec::new();
    for (series, line) in all.iter().zip(lines) {
        let tagged = line.dots.iter().zip(&series.tags).filter(|(_, text)| !text.is_empty());
        wanted.extend(tagged.map(|(dot, text)| ([dot.x, dot.y], text.as_str())));
    }
    // A tag goes above its point if it can, so the higher points choose first.
    wanted.sort_by(|(a, _), (b, _)| a[1].total_cmp(&b[1]));
    let dots: Vec<[f64; 2]> = lines.iter().flat_map(|line| &line.dots).map(|dot| [dot.x, dot.y]).collect();
    tags::place(&wanted, &dots, [frame.left..=frame.width, frame.top..=frame.bottom])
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
