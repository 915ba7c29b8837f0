//! A `[[probe]]` block: its keys, their check, and the grid that they span.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use train::{Aggregate, Architecture, Grid, Optimizer, Setting, Sparsity, defaults};

use super::List;
use super::ranges::{self, within};
use super::rules::{InvalidKey, each_in, require};
use super::sparse::Ranking;

/// The most hidden layers of a network.
const MAX_DEPTH: usize = 32;
/// By default, features are chosen again on this many halves.
const RESAMPLES: u64 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    #[default]
    Linear,
    LowRank,
    Mlp,
    Bilinear,
    RandomFeatures,
    MeanDifference,
    Attention,
    Multimax,
    TokenLinear,
    Sparse,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::LowRank => "low-rank",
            Self::Mlp => "mlp",
            Self::Bilinear => "bilinear",
            Self::RandomFeatures => "random-features",
            Self::MeanDifference => "mean-difference",
            Self::Attention => "attention",
            Self::Multimax => "multimax",
            Self::TokenLinear => "token-linear",
            Self::Sparse => "sparse",
        }
    }

    /// Whether its readout is linear in the activations, which decides what the audit says that it can show.
    pub fn is_linear(self) -> bool {
        matches!(self, Self::Linear | Self::LowRank | Self::MeanDifference | Self::Sparse | Self::TokenLinear)
    }

    /// Whether it reads every token of a sequence, and not one vector.
    pub fn reads_tokens(self) -> bool {
        matches!(self, Self::Attention | Self::Multimax | Self::TokenLinear)
    }
}

/// How a token-linear probe makes one logit of its tokens'.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Aggregation {
    Mean,
    Max,
    Ema,
    Rolling,
}

/// Which of its penalties a linear probe of classes is fitted at.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Search {
    #[default]
    All,
    Early,
}

impl Search {
    fn is_all(&self) -> bool {
        *self == Self::All
    }
}

/// After [`Probe::complete`], a key has a value if and only if the kind uses it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(description = "One kind of probe, and the grid of its settings.")]
pub(crate) struct Probe {
    /// The kind of readout.
    pub kind: Kind,
    /// The probe's name in results. By default, its kind.
    pub name: String,
    /// The L2 penalties to choose from.
    #[schemars(transform = within(&ranges::PENALTY))]
    l2: Option<List<f64>>,
    /// With "early", a linear probe of classes tries no weaker penalty once validation has got worse.
    // This is left out by default, so that a study's fingerprint is the same in every release.
    #[serde(skip_serializing_if = "Search::is_all")]
    pub search: Search,
    /// Dimensions of a low-rank probe, or products of a bilinear one.
    #[schemars(transform = within(&ranges::UNITS))]
    rank: Option<List<usize>>,
    /// Each MLP's widths: `[[64], [128, 128]]` is two networks. In attention and multimax it reads each token.
    #[schemars(transform = within(&ranges::UNITS))]
    hidden: Option<Vec<List<usize>>>,
    /// The number of random ReLU units.
    #[schemars(transform = within(&ranges::UNITS))]
    features: Option<List<usize>>,
    /// The share of an MLP's hidden units that each step drops.
    #[schemars(transform = within(&ranges::DROPOUT))]
    dropout: Option<List<f64>>,
    /// AdamW's initial rate.
    #[schemars(transform = within(&ranges::LEARNING_RATE))]
    learning_rate: Option<List<f64>>,
    /// AdamW's decoupled decay.
    #[schemars(transform = within(&ranges::PENALTY))]
    weight_decay: Option<List<f64>>,
    // These are left out when absent, so that the fingerprint of a study without them is the same in every release.
    /// The heads of attention or multimax, which are summed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = within(&ranges::HEADS))]
    heads: Option<List<usize>>,
    /// The tokens that attention, or a rolling mean, takes at a time. The largest result counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = within(&ranges::WINDOW))]
    window: Option<List<usize>>,
    /// How a token-linear probe makes one logit of its tokens'.
    #[serde(skip_serializing_if = "Option::is_none")]
    aggregate: Option<List<Aggregation>>,
    /// The L1 penalties of a linear probe to choose from. With them, l2 is 0 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = within(&ranges::L1_PENALTY))]
    l1: Option<List<f64>>,
    /// The numbers of features that a sparse probe reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = within(&ranges::UNITS))]
    k: Option<List<usize>>,
    /// What a sparse probe ranks the features by.
    #[serde(skip_serializing_if = "Option::is_none")]
    ranking: Option<Ranking>,
    /// Random halves of the training groups on which a sparse or L1 probe chooses its features again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = within(&ranges::RESAMPLES))]
    resamples: Option<u64>,
    /// Lets validation choose among the seeds, as it does among settings.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub choose_seed: bool,
    /// Repeats from other initial weights. By default their scores are averaged.
    #[schemars(transform = within(&ranges::FITS))]
    seeds: Option<usize>,
    /// The relative gap to the optimum at which a convex fit has converged.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    tolerance: Option<f64>,
    /// Iterations for each penalty, or steps of AdamW.
    #[schemars(transform = within(&ranges::ITERATIONS))]
    max_iterations: Option<u32>,
}

