//! What makes two runs the same.

use std::path::PathBuf;

use results::manifest::{Inputs, TableDigest, TransferDigest};
use results::store::Identity;

use super::Plan;
use crate::settings::Settings;

/// The identity is the same for the same settings, input content, split, backend and kernels, wherever the files lie.
///
/// Another release may make another fingerprint of the same plan, so a saved plan is compared by identifying it again.
pub(crate) fn identify(plan: &Plan, backend: &str, kernels: &str) -> Identity {
    let mut settings = resolved_settings(plan);
    for path in settings.paths() {
        *path = PathBuf::new();
    }
    // Whether a set was checked changes no result.
    settings.transfer.iter_mut().for_each(|set| set.check = true);
    let mut digest = blake3::Hasher::new();
    digest.update(serde_json::json!([settings, input_digests(plan), backend, kernels]).to_string().as_bytes());
    digest_rows(plan, &mut digest);
    Identity { fingerprint: digest.finalize().to_string(), backend: backend.into(), kernels: kernels.into() }
}

/// Adds what the plan made of its settings and inputs, and all of its units share.
pub(super) fn digest_rows(plan: &Plan, digest: &mut blake3::Hasher) {
    digest.update(&Vec::from_iter(plan.task_probes().flat_map(|task_probe| (task_probe.matched as u64).to_le_bytes())));
    digest.update(&Vec::from_iter(plan.groups.codes.iter().flat_map(|&group| (group as u64).to_le_bytes())));
    for fold in &plan.folds {
        digest.update(&Vec::from_iter(fold.split.parts.iter().map(|&part| part as u8)));
    }
    // The same settings and cells give other labels under other defaults.
    let labels = plan.tasks.iter().map(|task| (&task.classes, task.permutation.map(|permutation| permutation.scheme)));
    digest.update(serde_json::json!(labels.collect::<Vec<_>>()).to_string().as_bytes());
}

/// The settings, with the names of the layers that were found, and with `standardize` if every input has it.
pub(crate) fn resolved_settings(plan: &Plan) -> Settings {
    let mut settings = plan.settings.clone();
    settings.data.layers = Some(plan.layers().map(|layer| layer.name.clone()).collect());
    if settings.data.normalize.is_none() && plan.inputs.iter().all(|input| !input.is_sparse && input.entries == 0) {
        settings.data.standardize.get_or_insert(true);
    }
    settings
}

pub(crate) fn input_digests(plan: &Plan) -> Inputs {
    let stored = |is_layer| {
        plan.inputs
            .iter()
            .filter(|input| input.is_layer == is_layer)
            .filter_map(|input| input.content.clone())
            .collect()
    };
    let transfers = plan.transfers.iter().map(|set| TransferDigest {
        name: set.name.clone(),
        rows: set.rows.len(),
        layers: set.layers.clone(),
        labels: TableDigest { digest: set.labels_digest.clone() },
    });
    Inputs {
        layers: stored(true),
        labels: TableDigest { digest: plan.labels_digest.clone() },
        baselines: stored(false),
        transfers: transfers.collect(),
    }
}
