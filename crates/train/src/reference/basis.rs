//! The coordinates that a convex solver works in. Like standardising, they are prepared on the host.
//!
//! On a layer's principal axes the features are uncorrelated and the L2 penalty is unchanged, so a diagonal model of the
//! curvature serves every probe. The axes are found as the fused solvers find them. Rotating on the host also keeps the
//! faint axes from a GPU that rounds the factors of its products.

use kernels::{Matrix, Operator, Precision, add_scaled};

use super::stacks::tile_rows;
use crate::algebra::thinned;
use crate::input::axes::{Axes, ColumnMoments, Method, TILE_ROWS};
use crate::input::sketch::Sketch;
use crate::{Dense, Source, TrainError, Workspace};

/// Correlated coordinates hide flat directions from the estimate of a fit's gap, so there it must be this much smaller.
const STRICTNESS: f32 = 0.1;

pub(super) struct Basis {
    /// Each feature's mean, which the coordinates are without.
    means: Vec<f32>,
    coordinates: Coordinates,
    /// For each coordinate, the variance that its rounding error is relative to.
    pub magnitudes: Vec<f64>,
}

enum Coordinates {
    /// The features themselves.
    Features,
    /// The lengths along all principal axes.
    Axes(Operator),
    /// What the leading axes of a wide layer leave of each feature, and then the lengths along those axes.
    Sketch(Operator),
}

impl Basis {
    /// The centred features, for a solver that must keep them apart.
    pub fn plain(workspace: Workspace, source: &dyn Source, rows: &[usize]) -> Result<Self, TrainError> {
        let mut moments = ColumnMoments::new(source.width());
        for tile in rows.chunks(tile_rows(workspace, source.width())) {
            workspace.device.stop.check()?;
            moments.add(&source.read(tile)?.filled());
        }
        let (means, _) = moments.finish();
        Ok(Self {
            magnitudes: means.iter().map(|mean| mean * mean).collect(),
            means: means.iter().map(|&mean| mean as f32).collect(),
            coordinates: Coordinates::Features,
        })
    }

    /// The principal axes of dense features. Sparse ones are far too many for that, and nearly uncorrelated.
    pub fn principal(workspace: Workspace, source: &dyn Source, rows: &[usize]) -> Result<Self, TrainError> {
        if source.is_sparse() {
            return Self::plain(workspace, source, rows);
        }
        let shape = [rows.len(), source.width()];
        let method = Method::new(shape, false);
        workspace.device.meter.count_flops(method.flops(shape), true);
        if method != Method::Sketch {
            let axes = Axes::find(source, rows, false, &workspace.device.stop)?;
            let magnitudes = axes.mixed_variances();
            return Ok(Self { means: axes.means, coordinates: Coordinates::Axes(axes.vectors), magnitudes });
        }
        let means = Self::plain(workspace, source, &thinned(rows, TILE_ROWS))?.means;
        let axes = Sketch::new(source, rows, &means, Precision::Full, &workspace.device.stop)?.axes;
        Ok(Self {
            means,
            magnitudes: vec![source.total_variance() / source.width() as f64; source.width() + axes.shape()[0]],
            coordinates: Coordinates::Sketch(Operator::dense(&axes, Precision::Full)),
        })
    }

    /// The number of coordinates.
    pub fn width(&self) -> usize {
        self.magnitudes.len()
    }

    /// What L-BFGS multiplies its tolerance by.
    pub fn strictness(&self) -> f32 {
        if matches!(self.coordinates, Coordinates::Axes(_)) { 1.0 } else { STRICTNESS }
    }

    /// Maps `[rows, features]` to `[coordinates, rows]`.
    pub fn columns(&self, mut rows: Matrix) -> Vec<f32> {
        rows.subtract(&self.means);
        let parts = match &self.coordinates {
            Coordinates::Features => vec![rows],
            Coordinates::Axes(axes) => vec![axes.outputs(&rows)],
            Coordinates::Sketch(axes) => {
                let along = axes.outputs(&rows);
                vec![add(rows, -1.0, &axes.gradients(&along)), along]
            }
        };
        parts.iter().map(|part| part.transposed().into_values()).collect::<Vec<_>>().concat()
    }

    /// The layer on the features that `point` stands for. Each of its rows is an intercept and then coordinates.
    pub fn restore(&self, point: &Matrix) -> Dense {
        let outputs: Vec<&[f32]> = point.rows().map(|row| &row[..=self.width()]).collect();
        let to_features = |coordinates: Matrix| match &self.coordinates {
            Coordinates::Features => coordinates,
            Coordinates::Axes(axes) => axes.gradients(&coordinates),
            Coordinates::Sketch(axes) => {
                let [count, width] = axes.shape();
                let outside = Matrix::from_fn(outputs.len(), width, |row, at| coordinates.row(row)[at]);
                let along = Matrix::from_fn(outputs.len(), count, |row, at| coordinates.row(row)[width + at]);
                let along = add(along, -1.0, &axes.outputs(&outside));
                add(outside, 1.0, &axes.gradients(&along))
            }
        };
        Dense::of_solutions(&outputs, to_features, &self.means)
    }
}

fn add(mut sum: Matrix, factor: f32, terms: &Matrix) -> Matrix {
    sum.rows_mut().zip(terms.rows()).for_each(|(sum, terms)| add_scaled(sum, factor, terms));
    sum
}
