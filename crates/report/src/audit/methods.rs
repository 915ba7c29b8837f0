//! For each method that a study used: what it asks, and how far its answer goes.

use results::Results;
use results::manifest::Manifest;
use serde::Serialize;

use crate::numbers::counted;
use crate::study::{StudyFacts, most_random_edits};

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
const TREES: [&str; 3] = [
    "Do the words' projections lie as their tree does?",
    "That the layer's geometry holds the trees of sentences like these.",
    "That the model parses, or uses these trees.",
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
    let study = &results.manifest.study;
    let mut rows = Vec::new();
    let mut add = |method: &str, [question, can_support, cannot_support]: [&'static str; 3], controls: String| {
        rows.push(MethodRow { method: method.into(), question, controls, can_support, cannot_support });
    };
    for probe in &study.probe {
        let words = match probe.kind.tree_measure() {
            Some(_) => TREES,
            None if probe.kind.is_linear() => LINEAR,
            None => NONLINEAR,
        };
        add(&format!("Probe: {}", probe.name), words, probe_controls(&results.manifest));
    }
    if !study.transfer.is_empty() {
        add("Transfer", TRANSFER, format!("The test rows, beside {}", results.manifest.transfer_names().join(", ")));
    }
    if let Some(curves) = &study.curves {
        add("Learning curves", CURVES, format!("The probes' controls, and {}", counted(curves.repeats, "order")));
    }
    if study.mdl.is_some() {
        add("Code length", CODE, "The probes' controls, and class frequencies alone".into());
    }
    if let Some(directions) = &study.directions {
        let refits = counted(directions.resamples, "half-sample refit");
        add("Directions", DIRECTIONS, format!("{refits}, and other penalties"));
    }
    if let Some(erasure) = &study.erasure {
        let subspaces = counted(erasure.repeats, "random subspace");
        add("Erasure", ERASURE, format!("{subspaces} of the same rank, and as many edits of the same norm"));
    }
    if has_similarity {
        add("Similarity", SIMILARITY, "None".into());
    }
    if let Some(edits) = most_random_edits(results) {
        add("Intervention", INTERVENTION, format!("Up to {} of the same rank and norm", counted(edits, "random edit")));
    }
    rows
}

fn probe_controls(manifest: &Manifest) -> String {
    let tasks = manifest.control_tasks();
    let permutations = manifest.permutations();
    let baselines = manifest.baseline_names();
    let parts = [
        (tasks > 0).then(|| counted(tasks, "control task")),
        (permutations > 0).then(|| counted(permutations, "permutation")),
        (!baselines.is_empty()).then(|| format!("baselines: {}", baselines.join(", "))),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
        .filter(|all| !all.is_empty())
        .unwrap_or("None".into())
}
