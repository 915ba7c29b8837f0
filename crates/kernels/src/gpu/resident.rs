//! Layers on the device, cut into bands of rows that each fit a buffer.

use std::ops::Range;

use rayon::prelude::*;

use super::ALIGNMENT;
use super::buffer::{Allocator, Buffer};
use crate::{Device, DeviceError, Features};

pub(crate) struct Resident<'a> {
    pub(super) allocator: Allocator,
    pub(super) layers: &'a [&'a Features],
    /// Every band is padded to this, so that all have one shape to autotune.
    pub(super) band_rows: usize,
    /// `[layers, band_rows, padded width]` for the first bands, as far as there is room.
    kept: Vec<Buffer>,
}

impl<'a> Resident<'a> {
    /// A band also leaves room in a buffer for the logits of the `widest` problem.
    pub(crate) fn new(
        device: &Device,
        limit: usize,
        layers: &'a [&'a Features],
        widest: usize,
        room: usize,
    ) -> Result<Self, DeviceError> {
        let [rows, width] = layers[0].values.shape();
        if layers[0].values.is_sparse() {
            return Err(DeviceError::sparse());
        }
        let row_bytes = size_of::<f32>() * layers.len() * width.max(widest).next_multiple_of(ALIGNMENT);
        let most_rows = (limit.min(room) / row_bytes / ALIGNMENT).max(1) * ALIGNMENT;
        let band_rows = rows.div_ceil(rows.div_ceil(most_rows)).next_multiple_of(ALIGNMENT);
        let mut resident = Self { allocator: Allocator::new(device, limit)?, layers, band_rows, kept: Vec::new() };
        let bands = resident.bands().count();
        // A streamed band needs room too.
        let fitting = room / (band_rows * row_bytes);
        let kept = if fitting >= bands { bands } else { fitting.saturating_sub(1) };
        resident.kept = resident.bands().take(kept).map(|rows| resident.upload(rows)).collect::<Result<_, _>>()?;
        Ok(resident)
    }

    pub(super) fn bands(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let ([rows, _], len) = (self.layers[0].values.shape(), self.band_rows);
        (0..rows).step_by(len).map(move |first| first..rows.min(first + len))
    }

    pub(super) fn band(&self, rows: &Range<usize>) -> Result<Buffer, DeviceError> {
        match self.kept.get(rows.start / self.band_rows) {
            Some(kept) => Ok(kept.clone()),
            None => self.allocator.wait().and_then(|()| self.upload(rows.clone())),
        }
    }

    fn upload(&self, rows: Range<usize>) -> Result<Buffer, DeviceError> {
        let stride = self.layers[0].values.shape()[1].next_multiple_of(ALIGNMENT);
        let mut values = vec![0.0f32; self.layers.len() * self.band_rows * stride];
        for (out, features) in values.chunks_mut(self.band_rows * stride).zip(self.layers) {
            let rows = out.par_chunks_mut(stride).zip(rows.clone());
            rows.for_each(|(out, row)| features.values.to_gradients.copy_row(row, out));
        }
        self.allocator.meter.count_upload(size_of_val(&*values));
        self.allocator.upload(&values)
    }
}
