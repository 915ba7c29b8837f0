//! A probe as one safetensors file: its tensors, the layer's `mean`, and its description as metadata.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use data::{Fault, InputError};
use kernels::Matrix;
use results::files::begins_with;
use results::{PROBE_FORMAT_VERSION, ProbeDescription, write_whole};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use train::{Dense, Predictor};

use super::probe::{Floats, SavedProbe, assemble};
use crate::Error;

/// The one key of the metadata. It stands at the start of the file, which tells a probe from any other file.
const KEY: &str = "burnprobe_probe";
const MEAN: &str = "mean";
/// A trainer's probe also keeps its centre in `f64` and its first layer's output there, which a raw bias only rounds.
const CENTRE: &str = "centre";
const AT_CENTRE: &str = "output_at_centre";
/// A trainer's sparse probe also lists the features that it reads, the most telling first.
const FEATURES: &str = "features";

/// Saving a fitted probe as one safetensors file, which Python and `burnprobe predict` read too.
pub trait ProbeFile: Sized {
    /// Writes the file whole. It replaces an earlier probe, and no other file.
    fn save(&self, file: impl AsRef<Path>) -> Result<(), Error>;

    /// Reads a probe that was saved from Rust or from Python, by a trainer or from a study.
    fn load(file: impl AsRef<Path>) -> Result<Self, Error>;
}

impl ProbeFile for Predictor {
    fn save(&self, file: impl AsRef<Path>) -> Result<(), Error> {
        SavedProbe::from(self.clone()).save(file.as_ref())
    }

    fn load(file: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(SavedProbe::from_file(file.as_ref())?.predictor)
    }
}

impl SavedProbe {
    /// Reads what [`Self::save`] wrote.
    pub fn from_file(file: &Path) -> Result<Self, Error> {
        let unreadable = |cause| refusal(file, Fault::Unreadable(cause));
        file.metadata().map_err(unreadable)?;
        // Activations that were named by mistake may be too large to read whole.
        if !begins_with(file, KEY) {
            return Err(refusal(file, Fault::NotAProbe));
        }
        Self::from_bytes(&std::fs::read(file).map_err(unreadable)?, file)
    }

    /// Reads what [`Self::to_bytes`] gave. Messages call it `origin`.
    pub fn from_bytes(bytes: &[u8], origin: &Path) -> Result<Self, Error> {
        let damaged = |cause: &dyn std::fmt::Display| refusal(origin, Fault::Damaged(cause.to_string()));
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(|cause| damaged(&cause))?;
        let json = header.metadata().as_ref().and_then(|metadata| metadata.get(KEY));
        let mut description = read_description(json.ok_or_else(|| refusal(origin, Fault::NotAProbe))?, origin)?;

        let tensors = SafeTensors::deserialize(bytes).map_err(|cause| damaged(&cause))?;
        let find = |name: &str| floats(&tensors.tensor(name).ok()?);
        let units = |name: &str| Some((name.strip_suffix(".bias")?.to_owned(), *find(name)?.0.first()?));
        description.supply_architecture(&tensors.names().into_iter().filter_map(units).collect());
        let kind = description.kind.name();
        let probe = description.architecture.clone().and_then(|mut keys| {
            keys.complete().ok()?;
            assemble(keys.architectures().remove(0), find)
        });
        let probe = probe.ok_or_else(|| damaged(&format!("its tensors are not those of a {kind} probe")))?;
        let (_, mean) = find(MEAN).ok_or_else(|| damaged(&format!("it has no tensor {MEAN:?}")))?;
        let saved = Self::new(description, probe, mean, origin.into());
        let mut saved = saved.ok_or_else(|| damaged(&"its tensors do not fit its classes or columns"))?;
        let not_finite = || damaged(&"its weights have NaN or infinity, so it would give no scores");
        saved.is_finite().then_some(()).ok_or_else(not_finite)?;
        if tensors.tensor(CENTRE).is_ok() {
            restore_centre(&mut saved.predictor, &tensors)
                .ok_or_else(|| damaged(&format!("its {CENTRE}, {AT_CENTRE} or {FEATURES} do not fit its weights")))?;
        }
        saved.is_finite().then_some(saved).ok_or_else(not_finite)
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let Predictor { centred, centre, .. } = &self.predictor;
        let floats = |name: &str, shape: &[usize], values: &[f32]| {
            (
                name.to_owned(),
                Dtype::F32,
                shape.to_vec(),
                Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes())),
            )
        };
        let mut tensors = vec![floats(MEAN, &[self.mean.len()], &self.mean)];
        for (prefix, layer) in centred.architecture.prefixes().iter().zip(&self.predictor.raw().layers) {
            tensors.push(floats(&format!("{prefix}weight"), &layer.weight.shape(), layer.weight.values()));
            tensors.push(floats(&format!("{prefix}bias"), &[layer.bias.len()], &layer.bias));
        }
        if centred.features.is_some() || centre.iter().any(|&value| value != 0.0) {
            let bytes = centre.iter().flat_map(|value| value.to_le_bytes()).collect();
            tensors.push((CENTRE.into(), Dtype::F64, vec![centre.len()], bytes));
            tensors.push(floats(AT_CENTRE, &[centred.layers[0].bias.len()], &centred.layers[0].bias));
        }
        if let Some(features) = &centred.features {
            let bytes = features.iter().flat_map(|feature| feature.to_le_bytes()).collect();
            tensors.push((FEATURES.into(), Dtype::U32, vec![features.len()], bytes));
        }
        let metadata = [(KEY.to_owned(), serde_json::to_string(&self.description)?)];
        let views = tensors
            .iter()
            .map(|(name, dtype, shape, bytes)| Ok((name, TensorView::new(*dtype, shape.clone(), bytes)?)));
        let views: Result<Vec<_>, _> = views.collect();
        views.and_then(|views| safetensors::serialize(views, Some(metadata.into()))).map_err(io::Error::other)
    }

    /// Writes its file whole. It replaces an earlier probe, and no other file.
    pub fn save(&self, file: &Path) -> Result<(), Error> {
        let is_foreign = file.metadata().is_ok_and(|found| found.len() > 0) && !begins_with(file, KEY);
        if is_foreign || file.is_dir() {
            return Err(Error::unsuitable(file, "is not a saved probe, and will not be replaced; choose another name"));
        }
        Ok(write_whole(file, |out| out.write_all(&self.to_bytes()?))?)
    }
}

