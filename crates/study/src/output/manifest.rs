//! `run.json`: what was run, on what, and where. Times and machine details appear in no other data file.

use std::io::{self, Write};
use std::path::PathBuf;

use data::Part;
use kernels::Backend;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Run;
use crate::plan::{Plan, Stored};
use crate::settings::Settings;

/// Seconds spent.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Timings {
    /// Reading and checking the inputs, and opening the device.
    pub inputs: f64,
    /// Decomposing, fitting and scoring.
    pub layers: f64,
    pub statistics: f64,
}

/// The same for the same settings, input content and backend, wherever the files lie.
pub(super) fn fingerprint(plan: &Plan, backend: Backend) -> String {
    let mut settings = resolved(plan);
    settings.paths().for_each(|path| *path = PathBuf::new());
    let identity = json!([settings, inputs(plan), backend.name()]);
    blake3::hash(identity.to_string().as_bytes()).to_string()
}

fn resolved(plan: &Plan) -> Settings {
    let mut settings = plan.settings.clone();
    settings.data.layers =
        Some(plan.inputs.iter().filter(|input| input.is_layer).map(|layer| layer.name.clone()).collect());
    settings
}

/// What identifies the content of each input.
fn inputs(plan: &Plan) -> Value {
    let stored = |name: &str, Stored { entry, digest, .. }: &Stored| json!({ "name": name, "shape": entry.shape, "type": entry.type_name(), "digest": digest });
    let of_kind = |is_layer| {
        let inputs = plan.inputs.iter().filter(|input| input.is_layer == is_layer);
        inputs.filter_map(|input| Some(stored(&input.name, input.stored()?))).collect::<Vec<_>>()
    };
    let transfers = plan.transfers.iter().map(|set| {
        let layers: Vec<_> = set.layers.iter().map(|layer| stored(&layer.entry.name, layer)).collect();
        json!({ "name": set.name, "rows": set.table.row_count(), "layers": layers, "labels": { "digest": set.table.digest } })
    });
    json!({ "layers": of_kind(true), "labels": { "digest": plan.table.digest }, "baselines": of_kind(false), "transfers": transfers.collect::<Vec<_>>() })
}

pub(super) fn write(out: &mut dyn Write, run: &Run, fingerprint: &str, files: &[String]) -> io::Result<()> {
    let (Run { plan, device, .. }, fold) = (run, &run.plan.folds[0]);
    let tasks = plan.tasks.iter().map(|task| {
        let counts = by_part(|part| json!(task.class_counts(fold.rows(part))));
        (task.name.clone(), json!({ "columns": task.columns, "classes": task.classes, "class_counts": counts, "permutation": task.permutation }))
    });
    let probes: usize = run.units.iter().map(|unit| unit.statuses.len()).sum();
    let manifest = json!({
        "format_version": report::FORMAT_VERSION,
        "fingerprint": fingerprint,
        "files": files,
        "study": resolved(plan),
        "inputs": inputs(plan),
        "folds": plan.folds.len(),
        "rows": by_part(|part| json!(fold.rows(part).len())),
        "tasks": tasks.collect::<Map<_, _>>(),
        "probes": probes,
        "backend": device.backend.name(),
        "device": device.name,
        "threads": rayon::current_num_threads(),
        "versions": { "burnprobe": env!("CARGO_PKG_VERSION"), "burn": kernels::BURN_VERSION },
        "timings": run.timings,
        "warnings": run.results.warnings,
    });
    serde_json::to_writer_pretty(&mut *out, &manifest)?;
    writeln!(out)
}

fn by_part(value: impl Fn(Part) -> Value) -> Map<String, Value> {
    Part::ALL.into_iter().map(|part| (part.name().into(), value(part))).collect()
}
