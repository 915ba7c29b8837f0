//! `run.json`: what was run, on what, and where. Times and machine details appear in no other data file.

use std::io::{self, Write};
use std::path::PathBuf;

use data::Part;
use kernels::Backend;
use serde_json::{Map, Value, json};

use super::{Folder, Run};
use crate::plan::{Plan, Task};
use crate::settings::Settings;
use crate::store::Identity;

/// The same for the same settings, input content and backend, wherever the files lie.
pub(crate) fn identify(plan: &Plan, backend: Backend) -> Identity {
    let mut settings = resolved(plan);
    settings.paths().for_each(|path| *path = PathBuf::new());
    let parts = [json!(settings), inputs(plan), json!(backend.name())];
    let described = Value::from_iter(parts.into_iter().chain(plan.revised_split().map(Value::from)));
    Identity { fingerprint: blake3::hash(described.to_string().as_bytes()).to_string(), backend: backend.name().into() }
}

fn resolved(plan: &Plan) -> Settings {
    let mut settings = plan.settings.clone();
    settings.data.layers = Some(plan.layers().map(|layer| layer.name.clone()).collect());
    settings
}

/// What identifies the content of each input.
fn inputs(plan: &Plan) -> Value {
    let of_kind = |is_layer| {
        plan.inputs
            .iter()
            .filter(|input| input.is_layer == is_layer)
            .filter_map(|input| input.content.as_ref())
            .collect::<Vec<_>>()
    };
    let labels = |digest: &str| json!({ "digest": digest });
    let transfers = plan.transfers.iter().map(|set| {
        json!({ "name": set.name, "rows": set.rows.len(), "layers": set.layers, "labels": labels(&set.labels_digest) })
    });
    json!({
        "layers": of_kind(true),
        "labels": labels(&plan.labels_digest),
        "baselines": of_kind(false),
        "transfers": transfers.collect::<Vec<_>>(),
    })
}

pub(super) fn write(out: &mut dyn Write, run: &Run, folder: &Folder, files: &[String]) -> io::Result<()> {
    let (Run { plan, provenance, .. }, fold) = (run, &run.plan.folds[0]);
    let Folder { identity, earlier, .. } = folder;
    let (overall, fitted_on) = provenance.of_units(plan, run.units, earlier.as_ref());
    let tasks = plan.tasks.iter().map(|task| {
        let counts = by_part(|part| json!(task.class_counts(fold.rows(part))));
        let Task { name, columns, classes, permutation, .. } = task;
        let task = json!({
            "columns": columns,
            "classes": classes,
            "typed_text": plan.text_columns.contains(&columns[0]),
            "class_counts": counts,
            "permutation": permutation,
        });
        (name.clone(), task)
    });
    let probes: usize = run.units.iter().map(|unit| unit.statuses.len()).sum();
    let manifest = json!({
        "format_version": report::FORMAT_VERSION,
        "fingerprint": identity.fingerprint,
        "files": files,
        "study": resolved(plan),
        "inputs": inputs(plan),
        "extraction": plan.extraction,
        "folds": plan.folds.len(),
        "rows": by_part(|part| json!(fold.rows(part).len())),
        "tasks": tasks.collect::<Map<_, _>>(),
        "probes": probes,
        "backend": identity.backend,
        "device": overall.device,
        "shard": provenance.shard,
        "memory": provenance.memory,
        "threads": rayon::current_num_threads(),
        "versions": overall.versions,
        "fitted_on": fitted_on,
        "written_by": env!("CARGO_PKG_VERSION"),
        "timings": run.stopwatch,
        "solver": provenance.solver,
        "warnings": run.results.warnings,
    });
    serde_json::to_writer_pretty(&mut *out, &manifest)?;
    writeln!(out)
}

fn by_part(value: impl Fn(Part) -> Value) -> Map<String, Value> {
    Part::ALL.into_iter().map(|part| (part.name().into(), value(part))).collect()
}