/// Gives a key its default, and refuses one that has none because the kind has no use for it.
fn fill<T>(value: &mut Option<T>, default: Option<T>, key: &str, kind: Kind) -> Result<(), InvalidKey> {
    require(value.is_none() || default.is_some(), key, format!("does not apply to a {} probe", kind.name()))?;
    *value = value.take().or(default);
    Ok(())
}

fn or_empty<T>(list: &Option<List<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}

impl Probe {
    /// Fills in the kind's defaults and checks every key.
    pub fn complete(&mut self) -> Result<(), InvalidKey> {
        if self.name.is_empty() {
            self.name = self.kind.name().into();
        }
        let name = self.name.clone();
        let placed = |(key, cause)| (format!("{key} of probe {name:?}"), cause);
        self.fill_defaults().and_then(|()| self.check()).map_err(placed)
    }

    fn fill_defaults(&mut self) -> Result<(), InvalidKey> {
        use Kind::*;
        let kind = self.kind;
        require(self.search.is_all() || kind == Linear, "search", "can be \"early\" only for a linear probe")?;
        require(self.search.is_all() || !self.choose_seed, "choose_seed", "does not go with an early search")?;
        let has_heads = matches!(kind, Attention | Multimax);
        let is_network = matches!(kind, LowRank | Mlp | Bilinear) || has_heads;
        let is_penalised = matches!(kind, Linear | LowRank | RandomFeatures | TokenLinear | Sparse);
        require(self.l1.is_none() || kind == Linear, "l1", "applies to a linear probe")?;
        require(self.l1.is_none() || self.search.is_all(), "search", "cannot be \"early\" with l1")?;
        fill(&mut self.k, (kind == Sparse).then(|| List::Many(defaults::SPARSE_SIZES.into())), "k", kind)?;
        fill(&mut self.ranking, (kind == Sparse).then_some(Ranking::MeanDifference), "ranking", kind)?;
        let chooses_features = kind == Sparse || self.l1.is_some();
        require(
            self.resamples.is_none() || chooses_features,
            "resamples",
            "applies to a sparse probe, or one with l1",
        )?;
        self.resamples = self.resamples.or(chooses_features.then_some(RESAMPLES));
        let l2 = if is_penalised && self.l1.is_none() { defaults::PENALTIES.into() } else { vec![0.0] };
        fill(&mut self.l2, (kind != MeanDifference).then_some(List::Many(l2)), "l2", kind)?;
        let rank = [(LowRank, 4), (Bilinear, 32)].into_iter().find(|&(owner, _)| owner == kind);
        fill(&mut self.rank, rank.map(|(_, rank)| List::One(rank)), "rank", kind)?;
        let hidden = if has_heads { Vec::new() } else { vec![defaults::HIDDEN_UNITS] };
        fill(&mut self.hidden, (kind == Mlp || has_heads).then(|| vec![List::Many(hidden)]), "hidden", kind)?;
        fill(&mut self.heads, has_heads.then_some(List::One(defaults::HEADS)), "heads", kind)?;
        fill(&mut self.aggregate, (kind == TokenLinear).then_some(List::One(Aggregation::Mean)), "aggregate", kind)?;
        let is_rolling = or_empty(&self.aggregate).contains(&Aggregation::Rolling);
        let cause = "applies to attention, and to token-linear with aggregate = \"rolling\"";
        require(self.window.is_none() || is_rolling || kind == Attention, "window", cause)?;
        self.window = self.window.take().or(is_rolling.then_some(List::One(defaults::WINDOW)));
        fill(&mut self.features, (kind == RandomFeatures).then_some(List::One(1024)), "features", kind)?;
        fill(&mut self.dropout, (kind == Mlp).then_some(List::One(0.0)), "dropout", kind)?;
        let (rate, decay) = match kind {
            Attention | Multimax => (defaults::TOKEN_RATE, defaults::TOKEN_DECAY),
            _ => (defaults::LEARNING_RATE, if is_penalised { 0.0 } else { defaults::WEIGHT_DECAY }),
        };
        fill(&mut self.learning_rate, is_network.then_some(List::One(rate)), "learning_rate", kind)?;
        fill(&mut self.weight_decay, is_network.then_some(List::One(decay)), "weight_decay", kind)?;
        fill(&mut self.seeds, Some(1), "seeds", kind)?;
        fill(&mut self.tolerance, is_penalised.then_some(defaults::TOLERANCE), "tolerance", kind)?;
        let iterations = if is_network { defaults::MAX_STEPS } else { defaults::MAX_ITERATIONS };
        fill(&mut self.max_iterations, (kind != MeanDifference).then_some(iterations), "max_iterations", kind)
    }

