//! Scores of fitted probes, and how sure they are.

mod bootstrap;
mod classification;
mod code;
mod effect;
mod evaluation;
mod lanes;
mod metric;
mod ranking;
mod regression;
mod score;
mod space;
mod statistics;

pub use bootstrap::{Bootstrap, Estimate, Estimates, Interval, MIN_GROUPS, Subject};
pub use classification::Bin;
pub use code::OnlineCode;
pub use effect::{Effect, Trials};
pub use evaluation::{Evaluation, Figures, pooled};
pub use metric::{Metric, Prevalence};
pub use score::{Predictions, Score, chances};
pub use space::{Space, Values};
pub use statistics::{MIN_PERMUTATIONS, mean, p_value, standard_deviation};
