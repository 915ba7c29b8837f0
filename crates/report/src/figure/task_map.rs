//! A heat map of tasks by layers. It may have a thousand rows, so all cells of one shade are one path.

use serde::Serialize;

use super::text::{WIDTH, labels, need_slant, shortened, tenths, widest};

/// A colour of four hexadecimal digits has this many degrees of opacity above none.
const SHADES: usize = 15;
const MAX_HEIGHT: f64 = 400.0;
const MAX_PITCH: f64 = 22.0;
/// Thinner rows have their names on hover only.
const NAMED_PITCH: f64 = 12.5;
const SLANTED_PITCH: f64 = 17.0;
const MAX_LETTERS: usize = 15;
const TITLE_ROOM: f64 = 24.0;

/// One row of the map.
pub(crate) struct Strip<'a> {
    /// The task's number, for a link to it.
    pub number: usize,
    pub name: &'a str,
    pub hover: String,
    /// How far each layer's score lies from chance to perfect.
    pub shares: Vec<Option<f64>>,
}

impl Strip<'_> {
    fn shades(&self) -> impl Iterator<Item = usize> {
        self.shares.iter().map(|share| (share.unwrap_or(0.0).clamp(0.0, 1.0) * SHADES as f64).round() as usize)
    }

    /// The same row as the stops of a CSS gradient.
    pub fn gradient(&self) -> String {
        let end = |place: usize| tenths(100.0 * (place + 1) as f64 / self.shares.len() as f64);
        let stops = self.shades().enumerate().map(|(place, shade)| format!("#39d{shade:x} 0 {}%", end(place)));
        stops.collect::<Vec<_>>().join(",")
    }
}

#[derive(Serialize)]
pub(crate) struct TaskMap {
    title: String,
    column_title: String,
    width: f64,
    left: f64,
    right: f64,
    bottom: f64,
    /// Where the names of the columns end.
    names_end: f64,
    is_slanted: bool,
    /// A line there parts the rows that lead from the others.
    parting: Option<f64>,
    columns: usize,
    cell_size: [f64; 2],
    column_names: Vec<(f64, String)>,
    rows: Vec<Row>,
    /// Each opacity, with a stroke through each of its cells. A cell is one unit wide and high.
    paths: Vec<(f64, String)>,
}

#[derive(Serialize)]
struct Row {
    number: usize,
    name: Option<String>,
    hover: String,
}

impl TaskMap {
    /// Each of the `strips` has a share for each of the `layers`. So many of them are `leading`.
    pub fn new(title: String, layers: &[&str], strips: &[&Strip], leading: usize) -> Self {
        let pitch = (MAX_HEIGHT / strips.len() as f64).min(MAX_PITCH);
        let row = |strip: &&Strip| Row {
            number: strip.number,
            name: (pitch >= NAMED_PITCH).then(|| shortened(strip.name, MAX_LETTERS)),
            hover: strip.hover.clone(),
        };
        let rows: Vec<Row> = strips.iter().map(row).collect();
        let (column_labels, column_title) = labels(layers, "Layer", MAX_LETTERS);
        let column_room = widest(&column_labels);
        let is_slanted = need_slant(&column_labels);
        let row_room = widest(rows.iter().flat_map(|row| &row.name));
        let left = tenths((TITLE_ROOM + row_room).max(0.75 * column_room).max(48.0));
        let right = WIDTH - 8.0;
        let across = (right - left) / layers.len() as f64;
        let least = if is_slanted { SLANTED_PITCH } else { column_room + 8.0 };
        let labelled = column_labels.into_iter().enumerate().step_by((least / across).ceil().max(1.0) as usize);

        let mut paths = vec![String::new(); SHADES + 1];
        for (down, strip) in strips.iter().enumerate() {
            for (column, shade) in strip.shades().enumerate() {
                paths[shade] += &format!("M{column} {down}h1");
            }
        }
        let shaded = paths.into_iter().enumerate().skip(1).filter(|(_, path)| !path.is_empty());
        let bottom = tenths(pitch * strips.len() as f64);
        Self {
            title,
            column_title: shortened(&column_title, 44),
            width: WIDTH,
            names_end: tenths(bottom + 16.0 + if is_slanted { 0.65 * column_room } else { 4.0 }),
            parting: (1..strips.len()).contains(&leading).then(|| tenths(pitch * leading as f64)),
            columns: layers.len(),
            cell_size: [across, pitch],
            column_names: labelled.map(|(at, label)| (tenths(left + (at as f64 + 0.5) * across), label)).collect(),
            paths: shaded.map(|(shade, path)| (shade as f64 / SHADES as f64, path)).collect(),
            left,
            right,
            bottom,
            is_slanted,
            rows,
        }
    }
}
