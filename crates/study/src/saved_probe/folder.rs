//! Reading a probe from a results folder.

use std::path::Path;

use data::{Activations, Reading};
use results::files::{WEIGHTS, scaling_name, threshold_name};
use results::tables::{FitRow, SummaryRow};
use results::{Manifest, PROBE_FORMAT_VERSION, ProbeDescription, Table, read_table};
use train::Probe;

use super::choice::Choice;
use super::probe::{SavedProbe, TensorFault, assemble};
use crate::Error;

impl SavedProbe {
    /// Checks that its weights fit its task.
    pub fn from_folder(folder: &Path, choice: &Choice) -> Result<Self, Error> {
        let fit = choice.fit(folder)?;
        let summary = match choice.id {
            None => Some(choice.summary_row(folder)?),
            Some(_) => read_table(folder, |row: &SummaryRow| row.id == fit.id && row.layer == fit.layer)?.pop(),
        };
        let (probe, weights) = read_weights(folder, &fit.id)?;
        let name = scaling_name(&fit.layer, "mean", fit.fold);
        let mean = weights.tensor(&name).and_then(data::Tensor::floats);
        let mean = mean.ok_or_else(|| Error::unsuitable(folder, format!("{WEIGHTS} has no tensor {name:?}")))?;
        let threshold = weights.tensor(&threshold_name(&fit.id)).and_then(|own| own.floats()?.pop()).map(f64::from);
        let description = ProbeDescription { threshold, ..describe(folder, &fit, summary)? };
        let saved = Self { description, probe, mean, origin: folder.into() };
        if !saved.is_consistent() {
            let FitRow { id, task, .. } = fit;
            let cause = format!("the weights of {id} do not fit task {task:?}; its files are from different runs");
            return Err(Error::unsuitable(folder, cause));
        }
        Ok(saved)
    }
}

/// The layer is that of `fit`, even where the `summary` pools folds that chose different ones.
fn describe(folder: &Path, fit: &FitRow, summary: Option<SummaryRow>) -> Result<ProbeDescription, Error> {
    let manifest = Manifest::read(folder)?;
    let task = manifest.task(folder, &fit.task)?.clone();
    let recorded = manifest.study.probe.iter().find(|probe| probe.name == fit.probe);
    let recorded = recorded.ok_or_else(|| Error::unsuitable(folder, format!("has no probe {:?}", fit.probe)))?;
    let cells = summary.map(|row| row.record()).unwrap_or_default();
    Ok(ProbeDescription {
        format_version: PROBE_FORMAT_VERSION,
        id: fit.id.clone(),
        task: fit.task.clone(),
        layer: fit.layer.clone(),
        probe: fit.probe.clone(),
        kind: recorded.kind.name().into(),
        columns: task.columns,
        classes: task.classes,
        typed_text: task.typed_text,
        reading: Reading { ids: None, ..manifest.study.data.reading },
        is_only_layer: manifest.study.data.layers.len() == 1,
        extraction: manifest.extraction,
        threshold: None,
        summary: cells.cells().map(|(column, cell)| (column.into(), cell.into())).collect(),
    })
}

/// The weights of the fit called `id`, and the file that has them.
pub(super) fn read_weights(folder: &Path, id: &str) -> Result<(Probe, Activations), Error> {
    let unsaved = || {
        let cause = format!(
            "has no weights for {id:?}; a layer's chosen probes are saved, or with weights = \"all\" every fit to a layer, \
             but never a baseline's"
        );
        Error::unsuitable(folder, cause)
    };
    let file = Activations::open(&Some(folder.join(WEIGHTS)).filter(|path| path.exists()).ok_or_else(unsaved)?)?;
    let find = |name: &str| {
        let tensor = file.tensor(&format!("{id}.{name}"))?;
        Some((tensor.shape().to_vec(), tensor.floats()?))
    };
    let names = file.tensors().iter().filter_map(|tensor| tensor.name.strip_prefix(id)?.strip_prefix('.'));
    match assemble(names, find) {
        Ok(probe) => Ok((probe, file)),
        Err(TensorFault::Absent) => Err(unsaved()),
        Err(TensorFault::Damaged) => {
            Err(Error::unsuitable(folder, format!("the tensors of {id:?} in {WEIGHTS} are damaged")))
        }
    }
}
