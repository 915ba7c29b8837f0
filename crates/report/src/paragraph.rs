//! The methods paragraph: what the study did, in words to paste into a paper.

use std::collections::{BTreeMap, BTreeSet};

use data::Scheme;
use probe_core::{Kind, List, ProbeSpec, Search};
use results::manifest::{ByPart, Episodes, Manifest, SplitSource, TestMode};
use results::tables::Target;
use results::{IntervalMethod, Results};
use serde::Serialize;
use serde_json::{Value, json};

use crate::numbers::counted;
use crate::study::{StudyFacts, most_random_edits};

/// More names than this are counted.
const MAX_NAMES: usize = 8;

pub(crate) fn methods(results: &Results) -> String {
    let manifest = &results.manifest;
    let sentences = [Some(subject(manifest)), Some(split(results)), Some(fitting(manifest)), controls(results)];
    let sentences = sentences.into_iter().chain(further(manifest)).chain([
        thresholds(manifest),
        edits(results),
        q_values(results),
        intervals(results),
    ]);
    sentences.flatten().map(|sentence| sentence + ".").collect::<Vec<_>>().join(" ")
}

/// "a, b and c"
fn and(items: &[impl AsRef<str>]) -> String {
    match &items.iter().map(AsRef::as_ref).collect::<Vec<_>>()[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        lone => lone.concat(),
    }
}

/// The values of a key of a grid, as the manifest writes them.
fn values(key: &impl Serialize) -> Vec<String> {
    let values = match json!(key) {
        Value::Null => Vec::new(),
        Value::Array(values) => values,
        lone => vec![lone],
    };
    values.iter().map(|value| value.to_string().trim_matches('"').trim_end_matches(".0").into()).collect()
}

fn subject(manifest: &Manifest) -> String {
    let tasks: Vec<&String> = manifest.tasks.keys().collect();
    let tasks = if tasks.len() > MAX_NAMES { format!("{} properties", tasks.len()) } else { and(&tasks) };
    let layers = counted(manifest.study.data.layers.len(), "layer");
    let version = &manifest.overall.versions.burnprobe;
    let pooling = manifest.extraction.as_ref().map(pooling).unwrap_or_default();
    let conditions = manifest.study.data.conditions.iter();
    let kept: Vec<String> = conditions.map(|(column, cells)| format!("{column} is {}", cells.join(" or "))).collect();
    let kept = if kept.is_empty() { String::new() } else { format!(", on the rows where {}", and(&kept)) };
    let ways = Vec::from_iter(manifest.study.data.reading.combine.iter().map(|way| way.name()));
    let paired = if ways.is_empty() { String::new() } else { format!(", in pairs of rows ({}),", and(&ways)) };
    let model = manifest.model().unwrap_or("a frozen model");
    let seed = manifest.study.seed;
    format!("We probed {layers} of {model}{pooling}{paired} for {tasks} with burnprobe {version} (seed {seed}){kept}")
}

/// Which tokens made a row, in brackets, if the extraction says.
fn pooling(extraction: &BTreeMap<String, String>) -> String {
    let [pool, unit, roles, span] =
        ["pool", "unit", "roles", "span"].map(|key| extraction.get(key).map(String::as_str));
    let rows = match (pool, unit) {
        (Some(pools), Some(unit)) => {
            format!("{} pooling over each {unit}'s tokens", and(&pools.split(',').collect::<Vec<_>>()))
        }
        (None, Some("token")) => "a row for each token".into(),
        _ => return String::new(),
    };
    let roles = roles.and_then(|roles| serde_json::from_str::<Vec<String>>(roles).ok());
    let roles = roles.map_or(String::new(), |roles| format!(", in {} turns only", and(&roles)));
    let span = if span.is_some() { ", within a given span" } else { "" };
    format!(" ({rows}{roles}{span})")
}

