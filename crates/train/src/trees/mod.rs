//! Training probes of trees, in rounds of AdamW on minibatches of sentences.
//!
//! The gradient of an absolute error does not shrink near the optimum, so weights are only good once the rate has. In
//! each round the rate therefore falls to 0, and only then are the validation rows looked at. A probe that has gained
//! goes on to a round of twice the length. The reference and the fast path each do one round, and share all the rest.

pub(crate) mod round;
mod scoring;

use analysis::Score;
use kernels::{Matrix, Status};
use probe_core::draw_layer;
use round::{Learner, Round};
pub(crate) use scoring::{are_of_trees, judge, scores};

use crate::input::member::Member;
use crate::pacing::{Check, Pacing};
use crate::placement::{has_fast_path, uses_reference};
use crate::{Dense, Fit, Job, Labelled, Probe, TrainError, Workspace, fast, reference};

/// The mean squared length of a word's first projection. Random directions that start small need no unlearning.
const INITIAL_SQUARE: f64 = 0.09;
/// A round's gain is held against the loss plus this many edges, so that training ends near a loss of 0 too.
const LEAST_LOSS: f64 = 0.1;
/// A round that adds less than this to the score must gain so many times the tolerance. The loss of shuffled trees
/// falls for a while too, and most fits are of those.
const LEAST_RISE: f64 = 0.01;
const STRICTER: f64 = 4.0;

/// For each of the job's sources, each member's fit. `on_fit(member)` is called as each one ends.
pub(crate) fn fit(job: Job, members: &[Member], on_fit: &(dyn Fn(usize) + Sync)) -> Result<Vec<Vec<Fit>>, TrainError> {
    // No GPU is known to train these faster than the CPU does.
    let device = job.workspace.device;
    let device = if uses_reference(device) { device } else { &device.host_unless_chosen() };
    let workspace = Workspace { device, ..job.workspace };
    let share_rounds = |a: &Member, b: &Member| {
        std::ptr::eq(a.target.space, b.target.space) && a.target.grid.max_iterations == b.target.grid.max_iterations
    };
    let fit_layer = |sources| {
        let mut fits = Vec::new();
        for alike in members.chunk_by(share_rounds) {
            let first = fits.len();
            fits.extend(fit_alike(Job { workspace, sources, ..job }, alike, &|place| on_fit(first + place))?);
        }
        Ok(fits)
    };
    job.sources.chunks(1).map(fit_layer).collect()
}

/// The `members` have the same sentences, and the job has one source.
fn fit_alike(job: Job, members: &[Member], on_fit: &dyn Fn(usize)) -> Result<Vec<Fit>, TrainError> {
    let source = job.sources[0];
    let mut round = Round::first(job, members[0].target)?;
    let start = |(index, member)| Learner { index, member, probe: initial_probe(job, member) };
    let mut learners: Vec<Learner> = members.iter().enumerate().map(start).collect();
    let unfitted = |learner: &Learner| Fit {
        probe: learner.probe.clone(),
        objective: None,
        primary: None,
        iterations: 0,
        status: Status::EarlyStopped,
        pacing: None,
    };
    let mut fits: Vec<Fit> = learners.iter().map(unfitted).collect();
    let mut records = vec![Record { loss: f64::INFINITY, primary: 0.0 }; members.len()];
    let mut checks = Vec::new();

    while !learners.is_empty() && round.steps > 0 {
        let device = job.workspace.device;
        let is_fused = |learner: &Learner| has_fast_path(device, learner.member.architecture) && !device.is_gpu();
        let (mut fused, mut others): (Vec<_>, Vec<_>) = learners.iter_mut().partition(|learner| is_fused(learner));
        fast::trees::train(&round, &mut fused)?;
        reference::train_trees(&round, &mut others)?;

        round = round.next();
        checks.push(Check { step: round.steps_before, ..Check::default() });
        let validated = learners.iter().filter(|learner| learner.member.pacing.is_none());
        let probes = Vec::from_iter(validated.map(|learner| labelled(learner.member, &learner.probe)));
        let mut found = scores(job.workspace, source, job.val, &probes)?.into_iter();
        learners.retain(|&Learner { index, member, ref probe }| {
            let (is_best, status) = match member.pacing {
                // A final fit has no rows to validate on, and takes as many rounds as the fit that it repeats.
                Some(pacing) => (true, (checks.len() >= pacing.0.len()).then_some(Status::EarlyStopped)),
                None => {
                    let tolerance = (!round.is_cheap()).then_some(member.target.grid.tolerance);
                    records[index].observe(found.next().flatten(), tolerance)
                }
            };
            let fit = &mut fits[index];
            if is_best {
                fit.probe = probe.clone();
                fit.pacing = Some(Pacing(checks[..].into()));
            }
            fit.iterations = round.steps_before;
            fit.status = status.unwrap_or(Status::MaxIterations);
            status.is_none()
        });
    }

    let probes = Vec::from_iter(members.iter().zip(&fits).map(|(member, fit)| labelled(member, &fit.probe)));
    let found = scores(job.workspace, source, job.train, &probes)?;
    for (index, (fit, score)) in fits.iter_mut().zip(found).enumerate() {
        fit.objective = score.map(|score| score.loss);
        fit.primary = score.and_then(|score| score.primary);
        on_fit(index);
    }
    Ok(fits)
}

/// The best validation figures of a probe so far.
#[derive(Clone)]
struct Record {
    loss: f64,
    primary: f64,
}

impl Record {
    /// Takes note of a round's `score`. Says whether its loss is the best, and why training ends if it does. Without a
    /// `tolerance`, only divergence ends it.
    fn observe(&mut self, score: Option<Score>, tolerance: Option<f64>) -> (bool, Option<Status>) {
        let Some(Score { loss, primary }) = score.filter(|score| score.loss.is_finite()) else {
            return (false, Some(Status::Diverged));
        };
        let gain = self.loss - loss;
        let factor = if primary.is_some_and(|primary| primary < self.primary + LEAST_RISE) { STRICTER } else { 1.0 };
        *self = Self { loss: self.loss.min(loss), primary: self.primary.max(primary.unwrap_or(0.0)) };
        let has_ended = tolerance.is_some_and(|tolerance| gain <= factor * tolerance * (loss + LEAST_LOSS));
        (gain > 0.0, has_ended.then_some(Status::EarlyStopped))
    }
}

fn labelled<'a>(member: &Member<'a>, probe: &'a Probe) -> Labelled<'a> {
    Labelled { probe, labels: member.target.labels, space: member.target.space }
}

/// It is the same for every label set and layer, so that their differences are not those of luck.
fn initial_probe(job: Job, member: &Member) -> Probe {
    let source = job.sources[0];
    let [rank, width] = member.layers(source.width())[0];
    // A uniform weight has a third of its bound's square as its variance.
    let variance = source.total_variance() * rank as f64 / (3.0 * INITIAL_SQUARE);
    let mut random = (job.streams)("initial weights", member.seed as u64);
    let [weights, _] = draw_layer(&mut random, [rank, width], Some(variance));
    let projection = Dense { weight: Matrix::new(rank, width, weights), bias: vec![0.0; rank] };
    Probe::new(member.architecture.clone(), vec![projection.into()])
}
