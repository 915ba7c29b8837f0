//! What makes two runs the same.

use std::path::PathBuf;

use kernels::Backend;
use results::manifest::{Inputs, TableDigest, TransferDigest};
use results::store::Identity;
use serde_json::{Value, json};

use super::Plan;
use crate::settings::Settings;

/// The identity is the same for the same settings, input content and backend, wherever the files lie.
pub(crate) fn identify(plan: &Plan, backend: Backend) -> Identity {
    let mut settings = resolved_settings(plan);
    for path in settings.paths() {
        *path = PathBuf::new();
    }
    let parts = [json!(settings), json!(input_digests(plan)), json!(backend.name())];
    let described = Value::from_iter(parts.into_iter().chain(plan.revised_split().map(Value::from)));
    Identity { fingerprint: blake3::hash(described.to_string().as_bytes()).to_string(), backend: backend.name().into() }
}

/// The settings, with the names of the layers that were found.
pub(crate) fn resolved_settings(plan: &Plan) -> Settings {
    let mut settings = plan.settings.clone();
    settings.data.layers = Some(plan.layers().map(|layer| layer.name.clone()).collect());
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
