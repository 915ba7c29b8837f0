//! One study on several backends: how fast each is, and how far they agree.

mod sample;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use kernels::{Backend, adapters};
use results::tables::FitRow;
use results::{Manifest, read_table};
use serde::Serialize;
use serde_json::Value;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, RunOptions, Study};
pub use sample::{Case, Sweep};

/// What one backend did. `docs/performance.md` describes the fields.
#[derive(Debug, Serialize)]
#[allow(missing_docs, reason = "the manual describes them once")]
pub struct Measurement {
    pub case: &'static str,
    pub backend: &'static str,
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
    pub disagreement: f64,
}

/// A temporary folder for a benchmark's files.
pub fn scratch() -> Result<tempfile::TempDir, Error> {
    tempfile::tempdir().map_err(Error::write(&std::env::temp_dir()))
}

/// Every backend and adapter that can run here.
pub fn available() -> Vec<(Backend, Option<usize>)> {
    let gpus = adapters().into_iter().map(|adapter| (adapter.backend, Some(adapter.number)));
    [(Backend::NdArray, None), (Backend::Flex, None)].into_iter().chain(gpus).collect()
}

/// Runs `study` in `options.out` on each of `targets`. `announce` is told of each before it starts.
pub fn compare(
    (case, study): (&'static str, &Study),
    targets: &[(Backend, Option<usize>)],
    options: &RunOptions,
    announce: impl Fn(&kernels::Device),
) -> Result<Vec<Measurement>, Error> {
    let (mut measurements, mut objectives) = (Vec::new(), Vec::new());
    for &(backend, adapter) in targets {
        let options = RunOptions { backend, devices: adapter.into_iter().collect(), ..options.clone() };
        let device = options.open_devices()?.remove(0);
        announce(&device);
        let timed_run = || {
            let (_, start) = (fs::remove_dir_all(&options.out), Instant::now());
            crate::run(study, &options, &|_| ()).map(|_| start.elapsed().as_secs_f64())
        };
        // A GPU first compiles its kernels, and keeps them for later runs in the process.
        if device.is_gpu() && !device.is_software {
            timed_run()?;
        }
        let (seconds, peak_memory) = with_peak_memory(timed_run);
        let (seconds, Manifest { probes, timings, solver, .. }) = (seconds?, Manifest::read(&options.out)?);
        let figure = |name: &str| solver[name].as_f64().unwrap_or(0.0);
        measurements.push(Measurement {
            case,
            backend: device.backend.name(),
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
            disagreement: 0.0,
        });
        objectives.push(read_objectives(&options.out)?);
    }
    for (measurement, own) in measurements.iter_mut().zip(&objectives) {
        measurement.disagreement = objectives.iter().map(|other| disagreement(own, other)).fold(0.0, f64::max);
    }
    Ok(measurements)
}

fn read_objectives(folder: &Path) -> Result<Vec<Option<f64>>, Error> {
    Ok(read_table(folder, |_: &FitRow| true)?.iter().map(|row| row.objective).collect())
}

/// The largest relative difference. A fit that has an objective on one side only differs wholly.
fn disagreement(own: &[Option<f64>], other: &[Option<f64>]) -> f64 {
    let difference = |pair| match pair {
        (&Some(a), &Some(b)) if a != b => f64::abs(a - b) / f64::max(a, b),
        (a, b) => f64::from(a != b),
    };
    own.iter().zip(other).map(difference).fold(0.0, f64::max)
}

/// With the process's highest resident size meanwhile, sampled every few milliseconds.
fn with_peak_memory<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let (running, ended) = mpsc::channel::<()>();
    let sampler = std::thread::spawn(move || {
        let (mut system, mut peak, own) = (System::new(), 0, sysinfo::Pid::from_u32(std::process::id()));
        loop {
            system.refresh_processes_specifics(
                ProcessesToUpdate::Some(&[own]),
                false,
                ProcessRefreshKind::nothing().without_tasks().with_memory(),
            );
            peak = system.process(own).map_or(peak, |process| process.memory().max(peak));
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
    #[test]
    fn disagreement_is_the_worst_relative_difference() {
        assert_eq!(
            super::disagreement(&[Some(1.0), Some(0.0), None, Some(4.0)], &[Some(1.0), Some(0.0), None, Some(3.0)]),
            0.25
        );
        assert_eq!(super::disagreement(&[Some(1.0)], &[None]), 1.0);
    }
}
