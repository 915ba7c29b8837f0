//! The cells of one column, as they are stored.

use std::sync::OnceLock;

use crate::spelling::float_cell;

#[derive(Debug, Default)]
pub(super) struct Text {
    text: String,
    ends: Vec<usize>,
}

impl Text {
    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }

    pub fn get(&self, row: usize) -> &str {
        &self.text[row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]]
    }
}

impl<T: AsRef<str>> FromIterator<T> for Text {
    fn from_iter<I: IntoIterator<Item = T>>(cells: I) -> Self {
        let mut text = Self::default();
        cells.into_iter().for_each(|cell| text.push(cell.as_ref()));
        text
    }
}

/// A typed file's floats, where NaN is an empty cell. Thousands of columns would be slow to take through text.
#[derive(Debug)]
pub(super) struct Floats {
    pub values: Vec<f64>,
    /// Whether they were `f32`, and so are written with fewer digits.
    is_single: bool,
    text: OnceLock<Text>,
}

impl Floats {
    pub fn cell(&self, row: usize) -> String {
        if self.is_single { float_cell(self.values[row] as f32) } else { float_cell(self.values[row]) }
    }
}

#[derive(Debug)]
pub(super) enum Cells {
    Text(Text),
    Floats(Floats),
}

impl Cells {
    pub fn floats(values: Vec<f64>, is_single: bool) -> Self {
        Self::Floats(Floats { values, is_single, text: OnceLock::new() })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Text(text) => text.ends.len(),
            Self::Floats(floats) => floats.values.len(),
        }
    }

    pub fn text(&self) -> &Text {
        match self {
            Self::Text(text) => text,
            Self::Floats(floats) => floats.text.get_or_init(|| (0..self.len()).map(|row| floats.cell(row)).collect()),
        }
    }

    pub fn digest(&self) -> blake3::Hash {
        match self {
            Self::Text(Text { text, ends }) => {
                blake3::Hasher::new().update(bytemuck::cast_slice(ends)).update(text.as_bytes()).finalize()
            }
            Self::Floats(floats) => blake3::hash(bytemuck::cast_slice(&floats.values)),
        }
    }
}
