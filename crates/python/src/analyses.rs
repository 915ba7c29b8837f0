//! What starts from results or activations, and not from a study. A list of text that comes back is the warnings.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use geometry::Measure;
use pyo3::prelude::*;
use results::Contents;
use results::tables::GroupSplitRow;
use serde::Deserialize;
use study::{Choice, Erasing, Intervention, Similarity};

use crate::convert::{Options, exception, from_json, keyword, reported};
use crate::in_memory::InMemory;
use crate::watch::{detached, watched};

/// A path, which may be lent, and how to read it.
type Activations = (PathBuf, String);

#[pyfunction]
pub(crate) fn merge(py: Python, folders: Vec<PathBuf>, out: PathBuf, overwrite: bool) -> PyResult<Vec<String>> {
    py.detach(|| reported(study::merge(&folders, out, overwrite))).map_err(exception)
}

#[pyfunction]
pub(crate) fn write_report(py: Python, folder: PathBuf) -> PyResult<PathBuf> {
    detached(py, || report::write(&folder))
}

/// The page and the audit, without writing either.
#[pyfunction]
pub(crate) fn render(py: Python, folder: PathBuf) -> PyResult<(String, Option<String>)> {
    detached(py, || report::render(&Contents::read(&folder)?)).map(|report| (report.page, report.audit))
}

#[pyfunction]
pub(crate) fn erase(
    py: Python,
    folder: PathBuf,
    choice: (Option<String>, Option<String>, Vec<String>),
    in_memory: &InMemory,
    activations: Activations,
    out: PathBuf,
) -> PyResult<Vec<String>> {
    let ((task, method, layers), (activations, reading)) = (choice, activations);
    let (in_memory, reading) = (in_memory.0.clone(), from_json(&reading)?);
    let erasing = Erasing { folder, activations, reading, in_memory, out, task, method, layers };
    Ok(py.detach(|| erasing.run()).map_err(exception)?.1)
}

#[derive(Deserialize)]
struct Comparing {
    layers: Option<Vec<String>>,
    stimuli: Option<(PathBuf, String)>,
    metrics: Vec<Measure>,
    components: Option<NonZeroUsize>,
}

#[pyfunction]
pub(crate) fn compare(
    py: Python,
    in_memory: &InMemory,
    activations: Vec<Activations>,
    settings: &str,
    options: Options,
) -> PyResult<Vec<String>> {
    let (options, Comparing { layers, stimuli, metrics, components }) = (options.checked()?, from_json(settings)?);
    let activations = activations.into_iter().map(|(path, reading)| Ok((path, from_json(&reading)?)));
    let activations = activations.collect::<PyResult<_>>()?;
    let similarity =
        Similarity { activations, in_memory: in_memory.0.clone(), layers, stimuli, measures: metrics, components };
    let work = || {
        let notices = similarity.run(&options, keyword)?;
        report::write(&options.out)?;
        Ok(notices)
    };
    watched(py, &options, work, || Ok(()))
}

/// The task, the probe and the layer of the summary's row that `choice` means.
#[pyfunction]
pub(crate) fn chosen_row(py: Python, folder: PathBuf, choice: &str) -> PyResult<[String; 3]> {
    let choice: Choice = from_json(choice)?;
    let row = py.detach(|| choice.summary_row(&folder)).map_err(exception)?;
    Ok([row.task, row.probe, row.layer])
}

#[pyfunction]
pub(crate) fn seen_groups(py: Python, folder: PathBuf, id: &str, groups: Vec<String>) -> PyResult<Option<Vec<bool>>> {
    py.detach(|| study::seen_groups(&folder, id, &groups)).map_err(exception)
}

/// What stands for each of the groups where its name is withheld.
#[pyfunction]
pub(crate) fn group_digests(groups: Vec<String>) -> Vec<String> {
    groups.iter().map(|group| GroupSplitRow::digest(group)).collect()
}

#[pyfunction]
pub(crate) fn record_intervention(py: Python, folder: PathBuf, intervention: &str) -> PyResult<Vec<String>> {
    let intervention: Intervention = from_json(intervention)?;
    detached(py, || {
        let (warnings, report_due) = intervention.record(&folder)?;
        report::write_if_due(report_due)?;
        Ok::<_, study::Error>(warnings)
    })
}
