//! The exact nearest neighbours of rows of length 1.
//!
//! Rows are ranked by `shortlist::nearness`, and of equally near rows the earlier is nearer. A fast product only
//! screens the rows, under a bound on its error. So no neighbour depends on the product, its blocks or the threads.

mod screen;
mod shortlist;
#[cfg(test)]
mod tests;

pub use screen::screen;
pub use shortlist::{Neighbour, Shortlist};
