//! What the solvers give back, and how it is applied to rows.

pub(crate) mod fit;
pub(crate) mod labelled;
pub(crate) mod predict;
pub(crate) mod predictions;
pub(crate) mod predictor;
pub(crate) mod probe;
pub(crate) mod scores;
pub(crate) mod sequences;
pub(crate) mod tiled;
pub(crate) mod token_probe;