    fn check(&mut self) -> Result<(), InvalidKey> {
        for (key, list) in [("rank", &self.rank), ("features", &self.features), ("k", &self.k)] {
            list.iter().try_for_each(|list| each_in(key, list, ranges::UNITS))?;
        }
        for (key, list, range) in [
            ("l2", &self.l2, ranges::PENALTY),
            ("l1", &self.l1, ranges::L1_PENALTY),
            ("dropout", &self.dropout, ranges::DROPOUT),
            ("learning_rate", &self.learning_rate, ranges::LEARNING_RATE),
            ("weight_decay", &self.weight_decay, ranges::PENALTY),
        ] {
            list.iter().try_for_each(|list| each_in(key, list, range.clone()))?;
        }
        self.heads.iter().try_for_each(|heads| each_in("heads", heads, ranges::HEADS))?;
        self.window.iter().try_for_each(|windows| each_in("window", windows, ranges::WINDOW))?;
        if let Some(all) = &self.aggregate {
            let is_clear = !all.is_empty() && (1..all.len()).all(|place| !all[..place].contains(&all[place]));
            require(is_clear, "aggregate", "must list at least one aggregate, and none twice")?;
        }
        if let Some(networks) = &self.hidden {
            let least = usize::from(self.kind == Kind::Mlp);
            let cause = "must list the widths of each network: [[64], [128]] is two networks, and [[64, 128]] one of two layers";
            let is_clear = networks.len() == 1 || networks.iter().all(|widths| matches!(widths, List::Many(_)));
            require(is_clear && !networks.is_empty(), "hidden", cause)?;
            for (place, widths) in networks.iter().enumerate() {
                let cause = format!(
                    "a network must have from {least} to {MAX_DEPTH} hidden layers, but one has {}",
                    widths.len()
                );
                require((least..=MAX_DEPTH).contains(&widths.len()), "hidden", cause)?;
                widths.chunks(1).try_for_each(|width| each_in("hidden", width, ranges::UNITS))?;
                require(
                    networks[..place].iter().all(|other| **other != **widths),
                    "hidden",
                    format!("lists {:?} twice", &**widths),
                )?;
            }
        }
        each_in("resamples", &[self.resamples()], ranges::RESAMPLES)?;
        each_in("seeds", &[self.seeds.unwrap_or(1)], ranges::FITS)?;
        each_in("max_iterations", &[self.max_iterations.unwrap_or(1)], ranges::ITERATIONS)?;
        let tolerance = self.tolerance.unwrap_or(0.5);
        require(
            tolerance > 0.0 && tolerance < 1.0,
            "tolerance",
            format!("must be above 0 and below 1, but is {tolerance}"),
        )?;

        if let Some(List::Many(l2)) = &mut self.l2 {
            l2.sort_by(|a, b| b.total_cmp(a));
        }
        let lists =
            [&self.l2, &self.dropout, &self.learning_rate, &self.weight_decay].map(|list| or_empty(list).len().max(1));
        let fits = lists
            .into_iter()
            .chain([self.architectures().len(), self.sparsities().len()])
            .chain(self.seeds)
            .fold(1, usize::saturating_mul);
        let most = *ranges::FITS.end();
        require(fits <= most, "the grid", format!("may have {most} settings and seeds, but has {fits}"))
    }

