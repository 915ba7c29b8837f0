//! `burnprobe bench`

use study::bench::{self, Measurement};
use study::{Backend, Error, RunOptions, Size, Study};

use crate::arguments::Bench;
use crate::terminal::{columns, say};

pub(crate) fn run(arguments: Bench) -> Result<String, Error> {
    let scratch = bench::scratch()?;
    let study = arguments.study.as_ref().map_or_else(|| arguments.sweep().study(scratch.path()), Study::open)?;
    let is_wanted = |own: Backend| {
        arguments
            .backends
            .iter()
            .any(|&asked| asked == own || asked == Backend::Auto || (asked, own) == (Backend::Cpu, Backend::NdArray))
    };
    let mut targets: Vec<_> = bench::available().into_iter().filter(|&(backend, _)| is_wanted(backend)).collect();
    // Without an adapter, this fails with the reason.
    if arguments.backends.contains(&Backend::Wgpu) && targets.iter().all(|&(backend, _)| backend != Backend::Wgpu) {
        targets.insert(0, (Backend::Wgpu, None));
    }
    let mut options = RunOptions::new(scratch.path().join("results"));
    options.threads = arguments.threads.get();
    let measurements = bench::compare(&study, &targets, &options, |device| {
        say(&format!("Timing {} ({})", device.backend.name(), device.name))
    })?;
    Ok(if arguments.json { format!("{:#}", serde_json::json!(measurements)) } else { table(&measurements) })
}

/// A column for each backend.
fn table(measurements: &[Measurement]) -> String {
    let row = |name: &str, cell: &dyn Fn(&Measurement) -> String| {
        [name.to_owned()].into_iter().chain(measurements.iter().map(cell)).collect::<Vec<_>>()
    };
    let phase =
        |name: &'static str| row(&format!("  {name}"), &|each| format!("{:.2}", each.phases.get(name).unwrap_or(&0.0)));
    let rows = [
        row("probes", &|each| each.probes.to_string()),
        row("probes a second", &|each| format!("{:.1}", each.probes_per_second)),
        row("solver GFLOP/s", &|each| format!("{:.1}", each.gflops)),
        row("plain product GFLOP/s", &|each| format!("{:.1}", each.product_gflops)),
        row("seconds", &|each| format!("{:.2}", each.seconds)),
    ];
    let rows = rows.into_iter().chain(["inputs", "basis", "fitting", "scoring", "statistics"].map(phase)).chain([
        row("peak host memory", &|each| Size(each.peak_memory as usize).to_string()),
        row("largest disagreement", &|each| format!("{:.1e}", each.disagreement)),
    ]);
    let header = row("", &|each| format!("{}{}", each.backend, if each.software { " (software)" } else { "" }));
    let mut notes = vec!["Phases can overlap. Disagreement is the largest relative difference of a probe's objective."];
    notes.extend(
        measurements
            .iter()
            .any(|each| each.software)
            .then_some("A software adapter shows that the GPU code is right, and says nothing of a GPU's speed."),
    );
    format!("{}\n\n{}", columns(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows), notes.join("\n"))
}
