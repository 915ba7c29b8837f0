//! The two ends of a run whose units are fitted elsewhere. Whoever carries units between them does the scheduling.

use std::fs;
use std::time::Instant;

use kernels::{Device, Kernels};
use results::Folder;
use results::store::{Store, UnitKey};

use crate::output::Provenance;
use crate::output::warnings;
use crate::plan::{self, Plan, Sources};
use crate::running::budget::Budget;
use crate::running::devices;
use crate::running::finish::finish;
use crate::running::schedule::{self, Load};
use crate::running::stopwatch::{Phase, Stopwatch};
use crate::running::workers::Workers;
use crate::unit::WorkerContext;
use crate::{Error, Finished, RunOptions, Study};

/// Fits units one at a time, having read and checked the inputs once.
pub struct UnitFitter {
    plan: Plan,
    sources: Sources,
    devices: Vec<Device>,
    store: Store,
    options: RunOptions,
}

impl UnitFitter {
    /// `options.out` is a scratch folder, and `edition` is that of [`Collector::edition`].
    pub fn new(study: &Study, edition: u32, options: RunOptions) -> Result<Self, Error> {
        let study = &study.in_edition(edition)?;
        let ((plan, sources), devices) =
            options.install(|| devices::open_while(study, &options, || plan::build(study)))?;
        let identity = plan::identify(&plan, devices[0].backend.name(), devices[0].kernels.name());
        let store = Store::of(&options.out, &identity);
        fs::create_dir_all(&store.path).map_err(Error::write(&store.path))?;
        Ok(Self { plan, sources, devices, store, options })
    }

    /// The unit that [`Collector::missing`] calls `key`.
    pub fn fit(&self, key: UnitKey) -> Result<Vec<u8>, Error> {
        let Self { plan, sources, devices, store, options } = self;
        if !plan.keys().any(|known| known == key) {
            return Err(Error::unsuitable(&plan.settings.data.activations, OTHER_INPUTS));
        }
        options.install(|| {
            let budget = schedule::budget(plan, options.memory, devices, 1)?;
            let assignments = schedule::assignments(plan, &budget, &[key], devices[0].is_gpu());
            let context = WorkerContext { plan, sources, store, stopwatch: &Stopwatch::default() };
            Workers { context, observe: &|_| () }.run(devices, &budget, assignments)
        })?;
        let file = store.file(key);
        let unit = fs::read(&file).and_then(|unit| fs::remove_file(&file).map(|()| unit));
        unit.map_err(Error::write(&file))
    }
}

const OTHER_INPUTS: &str = "a worker has another study, other inputs or another backend than the client";

/// Holds the results folder, and takes units into it.
pub struct Collector {
    plan: Plan,
    folder: Folder,
    /// The store that workers make their units for. A folder that an earlier release began has another name for it.
    remote_store: Store,
    options: RunOptions,
    start: Instant,
}

impl Collector {
    /// The options have the backend and the kernels that the workers' devices report, so never `Auto`.
    pub fn new(study: &Study, options: RunOptions) -> Result<Self, Error> {
        let (plan, _) = options.install(|| plan::build_for(study, &options))?;
        let kernels = options.kernels.unwrap_or(Kernels::Fused);
        let identity = plan::identify(&plan, options.backend.name(), kernels.name());
        let remote_store = Store::of(&options.out, &identity);
        let folder = plan::claim_folder(&plan, identity, &options.out, options.overwrite)?;
        if options.refit {
            folder.store.discard(&options.keys(&plan))?;
        }
        Ok(Self { plan, folder, remote_store, options, start: Instant::now() })
    }

    /// The edition of the defaults that the folder was begun under, which the workers must plan under too.
    pub fn edition(&self) -> u32 {
        self.plan.edition
    }

    /// The units that the folder lacks, each with its rough cost.
    pub fn missing(&self) -> Vec<(UnitKey, u64)> {
        let keys = self.folder.store.missing(self.plan.keys()).into_iter();
        keys.map(|key| (key, Load::of(&self.plan, key).total())).collect()
    }

    /// Saves what [`UnitFitter::fit`] gave.
    pub fn accept(&mut self, key: UnitKey, unit: &[u8]) -> Result<(), Error> {
        // A unit's checksum covers the fingerprint of the study that it was fitted for.
        let unit = self.remote_store.parse(key, unit);
        Ok(self.folder.store.save(&unit.ok_or_else(|| Error::unsuitable(&self.folder.path, OTHER_INPUTS))?)?)
    }

    /// Writes the tables, once no unit is missing.
    pub fn finish(&self) -> Result<Finished, Error> {
        let (plan, stopwatch) = (&self.plan, Stopwatch::default());
        stopwatch.add(Phase::Layers, self.start.elapsed());
        let budget = Budget::for_statistics(plan);
        let provenance = Provenance::default();
        self.options
            .install(|| finish(plan, &self.folder, &budget, (&provenance, &stopwatch), warnings::about_inputs(plan)))
    }
}
