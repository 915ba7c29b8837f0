//! From a batch to its units.

use rayon::prelude::*;
use results::manifest::{FittedOn, Versions};
use results::store::{BlobBuffer, TaskProbeResults, Unit};
use train::{Source, Workspace};

use super::batch::{Batch, OnFit, WorkerContext};
use super::final_fit::FinalFits;
use super::geometry::GeometryRunner;
use super::scoring::{Scorer, UnitFits, statuses};
use super::search::Found;
use super::{deviations, effort, episodes, examples, features, held_out, monitor, other_layers, weights};
use crate::Error;
use crate::plan::{Opened, TaskProbe};
use crate::running::stopwatch::Phase;
use crate::settings::{TestMode, Weights};

/// All fits on one input.
struct Fitted<'a> {
    found: Found,
    final_fits: Option<FinalFits<'a>>,
}

/// Fits and scores every input of `batch`.
pub(crate) fn solve(mut batch: Batch, on_fit: OnFit) -> Result<Vec<Unit>, Error> {
    let WorkerContext { plan, stopwatch, .. } = batch.context;
    let device = &train::device_for(batch.workspace.device, batch.first_input().is_sparse);
    let workspace = Workspace { device, ..batch.workspace };
    let task_probes: Vec<TaskProbe> = plan.task_probes().collect();
    let designs = std::mem::take(&mut batch.designs);
    let found = batch.fit(workspace, &task_probes, None, designs, on_fit)?;
    let with_final_fits = |(index, mut found): (usize, Found)| {
        let final_fits = FinalFits::of(&batch, workspace, index, &mut found, on_fit)?;
        Ok(Fitted { found, final_fits })
    };
    let refit_all = || found.into_iter().enumerate().map(with_final_fits).collect::<Result<Vec<_>, Error>>();
    let found = stopwatch.time(Phase::Fitting, refit_all)?;
    let score_all = || score_side_by_side(&batch, workspace, found);
    let mut units = stopwatch
        .time(Phase::Scoring, || workspace.device.meter.in_phase(|seconds| &mut seconds.scoring, score_all))?;
    effort::measure(&batch, workspace, &mut units, on_fit)?;
    stopwatch.time(Phase::Fitting, || episodes::run(&batch, workspace, &mut units, on_fit))?;
    Ok(units)
}

fn score_side_by_side(batch: &Batch, workspace: Workspace, found: Vec<Fitted>) -> Result<Vec<Unit>, Error> {
    let at_once = batch.scored_at_once(workspace);
    let workspace = Workspace { stack_bytes: workspace.stack_bytes / at_once, ..workspace };
    let mut waiting = found.into_iter().enumerate().peekable();
    let mut units = Vec::new();
    while waiting.peek().is_some() {
        let together: Vec<(usize, Fitted)> = waiting.by_ref().take(at_once).collect();
        let scored = together.into_par_iter().map(|(index, found)| score(batch, workspace, index, found));
        // The first layer's error is the one reported, whichever thread fails first.
        for unit in scored.collect::<Vec<_>>() {
            units.push(unit?);
        }
    }
    Ok(units)
}

