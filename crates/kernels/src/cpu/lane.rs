//! One problem's place in a CPU stack.

mod tiled;

use std::sync::Arc;

use rayon::prelude::*;
pub(crate) use tiled::TiledLayer;

use super::lbfgs::{Lbfgs, penalised_dot};
use super::model::Model;
use super::weighting::Leading;
use crate::problem::Weighting;
use crate::progress::Standing;
use crate::rules::{self, CORRECT, LOSS, PENALTY_CURVATURE, SEARCHING, STAGE, STATE_LEN, STEP};
use crate::{Features, Matrix, Precision, Problem, Solution};
use cpu_kernels::fused::{TILE, Tile};
use cpu_kernels::simd::{add_scaled, vectorized};
use cpu_kernels::{add_rounded, column_blocks};

/// Tiles that a thread takes at once, so that handing them out costs little.
const TILES_PER_TASK: usize = 4;
/// The rows are weighted anew once the loss has fallen to this share of what it was the last time.
const REWEIGHTING_FALL: f32 = 0.75;
/// So are they after this many steps, unless the fit explains so little that they all weigh much the same.
const REWEIGHTING_STEPS: usize = 10;
const LEAST_WEIGHTED_SHARE: f32 = 0.15;

pub(crate) struct Lane {
    pub(super) index: usize,
    problem: Problem,
    pub(crate) state: [f32; STATE_LEN],
    pub(crate) lbfgs: Lbfgs,
    /// `[outputs, rows]`, like `work`.
    logits: Matrix,
    work: Matrix,
    curvatures: Vec<f32>,
    /// Where each output's curvature lies. Only a lane that is solved by tiles has these.
    centres: Vec<f32>,
    /// The weights for the features, if those are not the coordinates.
    feature_weights: Option<Matrix>,
    weighting: Option<Arc<Weighting>>,
    /// The loss when the rows were last weighted, and the steps since.
    weighted_loss: f32,
    unweighted_steps: usize,
}

impl Lane {
    pub(super) fn new(index: usize, problem: Problem, features: &Features) -> Self {
        let (outputs, rows) = (problem.start.shape()[0], problem.labels.len());
        Self {
            index,
            state: rules::initial_state(&problem),
            lbfgs: Lbfgs::towards(&problem.start),
            logits: Matrix::zeros(outputs, rows),
            work: Matrix::zeros(outputs, rows),
            curvatures: vec![0.0; outputs],
            centres: Vec::new(),
            feature_weights: features.basis.as_ref().map(|_| Matrix::zeros(outputs, features.values.shape()[1])),
            weighting: None,
            weighted_loss: problem.prior_loss,
            unweighted_steps: 0,
            problem,
        }
    }

    pub(super) fn outputs(&self) -> usize {
        self.curvatures.len()
    }

    pub(super) fn is_done(&self) -> bool {
        self.state[STAGE] as usize == self.problem.penalties.len()
    }

