//! Coordinates in which the ordinary rows and the penalty have a curvature of about 1, and the few directions in them
//! that massive rows can make far stiffer.

use kernels::algebra::Mat;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::loss::Loss;
use super::spread::Spread;
use crate::{TrainError, Workspace};

/// A direction is stiff if massive rows as unsure as the ordinary ones would give it this curvature.
const STIFF_CURVATURE: f64 = 4.0;
/// The most values in the stiff directions, and in all outputs' curvatures along them. Further directions only cost
/// iterations.
const MOST_VALUES: usize = 1 << 24;
const MOST_DIRECTIONS: usize = 1024;

pub(super) struct Metric<'a> {
    spread: &'a Spread,
    /// What each entry of a point is multiplied by outside of the axes.
    scales: Vec<f64>,
    /// What a point is multiplied by along each axis.
    axis_scales: Vec<f64>,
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
        let axis_scales = spread.along_axes.iter().map(scale).collect();
        let mut metric =
            Self { spread, scales, axis_scales, stiff: Mat::zeros(width, 0), massive: Mat::zeros(rows, 0) };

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
            let along = massive.part.outputs(&metric.restore(&direction)).transposed();
            let square: f64 = along.column(0).iter().zip(&massive.weights).map(|(at, weight)| weight * at * at).sum();
            if curvature * square < STIFF_CURVATURE {
                break;
            }
            metric.stiff.append(&direction);
            metric.massive.append(&along);
        }
        Ok(metric)
    }

    /// Takes gradients to these coordinates.
    pub fn whiten(&self, gradients: &Mat) -> Mat {
        if !self.spread.has_all_axes() {
            return self.scale_in_place(gradients);
        }
        let along = self.spread.project(gradients);
        Mat::from_fn(gradients.nrows(), gradients.ncols(), |place, at| match place.checked_sub(1) {
            Some(axis) => self.axis_scales[axis] * along[(axis, at)],
            None => self.scales[0] * gradients[(0, at)],
        })
    }

    /// Takes steps from these coordinates. It is the transpose of [`Self::whiten`].
    pub fn restore(&self, steps: &Mat) -> Mat {
        if !self.spread.has_all_axes() {
            return self.scale_in_place(steps);
        }
        let along = |axis: usize, at| self.axis_scales[axis] * steps[(1 + axis, at)];
        let mut restored = self.spread.combine(&Mat::from_fn(self.axis_scales.len(), steps.ncols(), along));
        for at in 0..steps.ncols() {
            restored[(0, at)] = self.scales[0] * steps[(0, at)];
        }
        restored
    }

    /// Axes that leave some directions out cannot be the coordinates, so this scales along them without a rotation.
    fn scale_in_place(&self, vectors: &Mat) -> Mat {
        let along = self.spread.project(vectors);
        let lacking = |axis: usize, at| (self.axis_scales[axis] - self.scales[1]) * along[(axis, at)];
        let mut scaled = self.spread.combine(&Mat::from_fn(along.nrows(), along.ncols(), lacking));
        scaled += Mat::from_fn(vectors.nrows(), vectors.ncols(), |place, at| self.scales[place] * vectors[(place, at)]);
        scaled
    }
}
