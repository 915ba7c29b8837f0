//! The range of each number in a study, for both the check and the schema.
//!
//! The upper bounds are well above real use, so that a slip of the keyboard is refused before it fills the memory.

use std::ops::RangeInclusive;

use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::Value;

pub(super) const FOLDS: RangeInclusive<usize> = 2..=1000;
pub(super) const CONTROLS: RangeInclusive<u64> = 0..=100_000;
/// A study may also have 0, for no intervals.
pub(super) const REPLICATES: RangeInclusive<u64> = 100..=100_000;
pub(super) const SUBSET_ROWS: RangeInclusive<usize> = 1..=u32::MAX as usize;
pub(super) const FRACTION: RangeInclusive<f64> = 1e-9..=1.0;
pub(super) const REPEATS: RangeInclusive<u64> = 1..=1000;
pub(super) const RESAMPLES: RangeInclusive<u64> = 0..=1000;
/// This bounds a rank, a hidden layer, random features and a random subspace.
pub(super) const UNITS: RangeInclusive<usize> = 1..=16_384;
pub(super) const HEADS: RangeInclusive<usize> = 1..=1024;
pub(super) const WINDOW: RangeInclusive<usize> = 1..=4096;
pub(super) const PENALTY: RangeInclusive<f64> = 0.0..=1e12;
pub(super) const L1_PENALTY: RangeInclusive<f64> = 1e-12..=1e12;
pub(super) const DROPOUT: RangeInclusive<f64> = 0.0..=0.99;
pub(super) const LEARNING_RATE: RangeInclusive<f64> = 1e-12..=1e38;
/// This bounds a probe's seeds, and its settings times its seeds.
pub(super) const FITS: RangeInclusive<usize> = 1..=10_000;
pub(super) const ITERATIONS: RangeInclusive<u32> = 1..=1_000_000;

/// Bounds every number in a key's schema, in lists too.
pub(super) fn within<T: Copy + Into<Value>>(range: &RangeInclusive<T>) -> impl Transform + use<T> {
    let (least, most) = (*range.start(), *range.end());
    RecursiveTransform(move |schema: &mut Schema| {
        let is_number = |name: &Value| name == "integer" || name == "number";
        let types = schema.get("type").map(|types| types.as_array().map_or(std::slice::from_ref(types), Vec::as_slice));
        if types.is_some_and(|types| types.iter().any(is_number)) {
            schema.insert("minimum".into(), least.into());
            schema.insert("maximum".into(), most.into());
        }
    })
}
