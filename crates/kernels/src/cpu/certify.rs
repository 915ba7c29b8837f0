//! Judging fits that were found with 16-bit products again, at full precision.

use cpu_kernels::fused::{StepSums, TILE, Tile};
use cpu_kernels::product::multiply;
use cpu_kernels::simd::{add_scaled, vectorized};
use rayon::prelude::*;

use super::lbfgs::{add_penalised, penalised_dot};
use super::model::Model;
use crate::{Device, DeviceError, Features, Matrix, Packed, Problem, Problems, Solution, Status, product, rules, runs};

/// The outputs that share one pass over the rows. With more, a tile's logits would leave the cache.
const MOST_OUTPUTS: usize = 1024;
/// An objective that rounding has changed by less than this share stands as it is.
const AGREEMENT: f32 = 1e-5;

/// The sums over rows for some fits.
struct Totals {
    /// A row for each output of each fit.
    gradients: Matrix,
    sums: Vec<StepSums>,
}

/// Gives some rows of the features, unrounded.
type Read<'a, E> = &'a (dyn Fn(std::ops::Range<usize>) -> Result<Matrix, E> + Sync);

/// What a fit is found to be in `f32`.
struct Finding {
    objective: f32,
    correct: usize,
    status: Status,
}

impl Finding {
    fn confirms(&self, fit: &Solution) -> bool {
        self.status == Status::Converged && (self.objective - fit.objective).abs() <= AGREEMENT * self.objective
    }

    fn apply(self, fit: &mut Solution) {
        fit.objective = self.objective;
        fit.correct = self.correct;
        fit.status = self.status;
    }
}

impl Problems<'_> {
    /// Holds the solutions to products in `f32`. One that is then not within its tolerance is no longer `Converged`, but
    /// `Stalled`.
    ///
    /// Rounding does most harm at a path's weakest penalty, so that fit vouches for the others. Only if it is not as its
    /// iterations found it are they all judged, and given their figures in `f32`.
    pub fn certify<E: From<DeviceError> + Send>(
        &self,
        device: &Device,
        features: &Features,
        read: Read<E>,
        solutions: &mut [Solution],
    ) -> Result<(), E> {
        solutions.sort_by_key(|solution| (solution.problem, solution.penalty));
        let paths: Vec<&mut [Solution]> = solutions.chunk_by_mut(|a, b| a.problem == b.problem).collect();
        let last_fits: Vec<&Solution> = paths.iter().filter_map(|path| path.last()).collect();
        let findings = self.examine(device, features, read, &last_fits)?;
        let mut doubted = Vec::new();
        for (path, finding) in paths.into_iter().zip(findings) {
            if let Some((last, earlier)) = path.split_last_mut().filter(|(last, _)| !finding.confirms(last)) {
                finding.apply(last);
                doubted.extend(earlier);
            }
        }
        let findings = self.examine(device, features, read, &Vec::from_iter(doubted.iter().map(|fit| &**fit)))?;
        findings.into_iter().zip(doubted).for_each(|(finding, fit)| finding.apply(fit));
        solutions.iter_mut().for_each(|solution| solution.weighting = None);
        Ok(())
    }

    fn examine<E: From<DeviceError> + Send>(
        &self,
        device: &Device,
        features: &Features,
        read: Read<E>,
        solutions: &[&Solution],
    ) -> Result<Vec<Finding>, E> {
        let [rows, width] = features.values.shape();
        let mut findings = Vec::new();
        let tile_bytes = |outputs: usize| size_of::<f32>() * (2 * TILE * (width + outputs) + outputs * width);
        let bytes = |outputs: usize| size_of::<f32>() * (2 * rows + outputs * (3 * width + 2 * TILE));
        let outputs: Vec<usize> = solutions.iter().map(|solution| solution.weights.shape()[0]).collect();
        let capacity = (self.room / 2 / bytes(1)).min(MOST_OUTPUTS);
        for run in runs(0..solutions.len(), capacity, |fit| outputs[fit]) {
            let fits = &solutions[run[0]..][..run.len()];
            let problems: Vec<Problem> = fits.par_iter().map(|fit| (self.make)(fit.problem)).collect();
            let count: usize = run.iter().map(|&fit| outputs[fit]).sum();
            device.meter.count_flops(4 * count * rows * width, true);

            let mut gradients = Matrix::zeros(count, width);
            let mut sums: Vec<Vec<StepSums>> = fits.iter().map(|_| Vec::new()).collect();
            let starts: Vec<usize> = (0..rows).step_by(TILE).collect();
            for starts in starts.chunks((self.room / 2 / tile_bytes(count)).clamp(1, rayon::current_num_threads())) {
                device.stop.check()?;
                let of_tile = |&start: &usize| {
                    let tile = read(start..rows.min(start + TILE))?;
                    Ok(evaluate(&tile, start, fits, &problems))
                };
                for tile in starts.par_iter().map(of_tile).collect::<Result<Vec<Totals>, E>>()? {
                    gradients
                        .rows_mut()
                        .zip(tile.gradients.rows())
                        .for_each(|(sum, gradient)| add_scaled(sum, 1.0, gradient));
                    sums.iter_mut().zip(tile.sums).for_each(|(sums, tile_sums)| sums.push(tile_sums));
                }
            }

            let mut rest = 0..count;
            for ((fit, problem), sums) in fits.iter().zip(&problems).zip(sums) {
                let fit_rows = rest.start..rest.start + fit.weights.shape()[0];
                rest.start = fit_rows.end;
                findings.push(judge(features, problem, fit, gradients.slice_rows(fit_rows), &sums));
            }
        }
        Ok(findings)
    }
}

