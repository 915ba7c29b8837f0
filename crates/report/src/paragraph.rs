//! The methods paragraph: what the study did, in words to paste into a paper.

use serde_json::Value;

use crate::numbers::counted;
use crate::study::{Manifest, names};
use crate::{Results, Row};

/// More names than this are counted.
const MAX_NAMES: usize = 8;

pub(crate) fn methods(results: &Results) -> String {
    let manifest = &results.manifest;
    let sentences = [Some(subject(manifest)), Some(split(manifest)), Some(fitting(manifest)), controls(results)];
    let sentences = sentences.into_iter().chain(further(manifest)).chain([edits(results), intervals(results)]);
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
    let (model, pooling) = (manifest.extraction["model"].as_str(), pooling(&manifest.extraction));
    let conditions = manifest.study["data"]["where"].as_object().into_iter().flatten();
    let kept: Vec<String> =
        conditions.map(|(column, cells)| format!("{column} is {}", values(cells).join(" or "))).collect();
    let kept = if kept.is_empty() { String::new() } else { format!(", on the rows where {}", and(&kept)) };
    let (model, seed) = (model.unwrap_or("a frozen model"), &manifest.study["seed"]);
    format!("We probed {layers} of {model}{pooling} for {tasks} with burnprobe {version} (seed {seed}){kept}")
}

/// Which tokens made a row, in brackets, if the extraction says.
fn pooling(extraction: &Value) -> String {
    let [pool, unit, roles, span] = ["pool", "unit", "roles", "span"].map(|key| extraction[key].as_str());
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

fn split(manifest: &Manifest) -> String {
    let ([train, val, test], data) =
        (["train", "val", "test"].map(|part| &manifest.rows[part]), &manifest.study["data"]);
    let sizes = format!("{train} training, {val} validation and {test} test rows");
    let how = match manifest.folds {
        1 if manifest.warnings.iter().any(|warning| warning.contains("were drawn from its training groups")) => {
            format!("We drew validation rows from the training side of a given split, leaving {sizes}")
        }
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
    let classes = if manifest.has_task("balance", true) {
        "cross-entropy (with classes weighted equally where asked)"
    } else {
        "cross-entropy"
    };
    let losses = [("classes", classes), ("values", "squared error")].into_iter();
    let losses = and(&losses
        .filter(|(target, _)| manifest.has_task("target", *target))
        .map(|(_, loss)| loss)
        .collect::<Vec<_>>());
    let criterion = values(&study["evaluate"]["select"]).concat().replace('_', " ");
    format!(
        "We fitted {} to {scaling}, by {losses}. The setting and the layer were chosen by validation {criterion}, and {scoring}",
        and(&probes.collect::<Vec<_>>())
    )
}

fn controls(results: &Results) -> Option<String> {
    let manifest = &results.manifest;
    let ([tasks, permutations], baselines) = (manifest.control_counts(), names(&manifest.study["baseline"]));
    let types = manifest.type_columns().join(" or ");
    let is_used = |scheme: &str| {
        manifest.tasks.as_object().into_iter().flatten().any(|(_, task)| task["permutation"]["scheme"] == scheme)
    };
    let schemes = [("groups", "between whole groups"), ("within", "within groups"), ("rows", "over rows")].into_iter();
    let schemes =
        schemes.filter(|(scheme, _)| is_used(scheme)).map(|(_, words)| words).collect::<Vec<_>>().join(" or ");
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
        (0, _) => ". Selectivity is the score less the permutations' mean score at the same setting",
        _ => ". Selectivity is the score less the controls' mean score at the same setting",
    };
    let is_floored = !selectivity.is_empty() && manifest.has_task("target", "values") && results.is_jackknifed();
    let floor = if is_floored { ", with an R² below 0 taken as 0" } else { "" };
    (!parts.is_empty()).then(|| format!("The same procedure was run on {}{selectivity}{floor}", and(&parts)))
}

fn further(manifest: &Manifest) -> [Option<String>; 5] {
    let (section, transfers) =
        (|name: &str| Some(&manifest.study[name]).filter(|own| !own.is_null()), manifest.transfer_names());
    let methods = |own: &Value| {
        let cased = |name: String| {
            if ["lda", "pca", "pls", "leace", "inlp"].contains(&&*name) { name.to_uppercase() } else { name }
        };
        let is_defined = |name: &String| name != "lda" || manifest.has_task("target", "classes");
        and(&values(&own["methods"]).into_iter().filter(is_defined).map(cased).collect::<Vec<_>>())
    };
    let (units, count) = (units(manifest), |own: &Value, noun| counted(own.as_u64().unwrap_or(0) as usize, noun));
    [
        (!transfers.is_empty()).then(|| format!("The chosen probes were also scored on the transfer data ({})", transfers.join(", "))),
        section("curves").map(|own| format!("Learning curves used nested subsets of the training {units}, in {}", count(&own["repeats"], "order"))),
        section("mdl").map(|_| "We measured online code length (Voita and Titov 2020)".into()),
        section("directions").map(|own| {
            let refits = format!(", and made {} on a random half of the training {units}", count(&own["resamples"], "refit"));
            format!("We found directions ({}){}", methods(own), if own["resamples"] == 0 { "" } else { &refits })
        }),
        section("erasure").map(|own| {
            format!("After erasure ({}) we fitted new probes on {units} that the eraser had not seen, beside random subspaces of the same rank", methods(own))
        }),
    ]
}

/// What is drawn, dealt and left out.
fn units(manifest: &Manifest) -> &'static str {
    if manifest.group().is_some() { "groups" } else { "rows" }
}

fn edits(results: &Results) -> Option<String> {
    let numbers = |column: &'static str| results.interventions.all().filter_map(move |row| row.number(column));
    let (least, most) = numbers("dose").reduce(f64::min).zip(numbers("dose").reduce(f64::max))?;
    Some(format!(
        "In the live model we steered along the probe's direction by {least} to {most} standard deviations, erased and \
         restored its subspace, and inserted a counterfactual's part, each beside up to {} of the same rank and norm",
        counted(results.most_controls()?, "random edit")
    ))
}

fn intervals(results: &Results) -> Option<String> {
    let (manifest, has_interval) =
        (&results.manifest, |row: &Row| row.number("accuracy_low").or(row.number("r2_low")).is_some());
    let method = if results.is_jackknifed() {
        format!("Intervals are 95% t intervals from a jackknife over the test {}", units(manifest))
    } else {
        let resamples = &manifest.study["evaluate"]["bootstrap"];
        format!("Intervals are 95% percentile bootstraps from {resamples} resamples of the test {}", units(manifest))
    };
    results.summary.iter().any(has_interval).then_some(method)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn the_tokens_that_made_a_row_are_described() {
        let pooled = json!({ "pool": "mean,last", "unit": "text", "roles": "[\"assistant\"]" });
        assert_eq!(
            super::pooling(&pooled),
            " (mean and last pooling over each text's tokens, in assistant turns only)"
        );
        assert_eq!(
            super::pooling(&json!({ "unit": "token", "span": "" })),
            " (a row for each token, within a given span)"
        );
    }
}
