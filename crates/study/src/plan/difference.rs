//! How a study differs from one that a folder records, beyond having further layers or baselines.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use data::listed;
use results::Manifest;
use results::manifest::{Inputs, LayerDigest};
use serde_json::{Value, json};

use super::identity::digest_rows;
use super::{Input, Plan, input_digests, resolved_settings};
use crate::settings::{List, Settings};

/// A value in a message is cut after so many letters.
const SHOWN_LETTERS: usize = 48;

/// An earlier plan beside a later one. Each difference is a phrase for a message.
pub(super) struct Difference {
    /// What makes the earlier plan's units useless to the later one.
    pub changes: Vec<String>,
    /// The layers and baselines that only the earlier plan has, if there are any.
    pub left_out: Option<String>,
    /// The place of each of the earlier plan's inputs among the later one's.
    pub places: Vec<Option<usize>>,
}

impl Difference {
    pub fn between(earlier: &Plan, plan: &Plan) -> Self {
        let is_dense = earlier.inputs.iter().all(|input| !input.is_sparse && input.entries == 0);
        let mut changes = of_settings(resolved_settings(earlier), plan, is_dense);
        changes.extend(of_inputs(&input_digests(earlier), &input_digests(plan)));
        let places = places(earlier, plan);
        let unmatched = earlier.inputs.iter().zip(&places).filter(|(_, place)| place.is_none());
        let is_present = |name: &&String| plan.inputs.iter().any(|input| input.name == **name);
        let (changed, absent): (Vec<_>, Vec<_>) = unmatched.map(|(input, _)| &input.name).partition(is_present);
        // These mostly follow from a key or an input, which says it better.
        let others = [
            (earlier.edition != plan.edition, "the release's defaults".into()),
            (
                digest_split(earlier) != digest_split(plan),
                "the split or the groups, which without a `group` follow from the rows that are equal in every layer"
                    .into(),
            ),
            (!changed.is_empty(), format!("the width or the transfer sets of {}", listed(&changed))),
            (!places.iter().flatten().is_sorted(), "the order of data.layers or of the baselines".into()),
        ];
        if changes.is_empty() {
            changes.extend(others.into_iter().find_map(|(differs, phrase)| differs.then_some(phrase)));
        }
        let left_out = (!absent.is_empty()).then(|| format!("the layers and baselines ({} left out)", listed(&absent)));
        Self { changes, left_out, places }
    }

    /// Whether the later plan has all of the earlier one.
    pub fn is_growth(&self) -> bool {
        self.changes.is_empty() && self.left_out.is_none()
    }
}

fn digest_split(plan: &Plan) -> blake3::Hash {
    let mut digest = blake3::Hasher::new();
    digest_rows(plan, &mut digest);
    let of_transfers: Vec<_> = plan.transfers.iter().map(|set| &set.groups).collect();
    digest.update(json!(of_transfers).to_string().as_bytes()).finalize()
}

fn places(earlier: &Plan, plan: &Plan) -> Vec<Option<usize>> {
    let mut free: Vec<Option<String>> = plan.inputs.iter().map(|input| Some(substance(plan, input))).collect();
    let take = |input: &Input| {
        let wanted = Some(substance(earlier, input));
        let place = free.iter().position(|found| *found == wanted)?;
        free[place] = None;
        Some(place)
    };
    earlier.inputs.iter().map(take).collect()
}

/// What the units of `input` are fitted to and scored on. A baseline's input is renamed once it has siblings.
fn substance(plan: &Plan, input: &Input) -> String {
    let name = input.baseline.as_ref().map_or(&input.name, |baseline| &baseline.baseline);
    let transferred = plan.transfers.iter().map(|set| set.layers.iter().find(|layer| layer.name == input.name));
    let content = input.content.as_ref().map(|content| &content.digest);
    json!([input.is_layer, name, input.width, content, transferred.collect::<Vec<_>>()]).to_string()
}