fn evaluate(tile: &Matrix, start: usize, fits: &[&Solution], problems: &[Problem]) -> Totals {
    let weights: Vec<&[f32]> = fits.iter().flat_map(|fit| fit.weights.rows()).collect();
    let rows = start..start + tile.shape()[0];
    let [mut logits, mut residuals] = [(); 2].map(|()| Matrix::zeros(weights.len(), rows.len()));
    multiply(weights, &Packed::transposed(tile), logits.rows_mut().collect());
    let mut rest = logits.rows_mut().zip(residuals.rows_mut());
    let of_fit = |(fit, problem): (&&Solution, &Problem)| {
        let (logits, work) = rest.by_ref().take(fit.weights.shape()[0]).unzip();
        let (labels, row_weights) = (&problem.labels[rows.clone()], &problem.row_weights[rows.clone()]);
        vectorized(
            #[inline(always)]
            || Tile { labels, row_weights, logits, work }.step(0.0),
        )
    };
    let sums = fits.iter().zip(problems).map(of_fit).collect();
    drop(rest);
    Totals { gradients: product(&residuals, &Packed::new(tile)), sums }
}

/// `gradient` is that of the loss.
fn judge(features: &Features, problem: &Problem, fit: &Solution, mut gradient: Matrix, tiles: &[StepSums]) -> Finding {
    let (l2, [outputs, width]) = (problem.penalties[fit.penalty], fit.weights.shape());
    let total = |term: &dyn Fn(&StepSums) -> f32| tiles.iter().map(|tile| f64::from(term(tile))).sum::<f64>() as f32;
    let curvatures: Vec<f32> = (0..outputs).map(|output| total(&|tile| tile.curvatures[output])).collect();
    for (gradient, weights) in gradient.rows_mut().zip(fit.weights.rows()) {
        add_penalised(gradient, l2, weights, width);
    }
    let mut coordinates = Matrix::zeros(outputs, features.mean_squares.len());
    match &features.basis {
        Some(basis) => basis.to_coordinates(gradient, coordinates.rows_mut().collect()),
        None => coordinates = gradient,
    }

    let mut state = rules::initial_state(problem);
    (state[rules::KAPPA], state[rules::LOSS]) = (fit.kappa, total(&|tile| tile.loss));
    let penalty = 0.5 * l2 * penalised_dot(fit.weights.values(), fit.weights.values(), width);
    let cautious =
        Model::new(&curvatures, features, fit.weighting.as_deref()).cautious_square(coordinates.values(), &state, l2);
    let falls_short =
        fit.status == Status::Converged && rules::judge(&mut state, penalty, 0.0, cautious) != rules::CONVERGED;
    Finding {
        objective: state[rules::LOSS] + penalty,
        correct: total(&|tile| tile.correct) as usize,
        status: if falls_short { Status::Stalled } else { fit.status },
    }
}
