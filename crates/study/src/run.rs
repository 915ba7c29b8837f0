//! Running a study from its inputs to its results folder.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use kernels::{Backend, Device, Stop};

use crate::budget::Budget;
use crate::error::Refusal;
use crate::output::{self, Folder, Phase, Provenance, Stopwatch};
use crate::plan::{Plan, Sources};
use crate::schedule::{self, Load};
use crate::store::Key;
use crate::workers::Crew;
use crate::{Error, Shard, Study, SummaryRow, cautions, reduce};

/// How and where to run a study. None of it changes what is fitted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOptions {
    /// The results folder.
    pub out: PathBuf,
    /// Where to compute.
    pub backend: Backend,
    /// The wgpu adapters to spread the work over, by their numbers in `burnprobe devices`. By default, the best one.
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
        let (out, backend, devices, stop) = (out.into(), Backend::Auto, Vec::new(), Stop::default());
        Self { out, backend, devices, threads: None, memory: None, shard: None, overwrite: false, refit: false, stop }
    }

    pub(crate) fn install<T: Send>(&self, work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
        crate::with_threads(self.threads, work)
    }

    /// At least one.
    pub(crate) fn open_devices(&self) -> Result<Vec<Device>, Error> {
        let mut wanted: Vec<Option<usize>> = self.devices.iter().copied().map(Some).collect();
        wanted.sort_unstable();
        wanted.dedup();
        wanted.resize(wanted.len().max(1), None);
        let open = |adapter| {
            let mut device = Device::open(self.backend, adapter)?;
            device.stop = self.stop.clone();
            Ok(device)
        };
        wanted.into_iter().map(open).collect()
    }

    /// The units that are this run's to fit.
    pub(crate) fn keys(&self, plan: &Plan) -> Vec<Key> {
        let Some(Shard { index, count }) = self.shard else { return plan.keys().collect() };
        plan.keys()
            .zip(schedule::owners(plan, count))
            .filter(|&(_, owner)| owner == index)
            .map(|(key, _)| key)
            .collect()
    }
}

/// The gist of a finished run; the results folder has the rest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// The rows of `summary.csv`. A shard that leaves units to others has none.
    pub summary: Vec<SummaryRow>,
    /// Whatever changes how they should be read.
    pub warnings: Vec<String>,
}

