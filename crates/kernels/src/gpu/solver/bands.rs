//! The features of a stack's layers, cut into bands of rows that each fit a buffer.

use std::ops::Range;

use super::DeviceLayer;
use crate::DeviceError;
use crate::ROW_ALIGNMENT;
use crate::gpu::product::LARGEST_HALF;
use crate::gpu::{DeviceMatrix, Gpu};

pub(super) struct Bands<'a> {
    gpu: &'a Gpu,
    layers: &'a [DeviceLayer<'a>],
    rows: usize,
    band_rows: usize,
    /// How many of the first bands there is room to keep.
    room: usize,
    is_half: bool,
    /// `[layers, rows, width]` for each of those.
    kept: Vec<DeviceMatrix>,
}

impl<'a> Bands<'a> {
    /// A band also leaves room in a buffer for the logits of each layer's `outputs`.
    pub fn new(gpu: &'a Gpu, rows: usize, layers: &'a [DeviceLayer], outputs: usize, room: usize) -> Self {
        let row_bytes = |columns: usize| size_of::<f32>() * layers.len() * columns.next_multiple_of(ROW_ALIGNMENT);
        let width = layers[0].basis.width();
        let most_rows = (gpu.binding_limit / row_bytes(width.max(outputs))).min(room / row_bytes(width));
        let most_rows = (most_rows / ROW_ALIGNMENT).max(1) * ROW_ALIGNMENT;
        let band_rows = rows.div_ceil(rows.div_ceil(most_rows));
        let (count, fitting) = (rows.div_ceil(band_rows), room / (band_rows * row_bytes(width)));
        // A band that is not kept needs room too.
        let room = if fitting >= count { count } else { fitting.saturating_sub(1) };
        Self { gpu, layers, rows, band_rows, room, is_half: false, kept: Vec::new() }
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (rows, len) = (self.rows, self.band_rows);
        (0..rows).step_by(len).map(move |first| first..rows.min(first + len))
    }

    /// Writes the kept bands in `f16` or in `f32`, in place of those before.
    pub fn load(&mut self, is_half: bool) -> Result<(), DeviceError> {
        self.kept.clear();
        self.is_half = is_half;
        self.kept = self.ranges().take(self.room).map(|rows| self.write(rows)).collect::<Result<_, _>>()?;
        Ok(())
    }

    pub fn get(&self, rows: &Range<usize>) -> Result<DeviceMatrix, DeviceError> {
        match self.kept.get(rows.start / self.band_rows) {
            Some(kept) => Ok(kept.clone()),
            None => self.gpu.wait().and_then(|()| self.write(rows.clone())),
        }
    }

    fn write(&self, rows: Range<usize>) -> Result<DeviceMatrix, DeviceError> {
        let (gpu, shape) = (self.gpu, [self.layers.len(), rows.len(), self.layers[0].basis.width()]);
        let largest = self.layers.iter().map(|layer| layer.basis.largest).fold(1.0, f32::max);
        let band = if self.is_half { gpu.half_matrix(shape, largest / LARGEST_HALF)? } else { gpu.matrix(shape)? };
        for (index, layer) in self.layers.iter().enumerate() {
            let own = band.matrices(index..index + 1);
            if self.is_half {
                let wide = gpu.matrix([1, shape[1], shape[2]])?;
                (layer.write)(rows.clone(), &wide)?;
                gpu.narrow(&wide, &own);
            } else {
                (layer.write)(rows.clone(), &own)?;
            }
        }
        Ok(band)
    }
}
