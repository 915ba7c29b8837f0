//! A `[[probe]]` block: its keys, their check, and the grid that they span.

use serde::{Deserialize, Serialize};
use train::{Architecture, Grid, Optimizer, Setting, defaults};

use super::List;
use super::check::{Wrong, each_in, require};

/// Bounds well above real use, so that a slip of the keyboard is refused before it fills the memory.
const MAX_FITS: usize = 10_000;
const MAX_UNITS: usize = 16_384;
const MAX_DEPTH: usize = 32;
const MAX_ITERATIONS: u32 = 1_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    #[default]
    Linear,
    LowRank,
    Mlp,
    Bilinear,
    RandomFeatures,
    MeanDifference,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["linear", "low-rank", "mlp", "bilinear", "random-features", "mean-difference"][self as usize]
    }
}

/// After [`Probe::complete`], a key has a value if and only if the kind uses it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct Probe {
    pub kind: Kind,
    pub name: String,
    l2: Option<List<f64>>,
    rank: Option<List<usize>>,
    hidden: Option<Vec<List<usize>>>,
    features: Option<List<usize>>,
    dropout: Option<List<f64>>,
    learning_rate: Option<List<f64>>,
    weight_decay: Option<List<f64>>,
    seeds: Option<usize>,
    tolerance: Option<f64>,
    max_iterations: Option<u32>,
}

/// Gives a key its default, and refuses one that has none because the kind has no use for it.
fn fill<T>(value: &mut Option<T>, default: Option<T>, key: &str, kind: Kind) -> Result<(), Wrong> {
    require(value.is_none() || default.is_some(), key, format!("does not apply to a {} probe", kind.name()))?;
    *value = value.take().or(default);
    Ok(())
}

fn or_empty<T>(list: &Option<List<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}

impl Probe {
    /// Fills in the kind's defaults and checks every key.
    pub fn complete(&mut self) -> Result<(), Wrong> {
        if self.name.is_empty() {
            self.name = self.kind.name().into();
        }
        let name = self.name.clone();
        let placed = |(key, cause)| (format!("{key} of probe {name:?}"), cause);
        self.fill_defaults().and_then(|()| self.check()).map_err(placed)
    }

    fn fill_defaults(&mut self) -> Result<(), Wrong> {
        use Kind::*;
        let kind = self.kind;
        let is_network = matches!(kind, LowRank | Mlp | Bilinear);
        let is_penalised = matches!(kind, Linear | LowRank | RandomFeatures);
        let l2 = if is_penalised { defaults::PENALTIES.into() } else { vec![0.0] };
        fill(&mut self.l2, (kind != MeanDifference).then_some(List::Many(l2)), "l2", kind)?;
        let rank = [(LowRank, 4), (Bilinear, 32)].into_iter().find(|&(owner, _)| owner == kind);
        fill(&mut self.rank, rank.map(|(_, rank)| List::One(rank)), "rank", kind)?;
        fill(&mut self.hidden, (kind == Mlp).then(|| vec![List::Many(vec![defaults::HIDDEN_UNITS])]), "hidden", kind)?;
        fill(&mut self.features, (kind == RandomFeatures).then_some(List::One(1024)), "features", kind)?;
        fill(&mut self.dropout, (kind == Mlp).then_some(List::One(0.0)), "dropout", kind)?;
        fill(&mut self.learning_rate, is_network.then_some(List::One(defaults::LEARNING_RATE)), "learning_rate", kind)?;
        let decay = if is_penalised { 0.0 } else { defaults::WEIGHT_DECAY };
        fill(&mut self.weight_decay, is_network.then_some(List::One(decay)), "weight_decay", kind)?;
        fill(&mut self.seeds, Some(1), "seeds", kind)?;
        fill(&mut self.tolerance, is_penalised.then_some(defaults::TOLERANCE), "tolerance", kind)?;
        let iterations = if is_network { defaults::MAX_STEPS } else { defaults::MAX_ITERATIONS };
        fill(&mut self.max_iterations, (kind != MeanDifference).then_some(iterations), "max_iterations", kind)
    }

    fn check(&mut self) -> Result<(), Wrong> {
        for (key, list) in [("rank", &self.rank), ("features", &self.features)] {
            list.iter().try_for_each(|list| each_in(key, list, 1..=MAX_UNITS))?;
        }
        for (key, list, range) in [
            ("l2", &self.l2, 0.0..=1e12),
            ("dropout", &self.dropout, 0.0..=0.99),
            ("learning_rate", &self.learning_rate, 1e-12..=1e38),
            ("weight_decay", &self.weight_decay, 0.0..=1e12),
        ] {
            list.iter().try_for_each(|list| each_in(key, list, range.clone()))?;
        }
        if let Some(networks) = &self.hidden {
            let cause = "must list the widths of each network: [[64], [128]] is two networks, and [[64, 128]] one of two layers";
            let is_clear = networks.len() == 1 || networks.iter().all(|widths| matches!(widths, List::Many(_)));
            require(is_clear && !networks.is_empty(), "hidden", cause)?;
            for (place, widths) in networks.iter().enumerate() {
                let cause =
                    format!("a network must have from 1 to {MAX_DEPTH} hidden layers, but one has {}", widths.len());
                require((1..=MAX_DEPTH).contains(&widths.len()), "hidden", cause)?;
                widths.chunks(1).try_for_each(|width| each_in("hidden", width, 1..=MAX_UNITS))?;
                require(
                    networks[..place].iter().all(|other| **other != **widths),
                    "hidden",
                    format!("lists {:?} twice", &**widths),
                )?;
            }
        }
        each_in("seeds", &[self.seeds.unwrap_or(1)], 1..=MAX_FITS)?;
        each_in("max_iterations", &[self.max_iterations.unwrap_or(1)], 1..=MAX_ITERATIONS)?;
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
        let fits =
            lists.into_iter().chain([self.architectures().len()]).chain(self.seeds).fold(1, usize::saturating_mul);
        require(fits <= MAX_FITS, "the grid", format!("may have {MAX_FITS} settings and seeds, but has {fits}"))
    }

    fn architectures(&self) -> Vec<Architecture> {
        let sized = |sizes, make: fn(usize) -> Architecture| or_empty(sizes).iter().copied().map(make).collect();
        match self.kind {
            Kind::Linear | Kind::MeanDifference => vec![Architecture::Linear],
            Kind::LowRank => sized(&self.rank, Architecture::LowRank),
            Kind::Mlp => self.hidden.iter().flatten().map(|widths| Architecture::Mlp(widths.to_vec())).collect(),
            Kind::Bilinear => sized(&self.rank, Architecture::Bilinear),
            Kind::RandomFeatures => sized(&self.features, Architecture::RandomFeatures),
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
                settings.extend(or_none(&self.l2).into_iter().map(|l2| Setting {
                    architecture: architecture.clone(),
                    l2,
                    optimizer,
                }));
            }
        }
        let (tolerance, max_iterations) = (self.tolerance.unwrap_or_default(), self.max_iterations.unwrap_or_default());
        Grid { settings, seeds: self.seeds.unwrap_or(1), tolerance, max_iterations }
    }
}
