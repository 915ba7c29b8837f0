//! The tokens of a layer's sequences, for the probes that read every one.

use std::ops::Range;

use data::{InputError, Sequences, Table};
use train::{Scaling, Source, WithTokens};

use super::{RawLayer, Scaled};
use crate::settings::Data;

/// A layer's tokens, scaled.
pub(crate) struct ScaledTokens<'a> {
    pub scaled: Scaled<'a>,
    /// The tokens of each row.
    pub spans: Vec<Range<usize>>,
}

impl<'a> ScaledTokens<'a> {
    /// Opens the tokens of the sequences at `rows`, as they are stored.
    pub fn open(sequences: &'a Sequences, rows: &[usize]) -> Result<Self, InputError> {
        let scaling = Scaling::centring(vec![0.0; sequences.tokens.shape[1]]);
        let scaled = Scaled { layer: RawLayer(sequences.tokens.open_whole()?), scaling };
        Ok(Self { scaled, spans: sequences.spans(rows) })
    }

    /// The tokens of `rows`, one after another.
    pub fn of_rows(&self, rows: &[usize]) -> Vec<usize> {
        rows.iter().flat_map(|&row| self.spans[row].clone()).collect()
    }

    /// One source for all probes, given the same rows as they are `pooled`.
    pub fn beside<P: Source>(self, pooled: P) -> WithTokens<P, Scaled<'a>> {
        WithTokens { pooled, tokens: self.scaled, spans: self.spans }
    }
}

/// The text of each token of the `wanted` rows, if `data.text` names its column. Other rows have none.
pub(super) fn texts(data: &Data, table: &Table, wanted: &[usize]) -> Result<Vec<Vec<String>>, InputError> {
    let found = data.text.as_ref().map(|column| table.token_cells(column)).transpose()?.flatten();
    let mut texts = vec![Vec::new(); table.row_count()];
    if let Some(cells) = found {
        wanted.iter().for_each(|&row| texts[row] = cells[row].iter().map(|&cell| cell.into()).collect());
    }
    Ok(texts)
}
