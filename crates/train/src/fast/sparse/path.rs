//! Following paths of L1 penalties. The label sets go in step, so that one pass over the features checks them all.

use kernels::newton::{Ending, Limits, Penalty, Solver};
use kernels::{Columns, Stop};
use rayon::prelude::*;

use crate::{TrainError, Workspace};

/// The penalties that one label set is fitted at, and what is kept of each fit.
pub(super) trait Course: Send {
    /// The next penalty, unless the path has ended. `gradient` has each output's slopes by every column.
    fn next(&mut self, gradient: &[&[f32]]) -> Option<(Penalty, Limits)>;

    /// Takes the fit at that penalty.
    fn record(&mut self, solver: &mut Solver, penalty: Penalty, ending: Ending);
}

/// Takes each solver to the end of its course.
pub(super) fn follow<C: Course>(
    workspace: Workspace,
    columns: &Columns,
    mut lanes: Vec<(Solver, &mut C)>,
) -> Result<(), TrainError> {
    let stop = &workspace.device.stop;
    while !lanes.is_empty() {
        let residuals: Vec<&[f32]> = lanes.iter().flat_map(|(solver, _)| solver.residuals()).collect();
        workspace.device.meter.count_flops(2 * residuals.len() * columns.entries(), true);
        let products = columns.products(&residuals);
        let mut rows = products.rows();
        let gradients: Vec<Vec<&[f32]>> =
            lanes.iter().map(|(solver, _)| rows.by_ref().take(solver.residuals().count()).collect()).collect();
        let advanced = lanes.into_par_iter().zip(gradients).with_max_len(1);
        lanes = advanced.filter_map(|(lane, gradient)| advance(lane, &gradient, stop)).collect();
        stop.check()?;
    }
    Ok(())
}

/// Goes on for as long as `gradient` holds, and returns the lane unless its course has ended.
fn advance<'a, 'b, C: Course>(
    (mut solver, course): (Solver<'a>, &'b mut C),
    gradient: &[&[f32]],
    stop: &Stop,
) -> Option<(Solver<'a>, &'b mut C)> {
    loop {
        let (penalty, limits) = course.next(gradient)?;
        let ending = solver.pursue(gradient, penalty, limits, &|| stop.is_requested());
        if let Some(ending) = ending {
            course.record(&mut solver, penalty, ending);
        }
        if ending != Some(Ending::Converged) {
            return Some((solver, course));
        }
    }
}
