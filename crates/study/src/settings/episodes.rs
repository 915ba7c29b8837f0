//! The keys of `[episodes]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::List;
use super::ranges::{self, within};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Episodes {
    /// The training rows of each class that an episode draws.
    #[schemars(transform = within(&ranges::SUBSET_ROWS))]
    pub shots: List<usize>,
    /// The episodes for each number of shots.
    #[schemars(transform = within(&ranges::REPEATS))]
    pub repeats: u64,
}

/// These are MTEB's.
impl Default for Episodes {
    fn default() -> Self {
        Self { shots: List::One(8), repeats: 10 }
    }
}
