//! The settings that one label set is fitted at.

use std::borrow::Cow;
use std::ops::Range;

use analysis::LabelSpace;
use probe_core::spec::{listed, listed_or_none};
use probe_core::{Aggregate, Architecture, List, ProbeSpec, Ranking};

use crate::pacing::Pacing;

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

/// How a linear probe is kept to few features. All settings of a [`Grid`] have the same variant.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sparsity {
    /// Every feature has a weight.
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
    fn combine(settings: &[Setting], mut sparsities: Vec<Self>) -> Vec<Setting> {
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
    /// If the penalty was given as `C`, then `l2` is that of a fit to one row, until [`Grid::for_rows`] settles it.
    pub c: Option<f64>,
    /// For the kinds that AdamW trains.
    pub optimizer: Option<Optimizer>,
    /// For a linear probe with a penalty.
    pub sparsity: Sparsity,
    /// If a network has one for each seed, it is trained by that, whatever its validation rows show.
    pub pacings: Vec<Pacing>,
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
    Neighbours,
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
        Self { architecture, l2, optimizer, sparsity: Sparsity::None, c: None, pacings: Vec::new() }
    }

    /// The penalty of a fit to so many `rows`, or to rows of so much weight.
    pub fn l2_for(&self, rows: f64) -> Option<f64> {
        // A fit to no rows has no weights, whatever its penalty.
        self.c.filter(|_| rows > 0.0).map(|c| 1.0 / (c * rows)).or(self.l2)
    }

    /// The features that a k-sparse probe reads, or the neighbours that vote in a k-NN probe.
    pub fn k(&self) -> Option<usize> {
        if let Architecture::Knn(k, _) = self.architecture { Some(k) } else { self.sparsity.k() }
    }

    /// Gives this setting as a spec with one value for each key, given the complete `spec` whose grid it is in.
    pub fn spec(&self, spec: &ProbeSpec) -> ProbeSpec {
        let mut alone = ProbeSpec::from(self.architecture.clone());
        alone.kind = spec.kind;
        alone.name.clone_from(&spec.name);
        alone.l2 = self.l2.filter(|_| self.c.is_none()).map(List::One);
        alone.c = self.c.map(List::One);
        alone.l1 = self.sparsity.l1().map(List::One);
        alone.k = self.k().map(List::One);
        alone.ranking = spec.ranking;
        alone.tolerance = spec.tolerance;
        alone.max_iterations = spec.max_iterations;
        if let Some(optimizer) = self.optimizer {
            alone.learning_rate = Some(List::One(optimizer.learning_rate));
            alone.weight_decay = Some(List::One(optimizer.weight_decay));
            alone.dropout = spec.dropout.is_some().then_some(List::One(optimizer.dropout));
        }
        alone
    }

    pub(crate) fn solver(&self, space: &LabelSpace) -> Solver {
        // Softmax ignores a shift of all logits, so many classes need one dimension fewer than they have outputs.
        let full_rank = space.outputs() - usize::from(matches!(space, LabelSpace::Classes { count: 3.., .. }));
        match (&self.architecture, self.optimizer) {
            _ if self.sparsity != Sparsity::None => Solver::Sparse,
            (Architecture::Knn(..), _) => Solver::Neighbours,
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

    /// Whether its fit depends on the seed. One that is solved to its optimum on the features as they are does not.
    pub fn is_seeded(&self, space: &LabelSpace) -> bool {
        matches!(self.solver(space), Solver::Network(_) | Solver::Projected(_))
    }

    /// The units of its first layer, if AdamW trains it.
    pub fn network_units(&self, space: &LabelSpace) -> Option<usize> {
        matches!(self.solver(space), Solver::Network(_)).then(|| self.architecture.shapes(0, space.outputs())[0][0])
    }
}

impl Grid {
    /// Every combination of the values that a complete `spec` lists.
    pub fn of(spec: &ProbeSpec) -> Self {
        let mut optimizers = Vec::new();
        for learning_rate in listed_or_none(&spec.learning_rate) {
            for weight_decay in listed_or_none(&spec.weight_decay).into_iter().map(Option::unwrap_or_default) {
                for dropout in listed_or_none(&spec.dropout).into_iter().map(Option::unwrap_or_default) {
                    let at_rate = |learning_rate| Optimizer { learning_rate, weight_decay, dropout };
                    optimizers.push(learning_rate.map(at_rate));
                }
            }
        }
        let mut settings = Vec::new();
        for architecture in spec.architectures() {
            for &optimizer in &optimizers {
                let at_penalty = |l2| Setting::new(architecture.clone(), l2, optimizer);
                match &spec.c {
                    Some(all) => {
                        settings.extend(all.iter().map(|&c| Setting { c: Some(c), ..at_penalty(Some(1.0 / c)) }))
                    }
                    None => settings.extend(spec.penalties().into_iter().map(at_penalty)),
                }
            }
        }
        let sparsities = match spec.ranking {
            Some(ranking) => listed(&spec.k).map(|k| Sparsity::Top { k, ranking }).collect(),
            None => listed_or_none(&spec.l1).into_iter().map(|l1| l1.map_or(Sparsity::None, Sparsity::L1)).collect(),
        };
        Self {
            settings: Sparsity::combine(&settings, sparsities),
            seeds: spec.seeds.unwrap_or(1),
            tolerance: spec.tolerance.unwrap_or_default(),
            max_iterations: spec.max_iterations.unwrap_or_default(),
        }
    }

    /// What validation chooses among. With `choose_seed` each seed is a setting, and the fits keep their numbers.
    pub fn choices(spec: &ProbeSpec) -> Self {
        let grid = Self::of(spec);
        if !spec.choose_seed {
            return grid;
        }
        let settings = grid.settings.iter().flat_map(|setting| vec![setting.clone(); grid.seeds]).collect();
        Self { settings, seeds: 1, ..grid }
    }

    /// The same grid with each `C` turned into the penalty of a fit to the number of rows that `count_rows` gives.
    pub(crate) fn for_rows(&self, count_rows: impl FnOnce() -> f64) -> Cow<'_, Self> {
        if self.settings.iter().all(|setting| setting.c.is_none()) {
            return Cow::Borrowed(self);
        }
        let rows = count_rows();
        let settled = |setting: &Setting| Setting { l2: setting.l2_for(rows), c: None, ..setting.clone() };
        Cow::Owned(Self { settings: self.settings.iter().map(settled).collect(), ..*self })
    }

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

    /// The runs of settings that differ only in `l2`.
    pub fn l2_paths(&self) -> impl Iterator<Item = Range<usize>> {
        let runs = self
            .settings
            .chunk_by(|a, b| (&a.architecture, a.optimizer, a.sparsity) == (&b.architecture, b.optimizer, b.sparsity));
        runs.scan(0, |next, run| Some(std::mem::replace(next, *next + run.len())..*next))
    }

    /// The grid of the settings at these places, which rise.
    pub fn select(&self, places: impl IntoIterator<Item = usize>) -> Self {
        Self { settings: places.into_iter().map(|place| self.settings[place].clone()).collect(), ..*self }
    }

    /// The runs of settings that differ only in their penalty, each with the place of its first.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (usize, &[Setting])> {
        let runs = self.settings.chunk_by(|a, b| (&a.architecture, a.optimizer) == (&b.architecture, b.optimizer));
        runs.scan(0, |next, run| Some((std::mem::replace(next, *next + run.len()), run)))
    }
}
