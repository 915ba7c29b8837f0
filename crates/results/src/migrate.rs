//! What the first release's manifests do not record, worked out from what they do.
//!
//! Only this file reads meaning out of a sentence or a name. Those were written by that release, so they cannot change.

use crate::manifest::{BaselineInput, Manifest};
use crate::warning::{Warning, WarningKind};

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
    let mut of_activations: Vec<_> = manifest.study.baseline.iter().filter(|own| own.activations.is_some()).collect();
    of_activations.sort_by_key(|settings| std::cmp::Reverse(settings.name.len()));
    let known: std::collections::HashSet<String> = inputs.iter().map(BaselineInput::layer).collect();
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
