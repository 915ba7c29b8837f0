//! A matrix of figures as shaded cells. `heat_map.html` draws it.

use std::collections::HashMap;

use serde::Serialize;

use super::{WIDTH, shortened, tenths, text_width};
use crate::numbers::Unit;

const MAX_CELL: [f64; 2] = [56.0, 30.0];
/// A narrower cell has its figure on hover only.
const WRITTEN_WIDTH: f64 = 38.0;
const LABEL_PITCH: f64 = 17.0;
const MAX_LETTERS: usize = 15;
const TITLE_ROOM: f64 = 28.0;

#[derive(Serialize)]
pub(crate) struct HeatMap {
    title: String,
    /// Of the rows, and of the columns.
    axis_titles: [String; 2],
    width: f64,
    left: f64,
    right: f64,
    bottom: f64,
    /// Where the slanted names of the columns end.
    names_end: f64,
    cell_size: [f64; 2],
    row_names: Vec<(f64, String)>,
    column_names: Vec<(f64, String)>,
    cells: Vec<Cell>,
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
    pub unit: Unit,
    pub range: [f64; 2],
}

impl Shading {
    pub const SHARE: Self = Self { unit: Unit::Percent, range: [0.0, 1.0] };
    pub const LIKENESS: Self = Self { unit: Unit::Plain, range: [0.0, 1.0] };
    /// Darker is closer, as it is for the others.
    pub const ANGLE: Self = Self { unit: Unit::Degrees, range: [90.0, 0.0] };
}

impl HeatMap {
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
        let room =
            |names: &[&str]| names.iter().map(|name| text_width(&shortened(name, MAX_LETTERS))).fold(0.0, f64::max);
        let left = tenths(TITLE_ROOM + room(rows).max(0.75 * room(columns) - TITLE_ROOM));
        let span = WIDTH - left - 8.0;
        let size =
            [(columns, MAX_CELL[0]), (rows, MAX_CELL[1])].map(|(names, most)| (span / names.len() as f64).min(most));
        let labels = |names: &[&str], start: f64, pitch: f64| {
            let labelled = names.iter().enumerate().step_by((LABEL_PITCH / pitch).ceil().max(1.0) as usize);
            labelled
                .map(|(at, name)| (tenths(start + (at as f64 + 0.5) * pitch), shortened(name, MAX_LETTERS)))
                .collect()
        };

        let (Shading { unit, range: [pale, dark] }, mut cells) = (shading, Vec::new());
        for (down, &row) in rows.iter().enumerate() {
            cells.extend(columns.iter().enumerate().filter_map(|(across, &column)| {
                let value = *values.get(&(row, column))?;
                Some(Cell {
                    x: tenths(left + across as f64 * size[0]),
                    y: tenths(down as f64 * size[1]),
                    name: format!("{row}, {column}"),
                    text: unit.show(value),
                    shade: (100.0 * ((value - pale) / (dark - pale)).clamp(0.0, 1.0)).round() / 100.0,
                })
            }));
        }
        let bottom = tenths(rows.len() as f64 * size[1]);
        (!cells.is_empty()).then(|| Self {
            title,
            axis_titles: axis_titles.map(|title| shortened(title, 2 * MAX_LETTERS)),
            width: WIDTH,
            right: tenths(left + columns.len() as f64 * size[0]),
            names_end: tenths(bottom + 16.0 + 0.65 * room(columns)),
            cell_size: size.map(tenths),
            row_names: labels(rows, 0.0, size[1]),
            column_names: labels(columns, left, size[0]),
            is_written: size[0] >= WRITTEN_WIDTH && size[1] >= LABEL_PITCH,
            scale: [pale, dark].map(|end| unit.show(end)),
            left,
            bottom,
            cells,
        })
    }
}
