//! The solver's arithmetic on the CPU, for both CPU backends.
//!
//! Every sum runs in an order that only the shape of the features decides. So a fit has the same bits on any number
//! of threads, and whatever else is in its stack.

mod certify;
mod lane;
mod lbfgs;
mod model;
mod tiled_rows;
mod weighting;

use std::time::Instant;

use cpu_kernels::product::multiply;
use rayon::prelude::*;

use crate::progress::Headway;
use crate::{Device, DeviceError, Features, Matrix, Operator, Problems, Solution};
use lane::Lane;
pub(crate) use lane::TiledLayer;
pub(crate) use tiled_rows::solve_tiled;
use weighting::Leading;

/// Wider stacks are no faster, and their histories leave the cache.
const MAX_STACK_OUTPUTS: usize = 576;

impl Problems<'_> {
    /// Every fit, on the CPU. Those of one problem are in the order of its penalties.
    pub fn solve(&self, device: &Device, features: &Features) -> Result<Vec<Solution>, DeviceError> {
        let start = Instant::now();
        let (tiled, stacked) = self.by_route(features.values.shape()[0]);
        let mut solutions = solve(features, self, &stacked, device)?;
        for problem in tiled {
            solutions.extend(solve_tiled(features, self, problem, device)?);
        }
        device.meter.count_time(start.elapsed());
        Ok(solutions)
    }
}

/// Fits the `members` of `problems`. As one leaves the stack the next takes its place, so the products stay wide.
fn solve(
    features: &Features,
    problems: &Problems,
    members: &[usize],
    device: &Device,
) -> Result<Vec<Solution>, DeviceError> {
    let mut stack = CpuStack { features, lanes: Vec::new(), leading: None };
    let (mut solutions, mut next) = (Vec::new(), 0);
    let mut headway = Headway::new(&device.meter.progress, [features.values.shape()[0], features.values.cost_width()]);
    let size = |problem: usize| [problems.outputs[problem], problems.bytes(features.values.shape(), problem)];
    loop {
        let add = |total: [usize; 2], problem| [0, 1].map(|part| total[part] + size(problem)[part]);
        let (mut filled, first) = (stack.lanes.iter().map(|lane| lane.index).fold([0; 2], add), next);
        while next < members.len() {
            let [outputs, bytes] = add(filled, members[next]);
            if filled[0] > 0 && (outputs > MAX_STACK_OUTPUTS || bytes > problems.room) {
                break;
            }
            (filled, next) = ([outputs, bytes], next + 1);
        }
        stack.lanes.par_extend(
            members[first..next].par_iter().map(|&index| Lane::new(index, (problems.make)(index), features)),
        );
        if stack.lanes.is_empty() {
            return Ok(solutions);
        }
        device.stop.check()?;
        device.meter.count_iteration(filled[0], features.values.shape());
        let vectors = stack.step() + stack.reweight();
        device.meter.count_flops(2 * vectors * features.values.shape().iter().product::<usize>(), true);
        let mut ended = stack.turn();
        if let Some(ends_path) = problems.ends_path.filter(|_| !ended.is_empty()) {
            let last: Vec<_> = ended.iter().zip(ends_path(0, &ended)).filter(|(_, ends)| *ends).collect();
            let last: Vec<(usize, usize)> = last.iter().map(|(fit, _)| (fit.problem, fit.penalty)).collect();
            stack.lanes.retain(|lane| last.iter().all(|&(problem, _)| problem != lane.index));
            ended.retain(|fit| last.iter().all(|&(problem, penalty)| problem != fit.problem || fit.penalty <= penalty));
        }
        headway.report(stack.lanes.iter().map(Lane::standing));
        ended.iter().for_each(|solution| (problems.on_fit)(solution.problem, solution.penalty));
        solutions.extend(ended);
    }
}

pub(crate) struct CpuStack<'a> {
    features: &'a Features,
    pub(crate) lanes: Vec<Lane>,
    /// It is found when a lane first needs it.
    leading: Option<Leading>,
}

impl<'a> CpuStack<'a> {
    #[cfg(test)]
    pub(crate) fn new(features: &'a Features, problems: Vec<crate::Problem>) -> Self {
        let lanes =
            problems.into_iter().enumerate().map(|(index, problem)| Lane::new(index, problem, features)).collect();
        Self { features, lanes, leading: None }
    }

    /// Moves every lane along its direction, and finds the loss and its gradient there.
    ///
    /// It returns how many vectors it multiplied with all rows.
    pub(crate) fn step(&mut self) -> usize {
        let Features { values, basis, .. } = self.features;
        let (mut directions, changes): (Vec<_>, _) = self.lanes.iter_mut().flat_map(Lane::forward_rows).unzip();
        let outputs = directions.len();
        let Some(basis) = basis else {
            let multiplied = find_changes(directions.into_iter().map(|row| &*row), values, changes);
            self.lanes.par_iter_mut().for_each(Lane::search_and_step);
            let (residuals, gradients) = self.lanes.iter_mut().flat_map(Lane::backward_rows).unzip();
            multiply(residuals, &values.to_gradients, gradients);
            return multiplied + outputs;
        };

        let mut vectors: Matrix = basis.to_features(&mut directions);
        let multiplied = find_changes(vectors.rows(), values, changes);
        let mut rows = vectors.rows();
        let by_lane: Vec<Vec<&[f32]>> =
            self.lanes.iter().map(|lane| rows.by_ref().take(lane.outputs()).collect()).collect();
        drop(rows);
        let precision = values.to_outputs.precision();
        self.lanes
            .par_iter_mut()
            .zip(by_lane)
            .for_each(|(lane, directions)| lane.step_features(&directions, precision));
        let (residuals, gradients) = self.lanes.iter_mut().flat_map(Lane::backward_rows).unzip();
        multiply(residuals, &values.to_gradients, vectors.rows_mut().collect());
        basis.to_coordinates(vectors, gradients);
        multiplied + outputs
    }

    /// Weights the rows of the lanes that want it, and returns how many outputs those have.
    fn reweight(&mut self) -> usize {
        let wanting: Vec<&mut Lane> = self.lanes.iter_mut().filter(|lane| lane.wants_weighting()).collect();
        let outputs = wanting.iter().map(|lane| lane.outputs()).sum();
        if !wanting.is_empty() {
            let leading = &*self.leading.get_or_insert_with(|| Leading::new(self.features));
            wanting.into_par_iter().for_each(|lane| lane.reweight(self.features, leading));
        }
        outputs
    }

    /// Picks every lane's next direction, and returns the fits that have ended.
    pub(crate) fn turn(&mut self) -> Vec<Solution> {
        let ended = self.lanes.par_iter_mut().flat_map_iter(|lane| lane.turn(self.features)).collect();
        self.lanes.retain(|lane| !lane.is_done());
        ended
    }
}

/// Fills `changes` with what each of `directions` adds to the logits, and returns how many of them took a product.
///
/// One that moves only the intercept, as each lane's first does, takes none.
fn find_changes<'a>(directions: impl Iterator<Item = &'a [f32]>, values: &Operator, changes: Vec<&mut [f32]>) -> usize {
    let (level, sloped): (Vec<_>, Vec<_>) =
        directions.zip(changes).partition(|(direction, _)| direction[1..].iter().all(|&entry| entry == 0.0));
    level.into_iter().for_each(|(direction, changes)| changes.fill(direction[0]));
    let multiplied = sloped.len();
    if multiplied > 0 {
        let (directions, changes) = sloped.into_iter().unzip();
        multiply(directions, &values.to_outputs, changes);
    }
    multiplied
}