    pub(super) fn standing(&self) -> Standing<'_> {
        Standing { lane: self.index, problem: &self.problem, state: &self.state }
    }

    /// For each output, the direction and where its change to the logits goes.
    pub(super) fn forward_rows(&mut self) -> impl Iterator<Item = (&mut [f32], &mut [f32])> {
        self.lbfgs.direction.chunks_exact_mut(self.lbfgs.width).zip(self.work.rows_mut())
    }

    /// For each output, the residuals and where their gradient goes.
    pub(super) fn backward_rows(&mut self) -> impl Iterator<Item = (&[f32], &mut [f32])> {
        self.work.rows().zip(self.lbfgs.new_loss_gradient.chunks_exact_mut(self.lbfgs.width))
    }

    /// [`Self::search_and_step`], where a basis has made these `directions` for the features.
    pub(super) fn step_features(&mut self, directions: &[&[f32]], precision: Precision) {
        // The basis may have shortened the lane's own direction.
        let (direction, l2) = (&self.lbfgs.direction, self.problem.penalties[self.state[STAGE] as usize]);
        self.state[PENALTY_CURVATURE] = l2 * penalised_dot(direction, direction, self.lbfgs.width);
        self.search_and_step();
        // The weights follow the direction as the product rounded it, so that they stay in step with the logits.
        let add = if precision == Precision::Half { add_rounded } else { add_scaled };
        for (weights, direction) in self.feature_weights.iter_mut().flat_map(Matrix::rows_mut).zip(directions) {
            add(weights, self.state[STEP], direction);
        }
    }

    pub(super) fn search_and_step(&mut self) {
        let targets = self.problem.labels.chunks(TILE).zip(self.problem.row_weights.chunks(TILE));
        let [logits, work] = [&mut self.logits, &mut self.work].map(|matrix| column_blocks(matrix.rows_mut(), TILE));
        let mut tiles: Vec<_> = (targets.zip(logits).zip(work))
            .map(|(((labels, row_weights), logits), work)| Tile { labels, row_weights, logits, work })
            .collect();

        while self.state[SEARCHING] > 0.0 {
            let step = self.state[STEP];
            let parts = each_tile(
                &mut tiles,
                #[inline(always)]
                |tile| tile.derivatives(step),
            );
            rules::refine_step(&mut self.state, total(&parts, |part| part[0]), total(&parts, |part| part[1]));
        }

        let step = self.state[STEP];
        let parts = each_tile(
            &mut tiles,
            #[inline(always)]
            |tile| tile.step(step),
        );
        self.unweighted_steps += 1;
        self.state[LOSS] = total(&parts, |part| part.loss);
        self.state[CORRECT] = total(&parts, |part| part.correct);
        for (output, curvature) in self.curvatures.iter_mut().enumerate() {
            *curvature = total(&parts, |part| part.curvatures[output]);
        }
    }

    /// Whether its rows' curvatures have changed enough to repay a product. L-BFGS soon learns what a lone output needs.
    pub(super) fn wants_weighting(&self) -> bool {
        let is_stale =
            self.unweighted_steps >= REWEIGHTING_STEPS && rules::explained_share(&self.state) > LEAST_WEIGHTED_SHARE;
        self.outputs() > 1 && (is_stale || self.state[LOSS] < REWEIGHTING_FALL * self.weighted_loss)
    }

    /// Weights the rows by their curvatures, which take the place of the residuals.
    pub(super) fn reweight(&mut self, features: &Features, leading: &Leading) {
        let row_weights = &self.problem.row_weights;
        self.work.par_rows_mut().for_each(|residuals| {
            for (residual, weight) in residuals.iter_mut().zip(row_weights) {
                *residual = residual.abs() * (1.0 - residual.abs() / weight.max(f32::MIN_POSITIVE)).max(0.0);
            }
        });
        self.weighting = Some(Weighting::new(features, leading, &self.work).into());
        self.weighted_loss = self.state[LOSS];
        self.unweighted_steps = 0;
    }

    /// Learns from the step just taken and picks the next direction, passing every penalty whose fit has ended.
    pub(super) fn turn(&mut self, features: &Features) -> Vec<Solution> {
        vectorized(
            #[inline(always)]
            || {
                let model = &Model::new(&self.curvatures, features, self.weighting.as_deref()).about(&self.centres);
                self.lbfgs.take_step(&mut self.state, model);
                let mut ended = Vec::new();
                while let Some(&l2) = self.problem.penalties.get(self.state[STAGE] as usize) {
                    let aim = self.lbfgs.aim(&self.state, model, l2);
                    let verdict = rules::judge(&mut self.state, aim.penalty, aim.slope, aim.cautious);
                    if verdict == rules::RUNNING {
                        rules::begin_search(&mut self.state, aim.slope, aim.penalty_slope, aim.penalty_curvature);
                        break;
                    }
                    ended.push(self.solution(verdict, features));
                    rules::next_penalty(&mut self.state);
                }
                ended
            },
        )
    }

    fn solution(&self, verdict: u32, features: &Features) -> Solution {
        let mut record = [0.0; rules::RECORD_LEN];
        rules::record(&self.state, verdict, &mut record, 0);
        let in_coordinates = || Matrix::new(self.outputs(), self.lbfgs.width, self.lbfgs.weights.clone());
        let weights = self.feature_weights.clone().unwrap_or_else(in_coordinates);
        let weighting = self.weighting.clone().filter(|_| features.values.to_outputs.precision() == Precision::Half);
        Solution { weighting, ..rules::solution(self.index, self.state[STAGE] as usize, weights, &record) }
    }
}

fn each_tile<T: Send>(tiles: &mut [Tile], pass: impl Fn(&mut Tile) -> T + Sync) -> Vec<T> {
    let tasks = tiles.par_iter_mut().with_min_len(TILES_PER_TASK);
    let run = |tile: &mut Tile| {
        vectorized(
            #[inline(always)]
            || pass(tile),
        )
    };
    tasks.map(run).collect()
}

fn total<T>(parts: &[T], term: impl Fn(&T) -> f32) -> f32 {
    parts.iter().map(|part| f64::from(term(part))).sum::<f64>() as f32
}
