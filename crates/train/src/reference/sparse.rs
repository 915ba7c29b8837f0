//! Linear probes that read few features: those that an L1 penalty leaves, or the first k of a ranking.

use kernels::newton::{Limits, Penalty};
use kernels::{Matrix, Rows};

use super::basis::Basis;
use super::features::{Features, Input};
use super::fista::Fista;
use super::lbfgs::Lbfgs;
use super::linear::course;
use super::loss::Loss;
use super::path::{Course, Solved, follow};
use super::problem::{Problem, add_losses};
use super::ranking::{rank, support};
use super::stacks::{stacks, tile_rows};
use crate::input::gathered::Gathered;
use crate::input::target::RowWeights;
use crate::{Dense, Fit, Setting, Source, Target, TrainError, Workspace};

/// The fit of each target at each setting of its grid, all of which are sparse in one way.
pub(crate) fn fit(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    weights: RowWeights,
    targets: &[Target],
) -> Result<Vec<Vec<Fit>>, TrainError> {
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let problems = Problem::all(targets.iter().map(|&target| (target, weights)), rows);
    let trivial_fits = |problem: &Problem| match problem.trivial_fit(1) {
        Some(fit) => vec![reading(fit, vec![0]); settings(problem).len()],
        None => Vec::new(),
    };
    let mut fits: Vec<Vec<Fit>> = problems.iter().map(trivial_fits).collect();
    let (ranked, penalised): (Vec<&Problem>, Vec<_>) =
        problems.iter().partition(|problem| settings(problem)[0].sparsity.k().is_some());

    let basis = Basis::plain(workspace, source, rows)?;
    let features = Features::new(workspace, vec![Input { source, basis: &basis }], rows)?;
    for stack in
        Problem::stacks(workspace, penalised, Features::values_of_output(workspace, rows.len(), features.width))
    {
        fit_l1(&features, &stack, &mut fits)?;
    }
    let rankings = rank(workspace, &features, &problems)?;
    drop(features);

    let solvable = ranked.into_iter().filter(|problem| !problem.is_trivial());
    let sizes = |problem: &Problem| Vec::from_iter(settings(problem).iter().map(|setting| setting.sparsity.k()));
    let kind = |problem: &Problem| (problem.outputs(), problem.classes.is_some(), sizes(problem));
    let values = |problem: &Problem| {
        let width = rankings[problem.index].len();
        4 * rows.len() * width + problem.outputs() * Features::values_of_output(workspace, rows.len(), width)
    };
    for stack in stacks(workspace, solvable, kind, values) {
        let rankings: Vec<&[u32]> = stack.iter().map(|problem| &rankings[problem.index][..]).collect();
        let columns = read_columns(workspace, source, rows, &rankings)?;
        fit_leading(workspace, &stack, &rankings, &columns, &mut fits)?;
    }
    add_losses(workspace, source, &problems, &mut fits)?;
    Ok(fits)
}

/// The features that each target's k-sparse probes would read on `rows`, the best first, for its largest k.
pub(crate) fn rank_features(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    targets: &[Target],
) -> Result<Vec<Vec<u32>>, TrainError> {
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let problems = Problem::all(targets.iter().map(|&target| (target, RowWeights(None))), rows);
    let basis = Basis::plain(workspace, source, rows)?;
    rank(workspace, &Features::new(workspace, vec![Input { source, basis: &basis }], rows)?, &problems)
}

fn settings<'a>(problem: &Problem<'a>) -> &'a [Setting] {
    &problem.examples.target.grid.settings
}

fn reading(mut fit: Fit, features: Vec<u32>) -> Fit {
    fit.probe.features = Some(features.into());
    fit
}

