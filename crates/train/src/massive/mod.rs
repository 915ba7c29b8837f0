//! Holding `converged` to its word on layers in which a few rows are massive, as a first token often is.
//!
//! The solvers estimate a fit's gap from a model of the curvature, to which every row adds its square. A massive row
//! that is classified with certainty has no curvature, so along it the model can hide any gap. This stands behind all of
//! them, on the host: `survey` finds such rows, `doubt` picks the fits that they may have misled, and `newton` takes
//! those to their optimum. Other fits keep their bits.

mod chosen;
mod claim;
mod doubt;
mod loss;
mod metric;
mod newton;
mod objective;
mod split;
mod spread;
mod step;
mod survey;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Mutex, OnceLock, PoisonError};

use rayon::prelude::*;

use crate::input::gathered::Gathered;
use crate::input::target::{Path, RowWeights};
use crate::observer::{EndsPath, Observer};
use crate::{Ended, Fit, Job, Source, Target, TrainError, Workspace};
use chosen::Chosen;
use claim::Claim;
use split::Split;
use survey::Survey;

/// For each source, each path's fits.
type PathFits = Vec<Vec<Vec<Fit>>>;

/// The fits of `paths` that `solve` gives, with those in doubt finished before anyone hears of them.
pub(crate) fn review_paths(
    job: Job,
    paths: &[Path],
    observer: Observer,
    solve: impl FnOnce(Observer) -> Result<PathFits, TrainError>,
) -> Result<PathFits, TrainError> {
    if paths.is_empty() {
        return solve(observer);
    }
    let reviewer = Mutex::new(Reviewer::new(job)?);
    let claim = |path: usize, penalty: usize, fit: &Fit| {
        let Path { target, weights, ref l2 } = paths[path];
        Claim { target, weights, l2: l2[penalty], fit: fit.clone() }
    };

    // By layer, path and penalty, what has taken the place of each fit that was reviewed as it ended, if anything.
    let reviewed = Mutex::new(HashMap::new());
    let failure = OnceLock::new();
    let review_ended = |layer: usize, ended: &mut [Ended]| {
        let claims: Vec<Claim> = ended.iter().map(|ended| claim(ended.target, ended.penalty, &ended.fit)).collect();
        let finished = reviewer.lock().unwrap_or_else(PoisonError::into_inner).review(layer, &claims)?;
        let mut reviewed = reviewed.lock().unwrap_or_else(PoisonError::into_inner);
        for (ended, finished) in ended.iter_mut().zip(finished) {
            finished.iter().for_each(|finished| ended.fit.clone_from(finished));
            reviewed.insert((layer, ended.target, ended.penalty), finished);
        }
        Ok::<_, TrainError>(())
    };
    let ends_path = observer.ends_path.map(|ends_path| {
        let failure = &failure;
        move |layer: usize, mut ended: Vec<Ended>| match review_ended(layer, &mut ended) {
            Ok(()) => ends_path(layer, ended),
            Err(error) => {
                failure.get_or_init(|| error);
                vec![true; ended.len()]
            }
        }
    });
    let layers = solve(Observer { ends_path: ends_path.as_ref().map(|ends_path| ends_path as EndsPath), ..observer });
    failure.into_inner().map_or(Ok(()), Err)?;

    let mut layers = layers?;
    let mut reviewer = reviewer.into_inner().unwrap_or_else(PoisonError::into_inner);
    let mut reviewed = reviewed.into_inner().unwrap_or_else(PoisonError::into_inner);
    for (layer, fits) in layers.iter_mut().enumerate() {
        let mut waiting = Vec::new();
        for (path, fits) in fits.iter_mut().enumerate() {
            for (penalty, fit) in fits.iter_mut().enumerate() {
                match reviewed.remove(&(layer, path, penalty)) {
                    Some(Some(finished)) => *fit = finished,
                    Some(None) if fit.status.is_finished() => {}
                    _ => waiting.push((claim(path, penalty, fit), fit)),
                }
            }
        }
        reviewer.replace(layer, waiting)?;
    }
    Ok(layers)
}

