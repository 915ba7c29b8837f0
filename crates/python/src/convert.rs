//! Errors and options, between Python's forms and the library's.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use data::suggestion;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use results::{Argument, Warning};
use serde::de::DeserializeOwned;
use study::{Backend, Error, Finished, Kernels, RunOptions, Size};

pyo3::import_exception!(burnprobe._errors, StudyError);
pyo3::import_exception!(burnprobe._errors, InputError);
pyo3::import_exception!(burnprobe._errors, FolderError);
pyo3::import_exception!(burnprobe._errors, BudgetError);
pyo3::import_exception!(burnprobe._errors, DeviceError);
pyo3::import_exception!(burnprobe._errors, WriteError);

/// An option, as Python spells it.
pub(crate) fn keyword(argument: Argument) -> String {
    match argument {
        Argument::Name(name) => format!("`{name}`"),
        Argument::Subject(name) => format!("the argument {name}"),
        Argument::Switch(name) => format!("{name}=True"),
        Argument::Off(name) => format!("{name}=False"),
        Argument::Value(name, value) => format!("{name}={value:?}"),
    }
}

pub(crate) fn exception(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.message(keyword);
    match error {
        Error::Study(cause) => Python::attach(|py| {
            let raised = StudyError::new_err(message);
            raised.value(py).setattr("_parts", cause.parts()).err().unwrap_or(raised)
        }),
        Error::Folder(_) | Error::Report(_) => FolderError::new_err(message),
        Error::Memory { .. } => BudgetError::new_err(message),
        Error::Write { .. } => WriteError::new_err(message),
        Error::Input(_) | Error::MadeOtherwise { .. } | Error::Method { .. } if error.is_bad_input() => {
            InputError::new_err(message)
        }
        _ => DeviceError::new_err(message),
    }
}

/// An array on its way to `numpy.frombuffer`.
pub(crate) fn bytes_of<'py, T: bytemuck::Pod>(py: Python<'py>, values: &[T]) -> Bound<'py, PyBytes> {
    PyBytes::new(py, bytemuck::cast_slice(values))
}

pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> PyResult<T> {
    let value: study::Value = serde_json::from_str(text).map_err(|error| StudyError::new_err(error.to_string()))?;
    value.read().map_err(|mismatch| match mismatch.key() {
        Some(key) => StudyError::new_err(format!("{key}: {mismatch}")),
        None => StudyError::new_err(mismatch.to_string()),
    })
}

pub(crate) fn to_json(value: &impl serde::Serialize) -> PyResult<String> {
    Ok(serde_json::to_string(value).map_err(std::io::Error::from)?)
}

pub(crate) fn messages(warnings: Vec<Warning>) -> Vec<String> {
    warnings.into_iter().map(|warning| warning.message).collect()
}

/// Writes the report of a run if one is due, and gives the run's warnings.
pub(crate) fn reported(finished: Result<Finished, Error>) -> Result<Vec<String>, Error> {
    let Finished { warnings, report_due, .. } = finished?;
    report::write_if_due(report_due)?;
    Ok(messages(warnings))
}

/// The one of `choices` that the argument `key` names.
fn one_of<T: Copy>(key: &str, given: &str, choices: &[T], name: fn(T) -> &'static str) -> PyResult<T> {
    choices.iter().copied().find(|&choice| name(choice) == given).ok_or_else(|| {
        let known: Vec<_> = choices.iter().copied().map(name).collect();
        StudyError::new_err(format!("{key}: unknown value {given:?}; {}", suggestion(given, &known)))
    })
}

/// The attributes of `_options.Options`.
#[derive(FromPyObject)]
pub(crate) struct Options {
    out: PathBuf,
    backend: String,
    kernels: Option<String>,
    devices: Vec<usize>,
    threads: Option<NonZeroUsize>,
    memory: Option<String>,
    shard: Option<String>,
    overwrite: bool,
    refit: bool,
}

impl Options {
    pub fn checked(self) -> PyResult<RunOptions> {
        let wrong = |key: &str, cause: &str| StudyError::new_err(format!("{key}: {cause}"));
        let mut options = RunOptions::new(self.out);
        options.backend = one_of("backend", &self.backend, Backend::ALL, Backend::name)?;
        options.kernels = self.kernels.map(|name| one_of("kernels", &name, Kernels::ALL, Kernels::name)).transpose()?;
        options.memory = self
            .memory
            .map(|size| size.parse().map(|Size(bytes)| bytes))
            .transpose()
            .map_err(|cause| wrong("memory", cause))?;
        options.shard =
            self.shard.map(|shard| shard.parse()).transpose().map_err(|cause: String| wrong("shard", &cause))?;
        (options.devices, options.threads, options.overwrite) = (self.devices, self.threads, self.overwrite);
        options.refit = self.refit;
        Ok(options)
    }
}
