//! Holding a few of a GPU's fits to the CPU's arithmetic, because drivers have returned wrong products silently.

use crate::cpu::CpuStack;
use crate::{DeviceError, Features, Problem, Problems, Solution, Status};

const SAMPLES: usize = 3;
/// Far above rounding, and far below what a wrong product does.
const RELATIVE_ERROR: f32 = 1e-3;
/// An objective below this is all rounding.
const NEGLIGIBLE: f32 = 1e-6;

/// A wrong forward product shows in the objective, and a wrong backward one in the gap to the optimum.
pub(super) fn confirm(features: &Features, problems: &Problems, solutions: &[Solution]) -> Result<(), DeviceError> {
    let converged: Vec<&Solution> = solutions.iter().filter(|fit| fit.status == Status::Converged).collect();
    let sampled: Vec<&Solution> =
        converged.iter().rev().step_by(converged.len().div_ceil(SAMPLES).max(1)).copied().collect();
    for fit in sampled {
        let problem = (problems.make)(fit.problem);
        let at_fit = Problem {
            start: fit.weights.clone(),
            penalties: vec![problem.penalties[fit.penalty]],
            // With this, the gap is measured against the objective alone.
            prior_loss: 3.0 * fit.objective,
            tolerance: RELATIVE_ERROR.max(10.0 * problem.tolerance),
            max_iterations: 0,
            ..problem
        };
        let mut stack = CpuStack::new(features, vec![at_fit]);
        stack.step();
        for Solution { objective, status, .. } in stack.turn() {
            let agrees = (objective - fit.objective).abs() <= RELATIVE_ERROR * objective + NEGLIGIBLE;
            if !agrees {
                let cause = format!("a probe's objective is {} there and {objective} here", fit.objective);
                return Err(DeviceError::Mismatch(cause));
            }
            if status != Status::Converged && objective > NEGLIGIBLE {
                return Err(DeviceError::Mismatch("a probe that converged there is not at its optimum".into()));
            }
        }
    }
    Ok(())
}
