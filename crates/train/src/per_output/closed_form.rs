//! On a layer's principal axes each weight is one quotient, so one product with the labels serves every penalty.

use kernels::{Matrix, Operator, Precision, Status};
use rayon::prelude::*;

use super::block::{Block, Part, Solved};
use super::penalties::OutputPenalties;
use crate::fast::linear::rotated::Rotated;
use crate::input::axes::TILE_ROWS;
use crate::{Job, TrainError};

/// So many axes are held against all others at a time.
const CHECKED_AXES: usize = 128;
/// A sum runs in this many parts side by side, so that it vectorises and has one order.
const LANES: usize = 8;

/// What all label sets share.
pub(super) struct ClosedForm {
    /// The validation rows on the design's axes.
    val: Operator,
    mean_squares: Vec<f32>,
    /// So many of the strongest penalties outweigh the correlation that rounding has left between the axes.
    pub exact_penalties: usize,
}

impl ClosedForm {
    pub fn new(job: Job, design: &Rotated, penalties: &OutputPenalties) -> Result<Self, TrainError> {
        let mean_squares = design.features.mean_squares.clone();
        let mut val = job.workspace.blank([job.val.len(), mean_squares.len()], Precision::Full)?;
        for (index, tile) in job.val.chunks(TILE_ROWS).enumerate() {
            val.fill(index * TILE_ROWS, &design.coordinates(job.sources[0], tile)?);
        }
        let gaps = relative_gaps(job, design, &penalties.all)?;
        let exact_penalties = gaps.iter().take_while(|&&gap| gap <= penalties.grid.tolerance).count();
        Ok(Self { val, mean_squares, exact_penalties })
    }

    /// The mean squared validation error of some `outputs` of a block.
    pub fn errors(&self, job: Job, products: &Products, outputs: &[usize], l2: f64) -> Vec<f64> {
        let penalised = Vec::from_iter(outputs.iter().map(|&output| (output, l2)));
        let weights = products.coordinates(&self.mean_squares, &penalised);
        job.workspace.device.meter.count_flops(2 * weights.values().len() * job.val.len(), true);
        let predicted = self.val.outputs(&weights);
        let error = |(place, &output): (usize, &usize)| {
            let squares = sum_of(predicted.row(place), products.val.row(output), |a, b| (a - b) * (a - b));
            squares / job.val.len() as f64
        };
        outputs.par_iter().enumerate().map(error).collect()
    }
}

/// For each of `penalties`, a bound on the closed form's gap to the optimum, as a share of its gain.
///
/// The closed form takes the Hessian for diagonal. The bound is the sum of squares of all that this leaves out, each
/// entry over the roots of the two diagonal entries. It holds for any labels, so no output needs a check of its own.
fn relative_gaps(job: Job, design: &Rotated, penalties: &[f64]) -> Result<Vec<f64>, TrainError> {
    let values = &design.features.values;
    let mean_squares = &design.features.mean_squares;
    let [rows, axes] = values.shape();
    let inverses = Vec::from_iter(penalties.iter().map(|&l2| inverse_curvatures(mean_squares, l2)));
    let mut gaps = vec![0.0; penalties.len()];
    for first in (0..axes).step_by(CHECKED_AXES) {
        job.workspace.device.stop.check()?;
        let count = CHECKED_AXES.min(axes - first);
        job.workspace.device.meter.count_flops(4 * count * rows * axes, true);
        let units = Matrix::from_fn(count, axes, |place, axis| f32::from(axis == first + place));
        for (axis, sums) in (first..).zip(values.gradients(&values.outputs(&units)).rows()) {
            // An axis that held only rounding was emptied, and never gets a weight.
            if sums[axis] == 0.0 {
                continue;
            }
            let mut left_out = Vec::from_iter(sums.iter().map(|sum| sum / rows as f32));
            left_out[axis] -= mean_squares[axis];
            for (gap, inverses) in gaps.iter_mut().zip(&inverses) {
                *gap +=
                    f64::from(inverses[axis]) * sum_of(&left_out, inverses, |entry, inverse| entry * entry * inverse);
            }
        }
    }
    Ok(gaps)
}

