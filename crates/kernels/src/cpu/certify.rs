//! Judging fits that were found with 16-bit products again, at full precision.

use cpu_kernels::fused::{StepSums, TILE, Tile};
use cpu_kernels::product::multiply;
use cpu_kernels::simd::{add_scaled, vectorized};
use rayon::prelude::*;

use super::lbfgs::{Model, add_penalised, penalised_dot};
use crate::{Device, DeviceError, Features, Matrix, Packed, Problem, Problems, Solution, Status, product, rules, runs};

/// The outputs that share one pass over the rows. With more, a tile's logits would leave the cache.
const MOST_OUTPUTS: usize = 1024;

/// The sums over rows for some fits.
struct Totals {
    /// A row for each output of each fit.
    gradients: Matrix,
    sums: Vec<StepSums>,
}

impl Problems<'_> {
    /// Gives each solution its objective and its count of right answers in `f32`. One that is then not within its
    /// tolerance is no longer `Converged`, but `Stalled`. `read(rows)` gives those rows of `features`, unrounded.
    pub fn certify<E: From<DeviceError> + Send>(
        &self,
        device: &Device,
        features: &Features,
        read: &(dyn Fn(std::ops::Range<usize>) -> Result<Matrix, E> + Sync),
        solutions: &mut [Solution],
    ) -> Result<(), E> {
        let [rows, width] = features.values.shape();
        solutions.sort_by_key(|solution| (solution.problem, solution.penalty));
        let tile_bytes = |outputs: usize| size_of::<f32>() * (2 * TILE * (width + outputs) + outputs * width);
        let bytes = |outputs: usize| size_of::<f32>() * (2 * rows + outputs * (3 * width + 2 * TILE));
        let outputs: Vec<usize> = solutions.iter().map(|solution| solution.weights.shape()[0]).collect();
        let capacity = (self.room / 2 / bytes(1)).min(MOST_OUTPUTS);
        for run in runs(0..solutions.len(), capacity, |fit| outputs[fit]) {
            let fits = &mut solutions[run[0]..][..run.len()];
            let first = fits[0].problem;
            let problems: Vec<Problem> =
                (first..=fits[fits.len() - 1].problem).into_par_iter().map(self.make).collect();
            let count: usize = run.iter().map(|&fit| outputs[fit]).sum();
            device.meter.count_flops(4 * count * rows * width, true);

            let mut gradients = Matrix::zeros(count, width);
            let mut sums: Vec<Vec<StepSums>> = fits.iter().map(|_| Vec::new()).collect();
            let starts: Vec<usize> = (0..rows).step_by(TILE).collect();
            for starts in starts.chunks((self.room / 2 / tile_bytes(count)).clamp(1, rayon::current_num_threads())) {
                device.stop.check()?;
                let of_tile = |&start: &usize| {
                    let tile = read(start..rows.min(start + TILE))?;
                    Ok(evaluate(&tile, start, fits, |fit| &problems[fit.problem - first]))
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
            for (fit, sums) in fits.iter_mut().zip(sums) {
                let fit_rows = rest.start..rest.start + fit.weights.shape()[0];
                rest.start = fit_rows.end;
                judge(features, &problems[fit.problem - first], fit, gradients.slice_rows(fit_rows), &sums);
            }
        }
        Ok(())
    }
}

fn evaluate<'a>(tile: &Matrix, start: usize, fits: &[Solution], problem: impl Fn(&Solution) -> &'a Problem) -> Totals {
    let weights: Vec<&[f32]> = fits.iter().flat_map(|fit| fit.weights.rows()).collect();
    let rows = start..start + tile.shape()[0];
    let [mut logits, mut residuals] = [(); 2].map(|()| Matrix::zeros(weights.len(), rows.len()));
    multiply(weights, &Packed::transposed(tile), logits.rows_mut().collect());
    let mut rest = logits.rows_mut().zip(residuals.rows_mut());
    let of_fit = |fit: &Solution| {
        let (logits, work) = rest.by_ref().take(fit.weights.shape()[0]).unzip();
        let (labels, row_weights) = (&problem(fit).labels[rows.clone()], &problem(fit).row_weights[rows.clone()]);
        vectorized(
            #[inline(always)]
            || Tile { labels, row_weights, logits, work }.step(0.0),
        )
    };
    let sums = fits.iter().map(of_fit).collect();
    drop(rest);
    Totals { gradients: product(&residuals, &Packed::new(tile)), sums }
}

/// `gradient` is that of the loss.
fn judge(features: &Features, problem: &Problem, fit: &mut Solution, mut gradient: Matrix, tiles: &[StepSums]) {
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
    let cautious = Model::new(&curvatures, features).cautious_square(coordinates.values(), &state, l2);
    if fit.status == Status::Converged && rules::judge(&mut state, penalty, 0.0, cautious) != rules::CONVERGED {
        fit.status = Status::Stalled;
    }
    (fit.objective, fit.correct) = (state[rules::LOSS] + penalty, total(&|tile| tile.correct) as usize);
}
