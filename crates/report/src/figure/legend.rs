//! The keys under a chart, set in rows.

use serde::Serialize;

use super::style::{DOT_RADIUS, Style};
use super::text::{WIDTH, shortened, tenths, text_width};

const MARGIN: f64 = 4.0;
const ROW_HEIGHT: f64 = 17.0;
/// The room for a sample of the line, and that between keys.
const SAMPLE_ROOM: f64 = 28.0;
const GAP: f64 = 14.0;
const MAX_LETTERS: usize = 62;

#[derive(Serialize)]
pub(super) struct Key {
    x: f64,
    pub y: f64,
    name: String,
    /// A remark has none.
    style: Option<Style>,
    outline: Option<String>,
}

/// The first row lies one row below `top`.
pub(super) fn keys<'a>(entries: impl Iterator<Item = (&'a str, Option<Style>)>, top: f64) -> Vec<Key> {
    let (mut x, mut y) = (MARGIN, top + ROW_HEIGHT);
    let key = |(name, style): (&str, Option<Style>)| {
        let name = shortened(name, MAX_LETTERS);
        let width = text_width(&name) + style.map_or(0.0, |_| SAMPLE_ROOM);
        if x > MARGIN && x + width > WIDTH {
            (x, y) = (MARGIN, y + ROW_HEIGHT);
        }
        let key = Key { x: tenths(x), y, name, style, outline: style.and_then(|style| style.outline(DOT_RADIUS)) };
        x += width + GAP;
        key
    };
    entries.map(key).collect()
}
