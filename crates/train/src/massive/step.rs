//! Newton's step, by conjugate gradients. Their preconditioner is exact about the massive rows, so however stiff those
//! are, the step takes few passes over the ordinary ones.

use kernels::algebra::{Cholesky, Mat};
use rayon::prelude::*;

use super::metric::Metric;
use super::objective::{Objective, Predicted};
use crate::{TrainError, Workspace};

/// The most iterations of one solve.
const MAX_ITERATIONS: usize = 250;
/// A solve ends once its residual's square is this share of its solution's.
const ROUGHNESS: f64 = 0.01;
/// A diagonal is raised by this share, so that rounding leaves its matrix positive definite.
const DAMPING: f64 = 1e-13;

/// The objective's Hessian, given the classes' shares of each row's curvature.
pub(super) struct Hessian<'a> {
    pub objective: &'a Objective<'a>,
    pub metric: &'a Metric<'a>,
    pub ordinary: &'a Predicted<'a>,
    pub massive: &'a Mat,
}

pub(super) struct Step {
    pub change: Mat,
    /// The curvature of the ordinary rows and the penalty along it.
    pub curvature: f64,
    /// The square of the gradient that it leaves, in the metric's coordinates.
    pub unsolved: f64,
}

impl Hessian<'_> {
    /// The step that cancels `gradient`. It need not resolve a gain below `negligible`.
    pub fn solve(&self, workspace: Workspace, gradient: &Mat, negligible: f64) -> Result<Step, TrainError> {
        let Self { objective, metric, .. } = *self;
        let massive = &objective.massive;
        let blocks = self.blocks()?;
        let mut residual = metric.whiten(gradient) * -1.0;
        let mut change = Mat::zeros(gradient.nrows(), gradient.ncols());
        let mut smooth_product = change.clone();
        let mut last: Option<(Mat, Mat)> = None;
        for _ in 0..MAX_ITERATIONS {
            let mut search = self.precondition(&blocks, &residual);
            // This form of the recurrence allows for a preconditioner that is itself solved roughly.
            if let Some((last_search, last_product)) = &last {
                search.add_scaled(-search.dot(last_product) / last_search.dot(last_product), last_search);
            }
            let direction = metric.restore(&search);
            let mut smooth =
                self.ordinary.gradient(workspace, |tile, shares| tile.response(shares, tile.outputs(&direction)))?;
            smooth += objective.penalty_gradient(&direction);
            let mut product = massive.gradient(&massive.response(self.massive, massive.outputs(&direction)));
            product.add_scaled(1.0, &smooth);
            let product = metric.whiten(&product);

            let length = residual.dot(&search) / search.dot(&product);
            if !length.is_finite() {
                break;
            }
            change.add_scaled(length, &direction);
            smooth_product.add_scaled(length, &smooth);
            residual.add_scaled(-length, &product);
            if residual.dot(&residual) <= ROUGHNESS * change.dot(&smooth_product).max(negligible) {
                break;
            }
            last = Some((search, product));
        }
        Ok(Step { curvature: change.dot(&smooth_product), unsolved: residual.dot(&residual), change })
    }

    /// Each output's own curvature within the stiff directions.
    fn blocks(&self) -> Result<Vec<Cholesky>, TrainError> {
        let coordinates = &self.metric.massive;
        let transposed = coordinates.transposed();
        let curvatures = self.objective.massive.curvatures(self.massive);
        let of_output = |output: usize| {
            let weighted = |row, direction| curvatures[(output, row)] * coordinates[(row, direction)];
            let mut block = &transposed * &Mat::from_fn(coordinates.nrows(), coordinates.ncols(), weighted);
            let raise = 1.0 + DAMPING * block.trace();
            (0..block.nrows()).for_each(|at| block[(at, at)] += raise);
            Cholesky::new(&block).ok_or(TrainError::Basis)
        };
        (0..curvatures.nrows()).into_par_iter().map(of_output).collect()
    }

    /// Divides `vector` by the identity plus the massive rows' Hessian. The `blocks` lack how classes interact, which
    /// conjugate gradients within the stiff directions add.
    fn precondition(&self, blocks: &[Cholesky], vector: &Mat) -> Mat {
        let Metric { stiff, massive: coordinates, .. } = self.metric;
        let massive = &self.objective.massive;
        let wanted = stiff.project(vector);
        let mut rest = vector - stiff.combine(&wanted);
        let rest_square = rest.dot(&rest);

        let mut solved = Mat::zeros(wanted.nrows(), wanted.ncols());
        let mut search = solved.clone();
        let mut residual = wanted.clone();
        let mut last_size = f64::INFINITY;
        for _ in 0..MAX_ITERATIONS {
            let mut scaled = Mat::zeros(wanted.nrows(), 0);
            for (output, block) in blocks.iter().enumerate() {
                scaled.append(&block.solve(residual.columns(output..output + 1)));
            }
            let size = residual.dot(&scaled);
            search = search * (size / last_size);
            search += scaled;
            last_size = size;
            let changes = massive.listed_in_full(coordinates.combine(&search).transposed());
            let mut product =
                coordinates.project(&massive.weighted(&massive.response(self.massive, changes)).transposed());
            product.add_scaled(1.0, &search);

            let length = size / search.dot(&product);
            if !length.is_finite() {
                break;
            }
            solved.add_scaled(length, &search);
            residual.add_scaled(-length, &product);
            if residual.dot(&residual) <= ROUGHNESS * wanted.dot(&wanted).min(solved.dot(&solved) + rest_square) {
                break;
            }
        }
        rest += stiff.combine(&solved);
        centred(rest)
    }
}

/// A softmax ignores what all outputs have in common, and the optimum has none of it.
pub(super) fn centred(mut vectors: Mat) -> Mat {
    let outputs = vectors.ncols();
    if outputs > 1 {
        let means = vectors.combine(&Mat::from_fn(outputs, 1, |_, _| 1.0 / outputs as f64));
        vectors -= means.combine(&Mat::from_fn(1, outputs, |_, _| 1.0));
    }
    vectors
}
