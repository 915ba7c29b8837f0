//! A layer's training rows, made ready for the linear solvers on a GPU.

use kernels::Matrix;
use kernels::gpu::{Basis, ColumnSums, DeviceMatrix, Gpu};

use super::axes;
use super::centred::Centred;
use crate::{Dense, Source, TrainError, Workspace};

/// The basis of a layer's training rows on a GPU. The rows themselves are read from their source when they are needed.
pub(crate) struct Unrotated {
    pub(super) gpu: Gpu,
    pub basis: Basis,
    /// The basis's axes on the host, for the recheck.
    pub(super) axes: Matrix,
    pub(super) means: Vec<f32>,
    pub(super) shift: DeviceMatrix,
}

impl Unrotated {
    /// `None` for a layer that is better fitted on the CPU.
    pub fn new(
        workspace: Workspace,
        gpu: Gpu,
        source: &dyn Source,
        rows: &[usize],
    ) -> Result<Option<Self>, TrainError> {
        let width = source.width();
        let shift_by = |first: f32, means: &[f32]| {
            let row = [first].into_iter().chain(means.iter().map(|mean| -mean)).collect();
            gpu.upload_matrix(&Matrix::new(1, 1 + width, row))
        };
        let mut sums = ColumnSums::new(1 + width);
        for tile in (Centred { gpu: &gpu, source, shift: &gpu.matrix([1, 1, 1 + width])? }).tiles(rows) {
            gpu.add_columns(&tile?, &mut sums)?;
        }
        let count = rows.len() as f64;
        let means: Vec<f32> = sums.sums[1..].iter().map(|sum| (sum / count) as f32).collect();
        let largest = sums.largest[1..].iter().zip(&means).map(|(value, mean)| value + mean.abs()).fold(1.0, f32::max);
        let total_square = sums.squares.iter().sum::<f64>() / count;

        // The axes are found without the constant feature.
        let features = Centred { gpu: &gpu, source, shift: &shift_by(0.0, &means)? };
        let Some((axes, mean_squares)) = axes::find(workspace, features, rows, total_square)? else { return Ok(None) };
        let (basis, shift) = (Basis { axes, mean_squares, largest }, shift_by(1.0, &means)?);
        Ok(Some(Self { axes: gpu.download(&basis.axes)?, gpu, basis, means, shift }))
    }

    pub fn is_sketched(&self) -> bool {
        self.axes.shape()[0] < self.basis.width()
    }

    /// The solver gives weights for the centred features, after an intercept.
    pub fn restore(&self, outputs: &[&[f32]]) -> Dense {
        Dense::of_solutions(outputs, |weights| weights, &self.means)
    }
}