fn fit_l1(features: &Features, stack: &[&Problem], fits: &mut [Vec<Fit>]) -> Result<(), TrainError> {
    let course = |problem: &&Problem| {
        let grid = problem.examples.target.grid;
        let penalty =
            |setting: &Setting| Penalty { l1: setting.sparsity.l1().unwrap_or(0.0), l2: setting.l2.unwrap_or(0.0) };
        let limits = Limits { tolerance: grid.tolerance, max_iterations: grid.max_iterations };
        Course { penalties: grid.settings.iter().map(penalty).collect(), limits }
    };
    let method = Fista::new(Loss::new(features, stack)?, features.mean_squares()?, stack)?;
    follow(features.device, method, &Vec::from_iter(stack.iter().map(course)), |solved| {
        for Solved { course, penalty, point, iterations, status, .. } in solved {
            let problem = stack[course];
            let Dense { weight, bias } = features.inputs[0].basis.restore(&point);
            let mut read = support(problem, &point);
            // A probe has at least one input, if need be with a weight of 0.
            read.resize(read.len().max(1), 0);
            let weight = Matrix::from_fn(bias.len(), read.len(), |output, at| weight.row(output)[read[at] as usize]);
            fits[problem.index].push(reading(problem.fit(Dense { weight, bias }, penalty, iterations, status), read));
        }
        Vec::new()
    })
}

/// With its features chosen, a k-sparse probe is an ordinary linear one. Each probe of the stack has an input of its own.
fn fit_leading(
    workspace: Workspace,
    stack: &[&Problem],
    rankings: &[&[u32]],
    columns: &[Matrix],
    fits: &mut [Vec<Fit>],
) -> Result<(), TrainError> {
    let places = Vec::from_iter(0..columns[0].shape()[0]);
    let mut first = 0;
    for of_size in settings(stack[0]).chunk_by(|a, b| a.sparsity.k() == b.sparsity.k()) {
        let k = of_size[0].sparsity.k().unwrap_or(0);
        let sources =
            Vec::from_iter(columns.iter().map(|columns| Leading { columns, count: k.min(columns.shape()[1]) }));
        let bases = sources.iter().map(|source| Basis::principal(workspace, source, &places));
        let bases: Vec<Basis> = bases.collect::<Result<_, _>>()?;
        let inputs = sources.iter().zip(&bases).map(|(source, basis)| Input { source, basis });
        let features = Features::new(workspace, inputs.collect(), &places)?;

        let courses = stack.iter().zip(&bases).map(|(problem, basis)| {
            let l2 = settings(problem)[first..][..of_size.len()].iter().map(|setting| setting.l2.unwrap_or(0.0));
            course(problem, &Vec::from_iter(l2), basis)
        });
        let method = Lbfgs::new(Loss::new(&features, stack)?, features.mean_squares()?)?;
        follow(workspace.device, method, &Vec::from_iter(courses), |solved| {
            for Solved { course, penalty, point, iterations, status, .. } in solved {
                let fit = stack[course].fit(bases[course].restore(&point), penalty, iterations, status);
                let mut read = rankings[course].to_vec();
                read.resize(sources[course].count, 0);
                fits[stack[course].index].push(reading(fit, read));
            }
            Vec::new()
        })?;
        first += of_size.len();
    }
    Ok(())
}

/// For each ranking, the `[rows, features]` values of its features in its order. An empty one gets a column of zeros.
fn read_columns(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    rankings: &[&[u32]],
) -> Result<Vec<Matrix>, TrainError> {
    let mut features = rankings.concat();
    features.sort_unstable();
    features.dedup();
    let gathered = Gathered { source, features };
    let places = |ranking: &&[u32]| -> Vec<usize> {
        ranking.iter().map(|&feature| gathered.features.partition_point(|&other| other < feature)).collect()
    };
    let places: Vec<Vec<usize>> = rankings.iter().map(places).collect();
    let mut values = vec![Vec::new(); rankings.len()];
    for tile in rows.chunks(tile_rows(workspace, source.width())) {
        let tile = gathered.read(tile)?.filled();
        for (values, places) in values.iter_mut().zip(&places) {
            values.extend(tile.rows().flat_map(|row| places.iter().map(|&place| row[place])));
        }
    }
    let matrix = |values: Vec<f32>| match values.len() / rows.len() {
        0 => Matrix::zeros(rows.len(), 1),
        width => Matrix::new(rows.len(), width, values),
    };
    Ok(values.into_iter().map(matrix).collect())
}

/// The first columns of a matrix.
struct Leading<'a> {
    columns: &'a Matrix,
    count: usize,
}

impl Source for Leading<'_> {
    fn width(&self) -> usize {
        self.count
    }

    fn total_variance(&self) -> f64 {
        self.count as f64
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        Ok(Rows::Dense(Matrix::from_fn(rows.len(), self.count, |row, at| self.columns.row(rows[row])[at])))
    }
}
