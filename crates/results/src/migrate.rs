//! What earlier releases did not record, worked out from what they did. `tests/stored` has their files.
//!
//! Only this file reads meaning out of a sentence or a name. Those were written by a release, so they cannot change.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use probe_core::{Aggregate, Architecture, Kind};

use crate::ProbeDescription;
use crate::codec::has_column;
use crate::error::ReadError;
use crate::manifest::{BaselineInput, FittedOn, Manifest};
use crate::store::Identity;
use crate::tables::SummaryRow;
use crate::warning::{Warning, WarningKind};

/// Names the backend as today's command does. Before `--kernels`, all kernels were fused, and `ndarray` meant `cpu`.
pub(crate) fn backend(manifest: &mut Manifest) {
    if manifest.kernels.is_empty() {
        manifest.kernels = "fused".into();
        manifest.backend = manifest.backend.replace("ndarray", "cpu");
    }
}

/// Names the backend that goes on with a saved plan. The fused kernels that `ndarray` and `flex` ran are now `cpu`'s.
pub fn identity(recorded: Identity) -> Identity {
    if !recorded.kernels.is_empty() {
        return recorded;
    }
    let backend = if recorded.backend == "wgpu" { "wgpu" } else { "cpu" };
    Identity { backend: backend.into(), kernels: "fused".into(), ..recorded }
}

/// What goes on with the study of a manifest.
pub fn identity_of(manifest: &Manifest) -> Identity {
    let Manifest { fingerprint, backend, kernels, .. } = manifest;
    identity(Identity { fingerprint: fingerprint.clone(), backend: backend.clone(), kernels: kernels.clone() })
}

/// Where a unit was fitted that does not say so itself, according to the manifests of the folders that held it.
pub fn fitted_on(unit: &String, manifests: &[&Manifest]) -> FittedOn {
    let mut groups = manifests.iter().flat_map(|manifest| &manifest.fitted_on);
    let listed = groups.find(|group| group.units.contains(unit)).map(|group| group.fitted_on.clone());
    let without_list = manifests.iter().filter(|manifest| manifest.fitted_on.is_empty());
    listed.unwrap_or_else(|| FittedOn::joined(without_list.map(|manifest| &manifest.overall)))
}

/// The jackknife came in the same release as the column `p_floor`.
pub(crate) fn is_jackknifed(folder: &Path) -> Result<bool, ReadError> {
    has_column::<SummaryRow>(folder, "p_floor")
}

/// A phrase of each grave warning, the gravest first.
const PHRASES: [(&str, WarningKind); 8] = [
    ("did not converge", WarningKind::NotConverged),
    ("on transfer set", WarningKind::TransferFails),
    ("no group column", WarningKind::NoGroups),
    ("intervals need", WarningKind::FewTestGroups),
    ("not clearly better", WarningKind::BaselineNotBeaten),
    ("no controls were run", WarningKind::NoControls),
    ("there is no p-value", WarningKind::PermutedAcrossGroups),
    ("some classes have no", WarningKind::AbsentClasses),
];

pub(crate) fn warnings(manifest: &Manifest) -> Vec<Warning> {
    let recorded = manifest.warning_kinds.as_ref().filter(|kinds| kinds.len() == manifest.warnings.len());
    let kind = |index: usize, message: &str| match recorded {
        Some(kinds) => kinds[index],
        None => {
            PHRASES.iter().find(|(phrase, _)| message.contains(phrase)).map_or(WarningKind::Notice, |found| found.1)
        }
    };
    manifest.warnings.iter().enumerate().map(|(index, message)| kind(index, message).saying(message)).collect()
}

pub(crate) fn has_drawn_validation(manifest: &Manifest) -> bool {
    let is_said = || manifest.warnings.iter().any(|warning| warning.contains("were drawn from its training groups"));
    manifest.has_drawn_validation.unwrap_or_else(is_said)
}

