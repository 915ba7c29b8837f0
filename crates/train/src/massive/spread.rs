//! The principal axes of a layer's ordinary rows, in `f64`.

use kernels::algebra::Mat;
use kernels::{Matrix, Operator, Precision};

use crate::input::axes::{Axes, Method};
use crate::input::sketch::Sketch;
use crate::{Source, TrainError, Workspace};

/// From this many vectors, a product in blocks repays its packing.
const LEAST_BLOCKED: usize = 5;

/// About the covariance of the ordinary rows.
pub(super) struct Spread {
    /// `[1 + width, count]` orthonormal axes. Sparse features have none.
    axes: Mat,
    transposed: Mat,
    pub along_axes: Vec<f64>,
    /// Each feature's variance outside of the axes. It is the same for all if there are axes.
    pub of_features: Vec<f64>,
}

impl Spread {
    /// `sample` has some of `rows`, less their mean, which is `origin`.
    pub fn of_dense(
        workspace: Workspace,
        source: &dyn Source,
        rows: &[usize],
        sample: &Matrix,
        origin: &[f32],
    ) -> Result<Self, TrainError> {
        let width = source.width();
        let stop = &workspace.device.stop;
        let method = Method::new([rows.len(), width], false);
        let axes = match method {
            Method::Sketch => {
                Operator::dense(&Sketch::new(source, rows, origin, Precision::Full, stop)?.axes, Precision::Full)
            }
            _ => Axes::find(source, rows, false, stop)?.vectors,
        };
        let square = |value: f32| f64::from(value).powi(2);
        let along_axes = axes.outputs(sample).column_means(square);
        let left = match method {
            Method::Columns => along_axes.iter().copied().fold(f64::INFINITY, f64::min),
            Method::Rows => 0.0,
            Method::Sketch => {
                let total = sample.column_means(square).iter().sum::<f64>() - along_axes.iter().sum::<f64>();
                total.max(0.0) / (width - along_axes.len()) as f64
            }
        };
        let vectors: Vec<Vec<f32>> = (0..along_axes.len()).map(|axis| axes.row(axis)).collect();
        let entry = |place: usize, axis: usize| place.checked_sub(1).map_or(0.0, |at| vectors[axis][at].into());
        let axes = Mat::from_fn(1 + width, vectors.len(), entry);
        Ok(Self { transposed: axes.transposed(), axes, along_axes, of_features: vec![left; width] })
    }

    /// Sparse features have no axes, and only their `variances`.
    pub fn of_sparse(variances: Vec<f64>) -> Self {
        let axes = Mat::zeros(1 + variances.len(), 0);
        Self { transposed: axes.transposed(), axes, along_axes: Vec::new(), of_features: variances }
    }

    pub fn has_all_axes(&self) -> bool {
        self.along_axes.len() == self.of_features.len()
    }

    /// Where `vectors` lie along each axis.
    pub fn project(&self, vectors: &Mat) -> Mat {
        if vectors.ncols() < LEAST_BLOCKED { self.axes.project(vectors) } else { &self.transposed * vectors }
    }

    /// The vectors that lie so far `along` each axis.
    pub fn combine(&self, along: &Mat) -> Mat {
        if along.ncols() < LEAST_BLOCKED { self.axes.combine(along) } else { &self.axes * along }
    }
}
