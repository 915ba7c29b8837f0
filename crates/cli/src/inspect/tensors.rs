//! The tensors of some activations.

use std::path::Path;

use data::{Activations, Axis, Reading, Role, Tensor};

use super::description::Description;
use super::starter::{Starter, key};
use crate::terminal::{columns, printable};

const SHOWN_TENSORS: usize = 200;

/// Adds the keys that say how to read them to the `starter`.
pub(super) fn describe(
    file: &Path,
    activations: &Activations,
    reading: &Reading,
    starter: &mut Starter,
) -> Description {
    let all = activations.tensors();
    let reading = &activations.with_example_axis(reading);
    let row = |tensor: &Tensor| {
        let role = match tensor.role(reading) {
            Role::Layer if reading.axes.iter().flatten().any(|&axis| axis == Axis::Layer) => "layers",
            Role::Layer => "layer",
            Role::NeedsAxes => "needs `axes`",
            Role::NeedsBits => "needs `bits`",
            _ if reading.mask.as_ref() == Some(&tensor.name) => "mask",
            Role::NamedOtherwise => "left out for its name, unless `layers` lists it",
            Role::Incidental => "layer if `layers` lists it, or if there is no other",
            Role::Other => "left out",
        };
        let shards = if tensor.shard_count() > 1 {
            format!(", first of {} shards", tensor.shard_count())
        } else {
            String::new()
        };
        vec![tensor.name.clone(), format!("{:?}{shards}", tensor.shape()), tensor.type_name(), role.into()]
    };
    let more = (all.len() > SHOWN_TENSORS).then(|| vec![format!("… {} in all", all.len())]);
    let table = columns(&["tensor", "shape", "type", "read as"], all.iter().take(SHOWN_TENSORS).map(row).chain(more));
    let (verdict, rows) = match activations.layers(reading, None).map(|selection| selection.layers) {
        Ok(layers) => {
            let (first, last) = (&layers[0], &layers[layers.len() - 1]);
            let span =
                format!("{} of {} rows, from {:?} ({} wide)", layers.len(), first.shape[0], first.name, first.shape[1]);
            (format!("Layers: {span} to {:?} ({} wide)", last.name, last.shape[1]), Some(first.shape[0]))
        }
        Err(error) => (format!("Not ready: {error}"), None),
    };

    let lines = &mut starter.activations;
    lines.push(key("activations", file.to_string_lossy()));
    lines.extend(reading.axes.iter().map(|axes| key("axes", axes)).chain(reading.pool.map(|pool| key("pool", pool))));
    lines.extend(reading.mask.iter().map(|mask| key("mask", mask)).chain(reading.bits.map(|bits| key("bits", bits))));
    lines.extend(open_questions(all, reading));
    Description { text: format!("{table}\n\n{}", printable(&verdict)), rows }
}

/// As comments, since a wrong guess at one of these would run and mislead.
fn open_questions(all: &[Tensor], reading: &Reading) -> Vec<String> {
    let first_with = |role| all.iter().find(|tensor| tensor.role(reading) == role);
    let mut lines = Vec::new();
    if let Some(tensor) = first_with(Role::NeedsAxes) {
        let choices: &[&[&str]] = match tensor.shape().len() {
            3 => &[&["row", "token", "feature"], &["layer", "row", "feature"], &["row", "layer", "feature"]],
            _ => &[
                &["layer", "row", "token", "feature"],
                &["row", "token", "layer", "feature"],
                &["row", "feature", "height", "width"],
            ],
        };
        lines.push(format!("# Say what the axes of {:?} are, such as:", tensor.shape()));
        lines.extend(choices.iter().map(|axes| format!("# {}", key("axes", axes))));
        lines.push("# pool = \"last\"  # with tokens: first, last, mean, max, or none for a row per token".into());
    }
    let ids = all.iter().find(|tensor| tensor.looks_like_ids());
    let has_tokens = !lines.is_empty() || reading.pool.is_some();
    let mask = all.iter().find(|tensor| has_tokens && reading.mask.is_none() && tensor.looks_like_mask());
    lines.extend(mask.map(|mask| format!("# {}", key("mask", &mask.name))));
    lines.extend(
        first_with(Role::NeedsBits)
            .map(|_| "# bits = \"bf16\"  # or \"f16\": the floats that the 16-bit integers hold".into()),
    );
    lines.extend(ids.map(|ids| format!("# {}  # to join on this column of the labels", key("id", &ids.name))));
    lines
}
