//! Reading a probe from a results folder.

use std::path::Path;

use data::{Activations, Reading};
use results::files::{
    WEIGHTS, deviations_name, rows_number_name, scaling_name, stream_threshold_names, threshold_names,
    training_rows_prefix,
};
use results::tables::{FitRow, SummaryRow};
use results::{Manifest, PROBE_FORMAT_VERSION, ProbeDescription, Table, read_table};
use train::{Architecture, Grid, Probe};

use super::choice::Choice;
use super::probe::{SavedProbe, assemble};
use crate::Error;
use crate::unit::convert;

impl SavedProbe {
    /// Checks that its weights fit its task.
    pub fn from_folder(folder: &Path, choice: &Choice) -> Result<Self, Error> {
        let fit = choice.fit(folder)?;
        let summary = match choice.id {
            None => Some(choice.summary_row(folder)?),
            Some(_) => read_table(folder, |row: &SummaryRow| row.id == fit.id && row.layer == fit.layer)?.pop(),
        };
        let mixed = || {
            let FitRow { id, task, .. } = &fit;
            let cause = format!("the weights of {id} do not fit task {task:?}; its files are from different runs");
            Error::unsuitable(folder, cause)
        };
        let manifest = Manifest::read(folder)?;
        let spec = manifest.study.probe.iter().find(|probe| probe.name == fit.probe).ok_or_else(mixed)?;
        let setting =
            Grid::of(spec).settings.into_iter().find(|setting| convert::setting(spec, setting) == fit.setting);
        let (probe, weights) = read_weights(folder, &fit.id, setting.ok_or_else(mixed)?.architecture)?;
        let name = scaling_name(&fit.layer, "mean", fit.fold);
        let mean = weights.tensor(&name).and_then(data::Tensor::floats);
        let mean = mean.ok_or_else(|| Error::unsuitable(folder, format!("{WEIGHTS} has no tensor {name:?}")))?;

        let task = manifest.task(folder, &fit.task)?.clone();
        let cells = summary.map(|row| row.record()).unwrap_or_default();
        let number = |name: String| weights.tensor(&name)?.floats()?.pop();
        let [threshold, false_positive_rate] = threshold_names(&fit.id).map(number);
        let [stream_threshold, stream_false_positive_rate] = stream_threshold_names(&fit.id).map(number);
        let mut description = ProbeDescription {
            format_version: PROBE_FORMAT_VERSION,
            id: fit.id.clone(),
            task: fit.task.clone(),
            // It is the fit's, even where the summary pools folds that chose different layers.
            layer: fit.layer.clone(),
            probe: fit.probe.clone(),
            kind: spec.kind,
            architecture: Some(probe.architecture.clone().into()),
            columns: task.columns,
            classes: task.classes,
            tags: task.tags,
            sentence: manifest.study.task.iter().find_map(|task| task.sentence.clone()),
            typed_text: task.typed_text,
            reading: Reading { ids: None, ..manifest.study.data.reading },
            normalize: manifest.study.data.normalize,
            is_only_layer: manifest.study.data.layers.len() == 1,
            extraction: manifest.extraction,
            threshold: threshold.map(f64::from),
            // The rate came in the same release as the clearance.
            is_threshold_clear: false_positive_rate.is_some(),
            false_positive_rate,
            stream_threshold: stream_threshold.map(f64::from),
            stream_false_positive_rate,
            deviations: weights.tensor(&deviations_name(&fit.id)).and_then(data::Tensor::floats),
            holds_training_rows: probe.training_rows(),
            summary: cells.cells().map(|(column, cell)| (column.into(), cell.into())).collect(),
        };
        description.format_version = description.least_version();
        let saved = Self::new(description, probe, mean, folder.into()).ok_or_else(mixed)?;
        let not_finite =
            || Error::unsuitable(folder, format!("the weights of {} in {WEIGHTS} have NaN or infinity", fit.id));
        saved.is_finite().then_some(saved).ok_or_else(not_finite)
    }
}

/// The weights of the fit called `id`, and the file that has them.
fn read_weights(folder: &Path, id: &str, architecture: Architecture) -> Result<(Probe, Activations), Error> {
    let unsaved = || {
        let cause = format!(
            "has no weights for {id:?}; a layer's chosen probes are saved, or with weights = \"all\" every fit to a layer, \
             but never a baseline's"
        );
        Error::unsuitable(folder, cause)
    };
    let file = Activations::open(&Some(folder.join(WEIGHTS)).filter(|path| path.exists()).ok_or_else(unsaved)?)?;
    file.tensors().iter().find(|tensor| tensor.name.starts_with(id)).ok_or_else(unsaved)?;
    let rows_number = file.tensor(&rows_number_name(id)).and_then(|number| number.floats()?.pop());
    let find = |name: &str| {
        let tensor = file.tensor(&match rows_number.zip(name.strip_prefix("rows.")) {
            Some((number, part)) => training_rows_prefix(number as usize) + part,
            None => format!("{id}.{name}"),
        })?;
        Some((tensor.shape().to_vec(), tensor.floats()?))
    };
    let damaged = || Error::unsuitable(folder, format!("the tensors of {id:?} in {WEIGHTS} are damaged"));
    Ok((assemble(architecture, find).ok_or_else(damaged)?, file))
}
