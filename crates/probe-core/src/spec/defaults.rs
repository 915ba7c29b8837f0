//! The defaults that several kinds of probe share. Each kind's own are in its file.

use super::{List, ProbeSpec, Search, listed_or_none};

/// The L2 penalties of the kinds that have any by default.
pub const PENALTIES: [f64; 6] = [10.0, 1.0, 0.1, 0.01, 0.001, 0.0001];
/// The penalties that an open search may go on to.
pub const OPEN_PENALTIES: [f64; 18] =
    [1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1e0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10];
/// What each output chooses among without a study, where no search goes on. One of pure noise needs the strongest.
pub const OUTPUT_PENALTIES: [f64; 9] = [1e4, 1e3, 1e2, 1e1, 1e0, 1e-1, 1e-2, 1e-3, 1e-4];
/// The relative gap to the optimum at which a convex fit has converged.
pub const TOLERANCE: f64 = 1e-4;

impl ProbeSpec {
    /// Every L2 penalty that it may be fitted at once it is complete, the strongest first.
    ///
    /// Where each output has its own, the fit as a whole has none.
    pub fn penalties(&self) -> Vec<Option<f64>> {
        if self.l2_per_output {
            return vec![None];
        }
        let (Some(Search::Open), Some(listed)) = (self.search, &self.l2) else { return listed_or_none(&self.l2) };
        let stronger = OPEN_PENALTIES.iter().filter(|&&l2| l2 > listed[0]);
        let weaker = OPEN_PENALTIES.iter().filter(|&&l2| l2 < listed[listed.len() - 1]);
        stronger.chain(listed.iter()).chain(weaker).copied().map(Some).collect()
    }

    /// The keys of a kind that is fitted to its optimum at each penalty.
    pub(crate) fn convex() -> Self {
        Self {
            l2: Some(List::Many(PENALTIES.into())),
            tolerance: Some(TOLERANCE),
            max_iterations: Some(1000),
            ..Self::default()
        }
    }

    /// The keys of a kind that AdamW trains until its validation loss stops falling.
    pub(crate) fn network() -> Self {
        Self {
            l2: Some(List::Many(vec![0.0])),
            learning_rate: Some(List::One(0.003)),
            weight_decay: Some(List::One(0.01)),
            max_iterations: Some(50_000),
            ..Self::default()
        }
    }

    /// The keys of a probe of trees. Its weights count in units of 1 / √(rank × the features' total variance).
    pub(crate) fn of_trees() -> Self {
        Self {
            rank: Some(List::One(128)),
            learning_rate: Some(List::One(0.25)),
            weight_decay: Some(List::One(0.04)),
            tolerance: Some(0.03),
            l2: None,
            ..Self::network()
        }
    }

    /// The keys of a network with heads over tokens. Its weights count in units of one over their inputs' total spread.
    pub(crate) fn with_heads() -> Self {
        Self {
            heads: Some(List::One(4)),
            hidden: Some(vec![List::Many(Vec::new())]),
            // At twice this rate, MultiMax's heads now and then settle on the wrong tokens before the right ones show.
            learning_rate: Some(List::One(0.03)),
            weight_decay: Some(List::One(0.1)),
            ..Self::network()
        }
    }
}
