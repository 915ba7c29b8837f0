//! Fitting every logistic regression of a layer, in as few stacks as the device allows.

use kernels::{Features, Solution, Status, VECTORS_PER_OUTPUT, outputs};

use crate::census::Census;
use crate::convex::Path;
use crate::{Design, Fit, Job, Probe, TrainError};

/// Wider stacks are no faster.
const MAX_STACK_OUTPUTS: usize = 4096;

pub(crate) struct Request<'a> {
    pub path: &'a Path<'a>,
    pub classes: usize,
    pub balance: bool,
}

/// Each request's fits, in the order of its penalties. `on_fit(request, penalty)` is called as each one ends.
pub(crate) fn fit(
    job: Job,
    design: Design,
    requests: &[Request],
    on_fit: impl Fn(usize, usize),
) -> Result<Vec<Vec<Fit>>, TrainError> {
    let Design { features, mean_squares, basis } = design;
    let ([rows, rotated_width], width) = (features.shape(), basis.width());
    let features = Features::new(job.device, features, mean_squares)?;
    let census = |request: &Request| Census::new(request.path.target.on(job.train), request.classes, request.balance);
    let censuses: Vec<Census> = requests.iter().map(census).collect();
    let mut fits = vec![Vec::new(); requests.len()];

    let (solvable, trivial): (Vec<_>, Vec<_>) = (0..requests.len()).partition(|&at| censuses[at].present.len() > 1);
    for request in trivial {
        fits[request] = vec![trivial_fit(&censuses[request], width); requests[request].path.l2.len()];
        (0..fits[request].len()).for_each(|penalty| on_fit(request, penalty));
    }

    let longest_path = requests.iter().map(|request| request.path.l2.len()).max().unwrap_or(0);
    let values_per_output = rows.max(rotated_width * VECTORS_PER_OUTPUT.max(2 * longest_path));
    let capacity = (job.device.buffer_len() / values_per_output).min(MAX_STACK_OUTPUTS);
    for members in stacks(&solvable, capacity, |request| outputs(censuses[request].present.len())) {
        let problem = |&request: &usize| censuses[request].problem(requests[request].path, job.train, rotated_width);
        let mut stack = features.stack(members.iter().map(problem).collect())?;
        while !stack.is_done() {
            stack.advance()?.into_iter().for_each(|(problem, penalty)| on_fit(members[problem], penalty));
        }
        let solutions = stack.into_solutions()?;

        let restored =
            basis.restore(&solutions.iter().flat_map(|solution| solution.weights.rows()).collect::<Vec<_>>());
        let mut first = 0;
        for Solution { problem, weights, objective, iterations, status, correct, .. } in solutions {
            let (census, count) = (&censuses[members[problem]], weights.shape()[0]);
            let probe = Probe::linear(census.expand(width, Some(restored.outputs(first, count))));
            let (objective, headline) = (Some(objective.into()), Some(correct as f64 / census.rows() as f64));
            fits[members[problem]].push(Fit { probe, objective, headline, iterations, status });
            first += count;
        }
    }
    Ok(fits)
}

/// Cuts `targets` into runs of at most `capacity` outputs. A target wider than that runs alone.
pub(crate) fn stacks(targets: &[usize], capacity: usize, outputs: impl Fn(usize) -> usize) -> Vec<Vec<usize>> {
    let (mut stacks, mut filled) = (Vec::<Vec<usize>>::new(), 0);
    for &target in targets {
        filled += outputs(target);
        match stacks.last_mut() {
            Some(stack) if filled <= capacity => stack.push(target),
            _ => {
                stacks.push(vec![target]);
                filled = outputs(target);
            }
        }
    }
    stacks
}

/// A control task with few types, or an early block, can give the training rows one class or none.
pub(crate) fn trivial_fit(census: &Census, width: usize) -> Fit {
    let (objective, headline) = (census.rows() > 0).then_some((0.0, 1.0)).unzip();
    Fit {
        probe: Probe::linear(census.expand(width, None)),
        objective,
        headline,
        iterations: 0,
        status: Status::Converged,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn stacks_fill_to_capacity_and_lose_no_target() {
        let outputs = [3, 3, 1, 9, 2, 5];
        let stacks = super::stacks(&[0, 1, 2, 3, 4, 5], 7, |target| outputs[target]);
        assert_eq!(stacks, [vec![0, 1, 2], vec![3], vec![4, 5]]);
    }
}
