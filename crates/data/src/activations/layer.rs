//! The rows of one layer, in whichever type and layout they are stored.

use std::collections::HashMap;
use std::path::Path;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use memmap2::Mmap;
use rayon::prelude::*;

use super::array::offset;
use super::sparse_rows::{Entry, SparseRows, pool_entries};
use super::spool::spooled;
use super::view::Shard;
use super::{Bytes, Element, LayerEntry, Pairs, Pool};
use crate::{Fault, InputError};

/// Rows that a thread checks at a time, and that are pooled between writes.
const BLOCK_ROWS: usize = 256;
const SAMPLED_ROWS: usize = 32;

/// A `[rows, width]` layer.
pub struct Layer<'a> {
    path: &'a Path,
    name: &'a str,
    shape: [usize; 2],
    /// The stored row that each row stands for, unless they are the same.
    rows: Option<&'a [usize]>,
    values: Values<'a>,
    /// The relative rounding of the arithmetic that made the values. Half-precision outputs come from `f32` sums.
    pub epsilon: f64,
}

/// A type of stored values that a GPU takes as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum StoredType {
    F16,
    BF16,
    F32,
}

enum Values<'a> {
    /// With each shard's bytes.
    Stored(&'a LayerEntry, Vec<Bytes>),
    /// Row after row of `f64`, in a temporary file, so that the tokens are read once.
    Pooled(Mmap),
    Given(&'a [f64]),
    /// With each shard's entries.
    Sparse(&'a LayerEntry, Vec<SparseRows>),
    Joined(Vec<Layer<'a>>),
    /// With the whole layer whose rows the pairs name.
    Paired(&'a Pairs, Box<Layer<'a>>),
}

impl LayerEntry {
    /// Maps it, to be read at `rows`. Its pages leave the process when the result is dropped.
    pub fn open<'a>(&'a self, rows: &'a [usize]) -> Result<Layer<'a>, InputError> {
        let entries =
            |shard: &Shard| Some(SparseRows::read(shard.array.sparse.as_ref()?, &shard.array.shape, &self.name));
        let values = if let Some(pairs) = &self.pairs {
            Values::Paired(pairs, self.unpaired().open_whole()?.into())
        } else if self.is_joined() {
            Values::Joined(self.parts.iter().map(|part| part.open(rows)).collect::<Result<_, _>>()?)
        } else if self.is_sparse() {
            Values::Sparse(self, self.shards.iter().filter_map(entries).collect::<Result<_, _>>()?)
        } else {
            Values::Stored(self, self.shards.iter().map(|shard| shard.array.map()).collect::<Result<_, _>>()?)
        };
        let is_double = |entry: &Self| entry.shards[0].array.element == Element::F64;
        let epsilon = if is_double(self) && self.unpaired().parts.iter().all(is_double) {
            f64::EPSILON
        } else {
            f32::EPSILON.into()
        };
        let (path, name) = (&*self.path, &*self.name);
        Ok(Layer { path, name, shape: self.shape, rows: Some(rows), values, epsilon })
    }

    /// Maps it, to be read at any row.
    pub fn open_whole(&self) -> Result<Layer<'_>, InputError> {
        Ok(Layer { rows: None, ..self.open(&[])? })
    }

    /// Fails if one of its files has changed since it was listed. Whatever was made from its values counts only after this.
    pub fn check_unchanged(&self) -> Result<(), InputError> {
        self.parts.iter().try_for_each(Self::check_unchanged)?;
        self.shards.iter().try_for_each(|shard| shard.array.check_unchanged())
    }

    /// A digest of a few evenly spaced rows. It shows a change that leaves no trace in a file system, as in an array.
    pub fn sample_digest(&self) -> Result<[u8; 32], InputError> {
        let rows = Vec::from_iter((0..self.shape[0]).step_by(self.shape[0].div_ceil(SAMPLED_ROWS)));
        let (layer, mut values, mut digest) = (self.open(&rows)?, vec![0.0; self.shape[1]], blake3::Hasher::new());
        for row in 0..rows.len() {
            if layer.is_sparse() {
                values = layer.entries(row).into_iter().flat_map(|(feature, value)| [feature.into(), value]).collect();
            } else {
                layer.read_row(row, &mut values);
            }
            digest.update(bytemuck::cast_slice(&values));
        }
        Ok(digest.finalize().into())
    }

    /// What its activations were opened by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `fault`, as found in its activations.
    pub fn error(&self, fault: Fault) -> InputError {
        fault.at(&self.path)
    }
}

impl<'a> Layer<'a> {
    /// A layer of row-major `values` that came from the file at `path`.
    pub fn of_values(path: &'a Path, name: &'a str, values: &'a [f64], width: usize) -> Self {
        Self {
            path,
            name,
            shape: [values.len() / width, width],
            rows: None,
            values: Values::Given(values),
            epsilon: f64::EPSILON,
        }
    }

    /// The same layer, made cheap to read many times if its rows are each pooled from many tokens.
    pub fn settled(self) -> Result<Self, InputError> {
        if let Values::Paired(pairs, layer) = self.values {
            return Ok(Self { values: Values::Paired(pairs, layer.settled()?.into()), ..self });
        }
        if let Values::Joined(parts) = self.values {
            return Ok(Self {
                values: Values::Joined(parts.into_iter().map(Self::settled).collect::<Result<_, _>>()?),
                ..self
            });
        }
        let is_costly =
            matches!(self.values, Values::Stored(entry, _) if matches!(entry.tokens.pool, Pool::Mean | Pool::Max));
        if !is_costly {
            return Ok(self);
        }
        let [rows, width] = self.shape;
        let pooled = spooled(|out| {
            (0..rows).step_by(BLOCK_ROWS).try_for_each(|first| {
                let mut block = vec![0.0; BLOCK_ROWS.min(rows - first) * width];
                block.par_chunks_mut(width).enumerate().for_each(|(row, out)| self.read_stored(first + row, out));
                out.write_all(bytemuck::cast_slice(&block)).map_err(Fault::NoScratch)
            })
        });
        Ok(Self { values: Values::Pooled(pooled.map_err(|fault| fault.at(self.path))?), ..self })
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.shape[1]
    }

    /// Checks that every value of its rows is finite, and digests the width and all values.
    ///
    /// Pairs are checked and digested by the rows that they are made of, so each of those is read once.
    pub fn verify(&self) -> Result<Verified, InputError> {
        let count = self.rows.map_or(self.shape[0], <[usize]>::len);
        let rows = (0..count).map(|row| self.stored_row(row));
        match &self.values {
            Values::Paired(pairs, layer) => layer.verify_stored(pairs.members(rows).into_iter()),
            _ => self.verify_stored(rows),
        }
    }

    fn verify_stored(&self, rows: impl Iterator<Item = usize>) -> Result<Verified, InputError> {
        if self.is_sparse() {
            return self.verify_entries(rows);
        }
        let check = |first: usize| {
            let (mut values, mut digest) = (vec![0.0; self.width()], blake3::Hasher::new());
            let mut largest = 0;
            // Long inputs are hashed with wider vectors.
            let mut pending: Vec<f64> = Vec::new();
            for row in first..self.shape[0].min(first + BLOCK_ROWS) {
                self.read_stored(row, &mut values);
                // No early exit, so that the loop vectorises.
                largest = values.iter().map(|&value| exponent(value)).fold(largest, i16::max);
                pending.extend(&values);
                let whole = pending.len() - pending.len() % 4096;
                digest.update(bytemuck::cast_slice(&pending[..whole]));
                pending.drain(..whole);
            }
            (largest, digest.update(bytemuck::cast_slice(&pending)).finalize())
        };
        let checked: Vec<_> = (0..self.shape[0]).into_par_iter().step_by(BLOCK_ROWS).map(check).collect();
        if let Values::Stored(entry, _) = &self.values {
            entry.check_unchanged()?;
        }
        let mut values = vec![0.0; self.width()];
        for row in rows.filter(|row| checked[row / BLOCK_ROWS].0 == exponent(f64::INFINITY)) {
            self.read_stored(row, &mut values);
            if let Some(feature) = values.iter().position(|value| !value.is_finite()) {
                return Err(
                    Fault::NotFinite { layer: self.name.into(), row, feature, value: values[feature] }.at(self.path)
                );
            }
        }
        let mut digest = blake3::Hasher::new();
        digest.update(format!("{:e} {}", self.epsilon, self.width()).as_bytes());
        checked.iter().for_each(|(_, hash)| _ = digest.update(hash.as_bytes()));
        Ok(Verified::new(&digest, checked.iter().map(|&(largest, _)| largest).fold(0, i16::max)))
    }

    fn verify_entries(&self, mut rows: impl Iterator<Item = usize>) -> Result<Verified, InputError> {
        let (mut digest, mut entries) = (blake3::Hasher::new(), Vec::new());
        digest.update(format!("sparse {}", self.width()).as_bytes());
        let mut faults = HashMap::new();
        let mut largest = 0;
        for row in 0..self.shape[0] {
            entries.clear();
            self.add_entries(row, &mut entries);
            faults.extend(entries.iter().find(|(_, value)| !value.is_finite()).map(|&entry| (row, entry)));
            largest = entries.iter().map(|&(_, value)| exponent(value)).fold(largest, i16::max);
            let words = entries.iter().flat_map(|&(feature, value)| [feature.into(), value.to_bits()]);
            digest.update(bytemuck::cast_slice(&words.chain([u64::MAX]).collect::<Vec<u64>>()));
        }
        match rows.find_map(|row| Some((row, *faults.get(&row)?))) {
            Some((row, (feature, value))) => {
                Err(Fault::NotFinite { layer: self.name.into(), row, feature: feature as usize, value }.at(self.path))
            }
            None => Ok(Verified::new(&digest, largest)),
        }
    }

    fn stored_row(&self, row: usize) -> usize {
        self.rows.map_or(row, |rows| rows[row])
    }

    /// Whether it, or a part of it, is stored as entries.
    pub fn is_sparse(&self) -> bool {
        match &self.values {
            Values::Joined(parts) => parts.iter().any(Self::is_sparse),
            Values::Paired(_, layer) => layer.is_sparse(),
            other => matches!(other, Values::Sparse(..)),
        }
    }

    /// The values of one row that are not 0, by feature.
    pub fn entries(&self, row: usize) -> Vec<Entry> {
        let mut entries = Vec::new();
        self.add_entries(self.stored_row(row), &mut entries);
        entries
    }

    fn add_entries(&self, row: usize, out: &mut Vec<Entry>) {
        match &self.values {
            Values::Sparse(entry, shards) => {
                let start = out.len();
                pool_entries(entry.locate(row).map(|(shard, place)| shards[shard].row(place)), entry.tokens.pool, out);
                out.truncate(start + out[start..].partition_point(|&(feature, _)| (feature as usize) < self.width()));
            }
            Values::Paired(pairs, layer) if layer.is_sparse() => {
                pairs.add_entries(row, layer.width(), |row| layer.entries(row), out)
            }
            Values::Joined(parts) => {
                let mut before = 0;
                for part in parts {
                    let start = out.len();
                    part.add_entries(row, out);
                    out[start..].iter_mut().for_each(|(feature, _)| *feature += before);
                    before += part.width() as u32;
                }
            }
            _ => {
                let mut values = vec![0.0; self.width()];
                self.read_stored(row, &mut values);
                out.extend((0..).zip(values).filter(|&(_, value)| value != 0.0));
            }
        }
    }

    /// Fills `out` with one row. Of a layer that is neither sparse nor joined, it may take only the first features.
    pub fn read_row(&self, row: usize, out: &mut [f64]) {
        self.read_stored(self.rows.map_or(row, |rows| rows[row]), out);
    }

    /// The type of the bytes that [`Self::copy_row`] gives, if each row lies in its file as one little-endian vector.
    pub fn stored_type(&self) -> Option<StoredType> {
        let Values::Stored(entry, _) = &self.values else { return None };
        if matches!(entry.tokens.pool, Pool::Mean | Pool::Max) || !entry.shards.iter().all(Shard::is_plain) {
            return None;
        }
        match entry.shards[0].array.element {
            Element::F16 => Some(StoredType::F16),
            Element::BF16 => Some(StoredType::BF16),
            Element::F32 => Some(StoredType::F32),
            _ => None,
        }
    }

    /// Fills `out` with the bytes of one row of a layer that has a [`Self::stored_type`].
    pub fn copy_row(&self, row: usize, out: &mut [u8]) {
        let Values::Stored(entry, maps) = &self.values else { return };
        let mut starts = entry.locate(self.rows.map_or(row, |rows| rows[row]));
        if let Some((index, start)) = if entry.tokens.pool == Pool::Last { starts.next_back() } else { starts.next() } {
            out.copy_from_slice(&maps[index][start..][..out.len()]);
        }
    }

    fn read_stored(&self, row: usize, mut out: &mut [f64]) {
        let (entry, maps) = match &self.values {
            Values::Stored(entry, maps) => (entry, maps),
            Values::Pooled(map) => {
                return out.copy_from_slice(&bytemuck::cast_slice(map)[row * self.width()..][..out.len()]);
            }
            Values::Paired(pairs, layer) => {
                return pairs.read_row(row, layer.width(), |row, out| layer.read_row(row, out), out);
            }
            Values::Given(values) => return out.copy_from_slice(&values[row * self.width()..][..out.len()]),
            Values::Sparse(..) => {
                let mut entries = Vec::new();
                self.add_entries(row, &mut entries);
                out.fill(0.0);
                return entries.into_iter().for_each(|(feature, value)| out[feature as usize] = value);
            }
            Values::Joined(parts) => {
                return parts
                    .iter()
                    .for_each(|part| part.read_stored(row, out.split_off_mut(..part.width()).unwrap_or_default()));
            }
        };
        let (mut starts, pool) = (entry.locate(row), entry.tokens.pool);
        let read = |(index, start): (usize, usize), out: &mut [f64]| entry.shards[index].read(&maps[index], start, out);
        if pool == Pool::Last { starts.next_back() } else { starts.next() }
            .into_iter()
            .for_each(|start| read(start, out));
        if matches!(pool, Pool::Mean | Pool::Max) {
            let (mut next, mut count) = (vec![0.0; out.len()], 1.0);
            for start in starts {
                read(start, &mut next);
                count += 1.0;
                for (total, &value) in out.iter_mut().zip(&next) {
                    // A sum keeps NaN and infinity, which a maximum would hide from the check.
                    let sum = *total + value;
                    *total = if pool == Pool::Max && sum.is_finite() { total.max(value) } else { sum };
                }
            }
            out.iter_mut().filter(|_| pool == Pool::Mean).for_each(|total| *total /= count);
        }
    }

    /// The refusal of a feature that `f32` cannot hold once it is scaled.
    pub fn too_extreme(&self, feature: usize) -> InputError {
        Fault::Extreme { layer: self.name.into(), feature }.at(self.path)
    }

    /// The refusal of a row of zeros where rows are to have length 1.
    pub fn without_length(&self, row: usize) -> InputError {
        Fault::NoLength { layer: self.name.into(), row: self.stored_row(row) }.at(self.path)
    }
}

/// What checking all of a layer's values has shown.
#[derive(Debug)]
pub struct Verified {
    /// It follows from the width and all values.
    pub digest: String,
    /// Whether the largest value is of a size that activations usually have.
    pub is_moderate: bool,
}

impl Verified {
    fn new(digest: &blake3::Hasher, largest_exponent: i16) -> Self {
        let is_moderate = (exponent(1e-9)..exponent(1e9)).contains(&largest_exponent);
        Self { digest: digest.finalize().to_string(), is_moderate }
    }
}

/// The bits of a value's exponent. They rise with its size, and NaN has those of infinity.
fn exponent(value: f64) -> i16 {
    (value.abs().to_bits() >> 52) as i16
}

impl Shard {
    /// Whether a token's features follow one another, little-endian.
    fn is_plain(&self) -> bool {
        let next_stride = |step, &(len, stride): &(usize, usize)| (stride == step).then_some(step * len);
        self.features.iter().rev().try_fold(self.array.element.size(), next_stride).is_some()
            && !self.array.is_big_endian
    }

    /// The features of the token that begins at `start`.
    fn read(&self, bytes: &[u8], start: usize, out: &mut [f64]) {
        let size = self.array.element.size();
        if !self.is_plain() {
            let place = |feature| {
                if let [(_, stride)] = self.features[..] { feature * stride } else { offset(&self.features, feature) }
            };
            return out
                .iter_mut()
                .enumerate()
                .for_each(|(feature, out)| *out = self.array.number(bytes, start + place(feature)));
        }
        let bytes = &bytes[start..][..out.len() * size];
        match self.array.element {
            Element::F16 => {
                // Slices convert with vector instructions, but they must be aligned and the file need not be.
                let mut aligned = [f16::ZERO; 256];
                for (bytes, out) in bytes.chunks(size_of_val(&aligned)).zip(out.chunks_mut(aligned.len())) {
                    decode(bytes, &mut aligned, f16::from_le_bytes);
                    aligned[..out.len()].convert_to_f64_slice(out);
                }
            }
            Element::BF16 => decode(bytes, out, |value| bf16::from_le_bytes(value).to_f32().into()),
            Element::F32 => decode(bytes, out, |value| f32::from_le_bytes(value).into()),
            _ => decode(bytes, out, f64::from_le_bytes),
        }
    }
}

fn decode<const N: usize, T>(bytes: &[u8], out: &mut [T], convert: impl Fn([u8; N]) -> T) {
    out.iter_mut().zip(bytes.as_chunks().0).for_each(|(out, &value)| *out = convert(value));
}