/// Any part of a name may hold a slash or a number, so the names are made again from the study and not taken apart.
pub(crate) fn baselines(manifest: &Manifest) -> Vec<BaselineInput> {
    if let Some(recorded) = &manifest.baselines {
        return recorded.clone();
    }
    let layers = &manifest.study.data.layers;
    let mut inputs = Vec::new();
    for settings in &manifest.study.baseline {
        let baseline = &settings.name;
        let Some(sizes) = &settings.random_subspace else {
            let (name, series) = (baseline.clone(), baseline.clone());
            inputs.push(BaselineInput { baseline: baseline.clone(), name, series, counterpart: None });
            continue;
        };
        let chosen = settings.layers.as_ref().unwrap_or(layers);
        for layer in chosen {
            for size in sizes.iter() {
                let at = if chosen.len() > 1 { format!("/{layer}") } else { String::new() };
                let size = if sizes.len() > 1 { format!("/{size}") } else { String::new() };
                inputs.push(BaselineInput {
                    baseline: baseline.clone(),
                    name: format!("{baseline}{at}{size}"),
                    series: format!("{baseline}{size}"),
                    counterpart: Some(layer.clone()),
                });
            }
        }
    }

    // What is left are the layers of other activations. Of baselines `a` and `a/b`, the longer name has the first claim.
    let mut of_activations: Vec<_> =
        manifest.study.baseline.iter().filter(|settings| settings.activations.is_some()).collect();
    of_activations.sort_by_key(|settings| std::cmp::Reverse(settings.name.len()));
    let known: HashSet<String> = inputs.iter().map(BaselineInput::layer).collect();
    for stored in manifest.inputs.baselines.iter().filter(|stored| !known.contains(&stored.name)) {
        let owner = of_activations.iter().find_map(|settings| {
            Some((&settings.name, stored.name.strip_prefix(&BaselineInput::marked(&settings.name))?.strip_prefix('/')?))
        });
        if let Some((baseline, layer)) = owner {
            let name = format!("{baseline}/{layer}");
            let counterpart = layers.iter().find(|known| *known == layer).cloned();
            let series = if counterpart.is_some() { baseline.clone() } else { name.clone() };
            inputs.push(BaselineInput { baseline: baseline.clone(), name, series, counterpart });
        }
    }
    inputs
}

impl ProbeDescription {
    /// Fills in the `architecture` that a probe file lacks, given the `units` of each saved layer by its name.
    pub fn supply_architecture(&mut self, units: &BTreeMap<String, usize>) {
        self.architecture = self.architecture.take().or_else(|| Some(self.first_architecture(units)?.into()));
    }

    /// Takes out a local path, and lifts a threshold that lies on a benign score clear of the `rounding` of its sums.
    pub fn bring_up_to_date(&mut self, architecture: &Architecture, rounding: f32) {
        self.extraction = self.extraction.take().map(data::without_local_path);
        if std::mem::replace(&mut self.is_threshold_clear, true) {
            return;
        }
        let lifted = |logit: f32| logit + analysis::rounding_of(logit, rounding);
        self.threshold = self.threshold.map(|logit| lifted(logit as f32).into());
        // Under a maximum no prefix scores above its sequence, so the one threshold is right for streams too.
        if matches!(
            architecture,
            Architecture::MultiMax(..) | Architecture::TokenLinear(Aggregate::Max | Aggregate::Ema)
        ) {
            self.stream_threshold = self.threshold;
        }
    }

    fn first_architecture(&self, units: &BTreeMap<String, usize>) -> Option<Architecture> {
        let hidden = (0..).map_while(|depth| units.get(&format!("hidden{depth}")).copied()).collect();
        let named = |stem: &str| units.iter().find_map(|(name, &units)| Some((name.strip_prefix(stem)?, units)));
        Some(match self.kind {
            Kind::Linear | Kind::MeanDifference | Kind::Sparse => Architecture::Linear,
            Kind::Knn => return None,
            Kind::LowRank => Architecture::LowRank(*units.get("down")?),
            Kind::Mlp => Architecture::Mlp(hidden),
            Kind::Bilinear => Architecture::Bilinear(units.get("factors")? / 2),
            Kind::RandomFeatures => Architecture::RandomFeatures(*units.get("projection")?),
            Kind::Multimax => Architecture::MultiMax(units.get("multimax")?.checked_div(self.logits())?, hidden),
            Kind::Attention => {
                let (suffix, scores) = named("attention")?;
                let window = suffix.strip_prefix("_window").and_then(|window| window.parse().ok());
                Architecture::Attention(scores / (1 + self.logits()), hidden, window)
            }
            Kind::TokenLinear => Architecture::TokenLinear(match named("token_")?.0 {
                "mean" => Aggregate::Mean,
                "max" => Aggregate::Max,
                "ema" => Aggregate::Ema,
                other => Aggregate::Rolling(other.strip_prefix("rolling")?.parse().ok()?),
            }),
            _ => return None,
        })
    }
}
