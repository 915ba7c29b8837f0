//! A probe as one safetensors file: its tensors, the layer's `mean`, and its description as metadata.

use std::io::{self, Write};
use std::path::Path;

use data::{Fault, InputError};
use results::files::begins_with;
use results::{PROBE_FORMAT_VERSION, ProbeDescription, write_whole};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use super::probe::{Floats, SavedProbe, assemble};
use crate::Error;

/// The one key of the metadata. It stands at the start of the file, which tells a probe from any other file.
const KEY: &str = "burnprobe_probe";
const MEAN: &str = "mean";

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
        let description = read_description(json.ok_or_else(|| refusal(origin, Fault::NotAProbe))?, origin)?;

        let tensors = SafeTensors::deserialize(bytes).map_err(|cause| damaged(&cause))?;
        let find = |name: &str| floats(&tensors.tensor(name).ok()?);
        let kind = &description.kind;
        let probe = assemble(tensors.names().into_iter(), find)
            .map_err(|_| damaged(&format!("its tensors are not those of a {kind} probe")))?;
        let (_, mean) = find(MEAN).ok_or_else(|| damaged(&format!("it has no tensor {MEAN:?}")))?;
        let saved = Self { description, probe, mean, origin: origin.into() };
        if saved.is_consistent() { Ok(saved) } else { Err(damaged(&"its tensors do not fit its classes or columns")) }
    }

    /// The content of its file.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut tensors = vec![(MEAN.to_owned(), vec![self.mean.len()], little_endian(&self.mean))];
        for (prefix, layer) in self.probe.architecture.prefixes().iter().zip(&self.probe.layers) {
            let weight = &layer.weight;
            tensors.push((format!("{prefix}weight"), weight.shape().to_vec(), little_endian(weight.values())));
            tensors.push((format!("{prefix}bias"), vec![layer.bias.len()], little_endian(&layer.bias)));
        }
        let metadata = [(KEY.to_owned(), serde_json::to_string(&self.description)?)];
        let views =
            tensors.iter().map(|(name, shape, bytes)| Ok((name, TensorView::new(Dtype::F32, shape.clone(), bytes)?)));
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

fn floats(tensor: &TensorView) -> Option<Floats> {
    let values = tensor.data().as_chunks().0.iter().copied().map(f32::from_le_bytes);
    (tensor.dtype() == Dtype::F32).then(|| (tensor.shape().to_vec(), values.collect()))
}

fn little_endian(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
