//! For each method that a study used: what it asks, and how far its answer goes.

use serde::Serialize;

use crate::Results;
use crate::numbers::counted;
use crate::study::{Manifest, names};

#[derive(Serialize)]
pub(crate) struct MethodRow {
    method: String,
    question: &'static str,
    controls: String,
    can_support: &'static str,
    cannot_support: &'static str,
}

const LINEAR: [&str; 3] = [
    "Can a linear readout decode the property?",
    "That the layer makes it linearly available on groups like these.",
    "That the model depends on it; or, if the probe fails, that it is absent.",
];
const NONLINEAR: [&str; 3] = [
    "Can a stronger readout decode the property?",
    "That the layer holds enough to compute it from.",
    "That the model computes it: the probe may have done so itself.",
];
const TRANSFER: [&str; 3] =
    ["Does the probe hold on other data?", "That the readout generalises to these sets.", "That it does beyond them."];
const CURVES: [&str; 3] = [
    "How many examples does the probe need?",
    "That one layer makes the property easier to learn than another.",
    "A ranking that holds for other kinds of probe.",
];
const CODE: [&str; 3] = [
    "How cheaply can the labels be sent, given the layer?",
    "That the layer makes the property accessible, counting the effort of learning.",
    "Comparisons between different label sets or sizes.",
];
const DIRECTIONS: [&str; 3] = [
    "Along which directions does the property lie?",
    "That a direction recurs across samples and methods.",
    "That it is the only one, or one that the model reads.",
];
const ERASURE: [&str; 3] = [
    "What can still be decoded without the subspace?",
    "That an eraser hides the property from new probes of these kinds.",
    "That no readout could recover it, or that the model needs it.",
];
const SIMILARITY: [&str; 3] = [
    "How alike are two layers on the same rows?",
    "That they arrange these stimuli alike, up to each measure's invariances.",
    "That they hold the same properties, or serve the same purpose.",
];
const INTERVENTION: [&str; 3] = [
    "Does editing the subspace change the model's behaviour?",
    "With the other steps, a causal role in this behaviour on such texts.",
    "A circuit, or that the model has no other route.",
];

pub(crate) fn methods(results: &Results, has_similarity: bool) -> Vec<MethodRow> {
    let (study, controls) = (&results.manifest.study, probe_controls(&results.manifest));
    let row = |method: String, [question, can_support, cannot_support]: [&'static str; 3], controls: String| {
        MethodRow { method, question, controls, can_support, cannot_support }
    };
    let probes = study["probe"].as_array().into_iter().flatten().map(|probe| {
        let is_linear = matches!(probe["kind"].as_str(), Some("linear" | "low-rank" | "mean-difference"));
        let name = format!("Probe: {}", probe["name"].as_str().unwrap_or_default());
        row(name, if is_linear { LINEAR } else { NONLINEAR }, controls.clone())
    });

    let count = |section: &str, key: &str, noun| counted(study[section][key].as_u64().unwrap_or(0) as usize, noun);
    let has = |section: &str| !study[section].is_null();
    let transfers = results.manifest.transfer_names();
    let edits = results.most_controls();
    let others = [
        (!transfers.is_empty(), "Transfer", TRANSFER, format!("The test rows, beside {}", transfers.join(", "))),
        (
            has("curves"),
            "Learning curves",
            CURVES,
            format!("The probes' controls, and {}", count("curves", "repeats", "order")),
        ),
        (has("mdl"), "Code length", CODE, "The probes' controls, and class frequencies alone".into()),
        (
            has("directions"),
            "Directions",
            DIRECTIONS,
            format!("{}, and other penalties", count("directions", "resamples", "half-sample refit")),
        ),
        (
            has("erasure"),
            "Erasure",
            ERASURE,
            format!(
                "{} of the same rank, and as many edits of the same norm",
                count("erasure", "repeats", "random subspace")
            ),
        ),
        (has_similarity, "Similarity", SIMILARITY, "None".into()),
        (
            edits.is_some(),
            "Intervention",
            INTERVENTION,
            format!("Up to {} of the same rank and norm", counted(edits.unwrap_or(0), "random edit")),
        ),
    ];
    let others = others.into_iter().filter(|(is_used, ..)| *is_used);
    probes.chain(others.map(|(_, method, words, controls)| row(method.into(), words, controls))).collect()
}

fn probe_controls(manifest: &Manifest) -> String {
    let ([tasks, permutations], baselines) = (manifest.control_counts(), names(&manifest.study["baseline"]));
    let parts = [
        (tasks > 0).then(|| counted(tasks, "control task")),
        (permutations > 0).then(|| counted(permutations, "permutation")),
        (!baselines.is_empty()).then(|| format!("baselines: {}", baselines.join(", "))),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
        .filter(|all| !all.is_empty())
        .unwrap_or("None".into())
}
