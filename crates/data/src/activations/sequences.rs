//! Layers whose rows are sequences of tokens: by a token axis, or as runs of the rows of a flat tensor.

use std::ops::Range;
use std::sync::Arc;

use super::view::Tokens;
use super::{Activations, LayerEntry, Pool, Tensor, Verified};
use crate::{Fault, InputError};

/// The tokens behind a layer's rows.
#[derive(Clone, Debug)]
pub struct Sequences {
    /// The same layer with a row for each token, and none for padding.
    pub tokens: LayerEntry,
    /// Where each sequence begins among those rows, and then where the last ends. No sequence is empty.
    pub offsets: Arc<[usize]>,
}

impl Sequences {
    /// The rows of the tokens of each of `sequences`.
    pub fn spans(&self, sequences: &[usize]) -> Vec<Range<usize>> {
        sequences.iter().map(|&sequence| self.offsets[sequence]..self.offsets[sequence + 1]).collect()
    }

    /// Checks that every token of `sequences` is finite, and returns a digest of all tokens and of the offsets.
    pub fn verify(&self, sequences: &[usize]) -> Result<Verified, InputError> {
        let rows: Vec<usize> = self.spans(sequences).into_iter().flatten().collect();
        let mut digest = blake3::Hasher::new();
        let tokens = self.tokens.open(&rows)?.verify()?;
        digest.update(tokens.digest.as_bytes());
        self.offsets.iter().for_each(|&offset| _ = digest.update(&(offset as u64).to_le_bytes()));
        Ok(Verified { digest: digest.finalize().to_string(), ..tokens })
    }
}

impl LayerEntry {
    /// The layer that pools each run of this flat one's rows. `offsets` rise from 0 to its number of rows.
    pub fn in_runs(self, offsets: Arc<[usize]>, pool: Option<Pool>) -> Self {
        let tokens = Tokens::unmasked(pool.unwrap_or(Pool::Mean)).into();
        let parts = self.parts.into_iter().map(|part| part.in_runs(offsets.clone(), pool)).collect();
        Self { shape: [offsets.len() - 1, self.shape[1]], runs: Some(offsets), tokens, parts, ..self }
    }

    /// Whether each row is pooled from a sequence.
    pub fn has_sequences(&self) -> bool {
        self.pairs.is_none() && (self.runs.is_some() || (self.has_token_axis() && self.tokens.pool != Pool::None))
    }

    /// The tokens that its rows are pooled from, if they are.
    pub fn sequences(&self) -> Option<Sequences> {
        let (offsets, tokens) = match &self.runs {
            _ if !self.has_sequences() => return None,
            Some(offsets) => (offsets.clone(), self.tokens.clone()),
            None => {
                let lengths = (0..self.shape[0]).map(|row| self.locate(row).count());
                let ends = lengths.scan(0, |total, length| {
                    *total += length;
                    Some(*total)
                });
                ([0].into_iter().chain(ends).collect(), self.tokens.each_a_row())
            }
        };
        let shape = [offsets[offsets.len() - 1], self.shape[1]];
        let parts = self.parts.iter().map(|part| Some(part.sequences()?.tokens)).collect::<Option<_>>()?;
        Some(Sequences { tokens: Self { shape, runs: None, tokens, parts, ..self.clone() }, offsets })
    }
}

impl Activations {
    /// The offsets in the tensor called `name`, for layers that have this many `tokens`.
    pub(super) fn offsets(&self, name: &str, tokens: usize) -> Result<Arc<[usize]>, InputError> {
        self.companion("offsets", name, |tensor| read_offsets(tensor, tokens))
    }
}

/// Each shard counts from 0.
fn read_offsets(tensor: &Tensor, tokens: usize) -> Result<Arc<[usize]>, InputError> {
    let mut offsets = vec![0];
    for array in &tensor.shards {
        let refuse = |cause: String| Fault::BadOffsets { tensor: tensor.to_string(), cause }.at(&array.region.file);
        let is_list = array.shape.len() == 1 && array.element.size() > 0;
        let (bounds, before) = (if is_list { array.numbers()? } else { Vec::new() }, offsets[offsets.len() - 1]);
        if bounds.first() != Some(&0.0) {
            return Err(refuse("must list 0, and then where each sequence ends".into()));
        }
        for pair in bounds.windows(2) {
            let (row, [start, end]) = (offsets.len() - 1, [pair[0], pair[1]]);
            if end == start {
                return Err(refuse(format!("leave sequence {row} (counting from 0) without a token")));
            }
            if end.fract() != 0.0 || end < start || end > (tokens - before) as f64 {
                let place = format!("sequence {row} (counting from 0) runs from {start} to {end}");
                return Err(refuse(format!("must be whole and rise to the layers' {tokens} rows, but {place}")));
            }
            offsets.push(before + end as usize);
        }
    }
    match offsets[offsets.len() - 1] {
        end if end == tokens => Ok(offsets.into()),
        end => {
            let cause = format!("end at {end}, but the layers have {tokens} rows; the last must be that number");
            Err(Fault::BadOffsets { tensor: tensor.to_string(), cause }.at(&tensor.shards[0].region.file))
        }
    }
}