/// The keys of `plan` that differ from the `earlier` resolved settings, whose inputs may all have been dense.
pub(super) fn of_settings(mut earlier: Settings, plan: &Plan, was_dense: bool) -> Vec<String> {
    let mut later = plan.settings.clone();
    if was_dense && earlier.data.standardize.is_some() {
        later.data.standardize.get_or_insert(true);
    }
    let names =
        |settings: &Settings| BTreeSet::from_iter(settings.baseline.iter().map(|baseline| baseline.name.clone()));
    let shared = &names(&earlier) & &names(&later);
    for settings in [&mut earlier, &mut later] {
        settings.paths().for_each(|path| *path = PathBuf::new());
        settings.data.layers = None;
        settings.data.join.clear();
        settings.baseline.retain(|baseline| shared.contains(&baseline.name));
        settings.baseline.sort_by(|a, b| a.name.cmp(&b.name));
        for baseline in &mut settings.baseline {
            baseline.layers = None;
            baseline.random_subspace.iter_mut().for_each(|sizes| *sizes = List::Many(Vec::new()));
        }
        for set in &mut settings.transfer {
            set.layers = None;
            set.check = true;
        }
    }
    let mut found = Vec::new();
    compare("", &json!(earlier), &json!(later), &mut found);
    let mut seen = HashSet::new();
    found.retain(|phrase| seen.insert(phrase.clone()));
    found
}

fn compare(key: &str, earlier: &Value, later: &Value, found: &mut Vec<String>) {
    match (earlier, later) {
        _ if earlier == later => {}
        (Value::Object(first), Value::Object(second)) => {
            for name in BTreeSet::from_iter(first.keys().chain(second.keys())) {
                let inner = if key.is_empty() { name.clone() } else { format!("{key}.{name}") };
                compare(&inner, &earlier[name], &later[name], found);
            }
        }
        (Value::Array(first), Value::Array(second)) if first.iter().chain(second).all(Value::is_object) => {
            if first.len() == second.len() {
                first.iter().zip(second).for_each(|(earlier, later)| compare(key, earlier, later, found));
            } else {
                found.push(format!("the number of [[{key}]] (was {}, now {})", first.len(), second.len()));
            }
        }
        _ => found.push(format!("{key} (was {}, now {})", shown(earlier), shown(later))),
    }
}

fn shown(value: &Value) -> String {
    let text = if value.is_null() { "not set".into() } else { value.to_string() };
    match text.char_indices().nth(SHOWN_LETTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// The inputs that both have under one name, with other content.
pub(super) fn of_inputs(earlier: &Inputs, later: &Inputs) -> Vec<String> {
    let changed = |earlier: &[LayerDigest], later: &[LayerDigest], owner: &str| {
        let differs =
            |layer: &&LayerDigest| later.iter().any(|other| other.name == layer.name && json!(other) != json!(layer));
        let names: Vec<&String> = earlier.iter().filter(differs).map(|layer| &layer.name).collect();
        (!names.is_empty()).then(|| format!("the activations of {}{owner}", listed(&names)))
    };
    let mut found = Vec::from_iter(changed(&earlier.layers, &later.layers, ""));
    found.extend((earlier.labels.digest != later.labels.digest).then(|| "the labels or their rows".into()));
    found.extend(changed(&earlier.baselines, &later.baselines, ""));
    for set in &earlier.transfers {
        let Some(other) = later.transfers.iter().find(|other| other.name == set.name) else { continue };
        let owner = format!(" in transfer {:?}", set.name);
        found.extend(changed(&set.layers, &other.layers, &owner));
        found.extend((set.labels.digest != other.labels.digest).then(|| format!("the labels or their rows{owner}")));
    }
    found
}

/// How the inputs of `plan` differ from those of the run that wrote `manifest`, and had the same settings.
pub(crate) fn from_record(manifest: &Manifest, plan: &Plan) -> Vec<String> {
    let inputs = input_digests(plan);
    let mut found = of_inputs(&manifest.inputs, &inputs);
    let names = |inputs: &Inputs| Vec::from_iter(inputs.baselines.iter().map(|layer| layer.name.clone()));
    found.extend((names(&manifest.inputs) != names(&inputs)).then(|| "the layers of the baselines".into()));
    let fold = &plan.folds[0];
    let rows = &manifest.rows;
    let is_split_alike = [rows.train, rows.val, rows.test] == [fold.train.len(), fold.val.len(), fold.test.len()];
    if found.is_empty() && !(is_split_alike && manifest.grouped_by == plan.grouped_by) {
        found.push("the split or the groups".into());
    }
    found
}
