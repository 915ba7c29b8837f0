//! Every solver in Burn tensors alone. They define what a fit is, and the fused solvers are held to them.
//!
//! A stack is a tensor whose first axis numbers the probes. Each probe has its own step and its own stop, so it ends as
//! it would have alone. The host prepares the rows, draws every random number, and decides from a few sums a probe.
//!
//! | To learn | Read |
//! |---|---|
//! | Logistic and ridge regression | `linear`, then `path`, `loss` and `lbfgs` |
//! | L1 and k-sparse probes | `sparse`, then `fista` and `ranking` |
//! | The difference of means | `mean_difference` |
//! | k-NN | `probe_core::KnnProbes`, then `neighbours` |
//! | Networks, and modules of your own | `training`, then `adamw` and `networks` |
//! | Structural and depth probes | `trees` |

mod adamw;
mod basis;
mod batch;
mod features;
mod fista;
mod lbfgs;
mod linear;
mod loss;
mod mean_difference;
mod modules;
mod neighbours;
mod networks;
mod path;
mod predict;
mod problem;
mod ranking;
mod sparse;
mod stacks;
mod training;
mod trees;

pub(crate) use linear::Bases;
pub(crate) use mean_difference::fit as fit_mean_difference;
pub(crate) use modules::fit as fit_modules;
pub(crate) use neighbours::screen;
pub(crate) use networks::fit as fit_networks;
pub(crate) use predict::predict;
pub(crate) use sparse::{fit as fit_sparse, rank_features};
pub(crate) use training::{Trained, Training};
pub(crate) use trees::train as train_trees;
