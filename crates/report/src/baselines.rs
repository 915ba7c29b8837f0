//! Which baseline, and which layer, a baseline's row in the summary belongs to.

use std::collections::HashMap;

use serde_json::Value;

use crate::study::Manifest;

/// Where a row of a baseline belongs.
pub(crate) struct BaselineRow {
    /// The `name` of its `[[baseline]]`.
    pub baseline: String,
    /// What it shares with the same baseline's rows for other layers.
    pub series: String,
    /// The one layer that it is compared with, unless it is compared with all.
    pub layer: Option<String>,
}

/// By the row's `layer`. The names are made again from the study: any part may hold a slash or a number, so they cannot
/// be taken apart.
pub(crate) fn rows(manifest: &Manifest) -> HashMap<String, BaselineRow> {
    let layers = texts(&manifest.study["data"]["layers"]);
    let stored: Vec<&str> = crate::study::names(&manifest.inputs["baselines"]);
    let (mut rows, mut whole) = (HashMap::new(), Vec::new());
    for settings in manifest.study["baseline"].as_array().into_iter().flatten() {
        let baseline = settings["name"].as_str().unwrap_or_default();
        let prefix = format!("baseline:{baseline}");
        let mut add = |name: String, series: String, layer: Option<&String>| {
            rows.insert(name, BaselineRow { baseline: baseline.into(), series, layer: layer.cloned() });
        };
        let sizes = texts(&settings["random_subspace"]);
        if sizes.is_empty() {
            add(prefix.clone(), prefix.clone(), None);
            whole.extend((!settings["activations"].is_null()).then_some((baseline, prefix)));
            continue;
        }
        let chosen = if settings["layers"].is_null() { layers.clone() } else { texts(&settings["layers"]) };
        let part = |part: &String, choices: usize| if choices > 1 { format!("/{part}") } else { String::new() };
        for layer in &chosen {
            for size in &sizes {
                let [at, size] = [part(layer, chosen.len()), part(size, sizes.len())];
                add(format!("{prefix}{at}{size}"), format!("{prefix}{size}"), Some(layer));
            }
        }
    }
    // What is left are the layers of other activations. Of baselines `a` and `a/b`, the longer name has the first claim.
    whole.sort_by_key(|(_, prefix)| std::cmp::Reverse(prefix.len()));
    for name in stored {
        for (baseline, prefix) in &whole {
            let Some(own) = name.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('/')) else { continue };
            let layer = layers.iter().find(|layer| *layer == own).cloned();
            let series = if layer.is_some() { prefix.clone() } else { name.into() };
            rows.entry(name.into()).or_insert(BaselineRow { baseline: (*baseline).into(), series, layer });
        }
    }
    rows
}

/// A key's one value, or each of its list.
fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::String(text) => vec![text.clone()],
        Value::Array(values) => values.iter().flat_map(texts).collect(),
        number => vec![number.to_string()],
    }
}
