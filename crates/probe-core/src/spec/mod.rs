//! The keys of a probe, as study files, the trainer and Python all give them, with their defaults and their check.

mod check;
pub mod defaults;
mod kind;
mod list;
pub mod rules;
mod temperature;

pub(crate) use kind::{Definition, kinds};
pub use list::{LIST_NAME, List, listed, listed_or_none};
use rules::within;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use temperature::Temperature;

use crate::{Aggregate, Architecture, Kind};

/// What a sparse probe ranks features by, on its training rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "comments here would take the plain list of names out of the schema")]
pub enum Ranking {
    #[default]
    MeanDifference,
    FStatistic,
    L1,
}

/// Which of its L2 penalties a study fits a probe at.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the key `search` describes them")]
pub enum Search {
    All,
    Early,
    Open,
}

/// One kind of probe and the grid of its settings: the keys of a study's `[[probe]]`.
///
/// After [`ProbeSpec::complete`], a key has a value if and only if the kind uses it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(description = "One kind of probe, and the grid of its settings.")]
#[non_exhaustive]
pub struct ProbeSpec {
    /// The kind of readout.
    pub kind: Kind,
    /// The probe's name in results. By default, its kind.
    pub name: String,
    /// The L2 penalties to choose from.
    #[schemars(transform = within(&rules::PENALTY))]
    pub l2: Option<List<f64>>,
    /// scikit-learn's inverse penalties, in place of l2. A fit to n rows has l2 = 1 / (C n).
    #[serde(rename = "C", skip_serializing_if = "Option::is_none")]
    #[schemars(transform = within(&rules::INVERSE_PENALTY))]
    pub c: Option<List<f64>>,
    /// In a linear regression, each output chooses its own penalty among those of l2.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub l2_per_output: bool,
    /// "all" fits every l2. "early" tries no weaker one once validation has got worse. "open", the default without l2,
    /// also goes on past either end while validation gains there.
    pub search: Option<Search>,
    /// Dimensions of a low-rank, structural or depth probe, or products of a bilinear one.
    #[schemars(transform = within(&rules::UNITS))]
    pub rank: Option<List<usize>>,
    /// Each MLP's widths: `[[64], [128, 128]]` is two networks. In attention and multimax it reads each token.
    #[schemars(transform = within(&rules::UNITS))]
    pub hidden: Option<Vec<List<usize>>>,
    /// The number of random ReLU units.
    #[schemars(transform = within(&rules::UNITS))]
    pub features: Option<List<usize>>,
    /// The share of an MLP's hidden units that each step drops.
    #[schemars(transform = within(&rules::DROPOUT))]
    pub dropout: Option<List<f64>>,
    /// AdamW's initial rate.
    #[schemars(transform = within(&rules::LEARNING_RATE))]
    pub learning_rate: Option<List<f64>>,
    /// AdamW's decoupled decay.
    #[schemars(transform = within(&rules::PENALTY))]
    pub weight_decay: Option<List<f64>>,
    /// The heads of attention or multimax, which are summed.
    #[schemars(transform = within(&rules::HEADS))]
    pub heads: Option<List<usize>>,
    /// The tokens that attention, or a rolling mean, takes at a time. The largest result counts.
    #[schemars(transform = within(&rules::WINDOW))]
    pub window: Option<List<usize>>,
    /// How a token-linear probe makes one logit of its tokens'.
    pub aggregate: Option<List<Aggregate>>,
    /// The L1 penalties of a linear probe to choose from. With them, l2 is 0 by default.
    #[schemars(transform = within(&rules::L1_PENALTY))]
    pub l1: Option<List<f64>>,
    /// The numbers of features that a sparse probe reads, or of neighbours that vote in a k-NN probe.
    #[schemars(transform = within(&rules::UNITS))]
    pub k: Option<List<usize>>,
    /// A k-NN probe's neighbour at the cosine s votes exp(s / temperature). At inf all votes are equal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<List<Temperature>>,
    /// What a sparse probe ranks the features by.
    pub ranking: Option<Ranking>,
    /// Random halves of the training groups on which a sparse or L1 probe chooses its features again.
    #[schemars(transform = within(&rules::RESAMPLES))]
    pub resamples: Option<u64>,
    /// Lets validation choose among the seeds, as it does among settings.
    pub choose_seed: bool,
    /// Repeats from other initial weights. By default their scores are averaged.
    #[schemars(transform = within(&rules::FITS))]
    pub seeds: Option<usize>,
    /// The relative gap to the optimum at which a convex fit has converged, or the least gain of a tree probe's round.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    pub tolerance: Option<f64>,
    /// Iterations for each penalty, or steps of AdamW.
    #[schemars(transform = within(&rules::ITERATIONS))]
    pub max_iterations: Option<u32>,
}

impl ProbeSpec {
    /// A probe of this kind that states no other key.
    pub fn new(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    /// Each size that it lists, once it is complete.
    pub fn architectures(&self) -> Vec<Architecture> {
        (self.kind.definition().architectures)(self)
    }

    /// The widths of each network that `hidden` lists.
    pub(crate) fn networks(&self) -> impl Iterator<Item = Vec<usize>> {
        self.hidden.iter().flatten().map(|widths| widths.to_vec())
    }
}
