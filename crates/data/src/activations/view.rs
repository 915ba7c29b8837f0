//! Where each row of a layer lies in its tensor's shards.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::array::offset;
use super::companions::Mask;
use super::{Array, Axis, Bits, Element, Pairs, Pool, Reading, Tensor};
use crate::{Fault, InputError, limits};

/// `(length, stride)` of the axes that have one name.
pub(super) type Dimensions = Vec<(usize, usize)>;

pub(super) fn len(dimensions: &Dimensions) -> usize {
    dimensions.iter().map(|(len, _)| len).product()
}

/// Which tokens make each row.
#[derive(Debug)]
pub(super) struct Tokens {
    pub pool: Pool,
    mask: Option<Mask>,
    /// The stored row and token of each unmasked token, if each is a row.
    unpooled: Option<Vec<(u32, u32)>>,
    each_a_row: OnceLock<Arc<Self>>,
}

impl Tokens {
    pub fn unmasked(pool: Pool) -> Self {
        Self { pool, mask: None, unpooled: None, each_a_row: OnceLock::new() }
    }

    /// Fails with what is wrong with the mask.
    pub fn new(pool: Pool, mask: Option<Mask>) -> Result<Self, String> {
        let rows = || mask.iter().flat_map(Mask::all_rows);
        if pool != Pool::None
            && let Some(row) = rows().position(|flags| !flags.contains(&true))
        {
            return Err(format!("keeps no token of row {row} (counting from 0), so there is nothing to pool"));
        }
        let tokens = Self::masked(pool, mask);
        if tokens.unpooled.as_ref().is_some_and(Vec::is_empty) { Err("keeps no token".into()) } else { Ok(tokens) }
    }

    fn masked(pool: Pool, mask: Option<Mask>) -> Self {
        let kept = (0..).zip(mask.iter().flat_map(Mask::all_rows)).flat_map(|(row, flags)| {
            (0..).zip(flags).filter_map(move |(token, &is_kept)| is_kept.then_some((row, token)))
        });
        let unpooled = (pool == Pool::None && mask.is_some()).then(|| kept.collect());
        Self { pool, mask, unpooled, each_a_row: OnceLock::new() }
    }

    /// The same tokens without pooling. All layers share them.
    pub fn each_a_row(&self) -> Arc<Self> {
        self.each_a_row.get_or_init(|| Self::masked(Pool::None, self.mask.clone()).into()).clone()
    }
}

#[derive(Debug)]
pub(super) struct Shard {
    pub array: Array,
    /// Its place among its tensor's shards, which include those without rows.
    pub place: usize,
    /// How many stored rows, and how many of their tokens, earlier shards have.
    before: [usize; 2],
    rows: Dimensions,
    tokens: Dimensions,
    pub features: Dimensions,
}

/// A layer, of which no value has been read yet.
#[derive(Clone, Debug)]
pub struct LayerEntry {
    /// Its name.
    pub name: String,
    /// `[rows, width]`, after pooling.
    pub shape: [usize; 2],
    pub(super) path: Arc<Path>,
    /// At least one, and none without rows.
    pub(super) shards: Arc<[Shard]>,
    /// Its place on the layer axis, and that axis's stride in each shard.
    pub(super) depth: (usize, Arc<[usize]>),
    pub(super) tokens: Arc<Tokens>,
    /// If each row is pooled from a run of stored rows: where each run begins, and then where the last ends.
    pub(super) runs: Option<Arc<[usize]>>,
    /// A joined layer has several parts, and a layer of pairs has one. Its other fields are the first part's.
    pub(super) parts: Vec<Self>,
    pub(super) pairs: Option<Arc<Pairs>>,
}

