//! From a plan and its units to the files of a results folder.

mod examples;
mod fits;
mod geometry;
mod labels_copy;
mod manifest;
mod provenance;
mod recipe;
mod rows;
mod run;
mod trees;
mod units;
pub(crate) mod warnings;
mod weights;

use std::io;
use std::path::Path;

use results::files::{ASSIGNMENTS, DIRECTIONS, ERASERS, EXAMPLES, INTERVENTIONS, WEIGHTS};
use results::tables::{InterventionRow, SummaryRow};
use results::{Digests, Folder, NewFiles, Staged, Table, TableWriter, write_table};

pub(crate) use provenance::Provenance;
use recipe::Recipe;
pub(crate) use run::Run;

use crate::Error;
use crate::commands::intervention;
use crate::reduce::HeldOutTables;
use crate::settings::Weights;

/// Writes a file of tensors.
type SaveTensors = fn(&Path, &Run) -> io::Result<()>;

/// Writes every file of a finished run, in place of the folder's earlier results.
///
/// It returns what the user should know of the folder's other files, as the functions below do.
pub(crate) fn save(
    folder: &Folder,
    run: &Run,
    summary: &[SummaryRow],
    held_out: HeldOutTables,
) -> Result<Vec<String>, Error> {
    let settings = &run.plan.settings;
    let mut files = Vec::new();
    let tensors: [(_, bool, SaveTensors); 3] = [
        (WEIGHTS, settings.output.weights != Weights::None, weights::write),
        (DIRECTIONS, settings.directions.is_some(), geometry::directions),
        (ERASERS, settings.erasure.is_some(), geometry::erasers),
    ];
    for (name, _, write) in tensors.into_iter().filter(|&(_, is_wanted, _)| is_wanted) {
        files.push(Staged::new(folder.path.join(name), |out| write(out.path(), run))?);
    }
    files.extend(held_out.metrics.finish()?);
    files.extend(held_out.comparisons.finish()?);
    files.extend(held_out.reliability.finish()?);
    files.extend(held_out.transfers.finish()?);
    files.extend(held_out.outputs.finish()?);
    files.extend(held_out.repeats.finish()?);
    files.extend(held_out.monitor.finish()?);
    files.extend(held_out.classes.finish()?);
    files.extend(held_out.confusion.finish()?);
    files.extend(held_out.episodes.finish()?);
    files.extend(held_out.few_shot.finish()?);
    files.extend(held_out.tree_scores.finish()?);
    files.extend(stage(folder, |writer| trees::examples(run, writer))?);
    let examples = examples::of_selected_layers(run);
    if !examples.is_empty() {
        files.push(Staged::new(folder.path.join(EXAMPLES), |out| Ok(serde_json::to_writer(out, &examples)?))?);
    }
    files.extend(stage(folder, |writer| fits::probes(run, writer))?);
    files.extend(stage(folder, |writer| fits::capacity(run, writer))?);
    files.extend(stage(folder, |writer| fits::curves(run, writer))?);
    files.extend(stage(folder, |writer| fits::codes(run, writer))?);
    files.extend(stage(folder, |writer| units::features(run, writer))?);
    files.extend(stage(folder, |writer| units::conditional(run, writer))?);
    files.extend(stage(folder, |writer| units::layer_transfer(run, writer))?);
    files.extend(stage(folder, |writer| geometry::angles(run, writer))?);
    files.extend(stage(folder, |writer| geometry::stability(run, writer))?);
    files.extend(stage(folder, |writer| geometry::view(run, writer))?);
    files.extend(stage(folder, |writer| geometry::erasure(run, writer))?);
    files.extend(stage(folder, |writer| rows::group_splits(run.plan, writer))?);
    if settings.output.assignments {
        let mut writer = TableWriter::of_records(folder.path.join(ASSIGNMENTS))?;
        rows::assignments(run.plan, &mut writer);
        files.extend(writer.finish()?);
    }
    if settings.output.predictions {
        files.extend(stage(folder, |writer| rows::predictions(run, writer))?);
    }
    files.extend(stage(folder, |writer| summary.iter().for_each(|row| writer.push(row)))?);
    commit_with_interventions(folder, run, files)
}

/// The table that `fill` writes, unless it has no rows.
fn stage<T: Table>(folder: &Folder, fill: impl FnOnce(&mut TableWriter<T>)) -> Result<Option<Staged>, Error> {
    let mut writer = TableWriter::new(&folder.path)?;
    fill(&mut writer);
    Ok(writer.finish()?)
}

/// A shard that leaves units to others has no tables beside its own units. Finished results stay.
pub(crate) fn save_shard(folder: &Folder, run: &Run) -> Result<Vec<String>, Error> {
    if folder.is_finished() { Ok(Vec::new()) } else { commit(folder, run, Vec::new()) }
}

/// An intervention holds only for the weights that it was made with, which another study or a refit may change.
fn commit_with_interventions(folder: &Folder, run: &Run, files: Vec<Staged>) -> Result<Vec<String>, Error> {
    let interventions = InterventionRow::read_all(&folder.path)?;
    let weights_digest = || std::fs::read(folder.path.join(WEIGHTS)).ok().map(|bytes| blake3::hash(&bytes));
    if interventions.is_empty() {
        return commit(folder, run, files);
    }
    let before = weights_digest();
    let mut notices = commit(folder, run, files)?;
    if folder.is_finished() && weights_digest() == before {
        return Ok(notices);
    }
    let kept = intervention::still_holding(&folder.path, &interventions);
    let file = folder.path.join(INTERVENTIONS);
    if kept.len() == interventions.len() && file.exists() {
        return Ok(notices);
    }
    if folder.grown_from.is_some() {
        let name = folder.set_aside(INTERVENTIONS, "earlier")?;
        notices.push(format!("some interventions are of probes that have changed, and are now only in {name}"));
    }
    results::remove(&file)?;
    if !kept.is_empty() {
        write_table(&folder.path, kept)?;
    }
    Digests::record(&folder.path, &[INTERVENTIONS])?;
    Ok(notices)
}

fn commit(folder: &Folder, run: &Run, results: Vec<Staged>) -> Result<Vec<String>, Error> {
    let Recipe { study, labels, locations } = Recipe::stage(folder, run)?;
    let names = results.iter().map(Staged::name).collect();
    Ok(folder.commit(&manifest::of(run, folder, names, locations), NewFiles { results, study, labels })?)
}
