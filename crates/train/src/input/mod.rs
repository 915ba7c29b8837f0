//! What the solvers read: rows of features, the tokens behind them, and labels.

pub(crate) mod axes;
pub(crate) mod class_counts;
mod directions;
pub(crate) mod examples;
pub(crate) mod gathered;
pub(crate) mod member;
pub(crate) mod projection;
pub(crate) mod raw_rows;
pub(crate) mod scaled;
pub(crate) mod scaling;
pub(crate) mod sketch;
pub(crate) mod source;
pub(crate) mod target;
pub(crate) mod unit_rows;
pub(crate) mod with_tokens;
