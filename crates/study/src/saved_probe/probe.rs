//! A probe with its description, wherever it came from.

use std::path::PathBuf;
use std::sync::Arc;

use kernels::Matrix;
use results::{PROBE_FORMAT_VERSION, ProbeDescription};
use train::{Architecture, Dense, Predictor, Probe};

/// A probe that says what it predicts, and from what. Once it is read, it needs no file.
pub struct SavedProbe {
    /// What it predicts, from what, and how well.
    pub description: ProbeDescription,
    /// The probe itself.
    pub predictor: Predictor,
    /// The mean of the layer's training rows.
    pub(super) mean: Vec<f32>,
    /// The folder or the file that it was read from, for messages.
    pub(crate) origin: PathBuf,
}

/// A saved tensor's shape and values.
pub(super) type Floats = (Vec<usize>, Vec<f32>);

/// A probe that a trainer has fitted belongs to no study, so its classes or columns are only numbered.
impl From<Predictor> for SavedProbe {
    fn from(predictor: Predictor) -> Self {
        let numbers = Vec::from_iter((0..predictor.labels()).map(|number| number.to_string()));
        let (columns, classes) =
            if predictor.has_classes { (vec!["labels".into()], numbers) } else { (numbers, Vec::new()) };
        let mut description = ProbeDescription {
            format_version: PROBE_FORMAT_VERSION,
            id: "in memory".into(),
            task: "labels".into(),
            layer: "layer".into(),
            probe: predictor.kind.name().into(),
            kind: predictor.kind,
            architecture: Some(predictor.centred.architecture.clone().into()),
            columns,
            classes,
            is_only_layer: true,
            ..Default::default()
        };
        description.reading.offsets = predictor.kind.reads_tokens().then(|| "offsets".into());
        let mean = predictor.centre.iter().map(|&mean| mean as f32).collect();
        Self { description, predictor, mean, origin: "the fitted probe".into() }
    }
}

impl SavedProbe {
    /// `None` unless the sizes of the weights, which take raw activations, fit the mean and the description.
    pub(super) fn new(description: ProbeDescription, raw: Probe, mean: Vec<f32>, origin: PathBuf) -> Option<Self> {
        let is_consistent = raw.outputs() == description.logits() && mean.len() == raw.layers[0].weight.shape()[1];
        let predictor = Predictor {
            kind: description.kind,
            has_classes: !description.classes.is_empty(),
            centred: raw,
            centre: vec![0.0; mean.len()].into(),
        };
        is_consistent.then_some(Self { description, predictor, mean, origin })
    }

    /// Tells it from a probe of the same id in another study.
    pub(crate) fn digest(&self) -> String {
        let layers = &self.predictor.centred.layers;
        let values = layers.iter().flat_map(|layer| layer.weight.values().iter().chain(&layer.bias));
        format!("w{}", &blake3::hash(&values.flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>()).to_hex()[..15])
    }
}

/// The probe whose tensors `find` gives by their names, such as `readout.bias`, if they are those of `architecture`.
pub(super) fn assemble(architecture: Architecture, find: impl Fn(&str) -> Option<Floats>) -> Option<Probe> {
    let layer = |prefix: &String| {
        let (shape, weight) = find(&format!("{prefix}weight"))?;
        let (bias_shape, bias) = find(&format!("{prefix}bias"))?;
        let &[units, inputs] = &shape[..] else { return None };
        let is_whole = bias_shape == [units] && units * inputs > 0;
        is_whole.then(|| Arc::new(Dense { weight: Matrix::new(units, inputs, weight), bias }))
    };
    let layers: Vec<_> = architecture.prefixes().iter().map(layer).collect::<Option<_>>()?;
    let shapes: Vec<_> = layers.iter().map(|layer| layer.weight.shape()).collect();
    (shapes == architecture.shapes(shapes[0][1], shapes[shapes.len() - 1][0])).then(|| Probe::new(architecture, layers))
}
