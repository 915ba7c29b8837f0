//! Linear probes of classes and of values, on as few decompositions as their rows allow.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use analysis::{LabelSpace, Values};

use crate::fast::linear::design::alike_layers;
use crate::fast::linear::designs::Designs;
use crate::fast::linear::logistic;
use crate::fast::linear::ridge;
use crate::input::target::Path;
use crate::observer::{Ended, EndsPath, Observer};
use crate::{Design, Fit, Job, TrainError};

/// The iterations that ridge regression takes at one penalty, about, when a few of its design's rows lack labels.
const SHARED_ITERATIONS: f64 = 10.0;

type Request<'a> = (&'a Path<'a>, &'a Values);
/// Requests, each with the place of its path.
type Placed<'a> = Vec<(usize, Request<'a>)>;

/// For each of the job's sources, each path's fits. `designs`, if made ahead, are of the job's training rows.
pub(crate) fn fit(
    job: Job,
    designs: &mut Vec<Design>,
    has_ridge: bool,
    paths: &[Path],
    Observer { on_fit, ends_path }: Observer,
) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
    let mut classified = Vec::new();
    let mut regressed = Vec::new();
    for (index, path) in paths.iter().enumerate() {
        match path.target.space {
            &LabelSpace::Classes { count, balance } => {
                classified.push((index, logistic::Request { path, classes: count, balance }))
            }
            LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
            LabelSpace::Values(values) => regressed.push((index, (path, values))),
        }
    }
    let mut fits = vec![vec![Vec::new(); paths.len()]; job.sources.len()];
    let mut file = |first_layer: usize, places: &[usize], found: Vec<Vec<Vec<Fit>>>| {
        for (fits, found) in fits[first_layer..].iter_mut().zip(found) {
            places.iter().zip(found).for_each(|(&path, found)| fits[path] = found);
        }
    };

    if !classified.is_empty() {
        let (places, requests): (Vec<usize>, Vec<_>) = classified.into_iter().unzip();
        let by_path = |ended: Ended| Ended { target: places[ended.target], ..ended };
        let ends_path = ends_path.map(|ends_path| {
            move |layer: usize, ended: Vec<Ended>| ends_path(layer, ended.into_iter().map(by_path).collect())
        });
        let observer = Observer {
            on_fit: &|request, penalty| on_fit(places[request], penalty),
            ends_path: ends_path.as_ref().map(|ends_path| ends_path as EndsPath),
        };
        file(0, &places, Designs::new(job, designs, has_ridge)?.solve(&requests, observer)?);
    }

    for (rows, members) in by_design(job, regressed) {
        let (places, requests): (Vec<usize>, Vec<_>) = members.into_iter().unzip();
        if rows.len() < job.train.len() {
            designs.clear();
        }
        let job = Job { train: &rows, ..job };
        if designs.is_empty() {
            // The layers of a batch take turns on the CPU, whose designs are large.
            for (layer, source) in job.sources.iter().enumerate() {
                let job = Job { sources: std::slice::from_ref(source), ..job };
                file(layer, &places, regress(job, &Design::of_all(job, true)?, &requests)?);
            }
        }
        for (first, job, alike) in alike_layers(job, designs) {
            file(first, &places, regress(job, alike, &requests)?);
        }
        for (&place, (path, _)) in places.iter().zip(&requests) {
            (0..job.sources.len() * path.l2.len()).for_each(|fit| on_fit(place, fit % path.l2.len()));
        }
    }
    Ok(fits)
}

fn regress(job: Job, designs: &[Design], requests: &[Request]) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
    #[cfg(feature = "gpu")]
    if designs[0].is_on_gpu() {
        return crate::fast::linear::gpu::ridge::fit(job, designs, requests);
    }
    designs
        .iter()
        .filter_map(Design::rotated)
        .map(|design| ridge::fit(job.workspace, design, job.train, requests))
        .collect()
}

/// The rows of each design that regression needs, with its requests. The first has all training rows, if any does.
///
/// A task with missing labels iterates on that one, unless decomposing its own rows costs less. The choice follows
/// from the task alone, so its bits do not depend on the others.
fn by_design<'a>(job: Job, requests: Placed<'a>) -> Vec<(Vec<usize>, Placed<'a>)> {
    let width = job.sources[0].width();
    let all = job.train.len();
    let mut groups = BTreeMap::from([((Reverse(all), job.train.to_vec()), Vec::new())]);
    for request @ (_, (path, values)) in requests {
        let rows: Vec<usize> = job.train.iter().copied().filter(|&row| path.target.labels[row].is_some()).collect();
        let iterations = SHARED_ITERATIONS * (all as f64 / rows.len() as f64).powi(2);
        let iterating = iterations * (2 * values.scales.len() * path.l2.len() * all * width.min(all)) as f64;
        let decomposing = Design::footprint([rows.len(), width], true).multiplications as f64;
        let rows = if rows.is_empty() || iterating < decomposing { job.train.to_vec() } else { rows };
        groups.entry((Reverse(rows.len()), rows)).or_default().push(request);
    }
    groups.into_iter().filter(|(_, members)| !members.is_empty()).map(|((_, rows), members)| (rows, members)).collect()
}
