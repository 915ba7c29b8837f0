//! The rules that many keys share.

use std::collections::HashSet;
use std::fmt::Debug;
use std::hash::Hash;
use std::ops::RangeInclusive;

/// This is well above real use, so that a slip of the keyboard is refused before it fills the memory.
const MAX_LIST: usize = 1000;

/// A key, and what is wrong with it.
pub(super) type InvalidKey = (String, String);

pub(super) fn require(holds: bool, key: &str, cause: impl Into<String>) -> Result<(), InvalidKey> {
    if holds { Ok(()) } else { Err((key.into(), cause.into())) }
}

/// Requires a list of different numbers within `range`, which NaN is not.
pub(super) fn each_in<T: PartialOrd + Debug>(
    key: &str,
    list: &[T],
    range: RangeInclusive<T>,
) -> Result<(), InvalidKey> {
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

fn repeated<T: Hash + Eq + Copy>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut seen = HashSet::new();
    items.into_iter().find(|&item| !seen.insert(item))
}

pub(super) fn no_repeats(key: &str, names: &[String]) -> Result<(), InvalidKey> {
    repeated(names).map_or(Ok(()), |name| Err((key.into(), format!("lists {name:?} twice"))))
}

pub(super) fn distinct<'a>(section: &str, names: impl IntoIterator<Item = &'a String>) -> Result<(), InvalidKey> {
    repeated(names).map_or(Ok(()), |name| {
        Err((format!("{section}.name"), format!("two are called {name:?}; give each its own `name`")))
    })
}
