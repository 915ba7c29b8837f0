//! The kind of probe that a trainer fits, and how.

use std::ops::RangeInclusive;

use probe_core::{Aggregate, Architecture};

use crate::{Grid, Optimizer, Ranking, Setting, Sparsity, TrainError, defaults};

/// Far above real use, so that a slip is refused before it fills the memory.
const MAX_UNITS: usize = 16_384;

/// The settings of a probe along the difference of class means, which has none of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct MeanDifferenceConfig;

/// The settings of k-sparse probes: linear probes on the first k features of a ranking.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SparseConfig {
    /// Each is fitted at every penalty.
    pub k: Vec<usize>,
    /// Each label set has its own.
    pub ranking: Ranking,
}

impl SparseConfig {
    /// Ranks by the difference of means.
    pub fn new(k: impl IntoIterator<Item = usize>) -> Self {
        Self { k: k.into_iter().collect(), ranking: Ranking::default() }
    }
}

impl From<SparseConfig> for ProbeKind {
    fn from(config: SparseConfig) -> Self {
        Self { sparse: Some(config), ..Architecture::Linear.into() }
    }
}

/// A built-in kind of probe. Each of their configs converts to this.
#[derive(Clone, Debug)]
pub struct ProbeKind {
    architecture: Architecture,
    pub(super) is_mean_difference: bool,
    sparse: Option<SparseConfig>,
}

impl<C: Into<Architecture>> From<C> for ProbeKind {
    fn from(config: C) -> Self {
        Self { architecture: config.into(), is_mean_difference: false, sparse: None }
    }
}

impl From<MeanDifferenceConfig> for ProbeKind {
    fn from(_: MeanDifferenceConfig) -> Self {
        Self { architecture: Architecture::Linear, is_mean_difference: true, sparse: None }
    }
}

/// How to fit. What is `None` has the default that a study would give the kind.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Hyperparameters {
    /// Each is a fit, of the mean loss plus `l2 / 2` times the squared weights.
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

fn within(argument: &'static str, value: f64, range: RangeInclusive<f64>) -> Result<f64, TrainError> {
    let cause = || format!("must be from {} to {}, but is {value}", range.start(), range.end());
    if range.contains(&value) { Ok(value) } else { Err(TrainError::Invalid { argument, cause: cause() }) }
}

impl Hyperparameters {
    /// The defaults, at these penalties.
    pub fn with_l2(l2: impl IntoIterator<Item = f64>) -> Self {
        Self { l2: Some(l2.into_iter().collect()), ..Self::default() }
    }

    pub(super) fn optimizer(&self, is_penalised: bool) -> Optimizer {
        Optimizer {
            learning_rate: self.learning_rate.unwrap_or(defaults::LEARNING_RATE),
            weight_decay: self.weight_decay.unwrap_or(if is_penalised { 0.0 } else { defaults::WEIGHT_DECAY }),
            dropout: self.dropout.unwrap_or(0.0),
        }
    }

    pub(super) fn grid(&self, kind: &ProbeKind) -> Result<Grid, TrainError> {
        use Architecture::{Attention, Linear, LowRank, RandomFeatures, TokenLinear};
        let architecture = &kind.architecture;
        let shapes = architecture.shapes(1, 1);
        let has_no_window = matches!(architecture, Attention(.., Some(0)) | TokenLinear(Aggregate::Rolling(0)));
        let is_sized = (*architecture == Linear || shapes.len() > 1) && !has_no_window;
        if !is_sized || !shapes.iter().all(|[_, inputs]| (1..=MAX_UNITS).contains(inputs)) {
            let cause = format!("needs sizes from 1 to {MAX_UNITS}, and at least one, but is {architecture:?}");
            return Err(TrainError::Invalid { argument: "kind", cause });
        }
        let is_penalised = matches!(architecture, Linear | LowRank(_) | RandomFeatures(_) | TokenLinear(_));
        let mut grid = self.checked(
            architecture,
            is_penalised,
            !matches!(architecture, Linear | RandomFeatures(_) | TokenLinear(_)),
        )?;
        if kind.is_mean_difference {
            grid.settings = vec![Setting::new(Linear, None, None)];
        }
        if let Some(sparsities) = self.sparsities(kind)? {
            grid.settings = Sparsity::combine(&grid.settings, sparsities);
        }
        Ok(grid)
    }

