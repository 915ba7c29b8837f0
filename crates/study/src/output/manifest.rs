//! `run.json`: what was run, on what, and where. Times and machine details appear in no other data file.

use std::io::{self, Write};
use std::path::PathBuf;

use data::Part;
use kernels::Backend;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Run;
use crate::plan::Plan;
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
    (settings.data.activations, settings.data.labels) = (PathBuf::new(), PathBuf::new());
    let identity = json!([settings, plan.layer_digests, plan.labels_digest, backend.name()]);
    blake3::hash(identity.to_string().as_bytes()).to_string()
}

fn resolved(plan: &Plan) -> Settings {
    let mut settings = plan.settings.clone();
    settings.data.layers = Some(plan.layers.iter().map(|layer| layer.name.clone()).collect());
    settings
}

pub(super) fn write(out: &mut dyn Write, run: &Run, fingerprint: &str, files: &[&str]) -> io::Result<()> {
    let Run { plan, device, .. } = run;
    let layers = plan.layers.iter().zip(&plan.layer_digests).map(
        |(layer, digest)| json!({ "name": layer.name, "shape": layer.shape, "type": layer.type_name(), "digest": digest }),
    );
    let tasks = plan.tasks.iter().map(|task| {
        let counts = by_part(|part| json!(task.class_counts(&plan.split, part)));
        (task.name.clone(), json!({ "classes": task.classes, "class_counts": counts, "permutation": task.permutation }))
    });
    let probes: usize =
        run.units.iter().flat_map(|unit| unit.blocks.iter().flatten()).map(|fitted| fitted.fits.len()).sum();
    let manifest = json!({
        "format_version": report::FORMAT_VERSION,
        "fingerprint": fingerprint,
        "files": files,
        "study": resolved(plan),
        "inputs": { "layers": layers.collect::<Vec<_>>(), "labels": { "digest": plan.labels_digest } },
        "rows": by_part(|part| json!(plan.split.rows(part).len())),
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