fn split(results: &Results) -> String {
    let manifest = &results.manifest;
    let ByPart { train, val, test } = manifest.rows;
    let examples = if manifest.study.data.reading.pairs.is_some() { "pairs" } else { "rows" };
    let sizes = format!("{train} training, {val} validation and {test} test {examples}");
    let how = match manifest.folds {
        1 if results.has_drawn_validation => {
            format!("We drew validation rows from the training side of a given split, leaving {sizes}")
        }
        1 if matches!(manifest.study.data.split, SplitSource::Column(_)) => format!("We used a given split of {sizes}"),
        1 => format!("We drew a split of {sizes}"),
        folds => format!(
            "We used {folds}-fold cross-validation, choosing within each fold and pooling the out-of-fold predictions"
        ),
    };
    let ungrouped = match manifest.study.data.reading.pairs {
        Some(_) => ", taking pairs that no shared row connects to be independent",
        None => ", taking rows to be independent",
    };
    let again = manifest
        .repeats
        .map_or(String::new(), |repeats| format!(". We did so {repeats} times and averaged the scores"));
    how + &manifest.group().map_or(ungrouped.into(), |group| format!("; no {group} was on two sides")) + &again
}

/// Such as "MLP probes (hidden units 64; dropout 0.1)".
fn described(probe: &ProbeSpec) -> String {
    let widths = |widths: &List<usize>| widths.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ");
    let keys = [
        (if probe.l2_per_output { "an L2 penalty for each output, from" } else { "L2 penalty" }, values(&probe.l2)),
        ("inverse L2 penalty C", values(&probe.c)),
        ("L1 penalty", values(&probe.l1)),
        ("k", values(&probe.k)),
        ("temperature", values(&probe.temperature)),
        ("features ranked by", values(&probe.ranking)),
        ("rank", values(&probe.rank)),
        ("hidden units", probe.hidden.iter().flatten().map(widths).filter(|text| !text.is_empty()).collect()),
        ("heads", values(&probe.heads)),
        ("aggregate", values(&probe.aggregate)),
        ("window", values(&probe.window)),
        ("features", values(&probe.features)),
        ("dropout", values(&probe.dropout)),
        ("learning rate", values(&probe.learning_rate)),
        ("weight decay", values(&probe.weight_decay)),
    ];
    let used = keys.iter().filter(|(_, values)| values.iter().any(|value| value != "0"));
    let mut grid: Vec<String> = used.map(|(name, values)| format!("{name} {}", values.join(", "))).collect();
    match probe.search {
        // Every output tries all the penalties that are listed.
        Some(Search::Open) if probe.l2_per_output => grid.push("further ones for an output that chose an end".into()),
        _ if probe.l2_per_output => {}
        Some(Search::Early) => grid.push("no weaker L2 penalty once validation got worse".into()),
        Some(Search::Open) => {
            grid.push("no weaker L2 penalty once validation got worse, and further ones while it gained".into());
        }
        _ => {}
    }
    let is_seeded = probe.learning_rate.is_some() || probe.features.is_some();
    if let Some(seeds @ 2..) = probe.seeds.filter(|_| is_seeded) {
        grid.push(format!("{seeds} seeds {}", if probe.choose_seed { "to choose from" } else { "averaged" }));
    }
    let kind = if probe.kind == Kind::Mlp { "MLP" } else { probe.kind.name() };
    format!("{kind} probes{}", if grid.is_empty() { String::new() } else { format!(" ({})", grid.join("; ")) })
}

