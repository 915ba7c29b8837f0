//! `weights.safetensors`

use std::io;
use std::path::Path;
use std::sync::Arc;

use analysis::Space;
use data::{Activations, Scaling};
use kernels::Matrix;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use train::{Architecture, Dense, Probe};

use super::Run;
use super::folder::WEIGHTS;
use crate::Error;
use crate::error::Refusal;

/// The probe that takes raw activations and gives values in their own units.
pub(crate) fn for_raw_activations(probe: &Probe, scaling: &Scaling, space: &Space) -> Probe {
    let mut layers = probe.layers.clone();
    let ([units, width], first) = (layers[0].weight.shape(), &layers[0]);
    let (weights, bias): (Vec<_>, _) =
        first.weight.rows().zip(&first.bias).map(|(weights, &bias)| scaling.unscale(weights, bias)).unzip();
    layers[0] = Dense { weight: Matrix::new(units, width, weights.concat()), bias }.into();
    if let (Space::Values(values), Some(last)) = (space, layers.last_mut()) {
        let Dense { weight, bias } = Arc::make_mut(last);
        for ((weights, bias), (mean, scale)) in weight.rows_mut().zip(bias).zip(values.means.iter().zip(&values.scales))
        {
            weights.iter_mut().for_each(|weight| *weight = (f64::from(*weight) * scale) as f32);
            *bias = (f64::from(*bias) * scale + mean) as f32;
        }
    }
    Probe { architecture: probe.architecture.clone(), layers }
}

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

fn scaling_name(layer: &str, part: &str, fold: &str) -> String {
    if fold == "0" { format!("{layer}.{part}") } else { format!("{layer}.{part}/{fold}") }
}

/// That of a layer's training rows in a fold.
pub(crate) fn read_mean(folder: &Path, layer: &str, fold: &str) -> Result<Vec<f32>, Error> {
    let (file, name) = (Activations::open(&folder.join(WEIGHTS))?, scaling_name(layer, "mean", fold));
    let mean = file.tensors().iter().find(|tensor| tensor.name == name).and_then(data::Tensor::floats);
    mean.ok_or_else(|| Refusal::Lacks(format!("{WEIGHTS} has no tensor {name:?}")).of(folder))
}

/// The saved probe called `id`.
pub(crate) fn read_probe(folder: &Path, id: &str) -> Result<Probe, Error> {
    let lacks = |cause: String| Refusal::Lacks(cause).of(folder);
    let unsaved = || {
        lacks(format!(
            "has no weights for {id:?}; a layer's chosen probes are saved, or with weights = \"all\" every fit to a layer, \
             but never a baseline's"
        ))
    };
    let file = Activations::open(&Some(folder.join(WEIGHTS)).filter(|path| path.exists()).ok_or_else(unsaved)?)?;
    let find =
        |prefix: &str, part: &str| file.tensors().iter().find(|tensor| tensor.name == format!("{id}.{prefix}{part}"));
    let architecture =
        Architecture::recognise(|prefix| find(prefix, "bias")?.shape().first().copied()).ok_or_else(unsaved)?;

    let layer = |prefix: &String| {
        let (weight, bias) = (find(prefix, "weight")?, find(prefix, "bias")?);
        let &[units, inputs] = weight.shape() else { return None };
        (bias.shape() == [units] && units * inputs > 0).then_some(())?;
        Some(Arc::new(Dense { weight: Matrix::new(units, inputs, weight.floats()?), bias: bias.floats()? }))
    };
    let layers = architecture.prefixes().iter().map(layer).collect::<Option<Vec<_>>>().filter(|layers| {
        let shapes: Vec<_> = layers.iter().map(|layer| layer.weight.shape()).collect();
        shapes == architecture.shapes(shapes[0][1], shapes[shapes.len() - 1][0])
    });
    Ok(Probe {
        layers: layers.ok_or_else(|| lacks(format!("the tensors of {id:?} in {WEIGHTS} are damaged")))?,
        architecture,
    })
}