/// News of a run.
#[derive(Debug)]
pub enum Event<'a> {
    /// The inputs passed their checks and fitting begins.
    Started {
        /// Where it runs.
        devices: &'a [Device],
        /// How many fits there are to do.
        probes: usize,
        /// Their cost, in the unit of [`Event::Worked`].
        work: u64,
        /// How many units an earlier run left finished, and how many there are.
        resumed: [usize; 2],
    },
    /// Fitting of the named layer begins.
    Layer(&'a str),
    /// A fit of this cost has ended.
    Worked(u64),
    /// Something to tell the user, such as one of [`Results::warnings`].
    Warning(&'a str),
}

impl Study {
    /// Fits every probe that the results folder lacks, and writes its tables.
    pub fn run(&self, options: &RunOptions) -> Result<Results, Error> {
        run_observed(self, options, &|_| ())
    }
}

/// [`Study::run`], telling `observe` how it goes.
pub fn run_observed(study: &Study, options: &RunOptions, observe: &(dyn Fn(Event) + Sync)) -> Result<Results, Error> {
    options.install(|| {
        let stopwatch = Stopwatch::default();
        let (plan, sources) = stopwatch.time(Phase::Inputs, || Plan::new(study))?;
        run_planned((&plan, &sources), &options.open_devices()?, options, (observe, &stopwatch))
    })
}

fn run_planned(
    (plan, sources): (&Plan, &Sources),
    devices: &[Device],
    options: &RunOptions,
    (observe, stopwatch): (&(dyn Fn(Event) + Sync), &Stopwatch),
) -> Result<Results, Error> {
    let budget = Budget::new(plan, options.memory, devices.len())?;
    let folder = Folder::claim(plan, output::identify(plan, devices[0].backend), &options.out, options.overwrite)?;
    let (store, own) = (&folder.store, options.keys(plan));
    if options.refit {
        store.discard(&own)?;
    }
    let keys = store.missing(own.clone());

    let Load { fits, fitting, .. } = Load::of_all(plan, &keys);
    observe(Event::Started { devices, probes: fits, work: fitting, resumed: [own.len() - keys.len(), own.len()] });
    if let Some(warning) = &devices[0].warning {
        observe(Event::Warning(warning));
    }
    for &(input, _) in keys.iter().filter(|&&key| store.is_saved(key)) {
        observe(Event::Warning(&format!(
            "a saved unit of {:?} is damaged, and is fitted again",
            plan.inputs[input].name
        )));
    }
    let warnings = cautions::about_inputs(plan);
    warnings.iter().for_each(|warning| observe(Event::Warning(warning)));

    let assignments = schedule::assignments(plan, &budget, &keys, devices[0].is_gpu(), devices.len());
    let crew = Crew { plan, sources, store, stopwatch, observe };
    stopwatch.time(Phase::Layers, || crew.run(devices, assignments))?;

    let provenance = Provenance::new(devices, budget.total, options.shard, !keys.is_empty());
    if options.shard.is_some() && plan.keys().any(|key| store.load(key).is_none()) {
        let units: Vec<_> = plan.keys().filter_map(|key| store.load(key)).collect();
        output::save_shard(&folder, (plan, &units), &provenance, stopwatch, &warnings)?;
        return Ok(Results { summary: Vec::new(), warnings });
    }
    let told = warnings.len();
    let results = conclude(plan, &folder, &budget, (provenance, stopwatch), warnings)?;
    results.warnings[..results.warnings.len() - told].iter().for_each(|warning| observe(Event::Warning(warning)));
    Ok(results)
}

/// From a folder that has every unit to its tables and report. What the fits showed comes before `input_warnings`.
pub(crate) fn conclude(
    plan: &Plan,
    folder: &Folder,
    budget: &Budget,
    (provenance, stopwatch): (Provenance, &Stopwatch),
    input_warnings: Vec<String>,
) -> Result<Results, Error> {
    let start = Instant::now();
    let lost = || Refusal::Lacks("a unit was changed or removed during the run; run it again".into()).of(&folder.path);
    let (units, mut sheets) = (folder.store.load_all(plan).ok_or_else(lost)?, output::Sheets::begin(folder)?);
    let (summary, remarks) = reduce::tables(plan, &units, budget.lines_at_once(plan), &mut sheets);
    let results = Results { summary, warnings: [cautions::about_fits(plan, &units), remarks, input_warnings].concat() };
    stopwatch.add(Phase::Statistics, start.elapsed());
    output::save(
        folder,
        &output::Run { plan, units: &units, results: &results, provenance: &provenance, stopwatch },
        sheets,
    )?;
    Ok(results)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::io::{self, Write};
    use std::path::Path;
    use std::sync::{Barrier, Mutex};

    use super::*;
    use crate::store::Store;

    /// The bundled study on a copy of its activations.
    fn study_of_copy(folder: &Path) -> (Study, PathBuf) {
        let mut study = Study::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../configs/agreement.toml")).unwrap();
        let copy = folder.join("x.safetensors");
        fs::write(&copy, fs::read(&study.settings.data.activations).unwrap()).unwrap();
        study.settings.data.activations.clone_from(&copy);
        study.settings.data.layers = Some(vec!["layer_2".into(), "layer_4".into()]);
        (study, copy)
    }

    #[cfg(unix)]
    #[test]
    fn no_unit_is_saved_from_activations_that_changed_while_it_was_fitted() {
        type Change<'a> = &'a (dyn Fn(&Path) -> io::Result<()> + Sync);
        let reverse_values = |file: &Path| {
            let mut bytes = fs::read(file).unwrap();
            let header_end = 8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
            bytes[header_end..].as_chunks_mut::<4>().0.reverse();
            bytes
        };
        let changes: [Change; 3] = [
            &|file| {
                fs::write(file.with_extension("new"), reverse_values(file))
                    .and(fs::rename(file.with_extension("new"), file))
            },
            &|file| File::options().write(true).open(file)?.write_all(&reverse_values(file)),
            &|file| fs::write(file, ""),
        ];
        for change in changes {
            let scratch = tempfile::tempdir().unwrap();
            let (study, file) = study_of_copy(scratch.path());
            let options = RunOptions { backend: Backend::Cpu, ..RunOptions::new(scratch.path().join("out")) };
            // By then the layer is mapped and decomposed, and its held-out rows are still to be read.
            let observe = |event: Event| {
                if let Event::Layer("layer_2") = event {
                    change(&file).unwrap();
                }
            };
            let message = run_observed(&study, &options, &observe).unwrap_err().to_string();
            assert!(message.contains("x.safetensors: was changed"), "{message}");
            assert!(!Store::all(&options.out).unwrap()[0].has_units());
        }
    }

    #[test]
    fn several_devices_each_take_units_and_give_the_bytes_of_one() {
        let study = Study::open(concat!(env!("CARGO_MANIFEST_DIR"), "/../../configs/agreement.toml")).unwrap();
        let ((plan, sources), scratch) = (Plan::new(&study).unwrap(), tempfile::tempdir().unwrap());
        let [alone, spread] = [1, 3].map(|count| {
            let devices: Vec<Device> = (0..count).map(|_| Device::open(Backend::Cpu, None).unwrap()).collect();
            let options = RunOptions::new(scratch.path().join(count.to_string()));
            // The first units wait for each other, so the workers must really run side by side.
            let (together, begun) = (Barrier::new(count), Mutex::new(Vec::new()));
            let observe = |event: Event| {
                let Event::Layer(name) = event else { return };
                let mut begun = begun.lock().unwrap();
                begun.push(name.to_owned());
                let is_early = begun.len() <= count;
                drop(begun);
                is_early.then(|| together.wait());
            };
            run_planned((&plan, &sources), &devices, &options, (&observe, &Stopwatch::default())).unwrap();
            assert!(devices.iter().all(|device| device.meter.read().iterations > 0));
            assert_eq!(begun.into_inner().unwrap().len(), plan.inputs.len());
            ["probes.csv", "summary.csv", "weights.safetensors"]
                .map(|name| std::fs::read(options.out.join(name)).unwrap())
        });
        assert!(alone == spread);
    }
}
