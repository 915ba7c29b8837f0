//! Finding rows that are equal in every layer.
//!
//! A few features of one layer tell most rows apart. Only the rows that still have a twin are read any further.

use rayon::prelude::*;

use super::{Layer, LayerEntry, Sequences};
use crate::InputError;

/// The features that every row is read at.
const LEADING_FEATURES: usize = 16;

/// Some rows of some layers.
pub struct RowSet<'a> {
    /// Sets that are compared have the same layers in the same order.
    pub layers: Vec<&'a LayerEntry>,
    /// The rows of those layers.
    pub rows: &'a [usize],
}

/// How much of a row a pass reads.
#[derive(Clone, Copy)]
enum Extent {
    LeadingFeatures,
    PooledRow,
    EveryToken,
}

/// A row that may yet equal another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// The digest of all that was read of it so far.
    digest: u64,
    /// Its place among the rows of all sets.
    place: usize,
}

/// For each row of the `sets` laid end to end, the place of the first row that equals it, which may be itself.
///
/// If they are compared `by_token`, sequences that only pool to the same row differ.
pub fn first_equal_rows(sets: &[RowSet], by_token: bool) -> Result<Vec<usize>, InputError> {
    let count = sets.iter().map(|set| set.rows.len()).sum();
    // The last layers have seen most of a row's context, so they differ most often.
    let depths = (0..sets[0].layers.len()).rev();
    let is_plain = |entry: &LayerEntry| !entry.is_sparse() && !entry.is_joined();
    let plain_depth = depths.clone().find(|&depth| sets.iter().all(|set| is_plain(set.layers[depth])));
    let whole = if by_token { Extent::EveryToken } else { Extent::PooledRow };
    let first_pass = plain_depth.map(|depth| (depth, Extent::LeadingFeatures));

    let mut candidates: Vec<Candidate> = (0..count).map(|place| Candidate { digest: 0, place }).collect();
    for (depth, extent) in first_pass.into_iter().chain(depths.map(|depth| (depth, whole))) {
        candidates.par_sort_unstable_by_key(|candidate| candidate.place);
        let mut start = 0;
        for set in sets {
            let end = start + set.rows.len();
            let [from, to] = [start, end].map(|bound| candidates.partition_point(|candidate| candidate.place < bound));
            let rows: Vec<usize> = candidates[from..to].iter().map(|found| set.rows[found.place - start]).collect();
            if !rows.is_empty() {
                read_further(&mut candidates[from..to], set.layers[depth], &rows, extent)?;
            }
            start = end;
        }
        candidates.par_sort_unstable();
        candidates = alike(&candidates).filter(|twins| twins.len() > 1).flatten().copied().collect();
    }

    let mut firsts = Vec::from_iter(0..count);
    for twins in alike(&candidates) {
        twins.iter().for_each(|twin| firsts[twin.place] = twins[0].place);
    }
    Ok(firsts)
}

fn alike(sorted: &[Candidate]) -> impl Iterator<Item = &[Candidate]> {
    sorted.chunk_by(|a, b| a.digest == b.digest)
}

/// Adds one layer to the digests of the `candidates`, which lie at `rows` of it.
fn read_further(
    candidates: &mut [Candidate],
    entry: &LayerEntry,
    rows: &[usize],
    extent: Extent,
) -> Result<(), InputError> {
    let sequences = matches!(extent, Extent::EveryToken).then(|| entry.sequences()).flatten();
    let layer = sequences.as_ref().map_or(entry, |sequences| &sequences.tokens).open_whole()?;
    candidates.par_iter_mut().zip(rows).for_each(|(candidate, &row)| {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&candidate.digest.to_le_bytes());
        match (&sequences, extent) {
            (_, Extent::LeadingFeatures) => add_leading_features(&mut hasher, &layer, row),
            (Some(Sequences { offsets, .. }), _) => {
                (offsets[row]..offsets[row + 1]).for_each(|token| add_entries(&mut hasher, &layer, token));
            }
            (None, _) => add_entries(&mut hasher, &layer, row),
        }
        let mut digest = [0; 8];
        hasher.finalize_xof().fill(&mut digest);
        candidate.digest = u64::from_le_bytes(digest);
    });
    entry.check_unchanged()
}

fn add_leading_features(hasher: &mut blake3::Hasher, layer: &Layer, row: usize) {
    let mut values = [0.0; LEADING_FEATURES];
    layer.read_row(row, &mut values[..LEADING_FEATURES.min(layer.width())]);
    hasher.update(bytemuck::cast_slice(&values.map(|value| bits(layer, value))));
}

/// Entries are the same whether a layer is stored dense or sparse.
fn add_entries(hasher: &mut blake3::Hasher, layer: &Layer, row: usize) {
    let words = layer.entries(row).into_iter().flat_map(|(feature, value)| [feature.into(), bits(layer, value)]);
    hasher.update(bytemuck::cast_slice(&words.chain([u64::MAX]).collect::<Vec<u64>>()));
}

/// A mean of tokens is rounded as a copy of it would be, and −0 is 0.
fn bits(layer: &Layer, value: f64) -> u64 {
    let rounded = if layer.epsilon > f64::EPSILON { f64::from(value as f32) } else { value };
    (rounded + 0.0).to_bits()
}
