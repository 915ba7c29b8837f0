//! How fast a device multiplies, which bounds how fast it can fit.

use std::time::Instant;

use crate::{Device, DeviceError, Matrix, Packed, product};

const REPEATS: usize = 5;

impl Device {
    /// Floating-point operations a second in a plain `f32` matrix product of the solver's: the best of a few.
    pub fn product_speed(&self) -> Result<f64, DeviceError> {
        let [rows, depth, width] = match (self.is_gpu(), self.is_software) {
            (true, true) => [256, 256, 256],
            (true, false) => [4096, 4096, 4096],
            (false, _) => [576, 768, 4096],
        };
        let [left, right] = [[rows, depth], [depth, width]]
            .map(|[rows, columns]| Matrix::from_fn(rows, columns, |row, column| ((row + 3 * column) % 7) as f32 - 3.0));
        let multiply: Box<dyn Fn() -> Result<(), DeviceError>> = if self.is_gpu() {
            let [left, right] = [left, right].map(|matrix| self.tensor(matrix.values().to_vec(), matrix.shape()));
            // Reading one entry back waits for the whole product.
            Box::new(move || Self::read(left.clone().matmul(right.clone()).narrow(0, 0, 1).narrow(1, 0, 1)).map(drop))
        } else {
            let right = Packed::new(&right);
            Box::new(move || {
                std::hint::black_box(product(&left, &right));
                Ok(())
            })
        };
        let mut best = f64::INFINITY;
        for _ in 0..REPEATS {
            let start = Instant::now();
            multiply()?;
            best = best.min(start.elapsed().as_secs_f64());
        }
        Ok((2 * rows * depth * width) as f64 / best)
    }
}