fn fitting(manifest: &Manifest) -> String {
    let study = &manifest.study;
    let probes = study.probe.iter().map(described);
    let scaling = match study.data.standardize {
        _ if study.data.normalize.is_some() => "activations scaled to unit length",
        Some(true) => "features standardised on the training rows",
        Some(false) => "unscaled features",
        None => "features standardised on the training rows (but sparse features and counts unscaled)",
    };
    let scoring = match study.evaluate.test {
        TestMode::Layers | TestMode::Selected if study.evaluate.final_fit => {
            "that choice was fitted again on the training and validation rows before test rows scored it"
        }
        TestMode::None => "no test rows were scored",
        TestMode::Layers | TestMode::Selected => "test rows only scored that choice",
    };
    let classes = if study.task.iter().any(|task| task.balance) {
        "cross-entropy (with classes weighted equally where asked)"
    } else {
        "cross-entropy"
    };
    let losses = [
        (Target::Classes, classes),
        (Target::Values, "squared error"),
        (Target::Tree, "the absolute error within each sentence (Hewitt and Manning 2019)"),
        (Target::Multilabel, "a two-class cross-entropy for each of several labels, which share their hyperparameters"),
    ]
    .into_iter();
    let losses =
        and(&losses.filter(|&(target, _)| manifest.has_target(target)).map(|(_, loss)| loss).collect::<Vec<_>>());
    let count = |kind| study.probe.iter().filter(|probe| probe.kind == kind).count();
    let closed_forms = count(Kind::MeanDifference);
    let method = match closed_forms {
        0 => format!("by {losses}"),
        _ if closed_forms == study.probe.len() => "in closed form".into(),
        _ => format!("by {losses} (the mean difference in closed form)"),
    };
    let vote = "a vote of the training rows of highest cosine";
    let fitted = match count(Kind::Knn) {
        0 => format!("{scaling}, {method}"),
        all if all == study.probe.len() => format!("raw rows, as {vote}"),
        _ => format!("{scaling}, {method}; a knn probe is instead {vote} among the raw rows"),
    };
    let mut criterion = study.evaluate.select.replace('_', " ");
    if count(Kind::Knn) > 0 && criterion == "loss" && manifest.has_target(Target::Classes) {
        criterion += " (accuracy for knn probes of classes, as in their permutation test)";
    }
    let ignored = study.task.iter().flat_map(|task| &task.ignore);
    let ignored: BTreeSet<String> =
        ignored.map(|(column, cells)| format!("{column} is {}", cells.join(" or "))).collect();
    let ignored = match Vec::from_iter(ignored).join(", or whose ") {
        none if none.is_empty() => none,
        words => format!(". Scores leave out the words whose {words}"),
    };
    format!(
        "We fitted {} to {fitted}. The hyperparameters and the layer were chosen by validation {criterion}, and {scoring}{ignored}",
        and(&probes.collect::<Vec<_>>())
    )
}

fn controls(results: &Results) -> Option<String> {
    let manifest = &results.manifest;
    let tasks = manifest.control_tasks();
    let permutations = manifest.permutations();
    let baselines = manifest.baseline_names();
    let types = manifest.type_columns().join(" or ");
    let is_used =
        |scheme| manifest.tasks.values().filter_map(|task| task.permutation).any(|used| used.scheme == scheme);
    let schemes = [
        (Scheme::Groups, "between whole groups"),
        (Scheme::Matched, "between whole groups of one size"),
        (Scheme::Rotate, "rotated within groups"),
        (Scheme::Within, "within groups"),
        (Scheme::Rows, "over rows"),
    ];
    let schemes = schemes.into_iter().filter(|&(scheme, _)| is_used(scheme)).map(|(_, words)| words);
    let schemes = match manifest.has_target(Target::Tree) {
        true => "shuffling the words of each tree".into(),
        false => schemes.collect::<Vec<_>>().join(" or "),
    };
    let parts: Vec<String> = [
        (tasks > 0).then(|| {
            format!("{} giving each {types} a random label (Hewitt and Liang 2019)", counted(tasks, "control task"))
        }),
        (permutations > 0).then(|| format!("{} of the labels ({schemes})", counted(permutations, "permutation"))),
        (!baselines.is_empty()).then(|| format!("{} ({})", counted(baselines.len(), "baseline"), baselines.join(", "))),
    ]
    .into_iter()
    .flatten()
    .collect();
    let selectivity = match (tasks, permutations) {
        (0, 0) => "",
        (0, _) => {
            ". Selectivity is the score less the mean score of the permutations fitted with the same hyperparameters"
        }
        _ => ". Selectivity is the score less the controls' mean score with the same hyperparameters",
    };
    let is_floored = !selectivity.is_empty()
        && manifest.has_target(Target::Values)
        && results.intervals == IntervalMethod::Jackknife;
    let floor = if is_floored { ", with an R² below 0 taken as 0" } else { "" };
    (!parts.is_empty()).then(|| format!("The same procedure was run on {}{selectivity}{floor}", and(&parts)))
}

