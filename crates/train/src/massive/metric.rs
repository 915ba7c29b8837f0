//! Coordinates in which the ordinary rows and the penalty have a curvature of about 1, and the few directions in them
//! that massive rows can make far stiffer.

use kernels::algebra::Mat;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::loss::Loss;
use super::split::Spread;
use crate::{TrainError, Workspace};

/// A direction is stiff if massive rows as unsure as the ordinary ones would give it this curvature.
const STIFF_CURVATURE: f64 = 4.0;
/// The most values in the stiff directions, and in all outputs' curvatures along them. Further directions only cost
/// iterations.
const MOST_VALUES: usize = 1 << 24;
const MOST_DIRECTIONS: usize = 1024;

pub(super) struct Metric<'a> {
    axes: &'a Mat,
    /// What each entry of a point is multiplied by, and what that lacks along each axis.
    scales: Vec<f64>,
    corrections: Vec<f64>,
    /// `[1 + width, count]` orthonormal directions.
    pub stiff: Mat,
    /// The `[massive rows, count]` coordinates along them.
    pub massive: Mat,
}

impl<'a> Metric<'a> {
    /// `curvature` is the mean of the ordinary rows' loss along an output.
    pub fn new(
        workspace: Workspace,
        spread: &'a Spread,
        massive: &Loss,
        curvature: f64,
        l2: f64,
    ) -> Result<Self, TrainError> {
        let least = 1e-10 * spread.along_axes.iter().chain(&spread.of_features).copied().fold(1e-10, f64::max);
        let scale = |variance: &f64| (curvature * variance + l2.max(curvature * least)).sqrt().recip();
        let scales: Vec<f64> =
            [curvature.sqrt().recip()].into_iter().chain(spread.of_features.iter().map(scale)).collect();
        let (width, rows) = (scales.len(), massive.weights.len());
        let corrections = spread.along_axes.iter().map(|variance| scale(variance) - scales[1]).collect();
        let mut metric =
            Self { axes: &spread.axes, scales, corrections, stiff: Mat::zeros(width, 0), massive: Mat::zeros(rows, 0) };

        // A random sum of the rows leans towards the stiffest direction that is left.
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let most = MOST_DIRECTIONS.min(MOST_VALUES / width.max(rows)).min((MOST_VALUES / massive.classes).isqrt());
        while metric.stiff.ncols() < most.min(width).min(rows) {
            workspace.device.stop.check()?;
            let shares = Mat::from_fn(1, rows, |_, row| massive.weights[row].sqrt() * random.random_range(-1.0..1.0));
            let mut direction = metric.whiten(&massive.part.gradient(&shares));
            // The second pass removes what rounding left of the first.
            for _ in 0..2 {
                direction -= metric.stiff.combine(&metric.stiff.project(&direction));
            }
            let length = direction.norm().max(1e-100);
            let direction = direction * length.recip();
            let along = massive.part.outputs(&metric.whiten(&direction)).transposed();
            let square: f64 = along.column(0).iter().zip(&massive.weights).map(|(at, weight)| weight * at * at).sum();
            if curvature * square < STIFF_CURVATURE {
                break;
            }
            metric.stiff.append(&direction);
            metric.massive.append(&along);
        }
        Ok(metric)
    }

    /// Takes a gradient to these coordinates, or a step from them.
    pub fn whiten(&self, vectors: &Mat) -> Mat {
        let along = self.axes.project(vectors);
        let lacking = Mat::from_fn(along.nrows(), along.ncols(), |axis, at| self.corrections[axis] * along[(axis, at)]);
        let mut whitened = self.axes.combine(&lacking);
        whitened +=
            Mat::from_fn(vectors.nrows(), vectors.ncols(), |place, at| self.scales[place] * vectors[(place, at)]);
        whitened
    }
}
