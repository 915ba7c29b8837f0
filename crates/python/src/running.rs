//! Running a study in this process, and the command.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use serde_json::json;
use study::{Error, Event, Forecast, GivenInputs, RunOptions};

use crate::convert::{Options, exception, keyword, messages, reported, to_json};
use crate::in_memory::InMemory;
use crate::watch::watched;

/// One whose settings have been checked.
#[pyclass(frozen)]
pub(crate) struct Study(pub study::Study);

/// What is being fitted, the work that is done, and all of it.
type Progress = (String, u64, u64);

#[pymethods]
impl Study {
    #[staticmethod]
    fn open(path: PathBuf, paths: BTreeMap<String, PathBuf>, in_memory: &InMemory) -> PyResult<Self> {
        study::open_study(&path, &GivenInputs { paths, in_memory: in_memory.0.clone() }).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn compose(toml: &str, folder: PathBuf, in_memory: &InMemory) -> PyResult<Self> {
        study::composed_study(toml, &folder, in_memory.0.clone()).map(Self).map_err(exception)
    }

    /// The backend and any kernels that `options` ask for, where a repeated folder's stand in for `auto`.
    fn backend(&self, options: Options) -> PyResult<(&'static str, Option<&'static str>)> {
        let options = options.checked()?.for_study(&self.0);
        Ok((options.backend.name(), options.kernels.map(|kernels| kernels.name())))
    }

    /// Returns the warnings.
    fn run(&self, py: Python, options: Options, show: &Bound<PyAny>) -> PyResult<Vec<String>> {
        let options = options.checked()?;
        Ok(observed(py, &options, show, |observe| reported(study::run(&self.0, &options, observe)))?.1)
    }

    fn forecast(&self, py: Python, options: Options) -> PyResult<String> {
        let options = options.checked()?;
        let Forecast { devices, probes, units, memory, seconds, warnings, .. } =
            watched(py, &options, || Forecast::new(&self.0, &options), || Ok(()))?;
        let (units, memory, device) = (units[0], memory[0].0, &devices[0].name);
        let forecast = json!({ "probes": probes, "units": units, "device": device, "memory": memory, "seconds": seconds, "warnings": messages(warnings) });
        Ok(forecast.to_string())
    }
}

/// Does `work` while `show` is told of its progress, and returns its outcome with the warnings that it gave.
fn observed<T: Send>(
    py: Python,
    options: &RunOptions,
    show: &Bound<PyAny>,
    work: impl FnOnce(&(dyn Fn(Event) + Sync)) -> Result<T, Error> + Send,
) -> PyResult<(T, Vec<String>)> {
    let state = Mutex::new((Progress::default(), Vec::new()));
    let state = || state.lock().unwrap_or_else(PoisonError::into_inner);
    let observe = |event: Event| {
        let ((layer, done, total), warnings) = &mut *state();
        match event {
            Event::Started { work, .. } => *total = work,
            Event::Layer(name) => name.clone_into(layer),
            Event::Worked(work) => *done += work,
            Event::Warning(warning) => warnings.push(warning.to_owned()),
        }
    };
    let tick = || {
        let progress = state().0.clone();
        show.call1(progress).map(drop)
    };
    let outcome = watched(py, options, || work(&observe), tick)?;
    Ok((outcome, std::mem::take(&mut state().1)))
}

/// What was found in the folder of `options`: as JSON, and as the command prints it.
#[pyfunction]
pub(crate) fn verify(
    py: Python,
    options: Options,
    paths: BTreeMap<String, PathBuf>,
    in_memory: &InMemory,
    show: &Bound<PyAny>,
) -> PyResult<(String, String)> {
    let options = options.checked()?;
    let given = GivenInputs { paths, in_memory: in_memory.0.clone() };
    let (found, _) = observed(py, &options, show, |observe| study::verify(&options, &given, keyword, observe))?;
    Ok((to_json(&found)?, found.to_string()))
}

/// The warning about tables that were edited, if any were.
#[pyfunction]
pub(crate) fn warn_of_edits(py: Python, folder: PathBuf) -> Vec<String> {
    messages(py.detach(|| results::warn_of_edits(&folder)).into_iter().collect())
}

#[pyfunction]
pub(crate) fn check_results(folder: PathBuf) -> PyResult<()> {
    results::Manifest::read(&folder).map(drop).map_err(exception)
}

/// What the command prints of a finished run.
#[pyfunction]
pub(crate) fn results_table(py: Python, folder: PathBuf) -> PyResult<String> {
    py.detach(|| cli::results_table(&folder)).map_err(exception)
}

/// The JSON Schema of a study.
#[pyfunction]
pub(crate) fn schema() -> String {
    study::schema()
}

#[pyfunction]
pub(crate) fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cli::main(arguments))
}
