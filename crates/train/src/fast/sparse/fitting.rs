//! From a layer and label sets to their sparse fits.

use kernels::newton::{Ending, Limits, Penalty, Solver};
use kernels::{Columns, Rows, cost_width};
use rayon::prelude::*;

use super::path::{Course, follow};
use super::problem::Problem;
use super::ranking::{Request, rank};
use crate::input::target::RowWeights;
use crate::{Fit, Source, Sparsity, Target, TrainError, Workspace, cost};

/// Dense values that a thread reads and turns over at a time, so that they stay in its cache.
const TILE_VALUES: usize = 1 << 17;

/// Is told a target and the number of its setting as each fit ends.
type OnFit<'a> = &'a (dyn Fn(Target, usize) + Sync);

/// The fit of each target at each setting of its grid, all of which are sparse in one way.
pub(crate) fn fit(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    weights: RowWeights,
    targets: &[Target],
) -> Result<Vec<Vec<Fit>>, TrainError> {
    // The caller hears of the fits only once all have ended.
    let begun = workspace.device.meter.progress.begin();
    let on_fit = &|target: Target, setting: usize| {
        begun.add(cost(target, setting, rows.len(), cost_width(source.width(), source.is_sparse())));
    };
    in_stacks(
        workspace,
        source,
        rows,
        weights,
        targets,
        |columns, problems| {
            let is_ranked = |problem: &&Problem| request(problem).is_some();
            let (ranked, penalised): (Vec<&Problem>, Vec<_>) = problems.iter().copied().partition(is_ranked);
            let orders =
                rank(workspace, columns, &Vec::from_iter(ranked.iter().filter_map(|problem| request(problem))))?;
            let of_order =
                |(problem, order): (&&Problem, Vec<u32>)| fit_leading(workspace, columns, problem, &order, on_fit);
            let leading: Vec<_> =
                ranked.par_iter().zip(orders).with_max_len(1).map(of_order).collect::<Result<_, _>>()?;

            let mut paths: Vec<Path> =
                penalised.iter().map(|problem| Path { problem, fits: Vec::new(), on_fit }).collect();
            follow(
                workspace,
                columns,
                paths.par_iter_mut().map(|path| (path.problem.solver(columns), path)).collect(),
            )?;

            let mut leading = leading.into_iter();
            let mut paths = paths.into_iter().map(|path| path.fits);
            Ok(problems
                .iter()
                .filter_map(|problem| if is_ranked(problem) { leading.next() } else { paths.next() })
                .collect())
        },
        |problem, fit| vec![fit; problem.target.grid.settings.len()],
    )
}

/// The features that each target's k-sparse probes would read on `rows`, the best first, for its largest k.
pub(crate) fn rank_features(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    targets: &[Target],
) -> Result<Vec<Vec<u32>>, TrainError> {
    let solve = |columns: &Columns, problems: &[&Problem]| {
        let orders = rank(workspace, columns, &Vec::from_iter(problems.iter().filter_map(|problem| request(problem))))?;
        Ok(orders.into_iter().map(|order| order.into_iter().map(|column| columns.feature(column)).collect()).collect())
    };
    in_stacks(workspace, source, rows, RowWeights(None), targets, solve, |_, _| Vec::new())
}

/// For each target, what `solve` gives for it among as many as the memory allows, or `trivially` without labels.
fn in_stacks<T>(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    weights: RowWeights,
    targets: &[Target],
    solve: impl Fn(&Columns, &[&Problem]) -> Result<Vec<T>, TrainError>,
    trivially: impl Fn(&Problem, Fit) -> T,
) -> Result<Vec<T>, TrainError> {
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let columns = read_columns(workspace, source, rows)?;
    let outputs = targets.iter().map(|target| target.space.outputs()).max().unwrap_or(1);
    let at_once = (workspace.stack_bytes / 2 / Solver::bytes(columns.shape(), outputs)).max(1);
    let mut results = Vec::new();
    for targets in targets.chunks(at_once) {
        let problems: Vec<Problem> = targets.par_iter().map(|&target| Problem::new(target, rows, weights)).collect();
        let trivial: Vec<Option<Fit>> = problems.iter().map(Problem::trivial_fit).collect();
        let solvable = problems.iter().zip(&trivial).filter_map(|(problem, fit)| fit.is_none().then_some(problem));
        let mut solved = solve(&columns, &solvable.collect::<Vec<_>>())?.into_iter();
        let result =
            |(problem, fit): (&Problem, Option<Fit>)| fit.map(|fit| trivially(problem, fit)).or_else(|| solved.next());
        results.extend(problems.iter().zip(trivial).filter_map(result));
    }
    Ok(results)
}

