//! The course of a problem that is solved by tiles. Its lane holds the logits of only a sample of its rows.

use cpu_kernels::column_blocks;
use cpu_kernels::fused::Tile;
use cpu_kernels::product::multiply;
use cpu_kernels::simd::{add_scaled, dot, vectorized};
use rayon::prelude::*;

use super::{Lane, total};
use crate::cpu::lbfgs::penalised_dot;
use crate::progress::Headway;
use crate::rules::{self, CORRECT, LOSS, PENALTY_CURVATURE, SEARCHING, STAGE, STEP};
use crate::tiled::{TiledRows, sampled_rows};
use crate::{DeviceError, Features, Matrix, Meter, Packed, Problem, Problems, Solution, Stop};

/// The sampled rows of one thread's task.
const TASK_ROWS: usize = 256;
/// A class's surest rows have no curvature, so that lies short of their mean. This share suited real and synthetic data.
const CENTRE_SHARE: f32 = 0.7;

/// One layer, for the problems that are solved by tiles on it.
pub(crate) struct TiledLayer<'a> {
    /// The layer's place among those that [`Problems::ends_path`] knows.
    pub number: usize,
    /// The basis and the mean squares. Only the width of its values is read.
    pub features: &'a Features,
    /// The factor that takes weights to the outputs of [`sampled_rows`].
    pub sample: &'a Packed,
    pub meter: &'a Meter,
    pub stop: &'a Stop,
}

impl TiledLayer<'_> {
    /// The fits of `problem`, which is number `index` of `problems` and whose labels `rows` has.
    pub fn solve(
        &self,
        problems: &Problems,
        index: usize,
        problem: &Problem,
        rows: &mut dyn TiledRows,
    ) -> Result<Vec<Solution>, DeviceError> {
        let shape = [problem.labels.len(), self.features.values.shape()[1]];
        let mut lane = Lane::new(index, sample_of(problem), self.features);
        let mut headway = Headway::new(&self.meter.progress, [shape[0], self.features.values.cost_width()]);
        let mut centres = None;
        let mut solutions = Vec::new();
        while !lane.is_done() {
            self.stop.check()?;
            self.meter.count_iteration(lane.outputs(), shape);
            lane.step_by_passes(self, rows)?;
            let gradient = &lane.lbfgs.new_loss_gradient;
            lane.centres = centres.get_or_insert_with(|| ClassCentres::new(problem, gradient)).at(gradient);
            let ended = lane.turn(self.features);
            headway.report([lane.standing()]);
            for solution in ended {
                let is_last = |ends_path: crate::EndsPath| ends_path(self.number, std::slice::from_ref(&solution))[0];
                let is_last = problems.ends_path.is_some_and(is_last);
                (problems.on_fit)(index, solution.penalty);
                solutions.push(solution);
                if is_last {
                    return Ok(solutions);
                }
            }
        }
        Ok(solutions)
    }
}

/// Among many classes, each one's curvature comes from the rows near its own, far from the mean of all.
///
/// A class's gradient is the rows' sum under its chances, less that of its own rows. At the start all rows have the same
/// chances, so the first sum is 0, and each later gradient shows it at no cost.
struct ClassCentres {
    shares: Vec<f32>,
    first_gradient: Vec<f32>,
}

impl ClassCentres {
    fn new(problem: &Problem, first_gradient: &[f32]) -> Self {
        let mut shares = vec![f32::MIN_POSITIVE; problem.classes];
        for (&label, weight) in problem.labels.iter().zip(&problem.row_weights) {
            shares[label as usize] += weight;
        }
        Self { shares, first_gradient: first_gradient.to_vec() }
    }

    /// Where the curvature of each class lies, at the weights that have this `gradient` of the loss.
    fn at(&self, gradient: &[f32]) -> Vec<f32> {
        let mut centres = gradient.to_vec();
        add_scaled(&mut centres, -1.0, &self.first_gradient);
        for (centre, share) in centres.chunks_exact_mut(gradient.len() / self.shares.len()).zip(&self.shares) {
            let scale = CENTRE_SHARE / (share + std::mem::take(&mut centre[0]).max(0.0));
            centre.iter_mut().for_each(|value| *value *= scale);
        }
        centres
    }
}