fn read_description(json: &str, file: &Path) -> Result<ProbeDescription, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let damaged = |cause| refusal(file, Fault::Damaged(format!("its description cannot be read: {cause}")));
    let Versioned { format_version } = serde_json::from_str(json).map_err(damaged)?;
    if format_version > PROBE_FORMAT_VERSION {
        return Err(refusal(file, Fault::NewerProbe { found: format_version, newest: PROBE_FORMAT_VERSION }));
    }
    serde_json::from_str(json).map_err(damaged)
}

fn refusal(file: &Path, fault: Fault) -> Error {
    InputError { file: file.into(), fault: Box::new(fault) }.into()
}

/// Makes a probe of raw activations what it was when a trainer had fitted it. `None` if the tensors do not fit it.
fn restore_centre(predictor: &mut Predictor, tensors: &SafeTensors) -> Option<()> {
    let mut weight = predictor.centred.layers[0].weight.clone();
    let [units, width] = weight.shape();
    let centre =
        values(&tensors.tensor(CENTRE).ok()?, Dtype::F64, f64::from_le_bytes).filter(|all| all.len() == width)?;
    let (_, bias) = floats(&tensors.tensor(AT_CENTRE).ok()?).filter(|(shape, _)| *shape == [units])?;
    if let Ok(features) = tensors.tensor(FEATURES) {
        let features = values(&features, Dtype::U32, u32::from_le_bytes)?;
        let is_sound = !features.is_empty() && features.iter().all(|&feature| (feature as usize) < width);
        (is_sound && predictor.centred.layers.len() == 1).then_some(())?;
        weight = Matrix::from_fn(units, features.len(), |unit, place| weight.row(unit)[features[place] as usize]);
        predictor.centred.features = Some(features.into());
    }
    predictor.centred.layers[0] = Arc::new(Dense { weight, bias });
    predictor.centre = centre.into();
    Some(())
}

fn floats(tensor: &TensorView) -> Option<Floats> {
    Some((tensor.shape().to_vec(), values(tensor, Dtype::F32, f32::from_le_bytes)?))
}

/// The values of a tensor, if it has this `dtype`.
fn values<T, const N: usize>(tensor: &TensorView, dtype: Dtype, read: fn([u8; N]) -> T) -> Option<Vec<T>> {
    (tensor.dtype() == dtype).then(|| tensor.data().as_chunks().0.iter().copied().map(read).collect())
}
