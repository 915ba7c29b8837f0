//! Linear probes of classes and of values, on as few decompositions as their rows allow.

use std::collections::BTreeMap;

use analysis::Space;
use kernels::{Matrix, Status};

use crate::{Dense, Design, Fit, Job, Probe, Target, TrainError, logistic, ridge};

/// One label set, to be fitted at each penalty in turn.
pub(crate) struct Path<'a> {
    pub target: Target<'a>,
    /// At least one, the strongest first.
    pub l2: Vec<f64>,
}

/// For each of the job's sources, each path's fits. `designs`, if made ahead, are of the job's training rows.
pub(crate) fn fit(
    job: Job,
    mut designs: Vec<Design>,
    paths: &[Path],
    on_fit: &(dyn Fn(usize, usize) + Sync),
) -> Result<Vec<Vec<Vec<Fit>>>, TrainError> {
    // Classes take missing labels as row weights, but the closed form needs the basis of just the labelled rows.
    let (mut classified, mut by_rows) = (Vec::new(), BTreeMap::<Vec<usize>, Vec<_>>::new());
    for (index, path) in paths.iter().enumerate() {
        match path.target.space {
            &Space::Classes { count, balance } => {
                classified.push((index, logistic::Request { path, classes: count, balance }))
            }
            Space::Values(values) => {
                let rows = job.train.iter().copied().filter(|&row| path.target.labels[row].is_some()).collect();
                by_rows.entry(rows).or_default().push((index, (path, values)));
            }
        }
    }
    let decompose = |source, rows: &[usize]| Design::new(job.workspace, source, rows, !by_rows.is_empty());
    let mut fits = vec![vec![Vec::new(); paths.len()]; job.sources.len()];
    if designs.is_empty() && (!classified.is_empty() || by_rows.contains_key(job.train)) {
        designs = job.sources.iter().map(|&source| decompose(source, job.train)).collect::<Result<_, _>>()?;
    }
    if !classified.is_empty() {
        let (places, requests): (Vec<usize>, Vec<_>) = classified.into_iter().unzip();
        let found = logistic::fit(job, &designs, &requests, &|request, penalty| on_fit(places[request], penalty))?;
        for (fits, found) in fits.iter_mut().zip(found) {
            places.iter().zip(found).for_each(|(&path, found)| fits[path] = found);
        }
    }

    // All the training rows come first, so that their designs are gone before another is made.
    let mut row_sets: Vec<_> = by_rows.iter().collect();
    row_sets.sort_by_key(|(rows, _)| rows.len() < job.train.len());
    for (rows, members) in row_sets {
        let (places, requests): (Vec<usize>, Vec<_>) = members.iter().copied().unzip();
        if rows.len() < job.train.len() {
            designs.clear();
        }
        for (layer, (fits, &source)) in fits.iter_mut().zip(job.sources).enumerate() {
            let blank = |(path, _): &(&Path, _)| vec![untrained(path.target.space, source.width()); path.l2.len()];
            let found = match designs.get(layer) {
                Some(design) => ridge::fit(job.workspace, design, rows, &requests),
                None if rows.is_empty() => requests.iter().map(blank).collect(),
                None => ridge::fit(job.workspace, &decompose(source, rows)?, rows, &requests),
            };
            for (&path, found) in places.iter().zip(found) {
                (0..found.len()).for_each(|penalty| on_fit(path, penalty));
                fits[path] = found;
            }
        }
    }
    Ok(fits)
}

/// The fit to no labels at all, as in an early block of a task with many missing.
pub(crate) fn untrained(space: &Space, width: usize) -> Fit {
    let layer = Dense { weight: Matrix::zeros(space.outputs(), width), bias: vec![0.0; space.outputs()] };
    Fit { probe: Probe::linear(layer), objective: None, headline: None, iterations: 0, status: Status::Converged }
}
