//! The range of each number in a study that is no key of a probe, for both the check and the schema.
//!
//! The upper bounds are well above real use, so that a slip of the keyboard is refused before it fills the memory.

use std::ops::RangeInclusive;

pub(super) use probe_core::spec::rules::{RESAMPLES, UNITS, within};

pub(super) const FOLDS: RangeInclusive<usize> = 2..=1000;
/// This bounds the repeats of a split, and those times its folds.
pub(super) const SPLITS: RangeInclusive<usize> = 1..=1000;
pub(super) const CONTROLS: RangeInclusive<u64> = 0..=100_000;
/// A study may also have 0, for no intervals.
pub(super) const REPLICATES: RangeInclusive<u64> = 100..=100_000;
pub(super) const SUBSET_ROWS: RangeInclusive<usize> = 1..=u32::MAX as usize;
pub(super) const FRACTION: RangeInclusive<f64> = 1e-9..=1.0;
pub(super) const REPEATS: RangeInclusive<u64> = 1..=1000;
