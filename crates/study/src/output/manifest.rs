//! The manifest of a run.

use std::collections::BTreeMap;

use results::manifest::{ByPart, TaskRecord};
use results::{FORMAT_VERSION, Folder, Manifest, NEWEST_FORMAT_VERSION};

use super::Run;
use crate::plan::{Plan, Task, input_digests, resolved_settings};
use crate::settings::Settings;

/// `files` are those that the run is about to publish, and `locations` say where its inputs lie.
pub(super) fn of(
    run: &Run,
    folder: &Folder,
    files: Vec<String>,
    locations: BTreeMap<String, String>,
) -> Manifest<Settings> {
    let Run { plan, provenance, .. } = run;
    let first_fold = &plan.folds[0];
    let (overall, fitted_on) = provenance.of_units(plan, run.units, folder.predecessor());
    let ancestors = folder.predecessor().into_iter().flat_map(|manifest| &manifest.grown_from);
    let grown_from =
        ancestors.chain(folder.grown_from.as_ref().map(|manifest| &manifest.fingerprint)).cloned().collect();
    let record = |task: &Task| TaskRecord {
        columns: task.columns.clone(),
        classes: task.classes.clone(),
        tags: task.tags.clone(),
        typed_text: plan.text_columns.contains(&task.columns[0]),
        class_counts: ByPart::new(|part| task.class_counts(first_fold.rows(part))),
        permutation: task.permutation,
        type_role: task.type_role,
    };
    Manifest {
        format_version: format_version(plan),
        fingerprint: folder.identity.fingerprint.clone(),
        files,
        study: resolved_settings(plan),
        edition: Some(plan.edition),
        grown_from,
        locations,
        inputs: input_digests(plan),
        extraction: plan.extraction.clone(),
        folds: plan.first_repeats(1).len(),
        repeats: Some(plan.repeats().len()).filter(|&repeats| repeats > 1),
        rows: ByPart::new(|part| first_fold.rows(part).len()),
        grouped_by: plan.grouped_by.clone(),
        has_drawn_validation: plan.has_drawn_validation,
        tasks: plan.tasks.iter().map(|task| (task.name.clone(), record(task))).collect(),
        baselines: plan.inputs.iter().filter(|input| !input.is_layer).map(|input| input.baseline.clone()).collect(),
        probes: run.units.iter().map(|unit| unit.statuses.len()).sum(),
        backend: folder.identity.backend.clone(),
        kernels: folder.identity.kernels.clone(),
        overall,
        fitted_on,
        written_by: Some(env!("CARGO_PKG_VERSION").into()),
        shard: provenance.shard,
        memory: provenance.memory,
        threads: rayon::current_num_threads(),
        timings: run.stopwatch.timings(),
        solver: serde_json::json!(provenance.solver),
        warnings: run.warnings.iter().map(|warning| warning.message.clone()).collect(),
        warning_kinds: Some(run.warnings.iter().map(|warning| warning.kind).collect()),
    }
}

/// An earlier release would pass over some keys, and so apply the folder's probes to the wrong rows.
fn format_version(plan: &Plan) -> u32 {
    let settings = &plan.settings;
    let has_new_rows = settings.data.normalize.is_some() || settings.data.pairs.is_some();
    if has_new_rows || plan.tasks.iter().any(Task::has_tags) || settings.has_trees() {
        NEWEST_FORMAT_VERSION
    } else {
        FORMAT_VERSION
    }
}
