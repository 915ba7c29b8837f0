//! The rules that many keys share.

use std::collections::HashSet;
use std::hash::Hash;

pub(super) use probe_core::spec::rules::{InvalidKey, each_in, require};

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
