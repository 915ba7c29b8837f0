//! Logistic and ridge regression, stacked over label sets in a basis that they share.

pub(crate) mod axes;
pub(crate) mod convex;
pub(crate) mod design;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
pub(crate) mod logistic;
pub(crate) mod ridge;
pub(crate) mod rotated;
pub(crate) mod search;
pub(crate) mod sketch;
pub(crate) mod unrotated;