/// `problem` on its sampled rows, which have all of its weight unless they have none.
fn sample_of(problem: &Problem) -> Problem {
    let rows = || sampled_rows(problem.labels.len()).into_iter().flatten();
    let weight = rows().map(|row| problem.row_weights[row]).sum::<f32>().max(f32::MIN_POSITIVE);
    Problem {
        labels: rows().map(|row| problem.labels[row]).collect(),
        row_weights: rows().map(|row| problem.row_weights[row] / weight).collect(),
        ..problem.clone()
    }
}

impl Lane {
    /// Moves along the direction, and finds the loss and its gradient there. That seldom takes more than one pass.
    fn step_by_passes(&mut self, layer: &TiledLayer, rows: &mut dyn TiledRows) -> Result<(), DeviceError> {
        let width = self.lbfgs.width;
        let basis = layer.features.basis.as_ref();
        let direction = match basis {
            Some(basis) => basis.to_features(&mut self.lbfgs.direction.chunks_exact_mut(width).collect::<Vec<_>>()),
            None => Matrix::new(self.outputs(), width, self.lbfgs.direction.clone()),
        };
        // The basis may have shortened the lane's own direction.
        let l2 = self.problem.penalties[self.state[STAGE] as usize];
        self.state[PENALTY_CURVATURE] = l2 * penalised_dot(&self.lbfgs.direction, &self.lbfgs.direction, width);
        multiply(direction.rows().collect(), layer.sample, self.work.rows_mut().collect());
        self.state[STEP] = self.step_on_sample();

        loop {
            let from = self.feature_weights.as_ref().map_or(&self.lbfgs.weights[..], Matrix::values);
            let mut weights = from.to_vec();
            add_scaled(&mut weights, self.state[STEP], direction.values());
            let weights = Matrix::new(self.outputs(), direction.shape()[1], weights);
            let pass = rows.pass(&weights)?;
            let gradient = &mut self.lbfgs.new_loss_gradient;
            match basis {
                Some(basis) => basis.to_coordinates(pass.gradient, gradient.chunks_exact_mut(width).collect()),
                None => *gradient = pass.gradient.into_values(),
            }
            if rules::keeps_step(&mut self.state, pass.loss, dot(gradient, &self.lbfgs.direction)) {
                self.state[LOSS] = pass.loss;
                self.state[CORRECT] = pass.correct;
                self.curvatures = pass.curvatures;
                self.feature_weights = basis.map(|_| weights);
                break;
            }
        }
        let step = self.state[STEP];
        self.logits.rows_mut().zip(self.work.rows()).for_each(|(logits, changes)| add_scaled(logits, step, changes));
        Ok(())
    }

    /// The step that the line search finds on the sample.
    ///
    /// A sample's slope is mostly noise, but that of all rows is known at 0. So the sample gives only how it changes.
    fn step_on_sample(&mut self) -> f32 {
        let mut state = self.state;
        if state[SEARCHING] == 0.0 {
            return state[STEP];
        }
        let targets = self.problem.labels.chunks(TASK_ROWS).zip(self.problem.row_weights.chunks(TASK_ROWS));
        let [logits, work] =
            [&mut self.logits, &mut self.work].map(|matrix| column_blocks(matrix.rows_mut(), TASK_ROWS));
        let tiles: Vec<_> = (targets.zip(logits).zip(work))
            .map(|(((labels, row_weights), logits), work)| Tile { labels, row_weights, logits, work })
            .collect();
        let derivatives = |step: f32| {
            let of_tile = |tile: &Tile| {
                vectorized(
                    #[inline(always)]
                    || tile.derivatives(step),
                )
            };
            let parts: Vec<[f32; 2]> = tiles.par_iter().map(of_tile).collect();
            [0, 1].map(|order| total(&parts, |part| part[order]))
        };
        let correction = rules::start_loss_slope(&state) - derivatives(0.0)[0];
        while state[SEARCHING] > 0.0 {
            let [slope, curvature] = derivatives(state[STEP]);
            rules::refine_step(&mut state, slope + correction, curvature);
        }
        state[STEP]
    }
}
