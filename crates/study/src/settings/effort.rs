//! The keys of `[curves]` and `[mdl]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::List;
use super::ranges::{self, within};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Curves {
    /// The numbers of training rows. By default, they follow from how many there are.
    #[schemars(transform = within(&ranges::SUBSET_ROWS))]
    pub sizes: Option<List<usize>>,
    /// The number of random orders of the groups.
    #[schemars(transform = within(&ranges::REPEATS))]
    pub repeats: u64,
}

impl Default for Curves {
    fn default() -> Self {
        Self { sizes: None, repeats: 3 }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Mdl {
    /// Where the code's blocks end.
    #[schemars(transform = within(&ranges::FRACTION))]
    pub fractions: Vec<f64>,
}

impl Default for Mdl {
    fn default() -> Self {
        Self { fractions: vec![0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.0625, 0.125, 0.25, 0.5, 1.0] }
    }
}
