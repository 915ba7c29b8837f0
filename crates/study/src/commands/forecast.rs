//! What a run would take, found with every input check and no fit.

use kernels::Device;
use results::Warning;

use crate::output::warnings;
use crate::plan;
use crate::running::schedule::{self, Load};
use crate::{Error, RunOptions, Size, Study};

/// The share of a plain product's speed that a whole run reaches, about.
const EFFICIENCY: f64 = 0.7;

/// The outcome of a dry run.
#[derive(Debug)]
pub struct Forecast {
    /// Where it would run.
    pub devices: Vec<Device>,
    /// Fits that are still to do.
    pub probes: usize,
    /// Units that are still to do, and all that are the run's.
    pub units: [usize; 2],
    /// About the most that it would take, its budget, and the least budget that would do.
    pub memory: [Size; 3],
    /// The disk that a layer would pass through, if one does not fit the budget.
    pub scratch: Option<Size>,
    /// A rough figure, since iterations depend on the data.
    pub seconds: f64,
    /// The warnings about the inputs.
    pub warnings: Vec<Warning>,
}

impl Forecast {
    /// Forecasts a run of `study`, and writes nothing.
    pub fn new(study: &Study, options: &RunOptions) -> Result<Self, Error> {
        let options = &options.for_study(study);
        options.install(|| {
            let ((plan, sources), devices) = (plan::build_for(study, options)?, options.open_devices()?);
            plan::extremes::check(&plan, &sources, true)?;
            let budget = schedule::budget(&plan, options.memory, &devices, options.keys(&plan).len())?;
            let identity = plan::identify(&plan, devices[0].backend.name(), devices[0].kernels.name());
            let lacking = plan::lacking_units(&plan, identity, &options.out, options.overwrite)?;
            let of_run = options.keys(&plan);
            let mut keys = of_run.clone();
            keys.retain(|key| options.refit || lacking.binary_search(key).is_ok());

            let assignments = schedule::assignments(&plan, &budget, &keys, devices[0].is_gpu());
            let all_limits = || assignments.iter().map(|assignment| assignment.limits);
            let (load, host) = (Load::of_all(&plan, &keys), devices[0].host().product_speed()?);
            let speed = if devices[0].is_gpu() {
                devices.iter().map(Device::product_speed).sum::<Result<f64, _>>()?
            } else {
                host
            };
            // A thousand multiplications of the forward product come with as many backward, and an addition each.
            let seconds = 4e3 * (load.fitting as f64 / speed + load.decomposing as f64 / host) / EFFICIENCY;
            Ok(Self {
                probes: load.fits,
                units: [keys.len(), of_run.len()],
                memory: [all_limits().map(|each| each.peak).max().unwrap_or(budget.least), budget.total, budget.least]
                    .map(Size),
                scratch: all_limits().filter_map(|each| each.spilled).max().map(|bytes| Size(bytes * budget.workers)),
                warnings: warnings::about_inputs(&plan),
                seconds,
                devices,
            })
        })
    }
}