/// The unit of the batch's input at `index`.
fn score(batch: &Batch, workspace: Workspace, index: usize, fitted: Fitted) -> Result<Unit, Error> {
    let WorkerContext { plan, sources, .. } = batch.context;
    let Fitted { found, final_fits } = fitted;
    let of_choice = batch.scorer(workspace, index);
    let of_final_fits = final_fits.as_ref().map(|last| last.scorer(of_choice));
    // Final fits are tested and saved in place of those that made the choice.
    let scorer = of_final_fits.unwrap_or(of_choice);
    let opened = final_fits.as_ref().map_or(&batch.opened[index], |last| &last.opened);
    let versions = Versions { burnprobe: env!("CARGO_PKG_VERSION").into(), burn: kernels::BURN_VERSION.into() };
    let fits = final_fits.as_ref().map_or(&found.fits, |last| &last.fits);
    let mut unit = Unit {
        input: batch.inputs[index],
        fold: batch.fold,
        scaling: None,
        farthest: None,
        task_probes: found.validated.into_iter().map(|sets| TaskProbeResults { sets, ..Default::default() }).collect(),
        statuses: statuses(&found.fits).chain(final_fits.iter().flat_map(|last| statuses(&last.fits))).collect(),
        geometry: Vec::new(),
        fitted_on: Some(FittedOn { device: batch.workspace.device.name.clone(), versions }),
        blobs: BlobBuffer::default(),
    };
    if plan.settings.evaluate.test != TestMode::None {
        held_out::test(&scorer, fits, &mut unit.task_probes, &mut unit.blobs)?;
    }
    for results in &mut unit.task_probes {
        results.sets[1..].iter_mut().for_each(|control| control.output_choices = Vec::new());
    }
    if let Some(given) = plan.given().filter(|&given| given == unit.input || plan.inputs[unit.input].is_layer) {
        other_layers::condition(&of_choice, of_final_fits.as_ref(), sources, given, &mut unit)?;
    }
    // A baseline has no transfer scores, geometry or saved weights.
    let Some(scaling) = &opened.scaling else { return Ok(unit) };

    let token_scaling = opened.token_scaling.as_ref();
    let scalings = weights::Scalings { pooled: scaling, of_tokens: token_scaling };
    monitor::set_thresholds(&scorer, sources, unit.input, scalings, fits, &mut unit.task_probes, &mut unit.blobs)?;
    for (set, layers) in plan.transfers.iter().zip(&sources.transfers) {
        let stored = layers.iter().find(|stored| stored.entry.name == scorer.name);
        let source = stored.map(|stored| set.open(stored, scaling)).transpose()?;
        let tokens = stored.map(|stored| set.open_tokens(stored, token_scaling)).transpose()?.flatten();
        let both = tokens.zip(source.as_ref()).map(|(tokens, pooled)| tokens.beside(pooled));
        let read = both.as_ref().map(|both| both as &dyn Source).or(source.as_ref().map(|pooled| pooled as _));
        held_out::transfer(&scorer, (set, read), fits, &mut unit.task_probes, &mut unit.blobs)?;
    }
    if batch.fold == 0 {
        examples::keep(&scorer, &sources.texts, fits, &mut unit.task_probes, &unit.blobs)?;
        measure_geometry(batch, of_choice, &batch.opened[index], &found.fits, &mut unit)?;
    }
    features::list(&scorer, scaling, fits, &mut unit.task_probes)?;
    if let Opened { scaling: Some(pooled), token_scaling, .. } = &batch.opened[index]
        && final_fits.is_some()
        && plan.settings.output.weights == Weights::All
    {
        let scalings = weights::Scalings { pooled, of_tokens: token_scaling.as_ref() };
        weights::keep(plan, scalings, &found.fits, &mut unit.task_probes, &mut unit.blobs);
    }
    weights::keep(plan, scalings, fits, &mut unit.task_probes, &mut unit.blobs);
    deviations::measure(&scorer, fits, &mut unit.task_probes, &mut unit.blobs)?;
    let narrowed = |values: &Vec<f64>| values.iter().map(|&value| value as f32).collect::<Vec<_>>();
    unit.scaling = Some([&scaling.mean, &scaling.scale].map(|values| unit.blobs.put(&narrowed(values))));
    unit.farthest = Some(scaling.farthest);
    Ok(unit)
}

/// Directions and erasers are judged on validation rows too, so they take the `fits` to the training rows alone.
fn measure_geometry(
    batch: &Batch,
    scorer: Scorer,
    opened: &Opened,
    fits: &UnitFits,
    unit: &mut Unit,
) -> Result<(), Error> {
    let WorkerContext { plan, sources, .. } = batch.context;
    let Some(scaling) = opened.scaling.as_ref().filter(|_| plan.settings.has_geometry()) else { return Ok(()) };
    let mut transferred = Vec::new();
    for (set, layers) in plan.transfers.iter().zip(&sources.transfers) {
        let stored = layers.iter().find(|stored| stored.entry.name == scorer.name);
        transferred.push(stored.map(|stored| set.open(stored, scaling)).transpose()?);
    }
    let runner =
        GeometryRunner { scorer, sources, scaling, transferred: &transferred, fits, results: &unit.task_probes };
    unit.geometry = runner.run(&mut unit.blobs)?;
    if plan.settings.directions.as_ref().is_some_and(|directions| directions.across_layers) {
        other_layers::score_across(&scorer, sources, fits, &mut unit.task_probes)?;
    }
    Ok(())
}
