//! Scores of fitted probes, and how sure they are.

mod beta;
mod classification;
mod code;
mod effect;
mod estimate;
mod evaluation;
mod folds;
mod jackknife;
mod label_space;
mod lanes;
mod metric;
mod outputs;
mod ranking;
mod recovery;
mod regression;
mod score;
mod share;
mod statistics;
mod threshold;
mod transfer;

pub use classification::Bin;
pub use code::OnlineCode;
pub use effect::{Effect, EffectMeasure, EffectTest, Treatment, Trials};
pub use estimate::{Estimate, Interval, Measurement, Scale};
pub use evaluation::{Evaluation, Figures, pooled};
pub use folds::widen_for_folds;
pub use jackknife::{Jackknife, MIN_CLASS_GROUPS, MIN_GROUPS};
pub use label_space::{LabelSpace, Values};
pub use metric::{Metric, Prevalence};
pub use outputs::{OutputPart, Outputs};
pub use ranking::MIN_NEGATIVES;
pub use recovery::{Decoded, Recovered, Truth};
pub use score::{Predictions, Score, chances};
pub use statistics::{MIN_PERMUTATIONS, mean, p_value, standard_deviation};
pub use threshold::{flagged_share, held_rate, in_per_cent, rounding_of, threshold};
pub use transfer::{TransferFailure, TransferOutcome};
