//! The two ends of a run whose units are fitted elsewhere. Whoever carries units between them does the scheduling.

use std::fs;
use std::time::Instant;

use kernels::Device;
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
    /// `options.out` is a scratch folder.
    pub fn new(study: &Study, options: RunOptions) -> Result<Self, Error> {
        let ((plan, sources), devices) =
            options.install(|| devices::open_while(study, &options, || plan::build(study)))?;
        let store = Store::of(&options.out, &plan::identify(&plan, devices[0].backend));
        fs::create_dir_all(&store.path).map_err(Error::write(&store.path))?;
        Ok(Self { plan, sources, devices, store, options })
    }

    /// The unit that [`Collector::missing`] calls `key`.
    pub fn fit(&self, key: UnitKey) -> Result<Vec<u8>, Error> {
        let Self { plan, sources, devices, store, options } = self;
        if !plan.keys().any(|own| own == key) {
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
    options: RunOptions,
    start: Instant,
}

impl Collector {
    /// `options.backend` is the one that the workers' devices report, so never `Auto` or `Cpu`.
    pub fn new(study: &Study, options: RunOptions) -> Result<Self, Error> {
        let (plan, _) = options.install(|| plan::build(study))?;
        let folder =
            plan::claim_folder(&plan, plan::identify(&plan, options.backend), &options.out, options.overwrite)?;
        if options.refit {
            folder.store.discard(&options.keys(&plan))?;
        }
        Ok(Self { plan, folder, options, start: Instant::now() })
    }

    /// The units that the folder lacks, each with its rough cost.
    pub fn missing(&self) -> Vec<(UnitKey, u64)> {
        let keys = self.folder.store.missing(self.plan.keys()).into_iter();
        keys.map(|key| (key, Load::of(&self.plan, key).total())).collect()
    }

    /// Saves what [`UnitFitter::fit`] gave.
    pub fn accept(&mut self, key: UnitKey, unit: &[u8]) -> Result<(), Error> {
        let store = &self.folder.store;
        store.copy_in(key, Ok(unit))?;
        // A unit's checksum covers the fingerprint of the study that it was fitted for.
        if store.load(key).is_none() {
            fs::remove_file(store.file(key)).map_err(Error::write(&store.file(key)))?;
            return Err(Error::unsuitable(&self.folder.path, OTHER_INPUTS));
        }
        Ok(())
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
