//! Fitting every linear probe of a layer.

use kernels::{Device, Features, Matrix, Packed, Solution, Status, VECTORS_PER_OUTPUT, outputs, product};

use crate::target::Census;
use crate::{Design, Target, TrainError};

/// Wider stacks are no faster.
const MAX_STACK_OUTPUTS: usize = 4096;

/// One fitted probe.
#[derive(Clone, Debug)]
pub struct Fit {
    /// `[outputs, width]`, for the features that [`Design::new`] was given. Two classes have one output.
    pub weight: Matrix,
    /// `[outputs]`
    pub bias: Vec<f32>,
    /// Weighted mean cross-entropy + l2/2 · ‖weight‖².
    pub objective: f32,
    /// Steps taken from the fit at the previous penalty.
    pub iterations: u32,
    /// Why they ended.
    pub status: Status,
    /// Training rows that have a label.
    pub rows: usize,
    /// How many of them the probe gets right.
    pub correct: usize,
}

/// Fits each target at each of its penalties, and returns the fits in those orders.
///
/// `on_fit(target, penalty)` is called as each one ends.
pub fn fit_linear(
    device: &Device,
    design: Design,
    targets: &[Target],
    mut on_fit: impl FnMut(usize, usize),
) -> Result<Vec<Vec<Fit>>, TrainError> {
    let [rows, rotated_width] = design.features.shape();
    let (axes, width) = (Packed::new(&design.axes), design.axes.shape()[1]);
    let features = Features::new(device, design.features, design.mean_squares)?;
    let censuses: Vec<Census> = targets.iter().map(Census::of).collect();
    let mut fits = vec![Vec::new(); targets.len()];

    let (solvable, trivial): (Vec<_>, Vec<_>) = (0..targets.len()).partition(|&at| censuses[at].present.len() > 1);
    for target in trivial {
        fits[target] = vec![single_class_fit(&censuses[target], width); targets[target].path.l2.len()];
        (0..fits[target].len()).for_each(|penalty| on_fit(target, penalty));
    }

    let longest_path = targets.iter().map(|target| target.path.l2.len()).max().unwrap_or(0);
    let values_per_output = rows.max(rotated_width * VECTORS_PER_OUTPUT.max(2 * longest_path));
    let capacity = (device.buffer_len() / values_per_output).min(MAX_STACK_OUTPUTS);
    for members in stacks(&solvable, capacity, |target| outputs(censuses[target].present.len())) {
        let problems = members.iter().map(|&target| censuses[target].problem(&targets[target], rotated_width));
        let mut stack = features.stack(problems.collect())?;
        while !stack.is_done() {
            stack.advance()?.into_iter().for_each(|(problem, penalty)| on_fit(members[problem], penalty));
        }
        let solutions = stack.into_solutions()?;

        let weights = rotate_back(&solutions, &axes, rotated_width - 1);
        let mut weights = weights.rows();
        for solution in &solutions {
            let (target, census) = (members[solution.problem], &censuses[members[solution.problem]]);
            let fitted = solution.weights.rows().zip(&mut weights).map(|(rotated, weights)| (weights, rotated[0]));
            let (weight, bias) = census.expand(width, fitted);
            let Solution { objective, iterations, status, correct, .. } = *solution;
            fits[target].push(Fit { weight, bias, objective, iterations, status, rows: census.rows(), correct });
        }
    }
    Ok(fits)
}

/// Cuts `targets` into runs of at most `capacity` outputs. A target wider than that runs alone.
fn stacks(targets: &[usize], capacity: usize, outputs: impl Fn(usize) -> usize) -> Vec<Vec<usize>> {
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

/// The weights of every output of every solution, on the original features.
fn rotate_back(solutions: &[Solution], axes: &Packed, rank: usize) -> Matrix {
    let rows: Vec<&[f32]> =
        solutions.iter().flat_map(|solution| solution.weights.rows()).map(|row| &row[1..]).collect();
    product(&Matrix::new(rows.len(), rank, rows.concat()), axes)
}

/// A control task with few types can give every training row the same class.
fn single_class_fit(census: &Census, width: usize) -> Fit {
    let ((weight, bias), rows) = (census.expand(width, std::iter::empty()), census.rows());
    Fit { weight, bias, objective: 0.0, iterations: 0, status: Status::Converged, rows, correct: rows }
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
