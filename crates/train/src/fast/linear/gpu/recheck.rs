//! Holding a few of a GPU's fits to the CPU's arithmetic, because drivers have returned wrong products silently.

use kernels::gpu::Basis;
use kernels::{DeviceError, Matrix, Operator, Problem, Problems, Rows, Solution, Status};

use super::Unrotated;
use crate::input::axes::TILE_ROWS;
use crate::{Job, Source, TrainError};

/// Far above rounding, and far below what a wrong product does.
const RELATIVE_ERROR: f64 = 1e-3;
/// Below this share of the loss without features, an objective is all rounding.
const NEGLIGIBLE: f64 = 2e-6;

/// The first problem, which has the real labels, at its weakest penalty, where the weights are largest; the last fit,
/// which lies in the last tiles; and one that did not converge, as all would not under some faults.
fn sample(solutions: &[Solution]) -> Vec<&Solution> {
    let finite = || solutions.iter().filter(|fit| fit.status != Status::Diverged);
    let first = finite().max_by_key(|fit| (std::cmp::Reverse(fit.problem), fit.penalty));
    let last = finite().max_by_key(|fit| (fit.problem, fit.penalty));
    let unfinished = finite().find(|fit| fit.status != Status::Converged);
    let mut sample: Vec<&Solution> = [first, last, unfinished].into_iter().flatten().collect();
    sample.sort_by_key(|fit| (fit.problem, fit.penalty));
    sample.dedup_by_key(|fit| (fit.problem, fit.penalty));
    sample
}

/// A wrong forward product shows in the objective, and a wrong backward one in the gap to the optimum.
pub(super) fn confirm(
    job: Job,
    design: &Unrotated,
    source: &dyn Source,
    problems: &Problems,
    solutions: &[Solution],
) -> Result<(), TrainError> {
    let fits: Vec<(&Solution, Problem)> =
        sample(solutions).into_iter().map(|fit| (fit, (problems.make)(fit.problem))).collect();
    if fits.is_empty() && !solutions.is_empty() {
        // These objectives are convex and the features are finite, so nothing but a fault makes every fit diverge.
        return Err(DeviceError::Mismatch("every probe diverged there".into()).into());
    }
    let mut losses = vec![0.0; fits.len()];
    let mut gradients: Vec<Vec<f64>> = fits.iter().map(|(fit, _)| vec![0.0; fit.weights.values().len()]).collect();
    for (index, rows) in job.train.chunks(TILE_ROWS).enumerate().filter(|_| !fits.is_empty()) {
        job.workspace.device.stop.check()?;
        let mut tile = source.read(rows)?.dense()?;
        tile.subtract(&design.means);
        let tile = Operator::new(&Rows::Dense(tile).with_ones());
        for (((fit, problem), loss), gradient) in fits.iter().zip(&mut losses).zip(&mut gradients) {
            job.workspace.device.meter.count_flops(4 * rows.len() * gradient.len(), true);
            let mut residuals = tile.outputs(&fit.weights).transposed();
            for (row, outputs) in (index * TILE_ROWS..).zip(residuals.rows_mut()) {
                *loss += to_residuals(outputs, problem, row);
            }
            let terms = tile.gradients(&residuals.transposed());
            gradient.iter_mut().zip(terms.values()).for_each(|(sum, &term)| *sum += f64::from(term));
        }
    }

    let axes = Operator::new(&Rows::Dense(design.axes.clone()));
    for (((fit, problem), loss), gradient) in fits.iter().zip(losses).zip(gradients) {
        let (l2, [outputs, width]) = (f64::from(problem.penalties[fit.penalty]), fit.weights.shape());
        let penalised = |output: usize, feature: usize| {
            if feature == 0 { 0.0 } else { f64::from(fit.weights.row(output)[feature]) }
        };
        let squares: f64 = (0..outputs * width).map(|at| penalised(at / width, at % width).powi(2)).sum();
        let gradient = Matrix::from_fn(outputs, width, |output, at| {
            (gradient[output * width + at] + l2 * penalised(output, at)) as f32
        });
        let gap = least_gap(design, &axes, gradient, l2);
        judge(fit, problem, loss + 0.5 * l2 * squares, gap)?;
    }
    Ok(())
}

fn judge(fit: &Solution, problem: &Problem, objective: f64, gap: f64) -> Result<(), DeviceError> {
    let floor = NEGLIGIBLE * f64::from(problem.prior_loss);
    let agrees = (objective - f64::from(fit.objective)).abs() <= RELATIVE_ERROR * objective + floor;
    if !agrees {
        return Err(DeviceError::Mismatch(format!(
            "a probe's objective is {} there and {objective} here",
            fit.objective
        )));
    }
    let allowed = RELATIVE_ERROR.max(10.0 * f64::from(problem.tolerance)) * objective + floor;
    if fit.status == Status::Converged && gap > allowed {
        return Err(DeviceError::Mismatch("a probe that converged there is not at its optimum".into()));
    }
    Ok(())
}

