//! The methods paragraph: what the study did, in words to paste into a paper.

use serde_json::Value;

use crate::Results;
use crate::numbers::counted;
use crate::study::{Manifest, names};

/// More names than this are counted.
const MAX_NAMES: usize = 8;

pub(crate) fn methods(results: &Results) -> String {
    let manifest = &results.manifest;
    let sentences = [Some(subject(manifest)), Some(split(manifest)), Some(fitting(manifest)), controls(manifest)];
    let edits = results.interventions.all().next().map(|_| {
        "In the live model we measured the behaviour's gradient in the probe's subspace, steered along it by dose, erased \
         and restored it, and inserted a counterfactual's part, each beside random edits of the same rank and norm"
            .into()
    });
    let sentences = sentences.into_iter().chain(further(manifest)).chain([edits, intervals(manifest)]);
    sentences.flatten().map(|sentence| sentence + ".").collect::<Vec<_>>().join(" ")
}

/// "a, b and c"
fn and(items: &[impl AsRef<str>]) -> String {
    match &items.iter().map(AsRef::as_ref).collect::<Vec<_>>()[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        lone => lone.concat(),
    }
}

/// A key's one value, or each of its list.
fn values(value: &Value) -> Vec<String> {
    let shown = |own: &Value| match own {
        Value::String(text) => text.clone(),
        Value::Array(widths) => widths.iter().map(Value::to_string).collect::<Vec<_>>().join(" × "),
        number => number.to_string().trim_end_matches(".0").into(),
    };
    value
        .as_array()
        .map_or_else(|| Vec::from_iter((!value.is_null()).then(|| shown(value))), |all| all.iter().map(shown).collect())
}

fn subject(manifest: &Manifest) -> String {
    let tasks: Vec<&String> = manifest.tasks.as_object().into_iter().flatten().map(|(name, _)| name).collect();
    let tasks = if tasks.len() > MAX_NAMES { format!("{} properties", tasks.len()) } else { and(&tasks) };
    let (layers, version) =
        (counted(manifest.layer_count(), "layer"), values(&manifest.versions["burnprobe"]).concat());
    format!(
        "We probed {layers} of a frozen model for {tasks} with burnprobe {version} (seed {})",
        manifest.study["seed"]
    )
}

fn split(manifest: &Manifest) -> String {
    let ([train, val, test], data) =
        (["train", "val", "test"].map(|part| &manifest.rows[part]), &manifest.study["data"]);
    let sizes = format!("{train} training, {val} validation and {test} test rows");
    let how = match manifest.folds {
        1 if data["split"].is_string() => format!("We used a given split of {sizes}"),
        1 => format!("We drew a split of {sizes}"),
        folds => format!(
            "We used {folds}-fold cross-validation, choosing within each fold and pooling the out-of-fold predictions"
        ),
    };
    how + &manifest
        .group()
        .map_or(", taking rows to be independent".into(), |group| format!("; no {group} was on two sides"))
}

fn fitting(manifest: &Manifest) -> String {
    const KEYS: [(&str, &str); 7] = [
        ("l2", "L2 penalty"),
        ("rank", "rank"),
        ("hidden", "hidden units"),
        ("features", "features"),
        ("dropout", "dropout"),
        ("learning_rate", "learning rate"),
        ("weight_decay", "weight decay"),
    ];
    let described = |probe: &Value| {
        let grid = KEYS
            .iter()
            .map(|(key, name)| (name, values(&probe[key])))
            .filter(|(_, own)| own.iter().any(|value| value != "0"));
        let seeds = probe["seeds"].as_u64().filter(|&seeds| seeds > 1).map(|seeds| format!("{seeds} seeds averaged"));
        let grid: Vec<String> = grid.map(|(name, own)| format!("{name} {}", own.join(", "))).chain(seeds).collect();
        let kind = values(&probe["kind"]).concat().replace("mlp", "MLP");
        format!("{kind} probes{}", if grid.is_empty() { String::new() } else { format!(" ({})", grid.join("; ")) })
    };
    let (study, probes) = (&manifest.study, manifest.study["probe"].as_array().into_iter().flatten().map(described));
    let scaling = if study["data"]["standardize"] == true {
        "features standardised on the training rows"
    } else {
        "unscaled features"
    };
    let scoring = if study["evaluate"]["test"] == "none" {
        "no test rows were scored"
    } else {
        "test rows only scored that choice"
    };
    let criterion = values(&study["evaluate"]["select"]).concat().replace('_', " ");
    format!(
        "We fitted {} to {scaling}. The setting and the layer were chosen by validation {criterion}, and {scoring}",
        and(&probes.collect::<Vec<_>>())
    )
}

fn controls(manifest: &Manifest) -> Option<String> {
    let ([tasks, permutations], baselines) = (manifest.control_counts(), names(&manifest.study["baseline"]));
    let types = manifest.type_columns().join(" or ");
    let parts: Vec<String> = [
        (tasks > 0).then(|| {
            format!("{} that give each {types} a random label (Hewitt and Liang 2019)", counted(tasks, "control task"))
        }),
        (permutations > 0).then(|| format!("{} of the labels", counted(permutations, "permutation"))),
        (!baselines.is_empty()).then(|| format!("{} ({})", counted(baselines.len(), "baseline"), baselines.join(", "))),
    ]
    .into_iter()
    .flatten()
    .collect();
    let selectivity = match (tasks, permutations) {
        (0, 0) => "",
        (0, _) => ". Selectivity is the score less the permutations' mean score at the same setting",
        _ => ". Selectivity is the score less the controls' mean score at the same setting",
    };
    (!parts.is_empty()).then(|| format!("The same procedure was run on {}{selectivity}", and(&parts)))
}

fn further(manifest: &Manifest) -> [Option<String>; 5] {
    let (section, transfers) =
        (|name: &str| Some(&manifest.study[name]).filter(|own| !own.is_null()), manifest.transfer_names());
    let methods = |own: &Value| {
        let cased = |name: String| {
            if ["lda", "pca", "pls", "leace", "inlp"].contains(&&*name) { name.to_uppercase() } else { name }
        };
        and(&values(&own["methods"]).into_iter().map(cased).collect::<Vec<_>>())
    };
    [
        (!transfers.is_empty()).then(|| format!("The chosen probes were also scored on the transfer data ({})", transfers.join(", "))),
        section("curves").map(|own| format!("Learning curves used nested subsets of whole training groups, in {} orders", own["repeats"])),
        section("mdl").map(|_| "We measured online code length (Voita and Titov 2020)".into()),
        section("directions").map(|own| {
            format!("We compared directions ({}), and refitted the probe on {} random halves of the training groups", methods(own), own["resamples"])
        }),
        section("erasure").map(|own| {
            format!("After erasure ({}) we fitted new probes on groups that the eraser had not seen, beside random subspaces of the same rank", methods(own))
        }),
    ]
}

fn intervals(manifest: &Manifest) -> Option<String> {
    let evaluate = &manifest.study["evaluate"];
    let resamples = evaluate["bootstrap"].as_u64().filter(|&count| count > 0 && evaluate["test"] != "none")?;
    let unit = if manifest.group().is_some() { "groups" } else { "rows" };
    Some(format!("Intervals are 95% percentile bootstraps from {resamples} resamples of the test {unit}"))
}
