//! Training low-rank, MLP, bilinear, attention and MultiMax probes together, by AdamW on minibatches that they all share.
//!
//! The minibatches, the dropout noise and the steps at which validation is checked follow from the rows and the seed
//! alone. So, rounding aside, a probe ends as it would have if it had been trained by itself.

mod feed;
mod labels;
mod later;
mod readout;
mod recheck;
mod stack;

use std::collections::VecDeque;

use kernels::network::Places;
use kernels::{Device, runs};
use rayon::prelude::*;

use crate::cost::cost_so_far;
use crate::fitted::predictions::figures;
use crate::input::member::{Member, Trainee};
use crate::{Fit, Job, Tokens, TrainError, batch_tokens};
use feed::Feed;
use stack::{Stack, Trained};

/// On the CPU a stack is one thread's task, and this many units keep its weights and moments near that core.
const CPU_STACK_UNITS: usize = 128;
const GPU_STACK_UNITS: usize = 16_384;
/// The weights that train at once on the CPU. Each has four more values beside it.
const WAVE_WEIGHTS: usize = 1 << 24;
const VALIDATION_TILE: usize = 1024;

/// For each of the job's sources, each member's fit. `on_fit(member)` is called as each one ends.
///
/// There is at least one member. Either all members read every token, or none does.
pub(crate) fn fit(job: Job, members: &[Member], on_fit: &(dyn Fn(usize) + Sync)) -> Result<Vec<Vec<Fit>>, TrainError> {
    let feed = Feed::new(job, members[0].reads_tokens())?;
    let trainees: Vec<Trainee> =
        members.par_iter().enumerate().map(|(index, member)| Trainee::new(index, member, job)).collect();

    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by_key(|&index| members[index].shape());
    let weights = |index: usize| members[index].weights(job.sources[0].width()) * job.sources.len();
    let mut trained = Vec::new();
    let most = if job.workspace.device.is_gpu() { usize::MAX } else { WAVE_WEIGHTS };
    for wave in runs(order, most.min(job.workspace.buffer_len(8)), weights) {
        let wave: Vec<&Trainee> = wave.iter().map(|&index| &trainees[index]).collect();
        trained.extend(train(job, &feed, wave[0], form_stacks(job, &wave)?, on_fit)?);
    }
    drop(feed);

    trained.sort_by_key(|each| (each.layer, each.member));
    let layers = job.sources.iter().zip(trained.chunks(members.len())).map(|(&source, trained)| {
        if job.workspace.device.is_gpu() {
            recheck::confirm(job, source, &trainees[0], &trained[0])?;
        }
        let fits =
            Vec::from_iter(trained.iter().zip(&trainees).map(|(each, trainee)| (&each.probe, &trainee.examples)));
        let found = trained.iter().zip(&trainees).zip(figures(job.workspace, source, job.train, &fits)?);
        let fit = |((each, trainee), figures): ((&Trained, &Trainee), _)| Fit {
            pacing: Some(each.pacing.clone()),
            ..trainee.fit(&each.probe, each.steps, each.status, figures)
        };
        Ok(found.map(fit).collect())
    });
    layers.collect()
}

/// A GPU takes all layers in each launch. On the CPU, they are further tasks for the threads.
fn form_stacks<'a>(job: Job<'a>, wave: &[&'a Trainee<'a>]) -> Result<Vec<Stack<'a>>, TrainError> {
    let layers = job.sources.len();
    let lengths = |rows: &[usize]| Vec::from_iter(rows.iter().map(|&row| Tokens::of(job.sources[0]).span(row).len()));
    let reads_tokens = wave[0].member.reads_tokens();
    let tile = if reads_tokens { batch_tokens(&lengths(job.train), &lengths(job.val)) } else { VALIDATION_TILE };
    let (capacity, span) = if job.workspace.device.is_gpu() {
        (GPU_STACK_UNITS.min(job.workspace.buffer_len(8) / tile) / layers, layers)
    } else {
        (CPU_STACK_UNITS, 1)
    };
    let mut parts = Vec::new();
    for alike in wave.chunk_by(|a, b| a.member.shape() == b.member.shape()) {
        let member = alike[0].member;
        // A GPU also keeps each network's labels of all rows in one buffer.
        let labels = (job.train.len() + job.val.len()) * member.label_columns();
        let by_labels =
            if job.workspace.device.is_gpu() { job.workspace.device.buffer_len() / labels } else { usize::MAX };
        for trainees in alike.chunks((capacity / member.widest()).min(by_labels).max(1)) {
            parts.extend((0..layers).step_by(span).map(|first| (trainees, first..first + span)));
        }
    }
    each(job.workspace.device, &mut parts, |(trainees, layers)| Stack::new(job, trainees, layers.clone()))
}

fn train(
    job: Job,
    feed: &Feed,
    Trainee { schedule, member, .. }: &Trainee,
    mut stacks: Vec<Stack>,
    on_fit: &(dyn Fn(usize) + Sync),
) -> Result<Vec<Trained>, TrainError> {
    let tile = if member.reads_tokens() { schedule.batch } else { VALIDATION_TILE };
    let device = job.workspace.device;
    let val = Places::new(device, (job.train.len()..job.train.len() + job.val.len()).collect())?;
    let mut order = Vec::from_iter(0..job.train.len());
    let mut trained = Vec::new();
    let mut next_check = 0;
    let mut upcoming = VecDeque::new();
    let begun = device.meter.progress.begin();
    for step in 0.. {
        job.workspace.device.stop.check()?;
        let is_check = step == next_check;
        // A probe that runs out of steps gets a last check of its own, which its neighbours take no notice of.
        if is_check || stacks.iter().any(|stack| stack.runs_out_at(step)) {
            for places in val.chunks(tile) {
                let batch = feed.batch(&places, false)?;
                each(job.workspace.device, &mut stacks, |stack| stack.validate(&batch, &places, step))?;
            }
            let ended = each(job.workspace.device, &mut stacks, |stack| stack.judge(step, is_check, on_fit))?;
            trained.extend(ended.into_iter().flatten());
            stacks.retain(|stack| !stack.is_empty());
            let units: usize = stacks.iter().map(Stack::running_units).sum();
            begun.set(cost_so_far(units * job.sources[0].width(), job.train.len(), step / schedule.epoch));
            next_check = if is_check { schedule.check_after(step) } else { next_check };
        }
        if stacks.is_empty() {
            break;
        }
        if upcoming.is_empty() {
            // A GPU gets the rows of all steps up to the next check at once.
            let mut places = Vec::new();
            for step in step..next_check {
                places.extend(schedule.rows_of(step, &mut order, job.streams));
            }
            upcoming.extend(Places::new(device, places)?.chunks(schedule.batch));
        }
        let Some(places) = upcoming.pop_front() else { break };
        let batch = feed.batch(&places, true)?;
        each(device, &mut stacks, |stack| stack.step(&batch, &places, step + 1))?;
    }
    Ok(trained)
}

/// A GPU has one queue, so it gains nothing from more threads.
fn each<T: Send, R: Send>(
    device: &Device,
    items: &mut [T],
    work: impl Fn(&mut T) -> Result<R, TrainError> + Sync + Send,
) -> Result<Vec<R>, TrainError> {
    if device.is_gpu() {
        items.iter_mut().map(work).collect()
    } else {
        items.par_iter_mut().with_max_len(1).map(work).collect()
    }
}
