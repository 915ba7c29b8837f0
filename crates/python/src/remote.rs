//! Devices, and the two ends of a run on a cluster.

use kernels::{Device, Stop};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::convert::{FolderError, Options, exception, reported};
use crate::running::Study;
use crate::watch::watched;

/// An input and a fold.
type Key = (usize, usize);

/// The rows of `burnprobe devices`, as JSON.
#[pyfunction]
pub(crate) fn devices(py: Python) -> String {
    py.detach(|| serde_json::json!(kernels::describe_devices()).to_string())
}

/// How many real GPUs the backend of that name lists. None of them is opened.
#[pyfunction]
pub(crate) fn count_gpus(py: Python, name: &str) -> usize {
    let adapters = py.detach(kernels::adapters);
    adapters.iter().filter(|adapter| adapter.is_hardware && adapter.backend.name() == name).count()
}

/// The backend and the kernels that `options` stand for on this machine.
#[pyfunction]
pub(crate) fn resolve_backend(py: Python, options: Options) -> PyResult<(&'static str, &'static str)> {
    let options = options.checked()?;
    let device = py.detach(|| Device::open(options.backend, None)?.with_kernels(options.kernels)).map_err(exception)?;
    Ok((device.backend.name(), device.kernels.name()))
}

#[pyclass(frozen)]
pub(crate) struct UnitFitter(study::UnitFitter, Stop);

#[pymethods]
impl UnitFitter {
    #[new]
    fn new(py: Python, study: &Study, edition: u32, options: Options) -> PyResult<Self> {
        let options = options.checked()?;
        let stop = study::stop_of(&options);
        Ok(Self(py.detach(|| study::UnitFitter::new(&study.0, edition, options)).map_err(exception)?, stop))
    }

    fn fit<'py>(&self, py: Python<'py>, key: Key) -> PyResult<Bound<'py, PyBytes>> {
        let unit = py.detach(|| self.0.fit(key)).map_err(exception)?;
        Ok(PyBytes::new(py, &unit))
    }

    fn stop(&self) {
        self.1.request();
    }
}

/// It holds the folder's lock until it is closed.
#[pyclass]
pub(crate) struct Collector(Option<study::Collector>);

impl Collector {
    fn open(&mut self) -> PyResult<&mut study::Collector> {
        self.0.as_mut().ok_or_else(|| FolderError::new_err("the run has ended"))
    }
}

#[pymethods]
impl Collector {
    #[new]
    fn new(py: Python, study: &Study, options: Options) -> PyResult<Self> {
        let options = options.checked()?;
        Ok(Self(Some(watched(py, &options, || study::Collector::new(&study.0, options.clone()), || Ok(()))?)))
    }

    fn edition(&mut self) -> PyResult<u32> {
        Ok(self.open()?.edition())
    }

    fn missing(&mut self, py: Python) -> PyResult<Vec<(Key, u64)>> {
        self.open().map(|collector| py.detach(|| collector.missing()))
    }

    fn accept(&mut self, py: Python, key: Key, unit: &[u8]) -> PyResult<()> {
        let collector = self.open()?;
        py.detach(|| collector.accept(key, unit)).map_err(exception)
    }

    /// Returns the warnings.
    fn finish(&mut self, py: Python) -> PyResult<Vec<String>> {
        let collector = self.open()?;
        py.detach(|| reported(collector.finish())).map_err(exception)
    }

    fn close(&mut self) {
        self.0 = None;
    }
}
