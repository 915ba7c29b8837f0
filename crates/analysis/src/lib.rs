//! Scores of fitted probes, and how sure they are.

mod bootstrap;
mod score;
mod statistics;

pub use bootstrap::{Bootstrap, Interval, MIN_GROUPS};
pub use score::{Score, predict};
pub use statistics::{MIN_PERMUTATIONS, mean, p_value, standard_deviation};
