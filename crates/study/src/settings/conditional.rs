//! The keys of `[conditional]`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Conditional {
    /// The layer or the baseline that every layer is to add to.
    pub given: String,
}
