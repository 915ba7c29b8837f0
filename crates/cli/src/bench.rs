//! `burnprobe bench`

use std::path::PathBuf;

use clap::{Args, value_parser};
use kernels::Device;
use study::bench::{self, Case, Measurement, Sweep};
use study::{Backend, Error, Kernels, RunOptions, Size, Study};

use crate::flags::{Threads, one_of};
use crate::terminal::{columns, say};

#[derive(Args)]
pub(crate) struct Bench {
    /// A study to time, in place of the synthetic sweep
    #[arg(conflicts_with = "SweepFlags")]
    study: Option<PathBuf>,
    /// The backends to time; auto is all that can run here
    #[arg(long = "backend", value_name = "NAMES", default_value = "auto", value_delimiter = ',')]
    #[arg(value_parser = one_of(Backend::ALL, Backend::name))]
    backends: Vec<Backend>,
    /// Time only these kernels [default: both, where a backend has both]
    #[arg(long, value_parser = one_of(Kernels::ALL, Kernels::name))]
    kernels: Option<Kernels>,
    #[command(flatten)]
    threads: Threads,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sweep: SweepFlags,
}

#[derive(Args)]
#[command(next_help_heading = "The synthetic sweep")]
struct SweepFlags {
    /// What to fit [default: all three, or linear if a size is changed]
    #[arg(long = "case", value_name = "NAMES", value_delimiter = ',', value_parser = one_of(&Case::ALL, Case::name))]
    cases: Vec<Case>,
    /// Layers
    #[arg(long, value_name = "N", default_value_t = Sweep::DEFAULT.layers as u32, value_parser = value_parser!(u32).range(1..=1000))]
    layers: u32,
    /// Rows, of which 70% train
    #[arg(long, value_name = "N", default_value_t = Sweep::DEFAULT.rows as u32, value_parser = value_parser!(u32).range(100..=1_000_000))]
    rows: u32,
    /// Features in each layer
    #[arg(long, value_name = "N", default_value_t = Sweep::DEFAULT.width as u32, value_parser = value_parser!(u32).range(1..=16_384))]
    width: u32,
    /// Classes
    #[arg(long, value_name = "N", default_value_t = Sweep::DEFAULT.classes as u32, value_parser = value_parser!(u32).range(2..=1000))]
    classes: u32,
    /// Permuted label sets; each is six probes a layer, as the real labels are. Networks take an eighth as many
    #[arg(long, value_name = "N", default_value_t = Sweep::DEFAULT.permutations as u32, value_parser = value_parser!(u32).range(0..=100_000))]
    permutations: u32,
}

pub(crate) fn run(arguments: Bench) -> Result<String, Error> {
    let Bench { backends, kernels, sweep: flags, .. } = &arguments;
    let mut contenders = bench::available();
    contenders.retain(|each| backends.contains(&Backend::Auto) || backends.contains(&each.backend));
    contenders.retain(|each| kernels.is_none_or(|wanted| wanted == each.kernels));
    // A backend that was named and cannot run is an error, and opening it says why.
    for &backend in backends.iter().filter(|&&backend| backend != Backend::Auto) {
        if contenders.iter().all(|each| each.backend != backend) {
            Device::open(backend, None)?.with_kernels(*kernels)?;
        }
    }
    let scratch = bench::scratch()?;
    let mut options = RunOptions::new(scratch.path().join("results"));
    options.threads = arguments.threads.get();
    let measure = |name: &'static str, study: &Study, contenders: &[_]| {
        bench::compare(name, study, contenders, &options, |Device { backend, kernels, name: hardware, .. }| {
            say(&format!("Timing {name} on {} with {} kernels ({hardware})", backend.name(), kernels.name()))
        })
    };

    let mut measured = Vec::new();
    if let Some(path) = &arguments.study {
        measured.push(measure("study", &Study::open(path)?, &contenders)?);
    }
    let sweep = Sweep {
        layers: flags.layers as usize,
        rows: flags.rows as usize,
        width: flags.width as usize,
        classes: flags.classes as usize,
        permutations: flags.permutations as usize,
    };
    let cases = match &flags.cases[..] {
        _ if arguments.study.is_some() => &[],
        [] if sweep == Sweep::DEFAULT => &Case::ALL[..],
        [] => &[Case::Linear],
        named => named,
    };
    for &case in cases {
        // A software adapter takes minutes on the wide case, so there it must be asked for.
        let mut contenders = contenders.clone();
        contenders.retain(|each| !(each.is_software && case == Case::Wide && flags.cases.is_empty()));
        if !contenders.is_empty() {
            measured.push(measure(case.name(), &sweep.study(case, scratch.path())?, &contenders)?);
        }
    }
    if arguments.json {
        return Ok(format!("{:#}", serde_json::json!(measured.iter().flatten().collect::<Vec<_>>())));
    }
    let mut parts: Vec<String> = measured.iter().map(|measurements| table(measurements)).collect();
    parts.push("Phases can overlap. Disagreement is the largest relative difference of a probe's objective.".into());
    if measured.iter().flatten().any(|each| each.software) {
        parts.push("A software adapter shows that the GPU code is right, and says nothing of a GPU's speed.".into());
    }
    Ok(parts.join("\n\n"))
}

/// The table has a column for each contender.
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
        row("kernels", &|each| each.kernels.into()),
        row("probes", &|each| each.probes.to_string()),
        row("probes a second", &|each| format!("{:.1}", each.probes_per_second)),
        row("solver GFLOP/s", &|each| if each.gflops > 0.0 { format!("{:.1}", each.gflops) } else { "none".into() }),
        row("plain product GFLOP/s", &|each| format!("{:.1}", each.product_gflops)),
        row("seconds", &|each| format!("{:.2}", each.seconds)),
    ];
    let rows = rows.into_iter().chain(["inputs", "basis", "fitting", "scoring", "statistics"].map(phase)).chain([
        row("peak host memory", &|each| Size(each.peak_memory as usize).to_string()),
        row("mean objective", &|each| each.objective.map_or("none".into(), |mean| format!("{mean:.6}"))),
        row("largest disagreement", &|each| format!("{:.1e}", each.disagreement)),
    ]);
    let title = if measurements[0].case == "study" { "" } else { measurements[0].case };
    let header = row(title, &|each| format!("{}{}", each.backend, if each.software { " (software)" } else { "" }));
    columns(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows)
}