    fn sparsities(&self, kind: &ProbeKind) -> Result<Option<Vec<Sparsity>>, TrainError> {
        let invalid = |argument, cause: &str| Err(TrainError::Invalid { argument, cause: cause.into() });
        let is_linear = kind.architecture == Architecture::Linear && !kind.is_mean_difference;
        match (&self.l1, &kind.sparse) {
            (None, None) => Ok(None),
            (Some(l1), None) if is_linear && !l1.is_empty() => {
                l1.iter().map(|&l1| within("l1", l1, 1e-12..=1e12).map(|l1| Some(Sparsity::L1(l1)))).collect()
            }
            (Some(_), _) => invalid("l1", "applies to a linear probe, and needs at least one penalty"),
            (None, Some(SparseConfig { k, .. })) if k.is_empty() || k.iter().any(|k| !(1..=MAX_UNITS).contains(k)) => {
                invalid("k", &format!("needs sizes from 1 to {MAX_UNITS}, and at least one"))
            }
            (None, &Some(SparseConfig { ref k, ranking })) => {
                Ok(Some(k.iter().map(|&k| Sparsity::Top { k, ranking }).collect()))
            }
        }
    }

    pub(super) fn module_grid(&self) -> Result<Grid, TrainError> {
        if self.l1.is_some() {
            return Err(TrainError::Invalid { argument: "l1", cause: "applies to the built-in linear probe".into() });
        }
        if self.dropout.is_some() {
            return Err(TrainError::Invalid {
                argument: "dropout",
                cause: "a module of your own applies its own".into(),
            });
        }
        self.checked(&Architecture::Linear, false, true)
    }

    fn checked(&self, architecture: &Architecture, is_penalised: bool, is_network: bool) -> Result<Grid, TrainError> {
        let mut l2 = self
            .l2
            .clone()
            .unwrap_or_else(|| if is_penalised && self.l1.is_none() { defaults::PENALTIES.into() } else { vec![0.0] });
        if l2.is_empty() {
            return Err(TrainError::Invalid { argument: "l2", cause: "needs at least one penalty".into() });
        }
        l2.iter().try_for_each(|&l2| within("l2", l2, 0.0..=1e12).map(drop))?;
        l2.sort_by(|a, b| b.total_cmp(a));
        let mut optimizer = self.optimizer(is_penalised);
        if architecture.reads_tokens() {
            optimizer.learning_rate = self.learning_rate.unwrap_or(defaults::TOKEN_RATE);
            optimizer.weight_decay = self.weight_decay.unwrap_or(defaults::TOKEN_DECAY);
        }
        within("learning_rate", optimizer.learning_rate, 1e-12..=1e38)?;
        within("weight_decay", optimizer.weight_decay, 0.0..=1e12)?;
        within("dropout", optimizer.dropout, 0.0..=0.99)?;
        let max_iterations =
            self.max_iterations.unwrap_or(if is_network { defaults::MAX_STEPS } else { defaults::MAX_ITERATIONS });
        within("max_iterations", max_iterations.into(), 1.0..=1e6)?;
        let setting = |l2| Setting {
            sparsity: Sparsity::None,
            architecture: architecture.clone(),
            l2: Some(l2),
            optimizer: is_network.then_some(optimizer),
        };
        Ok(Grid {
            settings: l2.into_iter().map(setting).collect(),
            seeds: 1,
            tolerance: within("tolerance", self.tolerance.unwrap_or(defaults::TOLERANCE), 1e-12..=0.5)?,
            max_iterations,
        })
    }
}
