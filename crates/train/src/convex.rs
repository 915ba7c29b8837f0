//! Linear probes of classes and of values, on as few decompositions as their rows allow.

use std::collections::BTreeMap;

use analysis::Space;
use kernels::{Matrix, Status};

use crate::{Dense, Design, Fit, Job, Probe, Source, Target, TrainError, logistic, ridge};

/// One label set, to be fitted at each penalty in turn.
pub(crate) struct Path<'a> {
    pub target: Target<'a>,
    /// At least one, the strongest first.
    pub l2: Vec<f64>,
}

/// Each path's fits. `design`, if made ahead, is of the job's training rows.
pub(crate) fn fit(
    job: Job,
    source: &dyn Source,
    mut design: Option<Design>,
    paths: &[Path],
    on_fit: &dyn Fn(usize, usize),
) -> Result<Vec<Vec<Fit>>, TrainError> {
    let decompose = |rows: &[usize]| Design::new(source.read(rows)?);
    let mut fits = vec![Vec::new(); paths.len()];
    let mut finish = |path: usize, found: Vec<Fit>| {
        (0..found.len()).for_each(|penalty| on_fit(path, penalty));
        fits[path] = found;
    };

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
    for (rows, members) in by_rows {
        let (places, requests): (Vec<usize>, Vec<_>) = members.into_iter().unzip();
        let found = if rows.is_empty() {
            requests.iter().map(|(path, _)| vec![untrained(path.target.space, source.width()); path.l2.len()]).collect()
        } else if rows.len() < job.train.len() {
            ridge::fit(&decompose(&rows)?, &rows, &requests)
        } else {
            let whole = design.take().map_or_else(|| decompose(&rows), Ok)?;
            ridge::fit(design.insert(whole), &rows, &requests)
        };
        places.into_iter().zip(found).for_each(|(path, found)| finish(path, found));
    }

    if !classified.is_empty() {
        let (places, requests): (Vec<usize>, Vec<_>) = classified.into_iter().unzip();
        let design = design.map_or_else(|| decompose(job.train), Ok)?;
        let found = logistic::fit(job, design, &requests, |request, penalty| on_fit(places[request], penalty))?;
        places.into_iter().zip(found).for_each(|(path, found)| fits[path] = found);
    }
    Ok(fits)
}

/// The fit to no labels at all, as in an early block of a task with many missing.
pub(crate) fn untrained(space: &Space, width: usize) -> Fit {
    let layer = Dense { weight: Matrix::zeros(space.outputs(), width), bias: vec![0.0; space.outputs()] };
    Fit { probe: Probe::linear(layer), objective: None, headline: None, iterations: 0, status: Status::Converged }
}