/// Turns one row's outputs into the derivatives of its weighted loss, and returns that loss.
fn to_residuals(outputs: &mut [f32], problem: &Problem, row: usize) -> f64 {
    let (label, weight) = (problem.labels[row], f64::from(problem.row_weights[row]));
    if problem.classes == Problem::LEAST_SQUARES {
        let error = f64::from(outputs[0] - f32::from_bits(label));
        outputs[0] = (weight * error) as f32;
        return 0.5 * weight * error * error;
    }
    // A lone logit stands against 0 for the first class.
    let unlisted = usize::from(outputs.len() == 1);
    let logits: Vec<f64> =
        std::iter::repeat_n(0.0, unlisted).chain(outputs.iter().map(|&logit| logit.into())).collect();
    let top = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let log_total = top + logits.iter().map(|logit| (logit - top).exp()).sum::<f64>().ln();
    for (class, output) in (unlisted..).zip(outputs) {
        *output = (weight * ((logits[class] - log_total).exp() - f64::from(class == label as usize))) as f32;
    }
    weight * (log_total - logits[label as usize])
}

/// About the least that Newton's step would gain, since no loss here has a curvature above 1.
fn least_gap(design: &Unrotated, axes: &Operator, gradient: Matrix, l2: f64) -> f64 {
    let along = axes.outputs(&gradient);
    let gain = |values: &[f32], mean_squares: &[f32]| -> f64 {
        let pairs = values.iter().zip(mean_squares).filter(|&(_, &square)| square > 0.0);
        pairs.map(|(&value, &square)| 0.5 * f64::from(value).powi(2) / (f64::from(square) + l2)).sum()
    };
    let mean_squares = &design.basis.mean_squares;
    if !design.is_sketched() {
        return along.rows().map(|row| gain(row, mean_squares)).sum();
    }
    let (within, first_axis) = (axes.gradients(&along), Basis::first_axis(design.basis.width()));
    let of_output = |output: usize| {
        let left: Vec<f32> =
            gradient.row(output).iter().zip(within.row(output)).map(|(all, within)| all - within).collect();
        gain(&left, mean_squares) + gain(along.row(output), &mean_squares[first_axis..])
    };
    (0..along.shape()[0]).map(of_output).sum()
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::Workspace;

    struct Wavy;

    impl Source for Wavy {
        fn width(&self) -> usize {
            3
        }

        fn total_variance(&self) -> f64 {
            1.5
        }

        fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
            Ok(Rows::Dense(Matrix::from_fn(rows.len(), 3, |row, column| ((rows[row] * (column + 1)) as f32).sin())))
        }
    }

    fn make(problem: usize) -> Problem {
        Problem {
            labels: (0..200)
                .map(|row| u32::from((row as f32).sin() + ((row * (7 + problem)) as f32).cos() > 0.0))
                .collect(),
            row_weights: vec![0.005; 200],
            classes: 2,
            start: Matrix::zeros(1, 4),
            prior_loss: 2f32.ln(),
            penalties: vec![1.0, 1e-3],
            tolerance: 1e-4,
            max_iterations: 100,
        }
    }

    #[test]
    fn a_wrong_objective_or_a_false_optimum_of_the_real_labels_is_caught_whatever_the_status() {
        let Some(device) = crate::test_devices::gpu() else { return };
        let (workspace, train) = (Workspace::ample(&device), Vec::from_iter(0..200));
        let streams = |_: &str, _| rand::SeedableRng::seed_from_u64(0);
        let job = Job { workspace, sources: &[&Wavy], train: &train, val: &[], streams: &streams };
        let problems = Problems {
            outputs: vec![1; 9],
            penalties: 2,
            make: &make,
            on_fit: &|_, _| (),
            ends_path: None,
            room: 1 << 30,
            feature_room: 1 << 30,
        };
        let design = Unrotated::new(workspace, device.gpu().unwrap(), &Wavy, &train).unwrap().unwrap();
        let right = super::super::solve(job, &[&design], &problems).unwrap().remove(0);
        let refusal = |problem: usize, spoil: &dyn Fn(&mut Solution)| {
            let mut fits = right.clone();
            fits.iter_mut().filter(|fit| (fit.problem, fit.penalty) == (problem, 1)).for_each(spoil);
            confirm(job, &design, &Wavy, &problems, &fits).unwrap_err().to_string()
        };
        // What a driver gives whose gradients are all zero: the starting weights, with their true objective.
        assert!(
            refusal(0, &|fit| (fit.weights, fit.objective) = (make(0).start, 2f32.ln())).contains("not at its optimum")
        );
        assert!(refusal(0, &|fit| fit.objective *= 1.01).contains("objective is"));
        assert!(
            refusal(4, &|fit| (fit.status, fit.objective) = (Status::Stalled, 9.0))
                .ends_with("its driver may be at fault")
        );
    }
}