impl LayerEntry {
    /// The layers of `tensor`. Those of a stack are named after it, unless it `is_alone`.
    pub(super) fn all(
        path: &Path,
        tensor: &Tensor,
        reading: &Reading,
        tokens: &Arc<Tokens>,
        is_alone: bool,
    ) -> Result<Vec<Self>, InputError> {
        let named = |array: &Array, axis| -> Dimensions {
            let all = array.shape.iter().copied().zip(array.strides.iter().copied()).zip(reading.axes());
            all.filter(|&(_, &found_axis)| found_axis == axis).map(|(dimension, _)| dimension).collect()
        };
        let kind = |array: &Array| {
            (
                array.shape.len(),
                array.element.clone(),
                [Axis::Feature, Axis::Layer].map(|axis| len(&named(array, axis))),
            )
        };
        let (mut shards, mut before, mut strides) = (Vec::new(), [0, 0], Vec::new());
        for (place, array) in tensor.shards.iter().enumerate() {
            let [rows, shard_tokens, features] = [Axis::Row, Axis::Token, Axis::Feature].map(|axis| named(array, axis));
            if kind(array) != kind(&tensor.shards[0]) || len(&shard_tokens) == 0 {
                let found = format!("{} {:?}", array.element, array.shape);
                return Err(Fault::UnevenShards { first: tensor.to_string(), found }.at(&array.region.file));
            }
            if array.sparse.is_some() && (features.len() > 1 || reading.axes().last() != Some(&Axis::Feature)) {
                let cause = format!("{tensor} has its features on the last axis alone, and `axes` says otherwise");
                return Err(Fault::BadSparse(cause).at(path));
            }
            let element = match (&array.element, reading.bits) {
                (Element::Integer { .. }, Some(Bits::F16)) => Element::F16,
                (Element::Integer { .. }, _) => Element::BF16,
                (float, _) => float.clone(),
            };
            let after = [before[0] + len(&rows), before[1] + len(&rows) * len(&shard_tokens)];
            if len(&rows) > 0 {
                strides.push(named(array, Axis::Layer).first().map_or(0, |&(_, stride)| stride));
                shards.push(Shard {
                    array: Array { element, ..array.clone() },
                    place,
                    before,
                    rows,
                    tokens: shard_tokens,
                    features,
                });
            }
            before = after;
        }
        if let Some(mask) = &tokens.mask {
            let has_own_length = |shard: &Shard| {
                (0..len(&shard.rows)).all(|row| mask.of_row(shard.before[0] + row).len() == len(&shard.tokens))
            };
            if mask.rows() != before[0] || !shards.iter().all(has_own_length) {
                let cause = format!(
                    "has {} rows, the first of {} tokens, which does not fit {tensor}",
                    mask.rows(),
                    mask.of_row(0).len()
                );
                return Err(Fault::BadMask {
                    mask: format!("{:?}", reading.mask.as_deref().unwrap_or_default()),
                    cause,
                }
                .at(path));
            }
        }

        let rows = tokens.unpooled.as_ref().map_or(before[usize::from(tokens.pool == Pool::None)], Vec::len);
        let (_, _, [width, depths]) = kind(&tensor.shards[0]);
        [(limits::ROWS, rows), (limits::WIDTH, width), (limits::LAYERS, depths)]
            .iter()
            .try_for_each(|(limit, found)| limit.check(*found))
            .map_err(|fault| fault.at(path))?;
        let (path, shards, strides): (Arc<Path>, Arc<[Shard]>, Arc<[usize]>) =
            (path.into(), shards.into(), strides.into());
        let layer = |depth| Self {
            name: match reading.axes().contains(&Axis::Layer) {
                false => tensor.name.clone(),
                true if is_alone => format!("layer_{depth}"),
                true => format!("{}/layer_{depth}", tensor.name),
            },
            shape: [rows, width],
            path: path.clone(),
            shards: shards.clone(),
            depth: (depth, strides.clone()),
            tokens: tokens.clone(),
            runs: None,
            parts: Vec::new(),
            pairs: None,
        };
        Ok((0..depths).map(layer).collect())
    }

    /// The type of its values, such as `bf16`.
    pub fn type_name(&self) -> String {
        self.shards[0].array.element.to_string()
    }

    /// Whether it is made of other layers.
    pub fn is_joined(&self) -> bool {
        !self.parts.is_empty()
    }

    /// Whether it, or a part of it, is stored as entries.
    pub fn is_sparse(&self) -> bool {
        self.shards[0].array.sparse.is_some() || self.parts.iter().any(Self::is_sparse)
    }

