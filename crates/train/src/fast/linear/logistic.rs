//! Fitting every logistic regression of a layer, in as few stacks as the device allows.

use kernels::{Precision, Problem, Problems, Solution, Status, outputs};
use rayon::prelude::*;

use crate::fitted::fit::trivial_fit;
use crate::input::class_counts::ClassCounts;
use crate::input::target::Path;
use crate::observer::{Ended, Observer};
use crate::{Design, Fit, Job, Probe, TrainError, Workspace};

/// Past its leading axes a GPU's sketch hides flat directions from the estimate of the gap, so that must be smaller.
const SKETCH_STRICTNESS: f32 = 0.1;
/// Fits that are turned back from the basis in one product.
const RESTORED_AT_ONCE: usize = 256;

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub path: &'a Path<'a>,
    pub classes: usize,
    pub balance: bool,
}

/// For each of `designs`, which are alike and of the job's sources, each request's fits in the order of its penalties.
///
/// A path that 16-bit products do not suit, or that they leave short of its tolerance, is fitted in `f32`.
pub(crate) fn fit(
    job: Job,
    designs: &[Design],
    requests: &[Request],
    observer: Observer,
) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
    let Some(bytes) = designs[0].rounded_bytes() else {
        return fit_on(job, designs, requests, &Vec::from_iter(0..requests.len()), observer);
    };
    let mut fits = vec![Vec::new(); requests.len()];
    let fit_some = |designs: &[Design], places: Vec<usize>, is_new: bool, fits: &mut [Vec<Fit>]| {
        let observer = if is_new { observer } else { Observer { on_fit: &|_, _| (), ..observer } };
        let found = fit_on(job, designs, requests, &places, observer)?.remove(0);
        places.iter().zip(found).for_each(|(&place, found)| fits[place] = found);
        Ok::<_, TrainError>(())
    };
    let suits = |&place: &usize| {
        let Path { l2, target, .. } = requests[place].path;
        l2.iter().all(|&l2| Design::suits_rounding(job.sources[0], l2, target.grid.tolerance))
    };
    let (suited, unsuited): (Vec<usize>, Vec<usize>) = (0..requests.len()).partition(suits);
    fit_some(designs, suited, true, &mut fits)?;

    let falls_short = |fit: &Fit| matches!(fit.status, Status::Stalled | Status::Diverged);
    let short: Vec<usize> = (0..requests.len()).filter(|&place| fits[place].iter().any(falls_short)).collect();
    if !(unsuited.is_empty() && short.is_empty()) {
        let workspace = Workspace { layer_bytes: job.workspace.layer_bytes.saturating_sub(bytes), ..job.workspace };
        let precise = [Design::on_cpu(workspace, job.sources[0], job.train, false, Precision::Full)?];
        fit_some(&precise, unsuited, true, &mut fits)?;
        fit_some(&precise, short, false, &mut fits)?;
    }
    Ok(vec![fits])
}

/// Fits the requests at `places`, at the designs' own precision.
fn fit_on(
    job: Job,
    designs: &[Design],
    requests: &[Request],
    places: &[usize],
    Observer { on_fit, ends_path }: Observer,
) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
    let requests: Vec<Request> = places.iter().map(|&place| requests[place]).collect();
    let width = job.sources[0].width();
    let rotated_width = designs[0].coordinates();
    let class_counts =
        |request: &Request| ClassCounts::new(request.path.target.on(job.train), request.classes, request.balance);
    let all_counts: Vec<ClassCounts> = requests.par_iter().map(class_counts).collect();
    let (solvable, trivial): (Vec<_>, Vec<_>) = (0..requests.len()).partition(|&at| all_counts[at].present.len() > 1);

    let strictness = if designs[0].is_sketched_on_gpu() { SKETCH_STRICTNESS } else { 1.0 };
    let make = |index: usize| {
        let problem = all_counts[solvable[index]].problem(requests[solvable[index]].path, job.train, rotated_width);
        Problem { tolerance: strictness * problem.tolerance, ..problem }
    };
    let restore = |design: &Design, solutions: &[Solution]| {
        let weights: Vec<_> = solutions.iter().flat_map(|solution| solution.weights.rows()).collect();
        let restored = design.restore(&weights);
        let mut first = 0;
        let mut fits = Vec::new();
        for &Solution { problem, ref weights, objective, iterations, status, correct, .. } in solutions {
            let class_counts = &all_counts[solvable[problem]];
            let count = weights.shape()[0];
            let probe = Probe::linear(class_counts.expand(width, Some(restored.outputs(first, count))));
            let objective = Some(objective.into());
            let primary = Some(correct as f64 / class_counts.rows() as f64);
            fits.push(Fit { probe, objective, primary, iterations, status, pacing: None });
            first += count;
        }
        fits
    };
    let ends_path = ends_path.map(|ends_path| {
        let restore = &restore;
        let solvable = &solvable;
        move |layer: usize, solutions: &[Solution]| {
            let ended = solutions.iter().zip(restore(&designs[layer], solutions)).map(|(solution, fit)| Ended {
                target: places[solvable[solution.problem]],
                penalty: solution.penalty,
                fit,
            });
            ends_path(layer, ended.collect())
        }
    });
    let problems = Problems {
        outputs: solvable.iter().map(|&request| outputs(all_counts[request].present.len())).collect(),
        penalties: requests.iter().map(|request| request.path.l2.len()).max().unwrap_or(0),
        make: &make,
        on_fit: &|problem, penalty| on_fit(places[solvable[problem]], penalty),
        ends_path: ends_path.as_ref().map(|ends_path| ends_path as kernels::EndsPath),
        room: job.workspace.stack_bytes,
        feature_room: job.workspace.device_bytes,
    };

    let of_layer = |(design, solutions): (&Design, Vec<Solution>)| {
        let mut fits = vec![Vec::new(); requests.len()];
        for &request in &trivial {
            fits[request] = vec![trivial_fit(&all_counts[request], width); requests[request].path.l2.len()];
            (0..fits[request].len()).for_each(|penalty| on_fit(places[request], penalty));
        }
        for solutions in solutions.chunks(RESTORED_AT_ONCE) {
            for (solution, fit) in solutions.iter().zip(restore(design, solutions)) {
                fits[solvable[solution.problem]].push(fit);
            }
        }
        fits
    };
    Ok(designs.par_iter().zip(Design::solve(job, designs, &problems)?).map(of_layer).collect())
}
