//! The geometry of a line chart over layers. `chart.html` draws it.

use serde::Serialize;

use crate::numbers::{percent, points};

const FRAME: Frame = Frame { width: 520.0, height: 330.0, left: 58.0, right: 508.0, top: 22.0, bottom: 250.0 };
/// Space between the frame and the first and last layer.
const INSET: f64 = 16.0;
const MAX_LAYER_LABELS: usize = 16;
const MAX_LABEL_CHARS: usize = 12;

#[derive(Clone, Copy, Serialize)]
struct Frame {
    width: f64,
    height: f64,
    left: f64,
    right: f64,
    top: f64,
    bottom: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unit {
    Percent,
    Points,
}

/// A value for each layer, and perhaps an interval.
pub(crate) struct Series {
    pub name: &'static str,
    /// The CSS class.
    pub style: &'static str,
    pub values: Vec<Option<f64>>,
    pub band: Vec<Option<(f64, f64)>>,
}

#[derive(Serialize)]
pub(crate) struct Chart {
    title: String,
    unit: &'static str,
    frame: Frame,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    selected_x: Option<f64>,
    dot_radius: f64,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Tick {
    at: f64,
    label: String,
}

#[derive(Serialize)]
struct Line {
    name: &'static str,
    style: &'static str,
    dots: Vec<Dot>,
    /// The interval's edge: along the top, then back along the bottom.
    band: Vec<[f64; 2]>,
}

#[derive(Serialize)]
struct Dot {
    x: f64,
    y: f64,
    hover: String,
}

impl Chart {
    /// `None` if there is nothing to draw.
    pub fn new(title: String, unit: Unit, layers: &[&str], selected: Option<usize>, series: &[Series]) -> Option<Self> {
        let series: Vec<&Series> = series.iter().filter(|series| series.values.iter().any(Option::is_some)).collect();
        let ends = series.iter().flat_map(|series| series.band.iter().flatten()).flat_map(|&(low, high)| [low, high]);
        let values = series.iter().flat_map(|series| series.values.iter().flatten().copied()).chain(ends);
        let (low, high) = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let ticks = if unit == Unit::Percent { round_ticks(0.0, 1.0) } else { round_ticks(low, high) };

        let (bottom, top) = (f64::from(ticks[0]) / 100.0, f64::from(ticks[ticks.len() - 1]) / 100.0);
        let y = |value: f64| tenths(FRAME.bottom - (value - bottom) / (top - bottom) * (FRAME.bottom - FRAME.top));
        let x = |layer: usize| {
            let share = if layers.len() > 1 { layer as f64 / (layers.len() - 1) as f64 } else { 0.5 };
            tenths(FRAME.left + INSET + share * (FRAME.right - FRAME.left - 2.0 * INSET))
        };
        let show = if unit == Unit::Percent { percent } else { points };

        let line = |series: &&Series| {
            let dot = |(layer, value): (usize, &Option<f64>)| {
                let interval = series.band.get(layer).copied().flatten();
                let interval =
                    interval.map_or(String::new(), |(low, high)| format!(" ({} to {})", show(low), show(high)));
                let hover = format!("{}, {}: {}{interval}", layers[layer], series.name.to_lowercase(), show((*value)?));
                Some(Dot { x: x(layer), y: y((*value)?), hover })
            };
            let spans = || series.band.iter().enumerate().filter_map(|(layer, span)| Some((x(layer), (*span)?)));
            let edge = spans().map(|(x, (_, high))| [x, y(high)]).chain(spans().rev().map(|(x, (low, _))| [x, y(low)]));
            let dots = series.values.iter().enumerate().filter_map(dot).collect();
            Line { name: series.name, style: series.style, dots, band: edge.collect() }
        };
        let labelled = layers.iter().enumerate().step_by(layers.len().div_ceil(MAX_LAYER_LABELS));
        let y_tick = |&tick: &i32| Tick { at: y(f64::from(tick) / 100.0), label: tick.to_string().replace('-', "−") };
        Some(Self {
            title,
            unit: if unit == Unit::Percent { "%" } else { "points" },
            frame: FRAME,
            x_ticks: labelled.map(|(layer, name)| Tick { at: x(layer), label: shortened(name) }).collect(),
            y_ticks: ticks.iter().map(y_tick).collect(),
            selected_x: selected.map(x),
            dot_radius: if layers.len() > 2 * MAX_LAYER_LABELS { 2.0 } else { 3.5 },
            lines: series.iter().map(line).collect(),
        })
    }
}

/// At least two round percentages that span 0 and the shares from `low` to `high`.
fn round_ticks(low: f64, high: f64) -> Vec<i32> {
    let (low, high) = (100.0 * low.clamp(-1.0, 0.0), 100.0 * high.clamp(0.01, 1.0));
    let step = [1.0, 2.0, 5.0, 10.0, 20.0].into_iter().find(|step| high - low <= 6.0 * step).unwrap_or(50.0);
    ((low / step).floor() as i32..=(high / step).ceil() as i32).map(|tick| tick * step as i32).collect()
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// Keeps the part of a long name that has the layer's number in it.
fn shortened(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let number_end = letters.iter().rposition(char::is_ascii_digit).map_or(letters.len(), |last| last + 1);
    let end = number_end.max(MAX_LABEL_CHARS).min(letters.len());
    let start = end.saturating_sub(MAX_LABEL_CHARS);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), String::from_iter(&letters[start..end]), mark(end < letters.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_span_zero_and_the_data() {
        assert_eq!(round_ticks(0.0, 1.0), [0, 20, 40, 60, 80, 100]);
        assert_eq!(round_ticks(-0.12, 0.31), [-20, -10, 0, 10, 20, 30, 40]);
        assert_eq!(round_ticks(0.0, 0.0), [0, 1]);
    }

    #[test]
    fn values_land_where_the_axis_says() {
        let series = Series { name: "", style: "", values: vec![Some(0.0), None, Some(0.6)], band: Vec::new() };
        let chart = Chart::new(String::new(), Unit::Percent, &["a", "b", "c"], None, &[series]).unwrap();
        let dots: Vec<_> = chart.lines[0].dots.iter().map(|dot| (dot.x, dot.y)).collect();
        assert_eq!(dots, [(chart.x_ticks[0].at, chart.y_ticks[0].at), (chart.x_ticks[2].at, chart.y_ticks[3].at)]);
    }

    #[test]
    fn a_long_name_keeps_its_number() {
        assert_eq!(shortened("layer_10"), "layer_10");
        assert_eq!(shortened("model.decoder.layers.17.mlp.output"), "…er.layers.17…");
    }
}
