//! A plain matrix product on any device.

use crate::{Device, DeviceError, Matrix, Packed, Precision};
use cpu_kernels::product::multiply;

/// A `[rows, depth]` matrix whose transpose others are multiplied by.
pub struct Factor<'a> {
    device: &'a Device,
    rows: usize,
    store: Store,
}

enum Store {
    Host(Packed),
    #[cfg(feature = "gpu")]
    Gpu(Box<crate::gpu::Blocks>),
}

impl Device {
    /// Prepares `matrix` for several products. A GPU keeps it, and the CPU rounds it to `precision`.
    pub fn factor(&self, matrix: &Matrix, precision: Precision) -> Result<Factor<'_>, DeviceError> {
        let with = |store| Factor { device: self, rows: matrix.shape()[0], store };
        #[cfg(feature = "gpu")]
        if let Some(gpu) = self.gpu() {
            return Ok(with(Store::Gpu(Box::new(gpu.blocks(matrix)?))));
        }
        Ok(with(Store::Host(precision.pack_columns(&matrix.rows().collect::<Vec<_>>()))))
    }
}

impl Factor<'_> {
    /// `left · matrixᵀ`
    pub fn apply(&self, left: &Matrix) -> Result<Matrix, DeviceError> {
        self.apply_first(left, self.rows)
    }

    /// The same with only the first `count` rows of the matrix.
    pub fn apply_first(&self, left: &Matrix, count: usize) -> Result<Matrix, DeviceError> {
        let ([height, depth], mut out) = (left.shape(), Matrix::zeros(left.shape()[0], count));
        match &self.store {
            _ if count == 0 => {}
            Store::Host(packed) => {
                self.device.meter.count_flops(2 * height * depth * count, true);
                multiply(left.rows().collect(), packed, out.rows_mut().collect());
            }
            #[cfg(feature = "gpu")]
            Store::Gpu(blocks) => blocks.apply(left, &mut out)?,
        }
        Ok(out)
    }
}
