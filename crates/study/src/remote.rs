//! The two ends of a run whose units are fitted elsewhere. Whoever carries units between them does the scheduling.

use std::fs;
use std::time::Instant;

use kernels::Device;

use crate::budget::Budget;
use crate::error::Refusal;
use crate::output::{self, Folder, Phase, Provenance, Stopwatch};
use crate::plan::{Plan, Sources};
use crate::schedule::{self, Load};
use crate::store::{Key, Store};
use crate::workers::Crew;
use crate::{Error, Results, RunOptions, Study, cautions, run};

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
        let ((plan, sources), devices) = (options.install(|| Plan::new(study))?, options.open_devices()?);
        let store = Store::of(&options.out, &output::identify(&plan, devices[0].backend));
        fs::create_dir_all(&store.path).map_err(Error::write(&store.path))?;
        Ok(Self { plan, sources, devices, store, options })
    }

    /// The unit that [`Collector::missing`] calls `key`.
    pub fn fit(&self, key: Key) -> Result<Vec<u8>, Error> {
        let Self { plan, sources, devices, store, options } = self;
        if !plan.keys().any(|own| own == key) {
            return Err(Refusal::Lacks(OTHER_INPUTS.into()).of(&plan.settings.data.activations));
        }
        options.install(|| {
            let budget = Budget::new(plan, options.memory, 1)?;
            let assignments = schedule::assignments(plan, &budget, &[key], devices[0].is_gpu(), 1);
            Crew { plan, sources, store, stopwatch: &Stopwatch::default(), observe: &|_| () }.run(devices, assignments)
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
        let (plan, _) = options.install(|| Plan::new(study))?;
        let folder = Folder::claim(&plan, output::identify(&plan, options.backend), &options.out, options.overwrite)?;
        if options.refit {
            folder.store.discard(&options.keys(&plan))?;
        }
        Ok(Self { plan, folder, options, start: Instant::now() })
    }

    /// The units that the folder lacks, each with its rough cost.
    pub fn missing(&self) -> Vec<(Key, u64)> {
        let keys = self.folder.store.missing(self.plan.keys()).into_iter();
        keys.map(|key| (key, Load::of(&self.plan, key).total())).collect()
    }

    /// Saves what [`UnitFitter::fit`] gave.
    pub fn accept(&mut self, key: Key, unit: &[u8]) -> Result<(), Error> {
        let store = &self.folder.store;
        store.copy_in(key, Ok(unit))?;
        // A unit's checksum covers the fingerprint of the study that it was fitted for.
        if store.load(key).is_none() {
            fs::remove_file(store.file(key)).map_err(Error::write(&store.file(key)))?;
            return Err(Refusal::Lacks(OTHER_INPUTS.into()).of(&self.folder.path));
        }
        Ok(())
    }

    /// Writes the tables and the report, once no unit is missing.
    pub fn finish(&self) -> Result<Results, Error> {
        let (plan, stopwatch) = (&self.plan, Stopwatch::default());
        stopwatch.add(Phase::Layers, self.start.elapsed());
        let budget = Budget::for_statistics(plan);
        let provenance = Provenance::default();
        self.options.install(|| {
            run::conclude(plan, &self.folder, &budget, (provenance, &stopwatch), cautions::about_inputs(plan))
        })
    }
}
