//! A probe's weights with their description, wherever they were read from.

use std::path::PathBuf;
use std::sync::Arc;

use kernels::Matrix;
use probe_core::Architecture;
use results::ProbeDescription;
use train::{Dense, Probe};

/// A probe whose weights were saved. Once it is read, it needs no file.
pub struct SavedProbe {
    /// What it predicts, from what, and how well.
    pub description: ProbeDescription,
    /// Its weights, which take raw activations.
    pub probe: Probe,
    /// The mean of the layer's training rows.
    pub(super) mean: Vec<f32>,
    /// The folder or the file that it was read from, for messages.
    pub(crate) origin: PathBuf,
}

/// A saved tensor's shape and values.
pub(super) type Floats = (Vec<usize>, Vec<f32>);

/// Why tensors do not make a probe.
pub(super) enum TensorFault {
    /// No kind of probe has tensors of these names.
    Absent,
    /// Their shapes do not go together.
    Damaged,
}

impl SavedProbe {
    /// The number of features that it reads.
    pub fn width(&self) -> usize {
        self.probe.layers[0].weight.shape()[1]
    }

    /// Whether the weights, the mean and the description have sizes that go together.
    pub(super) fn is_consistent(&self) -> bool {
        self.probe.outputs() == self.description.logits() && self.mean.len() == self.width()
    }

    /// Tells it from a probe of the same id in another study.
    pub(crate) fn digest(&self) -> String {
        let values = self.probe.layers.iter().flat_map(|layer| layer.weight.values().iter().chain(&layer.bias));
        format!("w{}", &blake3::hash(&values.flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>()).to_hex()[..15])
    }
}

/// Makes a probe of the tensors that `find` gives by their `names`, such as `weight` or `readout.bias`.
pub(super) fn assemble<'a>(
    names: impl Iterator<Item = &'a str>,
    find: impl Fn(&str) -> Option<Floats>,
) -> Result<Probe, TensorFault> {
    let units = |name: &str| Some((name.strip_suffix("bias")?.to_owned(), *find(name)?.0.first()?));
    let architecture = Architecture::recognise(&names.filter_map(units).collect()).ok_or(TensorFault::Absent)?;
    let layer = |prefix: &String| {
        let (shape, weight) = find(&format!("{prefix}weight"))?;
        let (bias_shape, bias) = find(&format!("{prefix}bias"))?;
        let &[units, inputs] = &shape[..] else { return None };
        let is_whole = bias_shape == [units] && units * inputs > 0;
        is_whole.then(|| Arc::new(Dense { weight: Matrix::new(units, inputs, weight), bias }))
    };
    let layers: Option<Vec<_>> = architecture.prefixes().iter().map(layer).collect();
    let layers = layers.ok_or(TensorFault::Damaged)?;
    let shapes: Vec<_> = layers.iter().map(|layer| layer.weight.shape()).collect();
    if shapes != architecture.shapes(shapes[0][1], shapes[shapes.len() - 1][0]) {
        return Err(TensorFault::Damaged);
    }
    Ok(Probe::new(architecture, layers))
}
