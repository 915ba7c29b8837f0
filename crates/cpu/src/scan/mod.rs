//! Pooling the scores of a sequence's tokens.
//!
//! Every pooled value is a weighted mean of one row of scores over some of the tokens. [`passes`] find it, and its
//! gradient, for many sequences at once. A [`Prefix`] finds it token by token.

pub mod passes;
mod prefix;
mod shape;
#[cfg(test)]
mod tests;

pub use prefix::Prefix;
pub use shape::{Scan, Span};
