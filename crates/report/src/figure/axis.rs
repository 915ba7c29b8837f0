//! The scale and the ticks of one side of a chart.

use super::text::{labels, need_slant, text_width};
use crate::numbers::Notation;

const MAX_LAYER_LABELS: usize = 14;
const MAX_LABEL_CHARS: usize = 12;
/// The layers of a chart span at least this width, and their labels keep this gap.
const LAYERS_WIDTH: f64 = 350.0;
const LABEL_GAP: f64 = 12.0;
const MAX_STEPS: f64 = 6.0;

pub(crate) struct Axis {
    pub title: String,
    pub ticks: Vec<(f64, String)>,
    /// Names need the room that a slant gives.
    pub is_slanted: bool,
    range: (f64, f64),
    is_logarithmic: bool,
}

impl Axis {
    /// A layer's value is its place among `names`.
    pub fn layers(names: &[&str]) -> Self {
        let (labels, title) = labels(names, "Layer", MAX_LABEL_CHARS);
        let (last, is_slanted) = (names.len() as f64 - 1.0, need_slant(&labels));
        let labelled = labels.into_iter().enumerate().step_by(names.len().div_ceil(MAX_LAYER_LABELS).max(1));
        let ticks = labelled.map(|(place, label)| (place as f64, label)).collect();
        let margin = (0.04 * last).max(0.1);
        Self { title, ticks, is_slanted, range: (-margin, last + margin), is_logarithmic: false }
    }

    /// An axis on which `depths` lie to scale. As many of them are labelled as have room.
    pub fn depths(title: String, depths: &[f64]) -> Self {
        let mut depths = depths.to_vec();
        depths.sort_by(f64::total_cmp);
        let first = depths[0];
        let last = depths[depths.len() - 1];
        let span = (last - first).max(1.0);
        let least_step = span * (text_width(&last.to_string()) + LABEL_GAP) / LAYERS_WIDTH;
        depths.dedup_by(|later, earlier| *later - *earlier < least_step);
        let ticks = depths.into_iter().map(|depth| (depth, depth.to_string())).collect();
        Self {
            title,
            ticks,
            is_slanted: false,
            range: (first - 0.04 * span, last + 0.04 * span),
            is_logarithmic: false,
        }
    }

    /// Round ticks that span 0 and `values`. Shares run to 100%, and no score is shown below −1.
    pub fn linear(title: &str, notation: Notation, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values.fold((0.0f64, 0.0f64), |(low, high), value| (low.min(value), high.max(value)));
        let (low, high) = match notation {
            Notation::Amount if high - low > 1e-12 => (low, high),
            Notation::Percent => (low.max(-1.0), 1.0),
            _ => (low.max(-1.0), high.max(0.01)),
        };
        let power = ((high - low) / MAX_STEPS).log10().floor();
        let steps = [1.0, 2.0, 5.0, 10.0].map(|step| step * 10f64.powf(power));
        let step = steps.into_iter().find(|step| high - low <= MAX_STEPS * step).unwrap_or(steps[3]);
        let decimals = (-(step * notation.factor()).log10() - 1e-9).ceil().max(0.0) as usize;
        let places = ((low / step + 1e-9).floor() as i32..=(high / step - 1e-9).ceil() as i32)
            .map(|tick| f64::from(tick) * step);
        let ticks: Vec<_> =
            places.map(|at| (at, format!("{:.decimals$}", at * notation.factor()).replace('-', "−"))).collect();
        let suffix = [(Notation::Percent, " (%)"), (Notation::Points, " (points)")]
            .iter()
            .find(|(listed, _)| *listed == notation)
            .map_or("", |(_, suffix)| suffix);
        let range = (ticks[0].0, ticks[ticks.len() - 1].0);
        Self { title: format!("{title}{suffix}"), ticks, is_slanted: false, range, is_logarithmic: false }
    }

    /// An axis for counts of 1 or more, with ticks at 1 and 3 times the powers of ten.
    pub fn counts(title: &str, values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values.fold((f64::MAX, 1.0f64), |(low, high), value| (low.min(value), high.max(value)));
        let round: Vec<f64> = (0..12).flat_map(|power| [1.0, 3.0].map(|first| first * 10f64.powi(power))).collect();
        let first = round.partition_point(|&tick| tick <= low).clamp(1, round.len() - 1) - 1;
        let last = round.partition_point(|&tick| tick < high).clamp(first + 1, round.len() - 1);
        let ticks = round[first..=last].iter().map(|&tick| (tick, tick.to_string())).collect();
        Self {
            title: title.into(),
            ticks,
            is_slanted: last - first > 7,
            range: (round[first], round[last]),
            is_logarithmic: true,
        }
    }

    /// How far along `value` lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        let [low, value, high] =
            [self.range.0, value, self.range.1].map(|at| if self.is_logarithmic { at.max(1.0).ln() } else { at });
        ((value - low) / (high - low)).clamp(0.0, 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::{Axis, Notation};

    fn labels(axis: Axis) -> String {
        axis.ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_span_zero_and_the_data() {
        let of = |notation, values: [f64; 2]| labels(Axis::linear("", notation, values.into_iter()));
        assert_eq!(of(Notation::Percent, [0.3, 0.4]), "0 20 40 60 80 100");
        assert_eq!(of(Notation::Points, [-0.12, 0.31]), "−20 −10 0 10 20 30 40");
        assert_eq!(of(Notation::Plain, [-80.0, 0.9]), "−1.0 −0.5 0.0 0.5 1.0");
        assert_eq!(of(Notation::Amount, [-80.0, 9.0]), "−80 −60 −40 −20 0 20");
        assert_eq!(of(Notation::Plain, [1.0, 13.0]), "0 5 10 15");
        assert_eq!(labels(Axis::counts("", [40.0, 700.0].into_iter())), "30 100 300 1000");
    }
}
