//! A layer on the device in the type that it is stored in, and reading standardised rows from it.

use cubecl::prelude::*;
use rayon::prelude::*;

use super::matrix::{Layout, place};
use super::{Buffer, DeviceMatrix, Gpu};
use crate::DeviceError;

/// The most bytes of one band of rows.
const BAND_BYTES: usize = 1 << 26;

/// The type of little-endian values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Encoding {
    F16,
    BF16,
    F32,
}

impl Encoding {
    /// Bytes a value.
    pub fn size(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }
}

/// `[rows, width]` finite values, in bands of rows that each fit a buffer.
pub struct Stored {
    gpu: Gpu,
    encoding: Encoding,
    bands: Vec<Buffer>,
    band_rows: usize,
    row_words: usize,
}

/// Each feature's `(value − mean) · factor`. The mean has two parts, so that a large one keeps its digits.
pub struct Standardizer(Buffer);

impl Gpu {
    /// Uploads `[rows, width]` values. `fill(row, bytes)` writes one row.
    pub fn store(
        &self,
        [rows, width]: [usize; 2],
        encoding: Encoding,
        fill: impl Fn(usize, &mut [u8]) + Sync,
    ) -> Result<Stored, DeviceError> {
        let row_bytes = width * encoding.size();
        let row_words = row_bytes.div_ceil(4);
        let band_rows = (self.binding_limit.min(BAND_BYTES) / (4 * row_words)).max(1);
        let band = |first: usize| {
            self.stop.check()?;
            self.upload_rows(band_rows.min(rows - first), row_words, |first_in_band, piece| {
                let rows = piece.par_chunks_mut(4 * row_words).enumerate();
                rows.for_each(|(row, out)| fill(first + first_in_band + row, &mut out[..row_bytes]));
            })
        };
        let bands = (0..rows).step_by(band_rows).map(band).collect::<Result<_, _>>()?;
        Ok(Stored { gpu: self.clone(), encoding, bands, band_rows, row_words })
    }

    /// A `[rows, width]` tensor of `f32` on this device, without a copy if it is contiguous.
    pub fn borrow(&self, tensor: burn::tensor::Tensor<2>) -> Result<Stored, DeviceError> {
        let [band_rows, row_words] = tensor.dims();
        let bands = vec![self.buffer_of(tensor.flatten(0, 1))?];
        Ok(Stored { gpu: self.clone(), encoding: Encoding::F32, bands, band_rows, row_words })
    }

    /// Uploads a mean and a factor for each feature.
    pub fn standardizer(&self, means: &[f64], factors: &[f64]) -> Result<Standardizer, DeviceError> {
        let parts =
            |(&mean, &factor): (&f64, &f64)| [mean as f32, (mean - f64::from(mean as f32)) as f32, factor as f32];
        self.upload(means.iter().zip(factors).flat_map(parts).collect()).map(Standardizer)
    }
}

impl Stored {
    /// Writes `rows`, standardised, to the rows of the single matrix `out`.
    pub fn write(&self, rows: &[usize], standardizer: &Standardizer, out: &DeviceMatrix) -> Result<(), DeviceError> {
        let (gpu, len) = (&self.gpu, rows.len() * out.shape()[1]);
        let places = gpu.upload(rows.iter().map(|&row| row as u32).collect())?;
        for (index, band) in self.bands.iter().enumerate() {
            if rows.iter().any(|row| row / self.band_rows == index) {
                let (count, cube) = gpu.threads(len);
                gather::launch(
                    gpu.launcher(),
                    count,
                    cube,
                    band.arg(),
                    places.arg(),
                    standardizer.0.arg(),
                    out.buffer.arg(),
                    out.layout.arg(),
                    index * self.band_rows,
                    self.band_rows,
                    self.row_words,
                    len,
                    self.encoding,
                );
            }
        }
        Ok(())
    }
}

/// Decodes by integer arithmetic, because not every adapter has 16-bit types.
#[cube]
fn decode(words: &[u32], start: usize, column: usize, #[comptime] encoding: Encoding) -> f32 {
    if comptime!(encoding == Encoding::F32) {
        f32::reinterpret(words[start + column])
    } else {
        let bits = (words[start + column / 2] >> (16 * (column % 2) as u32)) & 0xffff;
        if comptime!(encoding == Encoding::BF16) {
            f32::reinterpret(bits << 16)
        } else {
            let magnitude = bits & 0x7fff;
            // The exponents' biases differ by 112, and a subnormal number counts in units of 2⁻²⁴.
            let normal = f32::reinterpret((magnitude << 13) + 0x3800_0000);
            let value = select(magnitude < 0x400, magnitude as f32 / 16_777_216.0, normal);
            select(bits > 0x7fff, -value, value)
        }
    }
}

#[cube(launch)]
fn gather(
    words: &[u32],
    places: &[u32],
    standardizer: &[f32],
    out: &mut [f32],
    layout: &Layout,
    first_row: usize,
    band_rows: usize,
    row_words: usize,
    len: usize,
    #[comptime] encoding: Encoding,
) {
    if ABSOLUTE_POS < len {
        let column = ABSOLUTE_POS % layout.columns;
        let row = places[ABSOLUTE_POS / layout.columns] as usize;
        if row >= first_row && row < first_row + band_rows {
            let value = decode(words, (row - first_row) * row_words, column, encoding);
            // The two parts of the mean meet a product before each other, so that no compiler adds them up first.
            let factor = standardizer[3 * column + 2];
            let scaled = (value - standardizer[3 * column]) * factor - standardizer[3 * column + 1] * factor;
            out[place(layout, 0, ABSOLUTE_POS / layout.columns, column)] = scaled;
        }
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(gather::Gather);
