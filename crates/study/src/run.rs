//! Running a study from its inputs to its results folder.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use kernels::{Backend, Device};
use train::Target;

use crate::output::{self, Folder, Timings};
use crate::plan::Plan;
use crate::unit::{Batch, Unit};
use crate::{Error, Study, SummaryRow, cautions, reduce, schedule};

/// How and where to run a study. None of it changes what is fitted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOptions {
    /// The results folder.
    pub out: PathBuf,
    /// Where to compute.
    pub backend: Backend,
    /// The wgpu adapter, by its number in `burnprobe devices`.
    pub device: Option<usize>,
    /// CPU threads; by default, one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Whether to replace the results of another study.
    pub overwrite: bool,
}

impl RunOptions {
    /// The defaults, with results going to `out`.
    pub fn new(out: impl Into<PathBuf>) -> Self {
        Self { out: out.into(), backend: Backend::Auto, device: None, threads: None, overwrite: false }
    }
}

/// The gist of a finished run; the results folder has the rest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// The rows of `summary.csv`.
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
        device: &'a Device,
        /// How many fits there are.
        probes: usize,
        /// Their cost, in the unit of [`Event::Worked`].
        work: u64,
    },
    /// Fitting of the named layer begins.
    Layer(&'a str),
    /// A fit of this cost has ended.
    Worked(u64),
    /// One of [`Results::warnings`], as soon as it is known.
    Warning(&'a str),
}

impl Study {
    /// Fits every probe and writes the results folder.
    pub fn run(&self, options: &RunOptions) -> Result<Results, Error> {
        run_observed(self, options, &|_| ())
    }
}

/// [`Study::run`], telling `observe` how it goes.
pub fn run_observed(study: &Study, options: &RunOptions, observe: &(dyn Fn(Event) + Sync)) -> Result<Results, Error> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(options.threads.map_or(0, NonZeroUsize::get)).build()?;
    pool.install(|| {
        let start = Instant::now();
        let plan = Plan::new(study)?;
        let device = Device::open(options.backend, options.device)?;
        let folder = Folder::claim(&plan, device.backend, options)?;

        let (probes, work) = schedule::totals(&plan);
        observe(Event::Started { device: &device, probes, work });
        let announce = |warnings: Vec<String>| {
            warnings.iter().for_each(|warning| observe(Event::Warning(warning)));
            warnings
        };
        let input_warnings = announce(cautions::about_inputs(&plan));

        let checked = start.elapsed();
        let units = solve(&plan, &device, observe)?;
        let fitted = start.elapsed();
        let (summary, sheets, remarks) = reduce::tables(&plan, &units);
        let warnings = [announce([cautions::about_fits(&plan, &units), remarks].concat()), input_warnings].concat();
        let results = Results { summary, warnings };

        let timings = Timings {
            inputs: checked.as_secs_f64(),
            layers: (fitted - checked).as_secs_f64(),
            statistics: (start.elapsed() - fitted).as_secs_f64(),
        };
        output::save(
            &folder,
            &output::Run { plan: &plan, device: &device, units: &units, results: &results, timings },
            sheets,
        )?;
        Ok(results)
    })
}

/// The units by input, then by fold.
fn solve(plan: &Plan, device: &Device, observe: &(dyn Fn(Event) + Sync)) -> Result<Vec<Unit>, Error> {
    let mut batches = schedule::batches(plan).into_iter();
    let mut prepare = || {
        let next =
            batches.next().map(|(fold, inputs)| (plan.inputs[inputs[0]].width(), Batch::prepare(plan, fold, inputs)));
        next.map(|(width, batch)| batch.map(|batch| (width, batch))).transpose()
    };
    let mut units = Vec::new();
    let mut next = prepare()?;
    while let Some((width, batch)) = next {
        observe(Event::Layer(batch.name()));
        let on_fit =
            |target: Target, setting, rows| observe(Event::Worked(schedule::cost(target, setting, rows, width)));
        let (solved, following) = rayon::join(|| batch.solve(device, &on_fit), &mut prepare);
        units.extend(solved?);
        next = following?;
    }
    units.sort_by_key(|unit| (unit.input, unit.fold));
    Ok(units)
}
