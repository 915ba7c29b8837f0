//! The rows of one layer, in whichever float type they are stored.

use std::ops::Deref;
use std::path::Path;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use rayon::prelude::*;
use safetensors::Dtype;

use crate::{Fault, InputError};

/// Rows that a thread checks at a time.
const CHECK_ROWS: usize = 1024;

/// A `[rows, width]` layer.
pub struct Layer<'a> {
    pub(crate) path: &'a Path,
    pub(crate) name: &'a str,
    pub(crate) dtype: Dtype,
    pub(crate) width: usize,
    /// The stored row that each row stands for, unless they are the same.
    pub(crate) rows: Option<&'a [usize]>,
    pub(crate) bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
}

impl<'a> Layer<'a> {
    /// A layer of row-major `values` that came from the file at `path`.
    pub fn of_values(path: &'a Path, name: &'a str, values: &[f64], width: usize) -> Self {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        Self { path, name, dtype: Dtype::F64, width, rows: None, bytes: Box::new(bytes) }
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Checks that every value of its rows is finite, and returns a digest of the type, width and all stored values.
    pub fn verify(&self) -> Result<String, InputError> {
        let blocks = self.bytes.par_chunks(CHECK_ROWS * self.row_bytes());
        let checked: Vec<_> = blocks.map(|block| (self.is_finite(block), blake3::hash(block))).collect();
        let mut values = vec![0.0; self.width];
        for (row, &stored) in
            self.rows.unwrap_or_default().iter().enumerate().filter(|&(_, stored)| !checked[stored / CHECK_ROWS].0)
        {
            self.read_row(row, &mut values);
            if let Some(feature) = values.iter().position(|value| !value.is_finite()) {
                return Err(Fault::NotFinite { layer: self.name.into(), row: stored, feature, value: values[feature] }
                    .at(self.path));
            }
        }
        let mut digest = blake3::Hasher::new();
        digest.update(format!("{:?} {}", self.dtype, self.width).as_bytes());
        for (_, hash) in checked {
            digest.update(hash.as_bytes());
        }
        Ok(digest.finalize().to_string())
    }

    /// Fills `out` with one row.
    pub(crate) fn read_row(&self, row: usize, out: &mut [f64]) {
        let stored = self.rows.map_or(row, |rows| rows[row]);
        let bytes = &self.bytes[stored * self.row_bytes()..][..self.row_bytes()];
        match self.dtype {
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
        if self.dtype == Dtype::F64 { f64::EPSILON } else { f32::EPSILON.into() }
    }

    pub(crate) fn too_extreme(&self, feature: usize) -> InputError {
        Fault::Extreme { layer: self.name.into(), feature }.at(self.path)
    }

    fn row_bytes(&self) -> usize {
        self.width * self.dtype.bitsize() / 8
    }

    fn is_finite(&self, bytes: &[u8]) -> bool {
        // No early exit, so that the loop vectorises.
        fn all<const N: usize>(bytes: &[u8], test: impl Fn([u8; N]) -> bool) -> bool {
            bytes.as_chunks().0.iter().fold(true, |so_far, &value| so_far & test(value))
        }
        match self.dtype {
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
