//! The solver's arithmetic on the CPU, for both CPU backends.
//!
//! Every sum runs in an order that only the shape of the features decides. So a fit has the same bits on any number
//! of threads, and whatever else is in its stack.

pub(crate) mod fused;
mod lane;
mod lbfgs;
pub(crate) mod product;
pub(crate) mod simd;

use rayon::prelude::*;

use crate::{DeviceError, Problem, Rows, Solution, Stack};
use lane::Lane;
use product::{Packed, multiply};

/// The features packed twice, once for each of an iteration's products.
pub(crate) struct Features {
    to_logits: Packed,
    to_gradient: Packed,
    mean_squares: Vec<f32>,
}

impl Features {
    pub(crate) fn new(values: &Rows, mean_squares: Vec<f32>) -> Self {
        Self { to_logits: values.to_outputs(), to_gradient: values.to_gradients(), mean_squares }
    }
}

pub(crate) struct CpuStack<'a> {
    features: &'a Features,
    pub(crate) lanes: Vec<Lane>,
    solutions: Vec<Solution>,
}

impl<'a> CpuStack<'a> {
    pub(crate) fn new(features: &'a Features, problems: Vec<Problem>) -> Self {
        let lanes = problems.into_par_iter().enumerate().map(|(index, problem)| Lane::new(index, problem)).collect();
        Self { features, lanes, solutions: Vec::new() }
    }

    /// Moves every lane along its direction, and finds the loss and its gradient there.
    pub(crate) fn step(&mut self) {
        let (directions, changes) = self.lanes.iter_mut().flat_map(Lane::forward_rows).unzip();
        multiply(directions, &self.features.to_logits, changes);
        self.lanes.par_iter_mut().for_each(Lane::search_and_step);
        let (residuals, gradients) = self.lanes.iter_mut().flat_map(Lane::backward_rows).unzip();
        multiply(residuals, &self.features.to_gradient, gradients);
    }
}

impl Stack for CpuStack<'_> {
    fn advance(&mut self) -> Result<Vec<(usize, usize)>, DeviceError> {
        self.step();
        let earlier = self.solutions.len();
        self.solutions
            .par_extend(self.lanes.par_iter_mut().flat_map_iter(|lane| lane.turn(&self.features.mean_squares)));
        self.lanes.retain(|lane| !lane.is_done());
        Ok(self.solutions[earlier..].iter().map(|solution| (solution.problem, solution.penalty)).collect())
    }

    fn into_solutions(self: Box<Self>) -> Result<Vec<Solution>, DeviceError> {
        Ok(self.solutions)
    }

    fn is_done(&self) -> bool {
        self.lanes.is_empty()
    }
}

/// Cuts every row into pieces of `len`, and gathers the pieces by position, so that threads can own column ranges.
pub(crate) fn column_blocks<'a>(rows: impl IntoIterator<Item = &'a mut [f32]>, len: usize) -> Vec<Vec<&'a mut [f32]>> {
    let mut blocks: Vec<Vec<_>> = Vec::new();
    for row in rows {
        blocks.resize_with(row.len().div_ceil(len), Vec::new);
        for (block, piece) in blocks.iter_mut().zip(row.chunks_mut(len)) {
            block.push(piece);
        }
    }
    blocks
}
