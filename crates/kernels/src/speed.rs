//! How fast a device multiplies, which bounds how fast it can fit.

use std::time::Instant;

use crate::{Device, DeviceError, Kernels, Matrix, Packed, product};

const REPEATS: usize = 5;

impl Device {
    /// Floating-point operations a second in a plain matrix product by this device's kernels: the best of a few.
    pub fn product_speed(&self) -> Result<f64, DeviceError> {
        let [rows, depth, width] = match (self.is_gpu(), self.is_software) {
            (true, true) => [256, 256, 256],
            (true, false) => [4096, 4096, 4096],
            (false, _) => [576, 768, 4096],
        };
        let [left, right] = [[rows, depth], [depth, width]]
            .map(|[rows, columns]| Matrix::from_fn(rows, columns, |row, column| ((row + 3 * column) % 7) as f32 - 3.0));
        if self.kernels == Kernels::Burn {
            let [left, right] = [left, right].map(|matrix| self.tensor(matrix.values().to_vec(), matrix.shape()));
            // Reading one entry waits for the product.
            let corner = || left.clone().matmul(right.clone()).slice([0..1, 0..1]);
            return best_speed(2 * rows * depth * width, || Self::read(corner()).map(drop));
        }
        #[cfg(feature = "gpu")]
        if let Some(gpu) = self.gpu() {
            let (left, right) = (gpu.upload_matrix(&left)?, gpu.fastest_form(&gpu.upload_matrix(&right)?, 3.0)?);
            return best_speed(2 * rows * depth * width, || gpu.product(&left, &right).and_then(|_| gpu.wait()));
        }
        let right = Packed::new(&right);
        best_speed(2 * rows * depth * width, || {
            std::hint::black_box(product(&left, &right));
            Ok(())
        })
    }
}

fn best_speed(flops: usize, multiply: impl Fn() -> Result<(), DeviceError>) -> Result<f64, DeviceError> {
    let mut best = f64::INFINITY;
    for _ in 0..REPEATS {
        let start = Instant::now();
        multiply()?;
        best = best.min(start.elapsed().as_secs_f64());
    }
    Ok(flops as f64 / best)
}
