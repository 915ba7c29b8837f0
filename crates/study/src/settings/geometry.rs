//! The keys of `[directions]` and `[erasure]`.

use geometry::Finder;
use serde::{Deserialize, Serialize};

use super::List;

const NO_COLUMNS: List<String> = List::Many(Vec::new());

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Directions {
    pub methods: List<Finder>,
    pub by: List<String>,
    pub confounds: List<String>,
    pub resamples: u64,
}

impl Default for Directions {
    fn default() -> Self {
        let methods = vec![Finder::Probe, Finder::MeanDifference, Finder::Lda, Finder::Pca, Finder::Pls];
        Self { methods: List::Many(methods), by: NO_COLUMNS, confounds: NO_COLUMNS, resamples: 10 }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Erasure {
    pub methods: List<geometry::Erasure>,
    pub keep: List<String>,
    pub confounds: List<String>,
    pub repeats: u64,
}

impl Default for Erasure {
    fn default() -> Self {
        use geometry::Erasure::*;
        Self { methods: List::Many(vec![Leace, Inlp, Probe]), keep: NO_COLUMNS, confounds: NO_COLUMNS, repeats: 3 }
    }
}
