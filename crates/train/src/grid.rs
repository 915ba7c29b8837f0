//! The settings that one label set is fitted at.

use std::ops::Range;

use analysis::LabelSpace;
use probe_core::{Aggregate, Architecture};

/// How AdamW trains a network.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Optimizer {
    /// At the start; it is halved whenever the validation loss stops improving.
    pub learning_rate: f64,
    /// Decoupled decay of the weights, not of the biases.
    pub weight_decay: f64,
    /// The share of an MLP's hidden units that each row goes without.
    pub dropout: f64,
}

/// What a k-sparse probe ranks the features by, on its training rows.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Ranking {
    /// The largest difference of a class's mean from that of the rest; for values, the covariance.
    #[default]
    MeanDifference,
    /// The F-statistic of a one-way analysis of variance; for values, the squared correlation.
    FStatistic,
    /// The order in which features get a weight along an L1 path.
    L1,
}

/// How a linear probe is kept to few features. All settings of a [`Grid`] have the same variant.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sparsity {
    /// It is not.
    #[default]
    None,
    /// By this penalty on the weights' absolute values. It falls within each run of one `l2`.
    L1(f64),
    /// It reads the first of a ranking.
    Top {
        /// How many. It rises along the grid.
        k: usize,
        /// The same throughout the grid.
        ranking: Ranking,
    },
}

impl Sparsity {
    /// That of a k-sparse probe.
    pub fn k(self) -> Option<usize> {
        if let Self::Top { k, .. } = self { Some(k) } else { None }
    }

    /// The L1 penalty, if there is one.
    pub fn l1(self) -> Option<f64> {
        if let Self::L1(l1) = self { Some(l1) } else { None }
    }

    /// Each of `settings`, which differ in `l2`, at each of `sparsities`, in the order that a [`Grid`] needs.
    pub fn combine(settings: &[Setting], mut sparsities: Vec<Self>) -> Vec<Setting> {
        sparsities.sort_by(|a, b| a.k().cmp(&b.k()).then(b.l1().unwrap_or(0.0).total_cmp(&a.l1().unwrap_or(0.0))));
        let with = |setting: &Setting| {
            Vec::from_iter(sparsities.iter().map(|&sparsity| Setting { sparsity, ..setting.clone() }))
        };
        let mut combined: Vec<Setting> = settings.iter().flat_map(with).collect();
        combined.sort_by_key(|setting| setting.sparsity.k());
        combined
    }
}

/// One point of a [`Grid`].
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// The kind and size.
    pub architecture: Architecture,
    /// The penalty. A linear probe without one is the mean-difference probe.
    pub l2: Option<f64>,
    /// For the kinds that AdamW trains.
    pub optimizer: Option<Optimizer>,
    /// For a linear probe with a penalty.
    pub sparsity: Sparsity,
}

/// Settings to choose among, and when to stop.
#[derive(Clone, Debug)]
pub struct Grid {
    /// At least one. Those that differ only in their penalty stand together, the strongest first.
    pub settings: Vec<Setting>,
    /// How often each setting is fitted, from different initial weights or random features.
    pub seeds: usize,
    /// The gap to the optimum at which a convex fit has converged, relative to the smaller of the objective and its
    /// gain over the intercept-only model.
    pub tolerance: f64,
    /// The most iterations or steps of one fit.
    pub max_iterations: u32,
}

/// What fits a setting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Solver {
    MeanDifference,
    Sparse,
    Convex,
    /// The convex solver, on this many random features.
    Projected(usize),
    /// The convex solver, on every token.
    TokenLinear(Aggregate),
    Network(Optimizer),
}

impl Setting {
    /// One that reads every feature.
    pub fn new(architecture: Architecture, l2: Option<f64>, optimizer: Option<Optimizer>) -> Self {
        Self { architecture, l2, optimizer, sparsity: Sparsity::None }
    }

    pub(crate) fn solver(&self, space: &LabelSpace) -> Solver {
        // Softmax ignores a shift of all logits, so many classes need one dimension fewer than they have outputs.
        let full_rank = space.outputs() - usize::from(matches!(space, LabelSpace::Classes { count: 3.., .. }));
        match (&self.architecture, self.optimizer) {
            _ if self.sparsity != Sparsity::None => Solver::Sparse,
            (&Architecture::RandomFeatures(features), _) => Solver::Projected(features),
            (&Architecture::TokenLinear(aggregate), _) => Solver::TokenLinear(aggregate),
            // Such a rank constrains nothing, so the optimum is the linear probe's.
            (&Architecture::LowRank(rank), _) if rank >= full_rank => Solver::Convex,
            (_, Some(optimizer)) => Solver::Network(optimizer),
            _ if self.l2.is_none() => Solver::MeanDifference,
            _ => Solver::Convex,
        }
    }

    /// Whether it is fitted in the basis of a layer's [`crate::Design`].
    pub fn needs_design(&self, space: &LabelSpace) -> bool {
        self.solver(space) == Solver::Convex
    }

    /// The units of its first layer, if AdamW trains it.
    pub fn network_units(&self, space: &LabelSpace) -> Option<usize> {
        matches!(self.solver(space), Solver::Network(_)).then(|| self.architecture.shapes(0, space.outputs())[0][0])
    }
}

impl Grid {
    /// How many fits a label set gets. They are numbered by setting, then by seed.
    pub fn fits(&self) -> usize {
        self.settings.len() * self.seeds
    }

    /// Whether its probes read few features.
    pub fn is_sparse(&self) -> bool {
        self.settings[0].sparsity != Sparsity::None
    }

    /// The runs of settings that have one architecture and one k.
    pub fn sizes(&self) -> impl Iterator<Item = Range<usize>> {
        let runs =
            self.settings.chunk_by(|a, b| (&a.architecture, a.sparsity.k()) == (&b.architecture, b.sparsity.k()));
        runs.scan(0, |next, run| Some(std::mem::replace(next, *next + run.len())..*next))
    }

    /// The runs of settings that differ only in their penalty, each with the place of its first.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (usize, &[Setting])> {
        let runs = self.settings.chunk_by(|a, b| (&a.architecture, a.optimizer) == (&b.architecture, b.optimizer));
        runs.scan(0, |next, run| Some((std::mem::replace(next, *next + run.len()), run)))
    }
}
