//! The two ends of an interval.

use serde::{Deserialize, Serialize};

/// A 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[allow(missing_docs, reason = "the fields are its ends")]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}
