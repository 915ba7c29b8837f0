//! A probe with its description, wherever it came from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use data::{Extraction, Normalize};
use kernels::Matrix;
use results::ProbeDescription;
use train::{Architecture, Dense, Predictor, Probe};

use crate::Error;
use crate::making::Making;

/// A probe that says what it predicts, and from what. Once it is read, it needs no file.
#[derive(Clone)]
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
        let numbers_if = |applies: bool| if applies { numbers.clone() } else { Vec::new() };
        let classes = numbers_if(predictor.has_classes);
        let tags = numbers_if(predictor.is_multilabel);
        let columns = if predictor.has_classes || predictor.is_multilabel { vec!["labels".into()] } else { numbers };
        let mut description = ProbeDescription {
            id: "in memory".into(),
            task: "labels".into(),
            layer: "layer".into(),
            probe: predictor.kind.name().into(),
            kind: predictor.kind,
            architecture: Some(predictor.centred.architecture.clone().into()),
            columns,
            classes,
            tags,
            is_only_layer: true,
            holds_training_rows: predictor.centred.training_rows(),
            normalize: predictor.is_unit.then_some(Normalize::Unit),
            is_threshold_clear: true,
            ..Default::default()
        };
        description.reading.offsets = predictor.kind.reads_tokens().then(|| "offsets".into());
        description.format_version = description.least_version();
        let mean = predictor.centre.iter().map(|&mean| mean as f32).collect();
        Self { description, predictor, mean, origin: "the fitted probe".into() }
    }
}

impl SavedProbe {
    /// `None` unless the sizes of the weights, which take raw activations, fit the mean and the description.
    pub(super) fn new(mut description: ProbeDescription, raw: Probe, mean: Vec<f32>, origin: PathBuf) -> Option<Self> {
        let is_consistent = raw.outputs() == description.logits() && mean.len() == raw.layers[0].weight.shape()[1];
        let means: Vec<f64> = mean.iter().copied().map(f64::from).collect();
        description.bring_up_to_date(&raw.architecture, raw.rounding(&means));
        let predictor = Predictor {
            kind: description.kind,
            has_classes: !description.classes.is_empty(),
            is_multilabel: !description.tags.is_empty(),
            centred: raw,
            centre: vec![0.0; mean.len()].into(),
            is_unit: description.normalize.is_some(),
        };
        is_consistent.then_some(Self { description, predictor, mean, origin })
    }

    /// Whether all its numbers are finite. Otherwise it would flag nothing, whatever it was given.
    pub(super) fn is_finite(&self) -> bool {
        let layers = &self.predictor.centred.layers;
        let weights = layers.iter().flat_map(|layer| layer.weight.values().iter().chain(&layer.bias));
        let thresholds = [self.description.threshold, self.description.stream_threshold].into_iter().flatten();
        weights.chain(&self.mean).all(|value| value.is_finite())
            && thresholds.chain(self.predictor.centre.iter().copied()).all(f64::is_finite)
    }

    /// How the rows that it was fitted on were made.
    pub(crate) fn making(&self) -> Making<'_> {
        Making { extraction: self.description.extraction.as_ref(), reading: &self.description.reading }
    }

    /// The model's own names for the layers that it reads side by side. Most probes read one.
    pub fn model_layers(&self) -> Vec<String> {
        let making = self.making();
        making.parts(&self.description.layer).iter().map(|part| making.split(part).1.to_owned()).collect()
    }

    /// Refuses the activations at `origin` if they were made otherwise than its own, and warns of other weights.
    pub(crate) fn check_making(&self, given: Making, origin: &Path) -> Result<Vec<String>, Error> {
        let compared = self.making().compare(given, &self.description.layer, self.description.kind.reads_tokens());
        compared.map_err(|cause| Error::MadeOtherwise { activations: origin.into(), cause })
    }

    /// The same for states that `extraction` describes. If those are tokens, the caller will pool them as its own were.
    pub fn check_states(&self, extraction: Extraction, origin: &Path) -> Result<Vec<String>, Error> {
        let mut extraction = data::without_local_path(extraction);
        if extraction.get("unit").is_some_and(|unit| unit == "token") {
            let fitted = |key: &str| Some((key.to_owned(), self.making().recorded(key)?.to_owned()));
            let of_pooling = ["unit", "pool", "add_generation_prompt"];
            extraction.retain(|key, _| !of_pooling.contains(&key.as_str()));
            extraction.extend(of_pooling.into_iter().filter_map(fitted));
        }
        self.check_making(Making { extraction: Some(&extraction), ..self.making() }, origin)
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
    architecture.admits(&shapes).then(|| Probe::new(architecture, layers)).filter(Probe::has_sound_labels)
}
