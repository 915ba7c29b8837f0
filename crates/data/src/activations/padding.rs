//! Noticing padding that no mask was named for. Pooled with the tokens, it gives scores that look right and are not.

use rayon::prelude::*;

use super::companions::Mask;
use super::view::Tokens;
use super::{Activations, Element, LayerEntry, Pool, Tensor};
use crate::{Fault, InputError};

const LENGTH_WORDS: [&str; 8] = ["length", "lengths", "len", "lens", "seqlen", "seqlens", "ntokens", "numtokens"];
/// Real texts seldom begin or end with a repeated token, so this share of such rows means padding.
const PADDED_SHARE: f64 = 0.1;

impl Tensor {
    /// Whether its name and its shape are those of a mask.
    pub fn looks_like_mask(&self) -> bool {
        self.last_word().starts_with("mask") && self.shape().len() == 2
    }

    fn mentions_mask(&self) -> bool {
        self.words().iter().any(|word| word.ends_with("mask") || word.ends_with("masks"))
    }

    /// Such as `lengths`, `seq_len`, `n_tokens` or `token_counts`.
    fn is_named_like_lengths(&self) -> bool {
        let words = self.words();
        match &words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [.., "n" | "num", "tokens"] | [.., "token" | "tokens", "count" | "counts"] => true,
            [.., last] => LENGTH_WORDS.contains(last),
            [] => false,
        }
    }

    fn integers(&self) -> Option<Vec<f64>> {
        matches!(self.shards[0].element, Element::Integer { .. }).then(|| self.numbers().ok())?
    }
}

/// The tokens that are about to be pooled without a mask.
struct Unmasked {
    pool: Pool,
    row_axes: usize,
    /// How many each stored row has.
    counts: Vec<usize>,
}

impl Unmasked {
    /// `tensor` as a mask, if it is one for these tokens.
    fn mask(&self, tensor: &Tensor) -> Option<Mask> {
        let stored: usize = tensor.shards.iter().map(|array| super::shape::count(&array.shape)).sum();
        (stored == self.counts.iter().sum::<usize>()).then_some(())?;
        Mask::read(tensor, self.row_axes).ok().filter(|mask| mask.fits(&self.counts))
    }

    /// Whether `mask` leaves out a token that would be read.
    fn reads_padding(&self, mask: &Mask) -> bool {
        mask.all_rows().any(|flags| match self.pool {
            Pool::First => !flags[0],
            Pool::Last => !flags[flags.len() - 1],
            _ => flags.contains(&false),
        })
    }

    /// Fails if `tensor` tells of padding.
    fn judge(&self, tensor: &Tensor) -> Result<(), Fault> {
        let name = &tensor.name;
        if tensor.looks_like_mask() && !tensor.shards[0].is_incidental {
            return Err(Fault::UnusedMask(name.clone()));
        }
        if let Some(mask) = self.mask(tensor) {
            return match (self.reads_padding(&mask), tensor.mentions_mask()) {
                (true, true) => Err(Fault::UnusedMask(name.clone())),
                (true, false) if mask.all_rows().all(|flags| flags.contains(&true)) => {
                    Err(Fault::UnusedMask(name.clone()))
                }
                _ => Ok(()),
            };
        }
        if tensor.mentions_mask() {
            let is_unreadable = matches!(tensor.shards[0].element, Element::Other(_));
            let is_list_item = tensor.last_word().parse::<usize>().is_ok() && !tensor.shards[0].element.is_float();
            let runs_over_tokens = tensor.shape().len() > 1 && tensor.shape().last() == self.counts.first();
            if is_unreadable || is_list_item || runs_over_tokens {
                return Err(Fault::UnusableMask(tensor.to_string()));
            }
        }
        if tensor.is_named_like_lengths() {
            return self.judge_lengths(tensor);
        }
        let has_token_ids = ["ids", "tokens"].contains(&&*tensor.last_word()) && !name.contains("type");
        let is_padded = has_token_ids && tensor.integers().is_some_and(|ids| self.repeats_at_ends(&ids));
        let sign = format!("many rows of {name:?} begin or end with a repeated token");
        if is_padded { Err(Fault::SeemsPadded(sign)) } else { Ok(()) }
    }

    fn judge_lengths(&self, tensor: &Tensor) -> Result<(), Fault> {
        let Some(lengths) = tensor.numbers().ok().filter(|lengths| lengths.len() == self.counts.len()) else {
            return Ok(());
        };
        let is_padded = lengths.iter().zip(&self.counts).any(|(&length, &count)| length < count as f64);
        if is_padded { Err(Fault::UnusedLengths(tensor.name.clone())) } else { Ok(()) }
    }

    fn repeats_at_ends(&self, mut ids: &[f64]) -> bool {
        if ids.len() != self.counts.iter().sum::<usize>() {
            return false;
        }
        let rows = self.counts.iter().filter_map(|&count| ids.split_off(..count));
        let is_padded = |row: &&[f64]| {
            let [at_start, at_end] =
                [row.first_chunk(), row.last_chunk()].map(|pair| pair.is_some_and(|[a, b]| a == b));
            (at_start && self.pool != Pool::Last) || (at_end && self.pool != Pool::First)
        };
        rows.filter(is_padded).count() as f64 >= PADDED_SHARE * self.counts.len() as f64
    }
}

impl Activations {
    /// Fails if a `layer` whose tokens are read without a mask, or one of the `others`, tells of padding.
    pub(super) fn check_unpadded(
        &self,
        layer: &LayerEntry,
        others: &[&Tensor],
        row_axes: usize,
    ) -> Result<(), InputError> {
        let unmasked = Unmasked { pool: layer.tokens.pool, row_axes, counts: layer.token_counts() };
        others.iter().try_for_each(|tensor| unmasked.judge(tensor)).map_err(|fault| fault.at(&self.path))?;
        let Some(row) = row_with_zero_token(layer, unmasked.counts.len())? else { return Ok(()) };
        let sign =
            format!("row {row} (counting from 0) of layer {:?} begins or ends with a token of zeros", layer.name);
        Err(Fault::SeemsPadded(sign).at(&self.path))
    }
}

/// The first of the stored `rows` that begins or ends with zeros where it is read, as `pad_sequence` leaves them.
fn row_with_zero_token(layer: &LayerEntry, rows: usize) -> Result<Option<usize>, InputError> {
    for (end, unread_by) in [(Pool::Last, Pool::First), (Pool::First, Pool::Last)] {
        if layer.tokens.pool == unread_by {
            continue;
        }
        let at_end = LayerEntry { tokens: Tokens::unmasked(end).into(), ..layer.clone() };
        let tokens = at_end.open_whole()?;
        if let Some(row) = (0..rows).into_par_iter().find_first(|&row| tokens.entries(row).is_empty()) {
            return layer.check_unchanged().map(|()| Some(row));
        }
    }
    Ok(None)
}