fn read_columns(workspace: Workspace, source: &dyn Source, rows: &[usize]) -> Result<Columns, TrainError> {
    if source.is_sparse()
        && let Rows::Sparse(sparse) = source.read(rows)?
    {
        return Ok(Columns::of_sparse(&sparse));
    }
    let shape = [rows.len(), source.width()];
    let bytes = Columns::bytes(shape);
    let mut columns = Columns::blank(shape, (bytes > workspace.layer_bytes).then_some(workspace.scratch))
        .map_err(|cause| TrainError::Scratch { bytes, cause })?;
    let tile_rows = (TILE_VALUES / source.width()).next_multiple_of(16).max(16);
    columns.fill(tile_rows, &|span| -> Result<_, TrainError> {
        workspace.device.stop.check()?;
        Ok(source.read(&rows[span])?.dense()?)
    })?;
    Ok(columns)
}

/// What a problem needs ranked, if its probes are k-sparse.
fn request<'a>(problem: &'a Problem) -> Option<Request<'a>> {
    let Sparsity::Top { k, ranking } = problem.target.grid.settings.last()?.sparsity else { return None };
    Some((problem, ranking, k))
}

/// Each fit starts from the last: the same columns under a stronger penalty, or fewer columns.
fn fit_leading(
    workspace: Workspace,
    columns: &Columns,
    problem: &Problem,
    order: &[u32],
    on_fit: OnFit,
) -> Result<Vec<Fit>, TrainError> {
    let (mut loss, intercepts) = problem.loss();
    let condensed = loss.condense(columns, order, intercepts.len());
    let places = Vec::from_iter(0..order.len() as u32);
    let (columns, order) = condensed.as_ref().map_or((columns, order), |condensed| (condensed, &places[..]));
    let mut solver = Solver::new(columns, loss, &intercepts);
    let mut fits = Vec::new();
    for (index, settings) in problem.target.grid.settings.chunk_by(|a, b| a.sparsity == b.sparsity).enumerate() {
        let k = settings[0].sparsity.k().unwrap_or(0);
        let leading = &order[..k.min(order.len())];
        solver.widen(leading);
        // The penalties go back and forth, so that each k begins where the last ended.
        let mut penalties: Vec<Penalty> = settings.iter().map(|setting| problem.penalty(setting)).collect();
        let first = fits.len();
        let is_reversed = index % 2 == 1;
        if is_reversed {
            penalties.reverse();
        }
        for penalty in penalties {
            let ending = solver.solve(penalty.l2, problem.limits(), &|| workspace.device.stop.is_requested());
            workspace.device.stop.check()?;
            on_fit(problem.target, fits.len());
            fits.push(problem.fit(&mut solver, leading, penalty, ending));
        }
        if is_reversed {
            fits[first..].reverse();
        }
    }
    Ok(fits)
}

/// One label set's way along the L1 penalties of its grid.
struct Path<'a> {
    problem: &'a Problem<'a>,
    fits: Vec<Fit>,
    on_fit: OnFit<'a>,
}

impl Course for Path<'_> {
    fn next(&mut self, _: &[&[f32]]) -> Option<(Penalty, Limits)> {
        let setting = self.problem.target.grid.settings.get(self.fits.len())?;
        Some((self.problem.penalty(setting), self.problem.limits()))
    }

    fn record(&mut self, solver: &mut Solver, penalty: Penalty, ending: Ending) {
        (self.on_fit)(self.problem.target, self.fits.len());
        let support = solver.support();
        self.fits.push(self.problem.fit(solver, &support, penalty, ending));
    }
}
