//! Ridge regression on a GPU. Each column of each task is a problem of the stacked solver, with missing labels as
//! row weights, so a wide layer needs only its sketch.

use analysis::Values;
use kernels::{Matrix, Problem, Problems, Solution, Status};

use crate::fitted::fit::untrained;
use crate::input::target::Path;
use crate::{Design, Fit, Job, Probe, TrainError};

/// Least squares takes few iterations, so it can afford to end about as close as the CPU's closed form.
const STRICTNESS: f32 = 0.01;

/// For each of `designs`, which are alike, each request's fits in the order of its penalties.
pub(crate) fn fit(
    job: Job,
    designs: &[Design],
    requests: &[(&Path, &Values)],
) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
    let has_labels = |request: &usize| requests[*request].0.target.on(job.train).any(|label| label.is_some());
    let columns: Vec<(usize, usize)> = (0..requests.len())
        .filter(has_labels)
        .flat_map(|request| (0..requests[request].1.scales.len()).map(move |column| (request, column)))
        .collect();
    let wanted = |(request, column): (usize, usize)| {
        let (path, values) = requests[request];
        let targets = path.target.on(job.train).map(move |label| label.map_or(0.0, |label| values.of(label)[column]));
        targets.zip(path.weights_on(job.train))
    };
    let moments = |column| {
        let total = |term: &dyn Fn(f64) -> f64| -> f64 {
            wanted(column).map(|(value, weight)| f64::from(weight) * term(value.into())).sum()
        };
        let count = total(&|_| 1.0);
        let mean = total(&|value| value) / count;
        [count, mean, total(&|value| (value - mean).powi(2)) / count]
    };
    let moments: Vec<[f64; 3]> = columns.iter().copied().map(moments).collect();
    let make = |problem: usize| {
        let ([count, mean, variance], path) = (moments[problem], requests[columns[problem].0].0);
        let of_row = |(value, weight): (f32, f32)| (value.to_bits(), weight / count as f32);
        let (labels, row_weights) = wanted(columns[problem]).map(of_row).unzip();
        Problem {
            labels,
            row_weights,
            classes: Problem::LEAST_SQUARES,
            start: Matrix::from_fn(1, designs[0].coordinates(), |_, at| if at == 0 { mean as f32 } else { 0.0 }),
            prior_loss: (0.5 * variance) as f32,
            penalties: path.l2.iter().map(|&l2| l2 as f32).collect(),
            tolerance: STRICTNESS * path.target.grid.tolerance as f32,
            max_iterations: path.target.grid.max_iterations,
        }
    };
    let problems = Problems {
        outputs: vec![1; columns.len()],
        penalties: requests.iter().map(|(path, _)| path.l2.len()).max().unwrap_or(0),
        make: &make,
        on_fit: &|_, _| (),
        ends_path: None,
        room: job.workspace.stack_bytes,
        feature_room: job.workspace.device_bytes,
    };

    let of_layer = |(design, mut solutions): (&Design, Vec<Solution>)| {
        let blank = |(path, _): &(&Path, _)| vec![untrained(path.target.space, job.sources[0].width()); path.l2.len()];
        let mut fits: Vec<Vec<Fit>> = requests.iter().map(blank).collect();
        let place = |solution: &Solution| (columns[solution.problem].0, solution.penalty);
        solutions.sort_by_key(|solution| (place(solution), solution.problem));
        for parts in solutions.chunk_by(|a, b| place(a) == place(b)) {
            let (request, penalty) = place(&parts[0]);
            let (path, values) = requests[request];
            let layer = design.restore(&parts.iter().map(|part| part.weights.values()).collect::<Vec<_>>());
            let (mut objective, mut explained) = (0.0, 0.0);
            for ((part, square), scale) in parts.iter().zip(layer.squares()).zip(&values.scales) {
                objective += f64::from(part.objective) * scale * scale;
                let error = (2.0 * f64::from(part.objective) - path.l2[penalty] * square).max(0.0);
                explained += 1.0 - error / moments[part.problem][2];
            }
            fits[request][penalty] = Fit {
                probe: Probe::linear(layer),
                objective: Some(objective),
                primary: Some(explained / parts.len() as f64).filter(|score| score.is_finite()),
                iterations: parts.iter().map(|part| part.iterations).max().unwrap_or(0),
                pacing: None,
                status: parts
                    .iter()
                    .map(|part| part.status)
                    .find(|status| !status.is_finished())
                    .unwrap_or(Status::Converged),
            };
        }
        fits
    };
    Ok(designs.iter().zip(Design::solve(job, designs, &problems)?).map(of_layer).collect())
}
