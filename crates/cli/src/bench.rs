//! `burnprobe bench`

use study::bench::{self, Case, Measurement, Sweep};
use study::{Backend, Error, RunOptions, Size, Study};

use crate::arguments::Bench;
use crate::terminal::{columns, say};

pub(crate) fn run(arguments: Bench) -> Result<String, Error> {
    let scratch = bench::scratch()?;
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
    let measure = |name: &'static str, study: &Study, targets: &[_]| {
        bench::compare((name, study), targets, &options, |device| {
            say(&format!("Timing {name} on {} ({})", device.backend.name(), device.name))
        })
    };

    let mut measured = Vec::new();
    if let Some(path) = &arguments.study {
        measured.push(measure("study", &Study::open(path)?, &targets)?);
    }
    let (sweep, named) = (arguments.sweep(), arguments.named_cases());
    let cases = match named {
        _ if arguments.study.is_some() => &[],
        [] if sweep == Sweep::DEFAULT => &Case::ALL[..],
        [] => &[Case::Linear],
        named => named,
    };
    for &case in cases {
        // A software adapter takes minutes on the wide case, so there it must be asked for.
        let is_software =
            |adapter: Option<usize>| adapter.is_some_and(|adapter| !kernels::adapters()[adapter].is_hardware);
        let is_spared =
            |&(_, adapter): &(Backend, Option<usize>)| case == Case::Wide && named.is_empty() && is_software(adapter);
        let targets: Vec<_> = targets.iter().copied().filter(|target| !is_spared(target)).collect();
        if !targets.is_empty() {
            measured.push(measure(case.name(), &sweep.study(case, scratch.path())?, &targets)?);
        }
    }
    if arguments.json {
        return Ok(format!("{:#}", serde_json::json!(measured.iter().flatten().collect::<Vec<_>>())));
    }
    let mut parts: Vec<String> = measured.iter().map(|measurements| table(measurements)).collect();
    parts.push(
        "Phases can overlap. Disagreement is the largest relative difference of a probe's objective.\n\
         Linear probes run the same code on ndarray and flex, so only networks can rank those two."
            .into(),
    );
    if measured.iter().flatten().any(|each| each.software) {
        parts.push("A software adapter shows that the GPU code is right, and says nothing of a GPU's speed.".into());
    }
    Ok(parts.join("\n\n"))
}

/// A column for each backend.
fn table(measurements: &[Measurement]) -> String {
    let row = |name: &str, cell: &dyn Fn(&Measurement) -> String| {
        [name.to_owned()].into_iter().chain(measurements.iter().map(cell)).collect::<Vec<_>>()
    };
    let phase = |name: &'static str| {
        row(&format!("  {name}"), &|each| {
            let seconds = each.phases.get(name).copied().unwrap_or(0.0);
            match each.solver["device_seconds"][name].as_f64().filter(|&waited| waited > 0.0) {
                Some(waited) => format!("{:.2} host + {waited:.2} device", (seconds - waited).max(0.0)),
                None => format!("{seconds:.2}"),
            }
        })
    };
    let rows = [
        row("probes", &|each| each.probes.to_string()),
        row("probes a second", &|each| format!("{:.1}", each.probes_per_second)),
        row("solver GFLOP/s", &|each| if each.gflops > 0.0 { format!("{:.1}", each.gflops) } else { "none".into() }),
        row("plain product GFLOP/s", &|each| format!("{:.1}", each.product_gflops)),
        row("seconds", &|each| format!("{:.2}", each.seconds)),
    ];
    let rows = rows.into_iter().chain(["inputs", "basis", "fitting", "scoring", "statistics"].map(phase)).chain([
        row("peak host memory", &|each| Size(each.peak_memory as usize).to_string()),
        row("largest disagreement", &|each| format!("{:.1e}", each.disagreement)),
    ]);
    let title = if measurements[0].case == "study" { "" } else { measurements[0].case };
    let header = row(title, &|each| format!("{}{}", each.backend, if each.software { " (software)" } else { "" }));
    columns(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows)
}