    fn architectures(&self) -> Vec<Architecture> {
        let sized = |sizes, make: fn(usize) -> Architecture| or_empty(sizes).iter().copied().map(make).collect();
        match self.kind {
            Kind::Linear | Kind::MeanDifference | Kind::Sparse => vec![Architecture::Linear],
            Kind::LowRank => sized(&self.rank, Architecture::LowRank),
            Kind::Mlp => self.hidden.iter().flatten().map(|widths| Architecture::Mlp(widths.to_vec())).collect(),
            Kind::Bilinear => sized(&self.rank, Architecture::Bilinear),
            Kind::RandomFeatures => sized(&self.features, Architecture::RandomFeatures),
            Kind::Attention | Kind::Multimax => self.architectures_with_heads(),
            Kind::TokenLinear => {
                let aggregates = or_empty(&self.aggregate).iter().flat_map(|aggregation| match aggregation {
                    Aggregation::Mean => vec![Aggregate::Mean],
                    Aggregation::Max => vec![Aggregate::Max],
                    Aggregation::Ema => vec![Aggregate::Ema],
                    Aggregation::Rolling => or_empty(&self.window).iter().copied().map(Aggregate::Rolling).collect(),
                });
                aggregates.map(Architecture::TokenLinear).collect()
            }
        }
    }

    fn architectures_with_heads(&self) -> Vec<Architecture> {
        let windows = self.window.as_ref().map_or(vec![None], |windows| windows.iter().copied().map(Some).collect());
        let mut architectures = Vec::new();
        for &heads in or_empty(&self.heads) {
            for hidden in self.hidden.iter().flatten() {
                architectures.extend(windows.iter().map(|&window| match self.kind {
                    Kind::Multimax => Architecture::MultiMax(heads, hidden.to_vec()),
                    _ => Architecture::Attention(heads, hidden.to_vec(), window),
                }));
            }
        }
        architectures
    }

    /// What validation chooses among. With `choose_seed` each seed is a setting, and the fits keep their numbers.
    pub fn choices(&self) -> Grid {
        let grid = self.grid();
        if !self.choose_seed {
            return grid;
        }
        let settings = grid.settings.iter().flat_map(|setting| vec![setting.clone(); grid.seeds]).collect();
        Grid { settings, seeds: 1, ..grid }
    }

    /// The halves of the training groups on which its features are chosen again.
    pub fn resamples(&self) -> u64 {
        self.resamples.unwrap_or(0)
    }

    fn sparsities(&self) -> Vec<Sparsity> {
        match (&self.l1, self.ranking) {
            (Some(l1), _) => l1.iter().copied().map(Sparsity::L1).collect(),
            (_, Some(ranking)) => {
                or_empty(&self.k).iter().map(|&k| Sparsity::Top { k, ranking: ranking.into() }).collect()
            }
            _ => vec![Sparsity::None],
        }
    }

    pub fn grid(&self) -> Grid {
        let or_none = |list: &Option<List<f64>>| {
            list.as_ref().map_or(vec![None], |list| list.iter().copied().map(Some).collect())
        };
        let mut optimizers = Vec::new();
        for learning_rate in or_none(&self.learning_rate) {
            for weight_decay in or_none(&self.weight_decay).into_iter().map(Option::unwrap_or_default) {
                for dropout in or_none(&self.dropout).into_iter().map(Option::unwrap_or_default) {
                    optimizers.push(learning_rate.map(|learning_rate| Optimizer {
                        learning_rate,
                        weight_decay,
                        dropout,
                    }));
                }
            }
        }
        let mut settings = Vec::new();
        for architecture in self.architectures() {
            for &optimizer in &optimizers {
                settings
                    .extend(or_none(&self.l2).into_iter().map(|l2| Setting::new(architecture.clone(), l2, optimizer)));
            }
        }
        let settings = Sparsity::combine(&settings, self.sparsities());
        let (tolerance, max_iterations) = (self.tolerance.unwrap_or_default(), self.max_iterations.unwrap_or_default());
        Grid { settings, seeds: self.seeds.unwrap_or(1), tolerance, max_iterations }
    }
}
