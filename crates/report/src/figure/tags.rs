//! Words beside the points of a chart, set where they cover nothing.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::text::{tenths, text_width};

/// The font of a tag is this much smaller than the chart's.
const SCALE: f64 = 10.0 / 12.0;
const HEIGHT: f64 = 12.0;
const DOT_ROOM: f64 = 5.0;

#[derive(Serialize)]
pub(super) struct Tag {
    /// The middle of the text.
    x: f64,
    y: f64,
    text: String,
}

/// A rectangle, by its middle and half its sides.
struct Patch {
    centre: [f64; 2],
    reach: [f64; 2],
}

impl Patch {
    fn meets(&self, other: &Self) -> bool {
        (0..2).all(|side| (self.centre[side] - other.centre[side]).abs() < self.reach[side] + other.reach[side])
    }
}

/// Sets each text beside its point, within the `spans` across and down. One that finds no room is left to the hover.
pub(super) fn place(wanted: &[([f64; 2], &str)], dots: &[[f64; 2]], spans: [RangeInclusive<f64>; 2]) -> Vec<Tag> {
    let mut taken: Vec<Patch> = dots.iter().map(|&centre| Patch { centre, reach: [DOT_ROOM; 2] }).collect();
    let mut tags = Vec::new();
    for &([x, y], text) in wanted {
        let reach = [SCALE * text_width(text) / 2.0, HEIGHT / 2.0];
        let [across, down] = reach.map(|half| half + DOT_ROOM + 1.0);
        let offsets =
            [0.0, 0.5, -0.5, 1.0, -1.0].into_iter().flat_map(|right| [[right, -1.0], [right, 1.0], [right, 0.0]]);
        let mut places = offsets.map(|[right, under]| Patch { centre: [x + right * across, y + under * down], reach });
        let is_free = |patch: &Patch| {
            let is_inside = (0..2).all(|side| {
                [-reach[side], reach[side]].iter().all(|end| spans[side].contains(&(patch.centre[side] + end)))
            });
            is_inside && !taken.iter().any(|other| other.meets(patch))
        };
        if let Some(patch) = places.find(is_free) {
            tags.push(Tag { x: tenths(patch.centre[0]), y: tenths(patch.centre[1]), text: text.into() });
            taken.push(patch);
        }
    }
    tags
}
