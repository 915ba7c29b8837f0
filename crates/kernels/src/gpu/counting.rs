//! Lets a test count the workgroups of a stack that is far too large to run.

use std::cell::RefCell;

thread_local! {
    /// While this is set, products and passes are noted here and not run, and buffers take no memory.
    static LAUNCHES: RefCell<Option<Vec<usize>>> = const { RefCell::new(None) };
}

/// Runs `work` without launching anything, and gives the workgroups of each of its products and passes too.
pub(super) fn counted_launches<T>(work: impl FnOnce() -> T) -> (T, Vec<usize>) {
    LAUNCHES.set(Some(Vec::new()));
    (work(), LAUNCHES.take().unwrap_or_default())
}

pub(super) fn is_on() -> bool {
    LAUNCHES.with_borrow(Option::is_some)
}

pub(super) fn note_launch(workgroups: usize) {
    LAUNCHES.with_borrow_mut(|launches| {
        if let Some(launches) = launches {
            launches.push(workgroups);
        }
    });
}