/// The intercept comes first, and is not penalised.
fn inverse_curvatures(mean_squares: &[f32], l2: f64) -> Vec<f32> {
    let mut inverses = Vec::from_iter(mean_squares.iter().map(|square| (square + l2 as f32).recip()));
    inverses[0] = 1.0;
    inverses
}

fn sum_of(first: &[f32], second: &[f32], term: impl Fn(f64, f64) -> f64) -> f64 {
    let (first_chunks, first_rest) = first.as_chunks::<LANES>();
    let (second_chunks, second_rest) = second.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (first, second) in first_chunks.iter().zip(second_chunks) {
        sums = std::array::from_fn(|lane| sums[lane] + term(first[lane].into(), second[lane].into()));
    }
    let rest = first_rest.iter().zip(second_rest).map(|(&first, &second)| term(first.into(), second.into()));
    sums.into_iter().chain(rest).sum()
}

/// What the closed form needs of one block. Each field has a row or an entry for each output.
pub(super) struct Products {
    /// The sums over the training rows of the values times each coordinate, of which the first is 1.
    sums: Matrix,
    mean_squares: Vec<f64>,
    rows: usize,
    /// The values of the validation rows.
    val: Matrix,
}

impl Products {
    pub fn new(job: Job, design: &Rotated, block: &Block) -> Self {
        let rows = job.train.len();
        let wanted = block.by_output(job.train);
        job.workspace.device.meter.count_flops(2 * wanted.values().len() * design.features.mean_squares.len(), true);
        let mean_square = |values: &[f32]| sum_of(values, values, |a, b| a * b) / rows as f64;
        Self {
            sums: design.features.values.gradients(&wanted),
            mean_squares: wanted.values().par_chunks(rows).map(mean_square).collect(),
            rows,
            val: block.by_output(job.val),
        }
    }

    /// The intercept and the weights on the design's axes of each output, at its penalty.
    fn coordinates(&self, mean_squares: &[f32], penalised: &[(usize, f64)]) -> Matrix {
        let rows = self.rows as f32;
        let mut weights = Matrix::zeros(penalised.len(), mean_squares.len());
        weights.par_rows_mut().zip(penalised).for_each(|(weights, &(output, l2))| {
            let sums = self.sums.row(output);
            for (weight, (sum, square)) in weights.iter_mut().zip(sums.iter().zip(mean_squares)) {
                *weight = sum / (rows * (square + l2 as f32));
            }
            weights[0] = sums[0] / rows;
        });
        weights
    }

    /// Fits at least one output, each at its penalty.
    pub fn fit(&self, job: Job, design: &Rotated, penalised: &[(usize, f64)], keeps_weights: bool) -> Part {
        let weights = self.coordinates(&design.features.mean_squares, penalised);
        let solved = |(place, &(output, l2)): (usize, &(usize, f64))| {
            let weights = weights.row(place);
            let mean_square = self.mean_squares[output];
            // The mean squared error and twice the penalty add up to this.
            let left = (mean_square - sum_of(weights, self.sums.row(output), |a, b| a * b) / self.rows as f64).max(0.0);
            let error = (left - l2 * sum_of(&weights[1..], &weights[1..], |a, b| a * b)).max(0.0);
            Solved { output, objective: 0.5 * left, r2: 1.0 - error / (mean_square - f64::from(weights[0]).powi(2)) }
        };
        let restore = || {
            job.workspace.device.meter.count_flops(2 * weights.values().len() * design.width(), true);
            design.restore(&Vec::from_iter(weights.rows()))
        };
        Part {
            outputs: penalised.par_iter().enumerate().map(solved).collect(),
            layer: keeps_weights.then(restore),
            iterations: 0,
            status: Status::Converged,
        }
    }
}
