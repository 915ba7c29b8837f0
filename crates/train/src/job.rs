//! The layers and rows that a set of fits shares.

use rand_chacha::ChaCha8Rng;

use crate::{Source, Workspace};

/// Gives the random stream for a purpose and an index.
pub(crate) type Streams<'a> = &'a (dyn Fn(&str, u64) -> ChaCha8Rng + Sync);

/// What all the fits share.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    /// The job computes on this device, within these limits.
    pub workspace: Workspace<'a>,
    /// There is at least one layer, and all have one width.
    pub sources: &'a [&'a dyn Source],
    /// The rows to fit: at least one.
    pub train: &'a [usize],
    /// The rows that stop a network's training.
    pub val: &'a [usize],
    /// All of the job's randomness comes from these streams.
    pub streams: Streams<'a>,
}
