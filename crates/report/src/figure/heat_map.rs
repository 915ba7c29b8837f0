//! A matrix of figures as shaded cells. `heat_map.html` draws it.

use std::collections::HashMap;

use serde::Serialize;

use super::text::{WIDTH, labels, need_slant, shortened, tenths, text_width, widest};
use crate::numbers::Notation;

const MAX_CELL: [f64; 2] = [56.0, 30.0];
/// A narrower cell has its figure on hover only.
const WRITTEN_WIDTH: f64 = 38.0;
const LABEL_PITCH: f64 = 17.0;
const MAX_LETTERS: usize = 15;
const TITLE_ROOM: f64 = 28.0;

#[derive(Serialize)]
pub(crate) struct HeatMap {
    title: String,
    /// The titles of the rows and of the columns.
    axis_titles: [String; 2],
    width: f64,
    left: f64,
    right: f64,
    bottom: f64,
    /// Where the slanted names of the columns end.
    names_end: f64,
    is_slanted: bool,
    cell_size: [f64; 2],
    row_names: Vec<(f64, String)>,
    column_names: Vec<(f64, String)>,
    cells: Vec<Cell>,
    /// The corners of the cells that have no figure, which would else look like the palest.
    blanks: Vec<[f64; 2]>,
    is_written: bool,
    /// The figures that are shown palest and darkest.
    scale: [String; 2],
}

#[derive(Serialize)]
struct Cell {
    x: f64,
    y: f64,
    name: String,
    text: String,
    shade: f64,
}

/// How figures are written, and those that are shown palest and darkest.
#[derive(Clone, Copy)]
pub(crate) struct Shading {
    pub notation: Notation,
    pub range: [f64; 2],
}

impl Shading {
    pub const SHARE: Self = Self { notation: Notation::Percent, range: [0.0, 1.0] };
    pub const LIKENESS: Self = Self { notation: Notation::Plain, range: [0.0, 1.0] };
    /// Darker is closer, as it is for the others.
    const ANGLE: Self = Self { notation: Notation::Degrees, range: [90.0, 0.0] };
}

impl HeatMap {
    /// The title of a matrix that may have had too many rows and columns to draw them all.
    pub fn title(subject: &str, is_thinned: bool) -> String {
        if is_thinned { format!("{subject} (an evenly spaced sample)") } else { subject.into() }
    }

    /// A map of angles from `(row, column, degrees)`, which has each pair once. Its diagonal is 0°.
    pub fn of_angles<'a>(
        title: String,
        side: &str,
        entries: impl Iterator<Item = (&'a str, &'a str, Option<f64>)> + Clone,
    ) -> Option<Self> {
        let defined = entries.clone().filter(|(_, _, degrees)| degrees.is_some());
        let diagonal = defined.flat_map(|(row, column, _)| [row, column]).map(|name| (name, name, Some(0.0)));
        Self::new((title, [side; 2]), Shading::ANGLE, true, entries.chain(diagonal))
    }

    /// From `(row, column, value)`, in order of first appearance. `None` without any value.
    pub fn new<'a>(
        (title, axis_titles): (String, [&str; 2]),
        shading: Shading,
        is_symmetric: bool,
        entries: impl Iterator<Item = (&'a str, &'a str, Option<f64>)>,
    ) -> Option<Self> {
        let (mut names, mut values) = ([Vec::<&str>::new(), Vec::new()], HashMap::new());
        for (row, column, value) in entries {
            for (row, column) in [(row, column)].into_iter().chain(is_symmetric.then_some((column, row))) {
                values.extend(value.map(|value| ((row, column), value)));
                for (names, name) in names.iter_mut().zip([row, column]) {
                    names.extend((!names.contains(&name)).then_some(name));
                }
            }
        }
        let (rows, columns) = (&names[0], &names[usize::from(!is_symmetric)]);
        let [(row_labels, row_title), (column_labels, column_title)] =
            [(rows, axis_titles[0]), (columns, axis_titles[1])].map(|(names, title)| labels(names, title, MAX_LETTERS));
        let (row_room, column_room) = (widest(&row_labels), widest(&column_labels));
        let is_slanted = need_slant(&column_labels);
        let left = tenths(TITLE_ROOM + row_room.max(0.75 * column_room - TITLE_ROOM));
        let span = WIDTH - left - 8.0;
        let size =
            [(columns, MAX_CELL[0]), (rows, MAX_CELL[1])].map(|(names, most)| (span / names.len() as f64).min(most));
        let placed = |labels: &[String], start: f64, pitch: f64, least: f64| {
            let labelled = labels.iter().enumerate().step_by((least / pitch).ceil().max(1.0) as usize);
            labelled.map(|(at, label)| (tenths(start + (at as f64 + 0.5) * pitch), label.clone())).collect()
        };

        let Shading { notation, range: [pale, dark] } = shading;
        let mut cells = Vec::new();
        let mut blanks = Vec::new();
        for (down, &row) in rows.iter().enumerate() {
            for (across, &column) in columns.iter().enumerate() {
                let x = tenths(left + across as f64 * size[0]);
                let y = tenths(down as f64 * size[1]);
                let Some(&value) = values.get(&(row, column)) else {
                    blanks.push([x, y]);
                    continue;
                };
                let shade = (100.0 * ((value - pale) / (dark - pale)).clamp(0.0, 1.0)).round() / 100.0;
                cells.push(Cell { x, y, name: format!("{row}, {column}"), text: notation.show(value), shade });
            }
        }
        let bottom = tenths(rows.len() as f64 * size[1]);
        (!cells.is_empty()).then(|| Self {
            title,
            axis_titles: [
                if text_width(&row_title) <= bottom { row_title } else { shortened(axis_titles[0], MAX_LETTERS) },
                shortened(&column_title, 44),
            ],
            width: WIDTH,
            right: tenths(left + columns.len() as f64 * size[0]),
            names_end: tenths(bottom + 16.0 + if is_slanted { 0.65 * column_room } else { 4.0 }),
            is_slanted,
            cell_size: size.map(tenths),
            row_names: placed(&row_labels, 0.0, size[1], LABEL_PITCH),
            column_names: placed(
                &column_labels,
                left,
                size[0],
                if is_slanted { LABEL_PITCH } else { column_room + 8.0 },
            ),
            is_written: size[0] >= WRITTEN_WIDTH && size[1] >= LABEL_PITCH,
            scale: [pale, dark].map(|end| notation.show(end)),
            left,
            bottom,
            cells,
            blanks,
        })
    }
}
