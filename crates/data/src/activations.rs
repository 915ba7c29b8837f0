//! Activations in a safetensors file, one tensor a layer, read through a memory map.

use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use memmap2::{Mmap, MmapOptions};
use rayon::prelude::*;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use crate::names::{natural_key, suggestion};
use crate::{Fault, InputError};

/// Rows that a thread checks at a time.
const CHECK_ROWS: usize = 1024;

/// One tensor of the file's header.
#[derive(Clone, Debug)]
pub struct TensorEntry {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    dtype: Dtype,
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

    /// Maps one of [`Self::layers`]. Its pages leave the process when the result is dropped.
    pub fn layer<'a>(&'a self, entry: &'a TensorEntry) -> Result<Layer<'a>, InputError> {
        let bytes = map(&self.file, MmapOptions::new().offset(entry.bytes.start as u64).len(entry.bytes.len()));
        Ok(Layer { path: &self.path, entry, bytes: bytes.map_err(|cause| Fault::Unreadable(cause).at(&self.path))? })
    }
}

fn map(file: &File, options: &MmapOptions) -> std::io::Result<Mmap> {
    // SAFETY: the map is only read, and the manual says that inputs must not change during a run.
    unsafe { options.map(file) }
}

/// A `[rows, width]` layer.
pub struct Layer<'a> {
    path: &'a Path,
    entry: &'a TensorEntry,
    bytes: Mmap,
}

impl Layer<'_> {
    /// The number of features.
    pub fn width(&self) -> usize {
        self.entry.shape[1]
    }

    /// Checks that every value is finite, and returns a digest of the type, shape and values.
    pub fn verify(&self) -> Result<String, InputError> {
        let blocks = self.bytes.par_chunks(CHECK_ROWS * self.row_bytes());
        let checked: Vec<_> = blocks.map(|block| (self.is_finite(block), blake3::hash(block))).collect();
        if let Some(block) = checked.iter().position(|(finite, _)| !finite) {
            let mut values = vec![0.0; self.width()];
            for row in block * CHECK_ROWS..self.entry.shape[0] {
                self.read_row(row, &mut values);
                if let Some(feature) = values.iter().position(|value| !value.is_finite()) {
                    let (layer, value) = (self.entry.name.clone(), values[feature]);
                    return Err(Fault::NotFinite { layer, row, feature, value }.at(self.path));
                }
            }
        }
        let mut digest = blake3::Hasher::new();
        digest.update(format!("{} {:?}", self.entry.type_name(), self.entry.shape).as_bytes());
        for (_, hash) in checked {
            digest.update(hash.as_bytes());
        }
        Ok(digest.finalize().to_string())
    }

    /// Fills `out` with one row.
    pub(crate) fn read_row(&self, row: usize, out: &mut [f64]) {
        let bytes = &self.bytes[row * self.row_bytes()..][..self.row_bytes()];
        match self.entry.dtype {
            Dtype::F16 => {
                // Slices convert with vector instructions, but they must be aligned and the file need not be.
                let mut aligned = [f16::ZERO; 256];
                for (bytes, out) in bytes.chunks(size_of_val(&aligned)).zip(out.chunks_mut(aligned.len())) {
                    decode(bytes, &mut aligned, f16::from_le_bytes);
                    aligned[..out.len()].convert_to_f64_slice(out);
                }
            }
            Dtype::BF16 => decode(bytes, out, |value| bf16::from_le_bytes(value).to_f32().into()),
            Dtype::F32 => decode(bytes, out, |value| f32::from_le_bytes(value).into()),
            _ => decode(bytes, out, f64::from_le_bytes),
        }
    }

    /// The relative rounding of the arithmetic that made the values. Half-precision outputs come from `f32` sums.
    pub(crate) fn epsilon(&self) -> f64 {
        if self.entry.dtype == Dtype::F64 { f64::EPSILON } else { f32::EPSILON.into() }
    }

    pub(crate) fn too_extreme(&self, feature: usize) -> InputError {
        Fault::Extreme { layer: self.entry.name.clone(), feature }.at(self.path)
    }

    fn row_bytes(&self) -> usize {
        self.bytes.len() / self.entry.shape[0]
    }

    fn is_finite(&self, bytes: &[u8]) -> bool {
        // No early exit, so that the loop vectorises.
        fn all<const N: usize>(bytes: &[u8], test: impl Fn([u8; N]) -> bool) -> bool {
            bytes.as_chunks().0.iter().fold(true, |so_far, &value| so_far & test(value))
        }
        match self.entry.dtype {
            Dtype::F16 => all(bytes, |value| f16::from_le_bytes(value).is_finite()),
            Dtype::BF16 => all(bytes, |value| bf16::from_le_bytes(value).is_finite()),
            Dtype::F32 => all(bytes, |value| f32::from_le_bytes(value).is_finite()),
            _ => all(bytes, |value| f64::from_le_bytes(value).is_finite()),
        }
    }
}

fn decode<const N: usize, T>(bytes: &[u8], out: &mut [T], convert: impl Fn([u8; N]) -> T) {
    out.iter_mut().zip(bytes.as_chunks().0).for_each(|(out, &value)| *out = convert(value));
}
