//! `weights.safetensors`

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use analysis::Space;
use data::{Activations, Scaling};
use kernels::Matrix;
use safetensors::{Dtype, View};
use train::{Architecture, Dense, Probe};

use super::Run;
use super::folder::WEIGHTS;
use crate::error::Refusal;
use crate::{Error, FolderError};

struct Floats<'a> {
    shape: Vec<usize>,
    values: Cow<'a, [f32]>,
}

impl View for Floats<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        self.values.iter().flat_map(|value| value.to_le_bytes()).collect()
    }

    fn data_len(&self) -> usize {
        size_of_val(&*self.values)
    }
}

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

pub(super) fn write(out: &mut dyn Write, run: &Run) -> io::Result<()> {
    let mut tensors = Vec::new();
    for (unit, scaling) in run.units.iter().filter_map(|unit| Some((unit, unit.scaling.as_ref()?))) {
        let fold = if unit.fold == 0 { String::new() } else { format!("/{}", unit.fold) };
        for (name, values) in [("mean", &scaling.mean), ("scale", &scaling.scale)] {
            let floats =
                Floats { shape: vec![values.len()], values: values.iter().map(|&value| value as f32).collect() };
            tensors.push((format!("{}.{name}{fold}", run.plan.inputs[unit.input].name), floats));
        }
    }
    for (pairing, unit, block, _) in run.blocks() {
        for (set, fitted) in block.sets.iter().enumerate() {
            let fits = fitted
                .outcomes
                .iter()
                .flatten()
                .enumerate()
                .filter_map(|(index, outcome)| Some((index, outcome.saved.as_ref()?)));
            for (index, probe) in fits {
                let id = pairing.id(run.plan, unit, set, [index / pairing.grid.seeds, index % pairing.grid.seeds]);
                for (prefix, layer) in probe.architecture.prefixes().iter().zip(&probe.layers) {
                    let Dense { weight, bias } = &**layer;
                    tensors.push((
                        format!("{id}.{prefix}weight"),
                        Floats { shape: weight.shape().into(), values: weight.values().into() },
                    ));
                    tensors
                        .push((format!("{id}.{prefix}bias"), Floats { shape: vec![bias.len()], values: bias.into() }));
                }
            }
        }
    }
    out.write_all(&safetensors::serialize(tensors, None).map_err(io::Error::other)?)
}

/// The saved probe called `id`.
pub(crate) fn read_probe(folder: &Path, id: &str) -> Result<Probe, Error> {
    let lacks = |cause: String| Error::from(FolderError { folder: folder.to_owned(), cause: Refusal::Lacks(cause) });
    let unsaved = || {
        lacks(format!(
            "has no weights for {id:?}; a layer's chosen probes are saved, or with weights = \"all\" every fit to a layer"
        ))
    };
    let file = Activations::open(&Some(folder.join(WEIGHTS)).filter(|path| path.exists()).ok_or_else(unsaved)?)?;
    let find =
        |prefix: &str, part: &str| file.tensors().iter().find(|tensor| tensor.name == format!("{id}.{prefix}{part}"));
    let architecture =
        Architecture::recognise(|prefix| find(prefix, "bias")?.shape.first().copied()).ok_or_else(unsaved)?;

    let layer = |prefix: &String| {
        let (weight, bias) = (find(prefix, "weight")?, find(prefix, "bias")?);
        let &[units, inputs] = &weight.shape[..] else { return None };
        (bias.shape == [units] && units * inputs > 0).then_some(())?;
        Some(Arc::new(Dense { weight: Matrix::new(units, inputs, file.floats(weight)?), bias: file.floats(bias)? }))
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
