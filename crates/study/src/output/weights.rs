//! `weights.safetensors`

use std::io;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::Run;

/// A tensor at a time, straight from the units' files.
pub(super) fn write(path: &Path, run: &Run) -> io::Result<()> {
    let mut tensors = Vec::new();
    for (unit, scaling) in run.units.iter().filter_map(|unit| Some((unit, unit.scaling?))) {
        for (name, span) in ["mean", "scale"].into_iter().zip(scaling) {
            tensors.push((
                scaling_name(&run.plan.inputs[unit.input].name, name, &unit.fold.to_string()),
                vec![span.len],
                unit.shelf.bytes(span),
            ));
        }
    }
    for (pairing, unit, block, _) in run.blocks() {
        for (set, fitted) in block.sets.iter().enumerate() {
            for (index, outcome) in
                fitted.outcomes.iter().flatten().enumerate().filter(|(_, each)| !each.saved.is_empty())
            {
                let (setting, seed) = (index / pairing.grid.seeds, index % pairing.grid.seeds);
                let id = pairing.id(run.plan, unit, set, [setting, seed]);
                for (prefix, &[weight, bias]) in
                    pairing.grid.settings[setting].architecture.prefixes().iter().zip(&outcome.saved)
                {
                    tensors.push((
                        format!("{id}.{prefix}weight"),
                        vec![bias.len, weight.len / bias.len],
                        unit.shelf.bytes(weight),
                    ));
                    tensors.push((format!("{id}.{prefix}bias"), vec![bias.len], unit.shelf.bytes(bias)));
                }
            }
        }
    }
    save_tensors(path, tensors.into_iter())
}

/// Each with its name, its shape and the bytes of its `f32` values.
pub(super) fn save_tensors<'a>(
    path: &Path,
    tensors: impl Iterator<Item = (String, Vec<usize>, &'a [u8])>,
) -> io::Result<()> {
    let views = tensors.map(|(name, shape, bytes)| Ok((name, TensorView::new(Dtype::F32, shape, bytes)?)));
    views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize_to_file(views, None, path))
        .map_err(io::Error::other)
}

pub(crate) fn scaling_name(layer: &str, part: &str, fold: &str) -> String {
    if fold == "0" { format!("{layer}.{part}") } else { format!("{layer}.{part}/{fold}") }
}
