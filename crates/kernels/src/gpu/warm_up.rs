//! Compiling the linear solver's kernels before they are needed, by solving a tiny problem.

use super::{Basis, ColumnSums, DeviceLayer, DeviceMatrix, Gpu};
use crate::{DeviceError, Matrix, Problem, Problems};

const ROWS: usize = 8;
const WIDTH: usize = 2;

impl Gpu {
    /// Launches the kernels of a linear study in about the order that it needs them, until a stop is requested.
    pub fn compile_linear_solver(&self) -> Result<(), DeviceError> {
        let entry = |row: usize, column: usize| if column == 0 { 1.0 } else { (row % 3) as f32 - 1.0 };
        let features = self.upload_matrix(&Matrix::from_fn(ROWS, WIDTH, entry))?;
        self.stop.check()?;
        self.add_columns(&features, &mut ColumnSums::new(WIDTH))?;
        self.stop.check()?;

        let axes = self.upload_matrix(&Matrix::from_fn(WIDTH, WIDTH, |row, column| f32::from(row == column)))?;
        let basis = Basis { axes, mean_squares: vec![1.0; WIDTH], largest: 1.0 };
        let write = |rows, out: &DeviceMatrix| {
            self.copy(&features.rows(rows), out);
            Ok(())
        };
        let problems = Problems {
            outputs: vec![1],
            penalties: 1,
            make: &two_classes,
            on_fit: &|_, _| (),
            ends_path: None,
            room: usize::MAX,
            feature_room: usize::MAX,
        };
        self.solve(ROWS, &[DeviceLayer { basis: &basis, write: &write }], &problems).map(drop)
    }
}

fn two_classes(_: usize) -> Problem {
    Problem {
        labels: (0..ROWS as u32).map(|row| row % 2).collect(),
        row_weights: vec![1.0 / ROWS as f32; ROWS],
        classes: 2,
        start: Matrix::zeros(1, WIDTH),
        prior_loss: std::f32::consts::LN_2,
        penalties: vec![1.0],
        tolerance: 1e-2,
        max_iterations: 1,
    }
}
