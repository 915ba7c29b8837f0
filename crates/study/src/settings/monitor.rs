//! The `[monitor]` section.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Monitor {
    /// The share of benign examples that may be flagged.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    pub false_positive_rate: f64,
    /// The transfer set to take the threshold from, which needs no labels. By default, the validation negatives.
    pub benign: Option<String>,
    /// If rows are single tokens: the column that says which reply each is in. By default, that of `extract`.
    pub reply: Option<String>,
}

impl Default for Monitor {
    fn default() -> Self {
        Self { false_positive_rate: 0.01, benign: None, reply: None }
    }
}
