//! The features of a stack's layers, cut into bands of rows that each fit a buffer.

use std::ops::Range;

use super::DeviceLayer;
use super::room::{Banding, LayerShape, Room};
use crate::DeviceError;
use crate::gpu::product::LARGEST_HALF;
use crate::gpu::{DeviceMatrix, Gpu};

pub(super) struct Bands<'a> {
    gpu: &'a Gpu,
    layers: &'a [DeviceLayer<'a>],
    rows: usize,
    banding: Banding,
    is_half: bool,
    /// Each band that stays on the device, as `[layers, rows, width]`.
    kept: Vec<DeviceMatrix>,
}

impl<'a> Bands<'a> {
    /// Each layer has `outputs` outputs, and `feature_bytes` of all layers together may stay on the device.
    pub fn new(gpu: &'a Gpu, rows: usize, layers: &'a [DeviceLayer], outputs: usize, feature_bytes: usize) -> Self {
        let room = Room { layers: layers.len(), outputs, feature_bytes };
        let banding = room.banding(LayerShape::new(rows, layers[0].basis), gpu.binding_limit);
        Self { gpu, layers, rows, banding, is_half: false, kept: Vec::new() }
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (rows, len) = (self.rows, self.banding.rows);
        (0..rows).step_by(len).map(move |first| first..rows.min(first + len))
    }

    /// Writes the kept bands in `f16` or in `f32`, in place of those before.
    pub fn load(&mut self, is_half: bool) -> Result<(), DeviceError> {
        self.kept.clear();
        self.is_half = is_half;
        self.kept = self.ranges().take(self.banding.kept).map(|rows| self.write(rows)).collect::<Result<_, _>>()?;
        Ok(())
    }

    pub fn get(&self, rows: &Range<usize>) -> Result<DeviceMatrix, DeviceError> {
        match self.kept.get(rows.start / self.banding.rows) {
            Some(kept) => Ok(kept.clone()),
            None => self.gpu.wait().and_then(|()| self.write(rows.clone())),
        }
    }

    fn write(&self, rows: Range<usize>) -> Result<DeviceMatrix, DeviceError> {
        let gpu = self.gpu;
        let shape = [self.layers.len(), rows.len(), self.layers[0].basis.width()];
        let largest = self.layers.iter().map(|layer| layer.basis.largest).fold(1.0, f32::max);
        let band = if self.is_half { gpu.half_matrix(shape, largest / LARGEST_HALF)? } else { gpu.matrix(shape)? };
        for (index, layer) in self.layers.iter().enumerate() {
            let out = band.matrices(index..index + 1);
            if self.is_half {
                let wide = gpu.matrix([1, shape[1], shape[2]])?;
                (layer.write)(rows.clone(), &wide)?;
                gpu.narrow(&wide, &out);
            } else {
                (layer.write)(rows.clone(), &out)?;
            }
        }
        Ok(band)
    }
}
