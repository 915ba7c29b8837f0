//! The range of each number of a probe, and the rules by which both the check and the schema apply a range.
//!
//! The upper bounds are well above real use, so that a slip of the keyboard is refused before it fills the memory.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::Value;

/// This bounds the refits on random halves of the training groups.
pub const RESAMPLES: RangeInclusive<u64> = 0..=1000;
/// This bounds a rank, a hidden layer, random features and a random subspace.
pub const UNITS: RangeInclusive<usize> = 1..=16_384;
pub(super) const HEADS: RangeInclusive<usize> = 1..=1024;
pub(super) const WINDOW: RangeInclusive<usize> = 1..=4096;
pub(super) const PENALTY: RangeInclusive<f64> = 0.0..=1e12;
pub(super) const INVERSE_PENALTY: RangeInclusive<f64> = 1e-12..=1e12;
pub(super) const L1_PENALTY: RangeInclusive<f64> = 1e-12..=1e12;
pub(super) const TEMPERATURE: RangeInclusive<f64> = 1e-6..=f64::INFINITY;
pub(super) const DROPOUT: RangeInclusive<f64> = 0.0..=0.99;
pub(super) const LEARNING_RATE: RangeInclusive<f64> = 1e-12..=1e38;
/// This bounds a probe's seeds, and its settings times its seeds.
pub(super) const FITS: RangeInclusive<usize> = 1..=10_000;
pub(super) const ITERATIONS: RangeInclusive<u32> = 1..=1_000_000;
/// The most hidden layers of a network.
pub(super) const MAX_DEPTH: usize = 32;
/// The most values of one key.
const MAX_LIST: usize = 1000;

/// Bounds every number in a key's schema, in lists too.
pub fn within<T: Copy + Into<Value>>(range: &RangeInclusive<T>) -> impl Transform + use<T> {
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

/// A key, and what is wrong with it.
pub type InvalidKey = (String, String);

/// Refuses `key` for this `cause`, unless the rule `holds`.
pub fn require(holds: bool, key: &str, cause: impl Into<String>) -> Result<(), InvalidKey> {
    if holds { Ok(()) } else { Err((key.into(), cause.into())) }
}

/// Requires a list of different numbers within `range`, which NaN is not.
pub fn each_in<T: PartialOrd + Debug>(key: &str, list: &[T], range: RangeInclusive<T>) -> Result<(), InvalidKey> {
    let cause = format!("must list from 1 to {MAX_LIST} numbers, but lists {}", list.len());
    require((1..=MAX_LIST).contains(&list.len()), key, cause)?;
    list.iter().enumerate().try_for_each(|(place, value)| {
        require(
            range.contains(value),
            key,
            format!("must be from {:?} to {:?}, but has {value:?}", range.start(), range.end()),
        )?;
        require(!list[..place].contains(value), key, format!("lists {value:?} twice"))
    })
}
