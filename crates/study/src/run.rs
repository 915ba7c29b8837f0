//! Running a study from its inputs to its results folder.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use kernels::{Backend, Device, outputs};

use crate::output::{self, Folder, Timings};
use crate::plan::{Plan, Series};
use crate::summary::summarize;
use crate::unit::{Prepared, Unit};
use crate::{Error, Study, SummaryRow, cautions};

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

        let grid = plan.blocks().concat();
        let costs: Vec<u64> =
            grid.iter().flat_map(|&series| (0..series.path.l2.len()).map(move |at| cost(series, at))).collect();
        let total_width: usize = plan.layers.iter().map(|layer| layer.shape[1]).sum();
        let work = costs.iter().sum::<u64>() * total_width as u64;
        observe(Event::Started { device: &device, probes: costs.len() * plan.layers.len(), work });
        let announce = |warnings: Vec<String>| {
            warnings.iter().for_each(|warning| observe(Event::Warning(warning)));
            warnings
        };
        let input_warnings = announce(cautions::about_inputs(&plan));

        let checked = start.elapsed();
        let units = solve_layers(&plan, &device, observe)?;
        let fitted = start.elapsed();
        let warnings = [announce(cautions::about_fits(&units)), input_warnings].concat();
        let results = Results { summary: summarize(&plan, &units), warnings };

        let timings = Timings {
            inputs: checked.as_secs_f64(),
            layers: (fitted - checked).as_secs_f64(),
            statistics: (start.elapsed() - fitted).as_secs_f64(),
        };
        output::save(
            &folder,
            &output::Run { plan: &plan, device: &device, units: &units, results: &results, timings },
        )?;
        Ok(results)
    })
}

/// A fit's rough cost for each feature: weaker penalties take more iterations.
fn cost(series: Series, penalty: usize) -> u64 {
    (outputs(series.task.classes.len()) * (1 + penalty)) as u64
}

fn solve_layers<'a>(plan: &'a Plan, device: &Device, observe: &(dyn Fn(Event) + Sync)) -> Result<Vec<Unit<'a>>, Error> {
    let prepare = |index: usize| plan.layers.get(index).map(|entry| Prepared::new(plan, entry)).transpose();
    let mut units = Vec::new();
    let mut next = prepare(0)?;
    while let Some(prepared) = next {
        let entry = &plan.layers[units.len()];
        observe(Event::Layer(&entry.name));
        let on_fit = |series: Series, penalty| observe(Event::Worked(cost(series, penalty) * entry.shape[1] as u64));
        let (unit, following) = rayon::join(|| prepared.solve(plan, device, on_fit), || prepare(units.len() + 1));
        units.push(unit?);
        next = following?;
    }
    Ok(units)
}
