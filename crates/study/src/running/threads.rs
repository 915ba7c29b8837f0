//! Threads that last as long as one piece of work.

use std::num::NonZeroUsize;

use crate::Error;

/// Does `work` with a pool of its own, by default of a thread for each core.
///
/// Every entry point goes through this. A process that forks keeps Rayon's global pool but none of its threads, so a
/// child that used it would wait for ever.
pub fn with_threads<T: Send>(
    threads: Option<NonZeroUsize>,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error> {
    rayon::ThreadPoolBuilder::new().num_threads(threads.map_or(0, NonZeroUsize::get)).build()?.install(work)
}
