//! Logistic and ridge regression, stacked over label sets in a basis that they share.

pub(crate) mod convex;
pub(crate) mod design;
pub(crate) mod designs;
#[cfg(feature = "gpu")]
pub(crate) mod gpu;
pub(crate) mod logistic;
pub(crate) mod ridge;
pub(crate) mod rotated;
pub(crate) mod unrotated;