    /// How many values are stored for it, at most.
    pub fn entry_count(&self) -> usize {
        if let Some(pairs) = &self.pairs {
            return pairs.entry_count(self.unpaired().entry_count(), self.unpaired().shape[0]);
        }
        let stored =
            |shard: &Shard| shard.array.sparse.as_ref().map(|parts| parts.values.shape.iter().product::<usize>());
        match self.is_joined() {
            true => self.parts.iter().map(Self::entry_count).sum(),
            false => self.shards.iter().map(stored).sum::<Option<usize>>().unwrap_or(self.shape[0] * self.shape[1]),
        }
    }

    /// Gives it `width`, if its indices came without a shape. Any feature beyond that is left out.
    pub fn assume_width(&mut self, width: usize) {
        if !self.is_joined() && self.shards[0].array.sparse.as_ref().is_some_and(|parts| !parts.is_width_stated) {
            self.shape[1] = width;
        }
    }

    pub(super) fn has_token_axis(&self) -> bool {
        !self.shards[0].tokens.is_empty()
    }

    /// How many tokens each stored row has, padding included.
    pub(super) fn token_counts(&self) -> Vec<usize> {
        self.shards.iter().flat_map(|shard| std::iter::repeat_n(len(&shard.tokens), len(&shard.rows))).collect()
    }

    /// The stored row that `row` comes from, and its token if each is a row.
    fn origin(&self, row: usize) -> (usize, Option<usize>) {
        match (&self.tokens.unpooled, self.tokens.pool) {
            (Some(places), _) => (places[row].0 as usize, Some(places[row].1 as usize)),
            (None, Pool::None) => {
                let shard = &self.shards[self.shards.partition_point(|shard| shard.before[1] <= row) - 1];
                let (within, tokens) = (row - shard.before[1], len(&shard.tokens));
                (shard.before[0] + within / tokens, Some(within % tokens))
            }
            (None, _) => (row, None),
        }
    }

    /// The shard of each of a row's unmasked tokens, and where in it the token begins. There is at least one.
    pub(super) fn locate(&self, row: usize) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let run = self.runs.as_ref().map_or(row..row + 1, |offsets| offsets[row]..offsets[row + 1]);
        run.flat_map(|row| self.locate_stored(row))
    }

    fn locate_stored(&self, row: usize) -> impl DoubleEndedIterator<Item = (usize, usize)> {
        let (stored, token) = self.origin(row);
        let index = self.shards.partition_point(|shard| shard.before[0] <= stored) - 1;
        let (shard, flags) = (&self.shards[index], self.tokens.mask.as_ref().map(|mask| mask.of_row(stored)));
        let start =
            shard.array.start + self.depth.0 * self.depth.1[index] + offset(&shard.rows, stored - shard.before[0]);
        let tokens = token.map_or(0..len(&shard.tokens), |token| token..token + 1);
        tokens
            .filter(move |&token| flags.is_none_or(|flags| flags[token]))
            .map(move |token| (index, start + offset(&shard.tokens, token)))
    }

    /// An id for each row, from one for each row, each stored row, or each stored token.
    pub(super) fn spread(&self, name: &str, ids: Vec<String>) -> Result<Vec<String>, InputError> {
        let last = &self.shards[self.shards.len() - 1];
        let [stored_rows, stored_tokens] =
            [last.before[0] + len(&last.rows), last.before[1] + len(&last.rows) * len(&last.tokens)];
        let of_token = |(stored, token): (usize, Option<usize>)| {
            let shard = &self.shards[self.shards.partition_point(|shard| shard.before[0] <= stored) - 1];
            shard.before[1] + (stored - shard.before[0]) * len(&shard.tokens) + token.unwrap_or(0)
        };
        let origins = (0..self.shape[0]).map(|row| self.origin(row));
        match ids.len() {
            count if count == stored_rows && self.runs.is_none() => {
                Ok(origins.map(|(stored, _)| ids[stored].clone()).collect())
            }
            count if count == self.shape[0] => Ok(ids),
            count if count == stored_tokens && self.tokens.pool == Pool::None => {
                Ok(origins.map(|origin| ids[of_token(origin)].clone()).collect())
            }
            count => Err(Fault::IdCount { tensor: name.into(), count, rows: self.shape[0] }.at(&self.path)),
        }
    }
}
