//! The keys of `[directions]` and `[erasure]`.

use geometry::Finder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::List;
use super::ranges::{self, within};

const NO_COLUMNS: List<String> = List::Many(Vec::new());

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Directions {
    /// The methods to use. By default, all but pattern.
    pub methods: List<Finder>,
    /// Columns on each of whose values a probe is fitted, and scored on the others.
    pub by: List<String>,
    /// Columns to regress out for the view's distances.
    pub confounds: List<String>,
    /// Refits on a random half of the training groups.
    #[schemars(transform = within(&ranges::RESAMPLES))]
    pub resamples: u64,
    /// Score each layer's chosen probes on every layer of its width.
    pub across_layers: bool,
}

impl Default for Directions {
    fn default() -> Self {
        let methods = vec![Finder::Probe, Finder::MeanDifference, Finder::Lda, Finder::Pca, Finder::Pls];
        Self {
            methods: List::Many(methods),
            by: NO_COLUMNS,
            confounds: NO_COLUMNS,
            resamples: 10,
            across_layers: false,
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Erasure {
    /// The methods to use. By default, all.
    pub methods: List<geometry::Erasure>,
    /// Columns that should survive.
    pub keep: List<String>,
    /// Columns to erase in the task's place, as a control.
    pub confounds: List<String>,
    /// The number of repeats of each random control.
    #[schemars(transform = within(&ranges::REPEATS))]
    pub repeats: u64,
}

impl Default for Erasure {
    fn default() -> Self {
        use geometry::Erasure::*;
        Self { methods: List::Many(vec![Leace, Inlp, Probe]), keep: NO_COLUMNS, confounds: NO_COLUMNS, repeats: 3 }
    }
}
