//! Applying saved erasers to activations.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;

use data::{Activations, InMemory, Layer, LayerEntry, Reading, Selection, listed};
use kernels::{Matrix, Packed, product};
use results::files::ERASERS;
use results::{Manifest, Staging};
use safetensors::{Dtype, View};

use crate::commands::applying::{choose, open_layers, refuse_to_replace};
use crate::{Error, with_threads};

/// This stands in the metadata of the file, to tell it from a file that must not be replaced.
const SIGNATURE: &str = "burnprobe erase";
const TILE_ROWS: usize = 2048;

/// Which erasers of a results folder to apply, and to what.
#[derive(Debug)]
pub struct Erasing {
    /// The results folder.
    pub folder: PathBuf,
    /// Activations that have the erasers' layers.
    pub activations: PathBuf,
    /// How to read them, where that differs from the study.
    pub reading: Reading,
    /// The inputs that are in memory, in place of files.
    pub in_memory: InMemory,
    /// The safetensors file to write.
    pub out: PathBuf,
    /// This is needed if the study has several.
    pub task: Option<String>,
    /// This is needed if the study has several.
    pub method: Option<String>,
    /// These layers are erased. By default, all that have an eraser are.
    pub layers: Vec<String>,
}

/// A layer whose erased values are made only when the file wants them, so one is in memory at a time.
struct Erased<'a> {
    layer: Layer<'a>,
    shape: [usize; 2],
    mean: Vec<f32>,
    read: Packed,
    write: Packed,
}

impl View for Erased<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let ([rows, width], mut bytes) = (self.shape, Vec::with_capacity(self.data_len()));
        for first in (0..rows).step_by(TILE_ROWS) {
            let mut values = vec![0.0; TILE_ROWS.min(rows - first) * width];
            values.chunks_mut(width).enumerate().for_each(|(row, out)| self.layer.read_row(first + row, out));
            let centred = Matrix::from_fn(values.len() / width, width, |row, at| {
                (values[row * width + at] - f64::from(self.mean[at])) as f32
            });
            let removed = product(&product(&centred, &self.read), &self.write);
            bytes.extend(
                values
                    .iter()
                    .zip(removed.values())
                    .flat_map(|(value, &removed)| ((value - f64::from(removed)) as f32).to_le_bytes()),
            );
        }
        bytes.into()
    }

    fn data_len(&self) -> usize {
        size_of::<f32>() * self.shape[0] * self.shape[1]
    }
}

impl Erasing {
    /// Writes the file, and returns a line that says what was applied, and any warnings.
    pub fn run(&self) -> Result<(String, Vec<String>), Error> {
        with_threads(None, || self.apply())
    }

    fn apply(&self) -> Result<(String, Vec<String>), Error> {
        let lacks = |cause: String| Error::unsuitable(&self.folder, cause);
        let manifest = Manifest::read(&self.folder)?;
        if manifest.study.data.reading.pairs.is_some() {
            return Err(lacks("is a study of pairs, so its erasers do not apply to single rows".into()));
        }
        let file = Some(self.folder.join(ERASERS)).filter(|file| file.exists());
        let file = Activations::open(
            &file.ok_or_else(|| lacks("has no erasers; a study makes them under [erasure]".into()))?,
        )?;
        let pick = |option: &'static str, wanted: &Option<String>, mut names: Vec<String>| {
            names.sort();
            names.dedup();
            if wanted.is_none() && names.is_empty() {
                return Err(lacks("has no erasers; erasure.csv says why".into()));
            }
            Ok(choose(option, &format!("eraser of {option}"), wanted.as_ref(), &names)
                .map_err(|problem| problem.at(&self.folder))?)
        };
        let task = pick("task", &self.task, manifest.tasks.keys().cloned().collect())?;
        let methods = manifest.study.erasure.iter().flat_map(|erasure| erasure.methods.iter());
        let is_saved =
            |method: &&String| file.tensors().iter().any(|tensor| tensor.name.ends_with(&format!("/{method}.mean")));
        let methods = methods.filter(is_saved).cloned();
        let method = pick("method", &self.method, methods.collect())?;
        let find = |layer: &str, part: &str| file.tensor(&format!("{task}/{layer}/{method}.{part}"));
        let known: Vec<String> =
            manifest.study.data.layers.iter().filter(|layer| find(layer, "mean").is_some()).cloned().collect();
        let mut names: Vec<String> = self
            .layers
            .iter()
            .map(|layer| pick("layer", &Some(layer.clone()), known.clone()))
            .collect::<Result<_, _>>()?;
        names = known.into_iter().filter(|layer| names.is_empty() || names.contains(layer)).collect();
        if names.is_empty() {
            return Err(lacks(format!("has no {method} eraser of task {task:?}; erasure.csv says why")));
        }

        let activations = self.in_memory.activations(&self.activations)?;
        refuse_to_replace(&self.out, &activations, SIGNATURE)?;
        let Selection { layers: entries, notices, .. } = open_layers(&manifest, &activations, &self.reading, &names)?;
        let (rows, mut layers) = (Vec::from_iter(0..entries[0].shape[0]), Vec::new());
        for entry in &entries {
            let [mean, read, write] = ["mean", "read", "write"]
                .map(|part| find(&entry.name, part).and_then(data::Tensor::floats).unwrap_or_default());
            let (width, rank) = (entry.shape[1], read.len() / mean.len().max(1));
            if mean.len() != width || [read.len(), write.len()] != [rank * width; 2] || rank == 0 {
                let (name, there) = (&entry.name, self.activations.display());
                return Err(lacks(format!(
                    "the eraser of {name:?} is {} wide, but the layer is {width} wide in {there}",
                    mean.len()
                )));
            }
            let layer = entry.open(&rows)?.settled()?;
            layer.verify()?;
            let (read, write) =
                (Packed::new(&Matrix::new(width, rank, read)), Packed::new(&Matrix::new(rank, width, write)));
            layers.push((&entry.name, Erased { layer, shape: entry.shape, mean, read, write }));
        }
        let metadata = Some([("made_by".into(), SIGNATURE.into())].into());
        let out = Staging::new(self.out.clone())?;
        let outcome = safetensors::serialize_to_file(layers, metadata, out.path()).map_err(io::Error::other);
        entries.iter().try_for_each(LayerEntry::check_unchanged)?;
        out.finish(outcome)?.publish()?;
        Ok((
            format!("Wrote {} to {}, with task {task:?} erased by {method}", listed(&names), self.out.display()),
            notices,
        ))
    }
}