/// Finishes those in doubt among each target's k-sparse `fits` on the job's only source.
///
/// An L1 fit ends on its duality gap, which no row can mislead.
pub(crate) fn review_sparse(
    job: Job,
    targets: &[Target],
    weights: RowWeights,
    fits: &mut [Vec<Fit>],
) -> Result<(), TrainError> {
    let mut by_features = BTreeMap::<_, Vec<_>>::new();
    for (&target, fits) in targets.iter().zip(fits) {
        for (setting, fit) in target.grid.settings.iter().zip(fits).filter(|pair| pair.0.sparsity.k().is_some()) {
            let claim = Claim { target, weights, l2: setting.l2.unwrap_or(0.0), fit: fit.clone() };
            by_features.entry(claim.features()).or_default().push((claim, fit));
        }
    }
    if by_features.is_empty() {
        return Ok(());
    }
    let mut reviewer = Reviewer::new(job)?;
    if job.sources[0].is_sparse() && reviewer.surveys[0].is_some() {
        let features = BTreeSet::from_iter(by_features.keys().flatten().flatten().copied());
        reviewer.chosen = Some(Chosen::new(job.sources[0], job.train, features.into_iter().collect())?);
    }
    by_features.into_values().try_for_each(|waiting| reviewer.replace(0, waiting))
}

/// A job's layers, with what is known of their massive rows.
struct Reviewer<'a> {
    job: Job<'a>,
    surveys: Vec<Option<Survey>>,
    /// It stands in for the job's only layer where fits read a few features of that.
    chosen: Option<Chosen>,
    /// The rows that were last split, with the number of their layer and the features that were read of it.
    split: Option<(usize, Option<Vec<u32>>, Split)>,
}

impl<'a> Reviewer<'a> {
    fn new(job: Job<'a>) -> Result<Self, TrainError> {
        let surveys = job.sources.iter().map(|&source| Survey::new(job.workspace, source, job.train));
        Ok(Self { job, surveys: surveys.collect::<Result<_, _>>()?, chosen: None, split: None })
    }

    /// Writes each finished fit over the one that its claim was made for.
    fn replace(&mut self, layer: usize, waiting: Vec<(Claim, &mut Fit)>) -> Result<(), TrainError> {
        let (claims, fits): (Vec<Claim>, Vec<&mut Fit>) = waiting.into_iter().unzip();
        for (fit, finished) in fits.into_iter().zip(self.review(layer, &claims)?) {
            finished.into_iter().for_each(|finished| *fit = finished);
        }
        Ok(())
    }

    /// For each of `claims`, which read the same features, its finished fit if it is in doubt.
    fn review(&mut self, layer: usize, claims: &[Claim]) -> Result<Vec<Option<Fit>>, TrainError> {
        let Job { workspace, sources, train, .. } = self.job;
        let mut finished = vec![None; claims.len()];
        let (Some(survey), Some(first)) = (&self.surveys[layer], claims.first()) else { return Ok(finished) };
        let features = first.features();
        let gathered = features.as_ref().map(|features| match &self.chosen {
            Some(chosen) => chosen.gather(features),
            None => Gathered { source: sources[layer], features: features.clone() },
        });
        let source = gathered.as_ref().map_or(sources[layer], |gathered| gathered as &dyn Source);
        let doubted = doubt::places(Job { sources: &[source], ..self.job }, survey, features.as_deref(), claims)?;
        if doubted.is_empty() {
            return Ok(finished);
        }

        let split = match self.split.take().filter(|split| split.0 == layer && split.1 == features) {
            Some((.., split)) => split,
            None => Split::new(workspace, source, train, survey)?,
        };
        for places in doubted.chunks(at_once(workspace, train.len(), claims)) {
            let fits = places.par_iter().map(|&place| claims[place].finish(workspace, &split, train));
            for (&place, fit) in places.iter().zip(fits.collect::<Result<Vec<_>, _>>()?) {
                finished[place] = Some(fit);
            }
        }
        self.split = Some((layer, features, split));
        Ok(finished)
    }
}

/// How many of `claims` there is room to finish side by side.
fn at_once(workspace: Workspace, rows: usize, claims: &[Claim]) -> usize {
    let outputs = claims.iter().map(|claim| claim.fit.probe.outputs()).max().unwrap_or(1);
    (workspace.stack_bytes / 2 / (newton::BYTES_PER_OUTPUT * rows * (outputs + 1))).max(1)
}
