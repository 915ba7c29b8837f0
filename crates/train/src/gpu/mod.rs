//! Linear probes on a GPU. A layer's rows stay there, and the host has only small decompositions and a recheck.

mod axes;
mod recheck;
pub(crate) mod ridge;

use std::ops::Range;

use kernels::gpu::{Basis, ColumnSums, DeviceLayer, DeviceMatrix, Gpu};
use kernels::{DeviceError, Matrix, Problems, Solution};
use rayon::prelude::*;

use crate::design::Prepared;
use crate::{Dense, Design, Job, Source, TrainError, Workspace};

/// A source's rows as the solver reads them: a first column for the intercept, then the centred features.
#[derive(Clone, Copy)]
struct Centred<'a> {
    gpu: &'a Gpu,
    source: &'a dyn Source,
    /// What is added to a row of zero and the features.
    shift: &'a DeviceMatrix,
}

impl Centred<'_> {
    fn write(self, rows: &[usize], out: &DeviceMatrix) -> Result<(), TrainError> {
        self.gpu.stop_check()?;
        self.source.write(self.gpu, rows, &out.columns(1..1 + self.source.width()))?;
        self.gpu.shift(out, self.shift, f32::NEG_INFINITY);
        Ok(())
    }

    fn tile(self, rows: &[usize]) -> Result<DeviceMatrix, TrainError> {
        let tile = self.gpu.matrix([1, rows.len(), 1 + self.source.width()])?;
        self.write(rows, &tile).map(|()| tile)
    }

    /// All of `rows`, as many at a time as a working buffer holds.
    fn tiles(self, rows: &[usize]) -> impl Iterator<Item = Result<DeviceMatrix, TrainError>> {
        rows.chunks(self.gpu.tile_rows(1 + self.source.width())).map(move |rows| self.tile(rows))
    }
}

/// The basis of a layer's training rows on a GPU. The rows themselves are read from their source when they are needed.
pub(crate) struct Unrotated {
    gpu: Gpu,
    pub basis: Basis,
    /// The basis's axes on the host, for the recheck.
    axes: Matrix,
    means: Vec<f32>,
    shift: DeviceMatrix,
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
        let weights: Vec<&[f32]> = outputs.iter().map(|output| &output[1..]).collect();
        let weight = Matrix::new(outputs.len(), self.means.len(), weights.concat());
        Dense::uncentred(weight, outputs.iter().map(|output| output[0]).collect(), &self.means)
    }
}

/// For each of `designs`, which are alike and on a GPU, every fit.
pub(crate) fn solve(job: Job, designs: &[Design], problems: &Problems) -> Result<Vec<Vec<Solution>>, TrainError> {
    let designs: Vec<&Unrotated> = designs
        .iter()
        .filter_map(|design| if let Prepared::Gpu(design) = &design.0 { Some(design) } else { None })
        .collect();
    let writers: Vec<_> = (designs.iter().zip(job.sources))
        .map(|(&Unrotated { gpu, shift, .. }, &source)| {
            move |rows: Range<usize>, out: &DeviceMatrix| {
                Centred { gpu, source, shift }.write(&job.train[rows], out).map_err(|error| match error {
                    TrainError::Device(error) => error,
                    // These rows were read without fault when the basis was found.
                    other => DeviceError::failed(other),
                })
            }
        })
        .collect();
    let layers: Vec<DeviceLayer> =
        designs.iter().zip(&writers).map(|(design, write)| DeviceLayer { basis: &design.basis, write }).collect();
    let solved = designs[0].gpu.solve(job.train.len(), &layers, problems)?;
    (designs.par_iter().zip(job.sources).zip(&solved))
        .try_for_each(|((design, &source), solutions)| recheck::confirm(job, design, source, problems, solutions))?;
    Ok(solved)
}
