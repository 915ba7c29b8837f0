//! Linear probes on a working set of columns, under an elastic-net penalty, by proximal quasi-Newton steps.
//!
//! A step minimises a quadratic model of the loss plus the penalty, by coordinate descent (Lee, Sun and Saunders
//! 2014), or without an L1 part by conjugate gradients. The model starts from each output's own Hessian, and BFGS
//! updates add what that misses.

mod hessian;
mod loss;
mod model;
mod pass;
mod penalty;
mod solver;

pub use loss::{Labels, Loss};
pub use penalty::Penalty;
pub use solver::{Ending, Limits, Solver, Weights};
