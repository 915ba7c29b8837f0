//! Some rows of a source on the device, as a module takes them.

use burn::tensor::Tensor;
use kernels::Device;
use probe_core::{Probes, Sequences};

use crate::{Source, Tokens, TrainError};

/// A source, as one vector a row or as every token of a row.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    device: &'a Device,
    pub tokens: Tokens<'a>,
    reads_tokens: bool,
}

pub(super) enum Batch {
    /// `[1, width, rows]`
    Rows(Tensor<3>),
    Sequences(Sequences),
}

impl<'a> Reader<'a> {
    pub fn new(device: &'a Device, source: &'a dyn Source, reads_tokens: bool) -> Self {
        let tokens = if reads_tokens { Tokens::of(source) } else { Tokens { source, spans: None } };
        Self { device, tokens, reads_tokens }
    }

    pub fn read(self, rows: &[usize]) -> Result<Batch, TrainError> {
        self.device.stop.check()?;
        let values = self.tokens.source.read(&self.tokens.rows(rows))?.filled();
        let [count, width] = values.shape();
        self.device.allow(count * width)?;
        let tokens = self.device.tensor(values.transposed().into_values(), [1, width, count]);
        let lengths = rows.iter().map(|&row| self.tokens.span(row).len()).collect();
        Ok(if self.reads_tokens { Batch::Sequences(Sequences { tokens, lengths }) } else { Batch::Rows(tokens) })
    }

    /// The tokens of the longest of `rows`.
    pub fn longest(self, rows: &[usize]) -> usize {
        rows.iter().map(|&row| self.tokens.span(row).len()).fold(1, usize::max)
    }

    /// Cuts `rows` into tiles of at most `most` tokens, padding included. A longer sequence is a tile by itself.
    pub fn tiles(self, rows: &[usize], most: usize) -> Vec<&[usize]> {
        let mut tiles = Vec::new();
        let mut first = 0;
        let mut longest = 0;
        for (place, &row) in rows.iter().enumerate() {
            let length = self.tokens.span(row).len();
            if place > first && (place + 1 - first) * longest.max(length) > most {
                tiles.push(&rows[first..place]);
                first = place;
                longest = 0;
            }
            longest = longest.max(length);
        }
        tiles.extend((first < rows.len()).then(|| &rows[first..]));
        tiles
    }
}

impl Batch {
    /// The `[probes, outputs, rows]` outputs of a stack.
    pub fn forward(&self, stack: &impl Probes) -> Tensor<3> {
        match self {
            Self::Rows(rows) => stack.forward_columns(rows.clone()),
            Self::Sequences(sequences) => stack.forward_sequences(sequences),
        }
    }

    /// The same rows for training. Burn's own dropout acts only on such tensors.
    pub fn autodiff(self) -> Self {
        match self {
            Self::Rows(rows) => Self::Rows(rows.autodiff()),
            Self::Sequences(Sequences { tokens, lengths }) => {
                Self::Sequences(Sequences { tokens: tokens.autodiff(), lengths })
            }
        }
    }
}
