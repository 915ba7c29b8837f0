//! Logistic and ridge regression: L-BFGS along each label set's penalties, on the layer's principal axes.

use kernels::newton::{Limits, Penalty};

use super::basis::Basis;
use super::features::{Features, Input};
use super::lbfgs::Lbfgs;
use super::loss::Loss;
use super::path::{Course, follow};
use super::problem::{Problem, add_losses};
use crate::input::target::Path;
use crate::observer::Observer;
use crate::{Ended, Fit, Job, TrainError};

/// Least squares takes few iterations, so it can afford to end about as close as a closed form.
const RIDGE_STRICTNESS: f64 = 0.01;

/// A job's layers, each with its basis.
pub(crate) struct Bases<'a> {
    job: Job<'a>,
    bases: Vec<Basis>,
}

impl<'a> Bases<'a> {
    pub fn new(job: Job<'a>) -> Result<Self, TrainError> {
        let bases = job.sources.iter().map(|&source| Basis::principal(job.workspace, source, job.train));
        Ok(Self { job, bases: bases.collect::<Result<_, _>>()? })
    }

    /// Returns each path's fits for each layer, in the order of its penalties. There is at least one path.
    pub fn fit(&self, paths: &[Path], observer: Observer) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
        (0..self.bases.len()).map(|layer| self.fit_layer(layer, paths, observer)).collect()
    }

    fn fit_layer(&self, layer: usize, paths: &[Path], observer: Observer) -> Result<Vec<Vec<Fit>>, TrainError> {
        let Job { workspace, train, .. } = self.job;
        let source = self.job.sources[layer];
        let basis = &self.bases[layer];
        let problems = Problem::all(paths.iter().map(|path| (path.target, path.weights)), train);
        let mut fits = vec![Vec::new(); paths.len()];
        for (problem, path) in problems.iter().zip(paths) {
            if let Some(fit) = problem.trivial_fit(source.width()) {
                fits[problem.index] = vec![fit; path.l2.len()];
                (0..path.l2.len()).for_each(|stage| (observer.on_fit)(problem.index, stage));
            }
        }

        let features = Features::new(workspace, vec![Input { source, basis }], train)?;
        let mean_squares = features.mean_squares()?;
        let values = Features::values_of_output(workspace, train.len(), features.width);
        for stack in Problem::stacks(workspace, &problems, values) {
            let courses = Vec::from_iter(stack.iter().map(|problem| course(problem, &paths[problem.index].l2, basis)));
            let method = Lbfgs::new(Loss::new(&features, &stack)?, mean_squares.clone())?;
            follow(workspace.device, method, &courses, |solved| {
                let mut ended = Vec::new();
                for solved in &solved {
                    let problem = stack[solved.course];
                    let fit =
                        problem.fit(basis.restore(&solved.point), solved.penalty, solved.iterations, solved.status);
                    fits[problem.index].push(fit.clone());
                    (observer.on_fit)(problem.index, solved.stage);
                    ended.push(Ended { target: problem.index, penalty: solved.stage, fit });
                }
                let are_last = observer.ends_path.map(|ends_path| ends_path(layer, ended)).unwrap_or_default();
                solved.iter().zip(are_last).filter(|&(_, is_last)| is_last).map(|(solved, _)| solved.course).collect()
            })?;
        }
        drop(features);
        add_losses(workspace, source, &problems, &mut fits)?;
        Ok(fits)
    }
}

/// The course of L-BFGS through the penalties `l2`.
pub(super) fn course(problem: &Problem, l2: &[f64], basis: &Basis) -> Course {
    let grid = problem.examples.target.grid;
    let strictness = if problem.classes.is_some() { basis.strictness().into() } else { RIDGE_STRICTNESS };
    Course {
        penalties: l2.iter().map(|&l2| Penalty { l1: 0.0, l2 }).collect(),
        limits: Limits { tolerance: strictness * grid.tolerance, max_iterations: grid.max_iterations },
    }
}
