//! The commonest keys of a probe, as a Rust caller gives them beside a kind's config.

use probe_core::{Kind, List, ProbeSpec, Search};

use crate::TrainError;
use crate::defaults::OUTPUT_PENALTIES;

/// How to fit. What is `None` has the default that a study would give the kind, and what it would refuse is refused.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Hyperparameters {
    /// Each value gives a fit, of the mean loss plus `l2 / 2` times the squared weights.
    pub l2: Option<Vec<f64>>,
    /// For a linear probe, each adds `l1` times the weights' absolute values. `l2` is then 0 by default.
    pub l1: Option<Vec<f64>>,
    /// The gap to the optimum at which a convex fit ends, relative to its objective or to its gain if that is less.
    pub tolerance: Option<f64>,
    /// The most iterations at one penalty, or steps of AdamW.
    pub max_iterations: Option<u32>,
    /// AdamW's initial rate.
    pub learning_rate: Option<f64>,
    /// AdamW's decoupled decay.
    pub weight_decay: Option<f64>,
    /// The share of a built-in MLP's hidden units that each row goes without.
    pub dropout: Option<f64>,
}

impl Hyperparameters {
    /// The defaults, at these penalties.
    pub fn with_l2(l2: impl IntoIterator<Item = f64>) -> Self {
        Self { l2: Some(l2.into_iter().collect()), ..Self::default() }
    }

    /// `spec` with these keys in place of its own, complete and checked.
    pub(super) fn applied_to(&self, mut spec: ProbeSpec) -> Result<ProbeSpec, TrainError> {
        spec.l2 = self.l2.clone().map(List::Many).or(spec.l2);
        if spec.l2_per_output && spec.c.is_none() {
            spec.l2.get_or_insert_with(|| List::Many(OUTPUT_PENALTIES.into()));
        }
        spec.l1 = self.l1.clone().map(List::Many).or(spec.l1);
        spec.tolerance = self.tolerance.or(spec.tolerance);
        spec.max_iterations = self.max_iterations.or(spec.max_iterations);
        spec.learning_rate = self.learning_rate.map(List::One).or(spec.learning_rate);
        spec.weight_decay = self.weight_decay.map(List::One).or(spec.weight_decay);
        spec.dropout = self.dropout.map(List::One).or(spec.dropout);
        let search = *spec.search.get_or_insert(Search::All);
        let needs_split = [
            ("search", search != Search::All),
            ("choose_seed", spec.choose_seed),
            ("resamples", spec.resamples.is_some_and(|resamples| resamples > 0)),
        ];
        spec.complete().map_err(|(key, cause)| TrainError::Setting { key, cause })?;
        refuse(
            needs_split,
            "needs the split that a study draws; without one, every setting and seed is fitted and kept",
        )?;
        Ok(spec)
    }

    /// The keys of a module of the caller's own, which is trained as an MLP is.
    pub(super) fn for_module(&self) -> Result<ProbeSpec, TrainError> {
        let unused =
            [("l1", self.l1.is_some()), ("dropout", self.dropout.is_some()), ("tolerance", self.tolerance.is_some())];
        refuse(unused, "does not apply to a module that AdamW trains as it is")?;
        self.applied_to(ProbeSpec::new(Kind::Mlp))
    }
}

/// Refuses the first of `keys` that is set.
fn refuse(keys: [(&str, bool); 3], cause: &str) -> Result<(), TrainError> {
    let set = keys.into_iter().find(|&(_, is_set)| is_set);
    set.map_or(Ok(()), |(key, _)| Err(TrainError::Setting { key: key.into(), cause: cause.into() }))
}
