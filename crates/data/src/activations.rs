//! Activations in a safetensors file, one tensor a layer, read through a memory map.

use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::{Mmap, MmapOptions};
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::names::{natural_key, suggestion};
use crate::{Fault, InputError, Layer};

/// One tensor of the file's header.
#[derive(Clone, Debug)]
pub struct TensorEntry {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    pub(crate) dtype: Dtype,
    bytes: Range<usize>,
}

impl TensorEntry {
    /// The element type, such as `bf16`.
    pub fn type_name(&self) -> String {
        format!("{:?}", self.dtype).to_lowercase()
    }

    /// Whether it is a matrix of floats with something in it.
    pub fn is_layer(&self) -> bool {
        matches!(self.dtype, Dtype::F16 | Dtype::BF16 | Dtype::F32 | Dtype::F64)
            && self.shape.len() == 2
            && !self.bytes.is_empty()
    }
}

impl fmt::Display for TensorEntry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:?} ({} {:?})", self.name, self.type_name(), self.shape)
    }
}

/// An open activations file whose header has been verified.
pub struct Activations {
    path: PathBuf,
    file: File,
    tensors: Vec<TensorEntry>,
}

impl Activations {
    /// Opens `path` and reads its header.
    pub fn open(path: &Path) -> Result<Self, InputError> {
        if path.is_dir() {
            return Err(Fault::Folder.at(path));
        }
        let unreadable = |cause| Fault::Unreadable(cause).at(path);
        let file = File::open(path).map_err(unreadable)?;
        let whole = map(&file, &MmapOptions::new()).map_err(unreadable)?;
        let (header_len, header) = SafeTensors::read_metadata(&whole).map_err(|error| match error {
            SafeTensorError::MetadataIncompleteBuffer => Fault::WrongSize(whole.len()).at(path),
            SafeTensorError::InvalidHeaderLength if whole.get(8) == Some(&b'{') => {
                Fault::WrongSize(whole.len()).at(path)
            }
            other => Fault::NotSafetensors(other.to_string()).at(path),
        })?;
        let start = size_of::<u64>() + header_len;
        let mut tensors: Vec<_> = (header.tensors().into_iter())
            .map(|(name, info)| TensorEntry {
                name,
                shape: info.shape.clone(),
                dtype: info.dtype,
                bytes: start + info.data_offsets.0..start + info.data_offsets.1,
            })
            .collect();
        tensors.sort_by_cached_key(|tensor| natural_key(&tensor.name));
        Ok(Self { path: path.to_owned(), file, tensors })
    }

    /// Every tensor, in natural order.
    pub fn tensors(&self) -> &[TensorEntry] {
        &self.tensors
    }

    /// The layers named in `wanted`, or else all. There is at least one, and all have the same number of rows.
    pub fn layers(&self, wanted: Option<&[String]>) -> Result<Vec<TensorEntry>, InputError> {
        let all: Vec<_> = self.tensors.iter().filter(|tensor| tensor.is_layer()).cloned().collect();
        let find = |name: &String| match self.tensors.iter().find(|tensor| tensor.name == *name) {
            Some(tensor) if tensor.is_layer() => Ok(tensor.clone()),
            Some(tensor) => Err(Fault::NotALayer(tensor.to_string())),
            None => {
                let known: Vec<_> = all.iter().map(|layer| &layer.name).collect();
                Err(Fault::UnknownLayer { name: name.clone(), hint: suggestion(name, &known) })
            }
        };
        let layers = match wanted {
            Some(names) => names.iter().map(find).collect::<Result<_, _>>().map_err(|fault| fault.at(&self.path))?,
            None => all,
        };
        let Some(first) = layers.first() else {
            let found = self.tensors.first().map_or("no tensors".into(), |tensor| format!("tensors such as {tensor}"));
            return Err(Fault::NoLayers(found).at(&self.path));
        };
        if let Some(odd) = layers.iter().find(|layer| layer.shape[0] != first.shape[0]) {
            let (layer, rows) = (odd.name.clone(), odd.shape[0]);
            return Err(
                Fault::UnevenLayers { layer, rows, first: first.name.clone(), expected: first.shape[0] }.at(&self.path)
            );
        }
        Ok(layers)
    }

    /// Maps one of [`Self::layers`], to be read at `rows`. Its pages leave the process when the result is dropped.
    pub fn layer<'a>(&'a self, entry: &'a TensorEntry, rows: &'a [usize]) -> Result<Layer<'a>, InputError> {
        let bytes = Box::new(self.map(entry)?);
        Ok(Layer {
            path: &self.path,
            name: &entry.name,
            dtype: entry.dtype,
            width: entry.shape[1],
            rows: Some(rows),
            bytes,
        })
    }

    /// The values of an `f32` tensor of any shape, if they can be read.
    pub fn floats(&self, entry: &TensorEntry) -> Option<Vec<f32>> {
        let bytes = self.map(entry).ok().filter(|_| entry.dtype == Dtype::F32)?;
        Some(bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect())
    }

    fn map(&self, entry: &TensorEntry) -> Result<Mmap, InputError> {
        let bytes = map(&self.file, MmapOptions::new().offset(entry.bytes.start as u64).len(entry.bytes.len()));
        bytes.map_err(|cause| Fault::Unreadable(cause).at(&self.path))
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn map(file: &File, options: &MmapOptions) -> std::io::Result<Mmap> {
    // SAFETY: the map is only read, and the manual says that inputs must not change during a run.
    unsafe { options.map(file) }
}