fn further(manifest: &Manifest) -> [Option<String>; 6] {
    let study = &manifest.study;
    let transfers = manifest.transfer_names();
    let units = units(manifest);
    let methods = |names: &[String]| {
        let cased = |name: &String| {
            if ["lda", "pca", "pls", "leace", "inlp"].contains(&name.as_str()) {
                name.to_uppercase()
            } else {
                name.clone()
            }
        };
        let is_defined = |name: &&String| *name != "lda" || manifest.has_target(Target::Classes);
        and(&names.iter().filter(is_defined).map(cased).collect::<Vec<_>>())
    };
    [
        (!transfers.is_empty()).then(|| format!("The chosen probes were also scored on the transfer data ({})", transfers.join(", "))),
        study.curves.as_ref().map(|curves| format!("Learning curves used nested subsets of the training {units}, in {}", counted(curves.repeats, "order"))),
        study.mdl.map(|_| "We measured online code length (Voita and Titov 2020)".into()),
        study.episodes.as_ref().map(few_shots),
        study.directions.as_ref().map(|directions| {
            let refits = format!(", and made {} on a random half of the training {units}", counted(directions.resamples, "refit"));
            format!("We found directions ({}){}", methods(&directions.methods), if directions.resamples == 0 { "" } else { &refits })
        }),
        study.erasure.as_ref().map(|erasure| {
            format!("After erasure ({}) we fitted new probes on {units} that the eraser had not seen, beside random subspaces of the same rank", methods(&erasure.methods))
        }),
    ]
}

fn few_shots(episodes: &Episodes) -> String {
    let spread = "; their intervals add the episodes' variance to that of the test rows";
    format!(
        "Few-shot scores are means of {}, each fitted on {} training rows of each class with hyperparameters that no \
         other label chose{}",
        counted(episodes.repeats, "episode"),
        values(&episodes.shots).join(" or "),
        if episodes.repeats > 1 { spread } else { "" }
    )
}

/// What is drawn, dealt and left out.
fn units(manifest: &Manifest) -> &'static str {
    match manifest.group() {
        Some(_) => "groups",
        None if manifest.study.data.reading.pairs.is_some() => "clusters of connected pairs",
        None => "rows",
    }
}

fn thresholds(manifest: &Manifest) -> Option<String> {
    let benign = manifest.study.monitor.as_ref()?.benign.as_ref();
    let source = benign.map_or("the validation negatives".into(), |set| format!("a benign set ({set})"));
    let rate = manifest.meant_rate()?;
    Some(format!("Thresholds were set on {source}, aiming at a false positive rate of {rate}"))
}

fn edits(results: &Results) -> Option<String> {
    let doses = || results.interventions.all().filter_map(|row| row.dose);
    let (least, most) = doses().reduce(f64::min).zip(doses().reduce(f64::max))?;
    Some(format!(
        "In the live model we steered along the probe's direction by {least} to {most} standard deviations, erased and \
         restored its subspace, and inserted a counterfactual's part, each beside up to {} of the same rank and norm",
        counted(most_random_edits(results)?, "random edit")
    ))
}

fn q_values(results: &Results) -> Option<String> {
    let are_shown = results.manifest.tasks.len() > 1 && results.summary.iter().any(|row| row.q_value.0.is_some());
    are_shown
        .then(|| "Across the tasks, q-values control the false discovery rate (Benjamini and Hochberg 1995)".into())
}

fn intervals(results: &Results) -> Option<String> {
    let manifest = &results.manifest;
    let method = if results.intervals == IntervalMethod::Jackknife {
        format!("Intervals are 95% t intervals from a jackknife over the test {}", units(manifest))
    } else {
        let resamples = manifest.study.evaluate.bootstrap;
        format!("Intervals are 95% percentile bootstraps from {resamples} resamples of the test {}", units(manifest))
    };
    let method = method + if manifest.repeats.is_some() { ", each left out of all repeats at once" } else { "" };
    results.summary.iter().any(|row| row.test().is_some_and(|score| score.interval.is_some())).then_some(method)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    fn pooling(extraction: serde_json::Value) -> String {
        super::pooling(&serde_json::from_value(extraction).unwrap())
    }

    #[test]
    fn the_tokens_that_made_a_row_are_described() {
        let pooled = json!({ "pool": "mean,last", "unit": "text", "roles": "[\"assistant\"]" });
        assert_eq!(pooling(pooled), " (mean and last pooling over each text's tokens, in assistant turns only)");
        assert_eq!(pooling(json!({ "unit": "token", "span": "" })), " (a row for each token, within a given span)");
    }
}
