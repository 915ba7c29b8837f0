//! The settings that one label set is fitted at.

use analysis::Space;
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

/// One point of a [`Grid`].
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// The kind and size.
    pub architecture: Architecture,
    /// The penalty. A linear probe without one is the mean-difference probe.
    pub l2: Option<f64>,
    /// For the kinds that AdamW trains.
    pub optimizer: Option<Optimizer>,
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
    Convex,
    /// The convex solver, on this many random features.
    Projected(usize),
    /// The convex solver, on every token.
    TokenLinear(Aggregate),
    Network(Optimizer),
}

impl Setting {
    pub(crate) fn solver(&self, space: &Space) -> Solver {
        // Softmax ignores a shift of all logits, so many classes need one dimension fewer than they have outputs.
        let full_rank = space.outputs() - usize::from(matches!(space, Space::Classes { count: 3.., .. }));
        match (&self.architecture, self.optimizer) {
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
    pub fn needs_design(&self, space: &Space) -> bool {
        self.solver(space) == Solver::Convex
    }

    /// The units of its first layer, if AdamW trains it.
    pub fn network_units(&self, space: &Space) -> Option<usize> {
        matches!(self.solver(space), Solver::Network(_)).then(|| self.architecture.shapes(0, space.outputs())[0][0])
    }
}

impl Grid {
    /// How many fits a label set gets. They are numbered by setting, then by seed.
    pub fn fits(&self) -> usize {
        self.settings.len() * self.seeds
    }

    /// The runs of settings that differ only in their penalty, each with the place of its first.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (usize, &[Setting])> {
        let runs = self.settings.chunk_by(|a, b| (&a.architecture, a.optimizer) == (&b.architecture, b.optimizer));
        runs.scan(0, |next, run| Some((std::mem::replace(next, *next + run.len()), run)))
    }
}
