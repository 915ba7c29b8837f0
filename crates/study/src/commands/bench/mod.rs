//! One study on several backends and kernels: how fast each pair is, and what it reaches.

mod sample;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use kernels::{Backend, Device, Kernels, adapters};
use results::tables::FitRow;
use results::{Manifest, read_table};
use serde::Serialize;
use serde_json::Value;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, RunOptions, Study};
pub use sample::{Case, Sweep};

/// One way to run a study on this machine.
#[derive(Clone, Copy, Debug)]
pub struct Contender {
    /// The study computes on this backend.
    pub backend: Backend,
    /// What does its arithmetic.
    pub kernels: Kernels,
    /// The number of its GPU among the backend's.
    pub adapter: Option<usize>,
    /// Whether that only imitates a GPU.
    pub is_software: bool,
}

/// What one contender did. `docs/performance.md` describes the fields.
#[derive(Debug, Serialize)]
#[allow(missing_docs, reason = "the manual describes them once")]
pub struct Measurement {
    pub case: &'static str,
    pub backend: &'static str,
    pub kernels: &'static str,
    pub device: String,
    pub software: bool,
    pub probes: usize,
    pub seconds: f64,
    pub probes_per_second: f64,
    pub gflops: f64,
    pub product_gflops: f64,
    pub phases: BTreeMap<String, f64>,
    pub solver: Value,
    pub peak_memory: u64,
    pub objective: Option<f64>,
    pub disagreement: f64,
}

/// The objective that each fit reached, by its id. One that diverged has none.
type Objectives = BTreeMap<String, Option<f64>>;

/// A temporary folder for a benchmark's files.
pub fn scratch() -> Result<tempfile::TempDir, Error> {
    tempfile::tempdir().map_err(Error::write(&std::env::temp_dir()))
}

/// Every backend and adapter that can run here, with each of its kernels.
pub fn available() -> Vec<Contender> {
    let on_cpu = |backend, kernels| Contender { backend, kernels, adapter: None, is_software: false };
    let mut contenders = vec![
        on_cpu(Backend::Cpu, Kernels::Fused),
        on_cpu(Backend::NdArray, Kernels::Burn),
        on_cpu(Backend::Flex, Kernels::Burn),
    ];
    for adapter in adapters() {
        contenders.extend(Kernels::ALL.iter().map(|&kernels| Contender {
            backend: adapter.backend,
            kernels,
            adapter: Some(adapter.number),
            is_software: !adapter.is_hardware,
        }));
    }
    contenders
}

/// Runs `study` in `options.out` on each of `contenders`. `announce` is told of each before it starts.
pub fn compare(
    case: &'static str,
    study: &Study,
    contenders: &[Contender],
    options: &RunOptions,
    announce: impl Fn(&Device),
) -> Result<Vec<Measurement>, Error> {
    let mut measurements = Vec::new();
    let mut reached = Vec::new();
    for contender in contenders {
        let options = RunOptions {
            backend: contender.backend,
            kernels: Some(contender.kernels),
            devices: contender.adapter.into_iter().collect(),
            ..options.clone()
        };
        let device = options.open_devices()?.remove(0);
        announce(&device);
        let timed_run = || {
            let _ = fs::remove_dir_all(&options.out);
            let start = Instant::now();
            crate::run(study, &options, &|_| ()).map(|_| start.elapsed().as_secs_f64())
        };
        // A first run compiles kernels, starts threads and reads files. A software adapter's time means nothing anyway.
        if !device.is_software {
            timed_run()?;
        }
        let (seconds, peak_memory) = with_peak_memory(timed_run);
        let seconds = seconds?;
        let Manifest { probes, timings, solver, .. } = Manifest::read(&options.out)?;
        let objectives = read_objectives(&options.out)?;
        let figure = |name: &str| solver[name].as_f64().unwrap_or(0.0);
        measurements.push(Measurement {
            case,
            backend: device.backend.name(),
            kernels: device.kernels.name(),
            software: device.is_software,
            probes,
            seconds,
            probes_per_second: probes as f64 / seconds,
            gflops: figure("iteration_flops") / figure("seconds").max(1e-9) / 1e9,
            product_gflops: options.install(|| Ok(device.product_speed()?))? / 1e9,
            device: device.name,
            phases: timings,
            solver,
            peak_memory,
            objective: analysis::mean(&Vec::from_iter(objectives.values().flatten().copied())),
            disagreement: 0.0,
        });
        reached.push(objectives);
    }
    for (measurement, objectives) in measurements.iter_mut().zip(&reached) {
        measurement.disagreement = reached.iter().map(|other| disagreement(objectives, other)).fold(0.0, f64::max);
    }
    Ok(measurements)
}

fn read_objectives(folder: &Path) -> Result<Objectives, Error> {
    Ok(read_table(folder, |_: &FitRow| true)?.into_iter().map(|row| (row.id, row.objective)).collect())
}

/// The largest relative difference among the fits that both made. One that diverged on one side only differs wholly.
fn disagreement(first: &Objectives, second: &Objectives) -> f64 {
    let difference = |pair| match pair {
        (&Some(a), &Some(b)) if a != b => f64::abs(a - b) / f64::max(a, b),
        (a, b) => f64::from(a != b),
    };
    let pairs = first.iter().filter_map(|(id, objective)| Some((objective, second.get(id)?)));
    pairs.map(difference).fold(0.0, f64::max)
}

/// Gives the outcome of `work` and the process's highest resident size meanwhile, sampled every few milliseconds.
fn with_peak_memory<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let (running, ended) = mpsc::channel::<()>();
    let sampler = std::thread::spawn(move || {
        let mut system = System::new();
        let mut peak = 0;
        let id = sysinfo::Pid::from_u32(std::process::id());
        loop {
            system.refresh_processes_specifics(
                ProcessesToUpdate::Some(&[id]),
                false,
                ProcessRefreshKind::nothing().without_tasks().with_memory(),
            );
            peak = system.process(id).map_or(peak, |process| process.memory().max(peak));
            if ended.recv_timeout(Duration::from_millis(10)) != Err(mpsc::RecvTimeoutError::Timeout) {
                return peak;
            }
        }
    });
    let outcome = work();
    drop(running);
    (outcome, sampler.join().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn disagreement_is_the_worst_relative_difference_of_the_same_fit() {
        let of = |fits: &[(&str, Option<f64>)]| fits.iter().map(|&(id, objective)| (id.into(), objective)).collect();
        let first = of(&[("a", Some(9.0)), ("b", Some(0.0)), ("c", None), ("d", Some(4.0))]);
        assert_eq!(disagreement(&first, &of(&[("b", Some(0.0)), ("c", None), ("d", Some(3.0))])), 0.25);
        assert_eq!(disagreement(&first, &of(&[("a", None)])), 1.0);
    }
}
