//! Writing a layer's rows to a GPU, centred.

use kernels::gpu::{DeviceMatrix, Gpu};

use crate::{Source, TrainError};

/// A source's rows as the solver reads them: a first column for the intercept, then the centred features.
#[derive(Clone, Copy)]
pub(super) struct Centred<'a> {
    pub gpu: &'a Gpu,
    pub source: &'a dyn Source,
    /// What is added to a row of zero and the features.
    pub shift: &'a DeviceMatrix,
}

impl Centred<'_> {
    pub fn write(self, rows: &[usize], out: &DeviceMatrix) -> Result<(), TrainError> {
        self.gpu.stop_check()?;
        self.source.write(self.gpu, rows, &out.columns(1..1 + self.source.width()))?;
        self.gpu.shift(out, self.shift, f32::NEG_INFINITY);
        Ok(())
    }

    pub fn tile(self, rows: &[usize]) -> Result<DeviceMatrix, TrainError> {
        let tile = self.gpu.matrix([1, rows.len(), 1 + self.source.width()])?;
        self.write(rows, &tile).map(|()| tile)
    }

    /// All of `rows`, as many at a time as a working buffer holds.
    pub fn tiles(self, rows: &[usize]) -> impl Iterator<Item = Result<DeviceMatrix, TrainError>> {
        rows.chunks(self.gpu.tile_rows(1 + self.source.width())).map(move |rows| self.tile(rows))
    }
}
