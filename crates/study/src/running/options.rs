//! The options of a run, which are no part of its study.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use kernels::{Backend, Device, Kernels, Stop};
use results::store::UnitKey;
use results::{Shard, migrate};

use crate::plan::Plan;
use crate::running::schedule;
use crate::{Error, Study};

/// How and where to run a study. None of it changes what is fitted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOptions {
    /// The results folder.
    pub out: PathBuf,
    /// The run computes on this backend.
    pub backend: Backend,
    /// What does the arithmetic; by default, the fused kernels if the backend has them.
    pub kernels: Option<Kernels>,
    /// The GPUs to spread the work over, by their numbers in `burnprobe devices`. By default, the best one.
    pub devices: Vec<usize>,
    /// CPU threads; by default, one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Bytes to plan for; by default, a share of what the machine and its cgroup offer.
    pub memory: Option<usize>,
    /// The part of the study to run, if not all of it.
    pub shard: Option<Shard>,
    /// Whether to replace the results of another study.
    pub overwrite: bool,
    /// Whether to discard the units that the folder has, and fit them again.
    pub refit: bool,
    pub(crate) stop: Stop,
}

/// What ends work with these options early. Finished units stay.
pub fn stop_of(options: &RunOptions) -> Stop {
    options.stop.clone()
}

impl RunOptions {
    /// The defaults, with results going to `out`.
    pub fn new(out: impl Into<PathBuf>) -> Self {
        Self {
            out: out.into(),
            backend: Backend::Auto,
            kernels: None,
            devices: Vec::new(),
            threads: None,
            memory: None,
            shard: None,
            overwrite: false,
            refit: false,
            stop: Stop::default(),
        }
    }

    /// These options, with `auto` standing for the backend and the kernels of a run that `study` repeats.
    pub fn for_study(&self, study: &Study) -> Self {
        let Some(repeated) = study.repeated.as_ref().filter(|_| self.backend == Backend::Auto) else {
            return self.clone();
        };
        let recorded = migrate::identity_of(&repeated.manifest);
        let backend = Backend::ALL.iter().copied().find(|backend| backend.name() == recorded.backend);
        let kernels = Kernels::ALL.iter().copied().find(|kernels| kernels.name() == recorded.kernels);
        Self { backend: backend.unwrap_or(self.backend), kernels: self.kernels.or(kernels), ..self.clone() }
    }

    pub(crate) fn install<T: Send>(&self, work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
        crate::with_threads(self.threads, work)
    }

    /// Opens at least one device.
    pub(crate) fn open_devices(&self) -> Result<Vec<Device>, Error> {
        let mut wanted: Vec<Option<usize>> = self.devices.iter().copied().map(Some).collect();
        wanted.sort_unstable();
        wanted.dedup();
        wanted.resize(wanted.len().max(1), None);
        let mut devices: Vec<Device> = Vec::new();
        for number in wanted {
            // A run has one backend, which under `auto` the first device settles.
            let backend = devices.first().map_or(self.backend, |first| first.backend);
            let mut device = Device::open(backend, number)?.with_kernels(self.kernels)?;
            device.stop = self.stop.clone();
            devices.push(device);
        }
        Ok(devices)
    }

    /// The units that are this run's to fit.
    pub(crate) fn keys(&self, plan: &Plan) -> Vec<UnitKey> {
        let Some(shard) = self.shard else { return plan.keys().collect() };
        plan.keys()
            .zip(schedule::owners(plan, shard.count()))
            .filter(|&(_, owner)| owner == shard.index())
            .map(|(key, _)| key)
            .collect()
    }
}
