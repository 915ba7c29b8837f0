//! Opening a run's devices while its inputs are read.

use std::num::NonZeroUsize;

use kernels::{Device, Stop};

use crate::{Error, RunOptions, Study};

/// Runs `read`, and opens the devices meanwhile. A fault of the inputs is reported before one of a device.
pub(crate) fn open_while<T>(
    study: &Study,
    options: &RunOptions,
    read: impl FnOnce() -> Result<T, Error>,
) -> Result<(T, Vec<Device>), Error> {
    let inputs_are_read = Stop::default();
    let open = || {
        let devices = options.open_devices()?;
        devices.iter().for_each(|device| compile_ahead(study, device, &inputs_are_read));
        Ok(devices)
    };
    std::thread::scope(|scope| {
        // Opening mostly waits for the driver, so it takes no thread from the readers.
        let opening = scope.spawn(|| crate::with_threads(Some(NonZeroUsize::MIN), open));
        let inputs = read();
        inputs_are_read.request();
        let devices = opening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok((inputs?, devices?))
    })
}

/// Compiling ends before the run's work begins, because a GPU reports a failure to whichever thread next waits for it.
#[cfg(feature = "gpu")]
fn compile_ahead(study: &Study, device: &Device, stop: &Stop) {
    let mut settings = study.settings.probe.iter().flat_map(|probe| train::Grid::of(probe).settings);
    let is_needed = device.kernels == kernels::Kernels::Fused && settings.any(|setting| setting.l2.is_some());
    let mut unmetered = device.clone();
    unmetered.meter = Default::default();
    unmetered.stop = stop.clone();
    if let Some(gpu) = unmetered.gpu().filter(|_| is_needed) {
        // A kernel that fails here fails in the run too, which reports it.
        let _ = gpu.compile_linear_solver();
    }
}

#[cfg(not(feature = "gpu"))]
fn compile_ahead(_: &Study, _: &Device, _: &Stop) {}
