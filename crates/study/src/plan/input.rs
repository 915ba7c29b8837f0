//! What probes read: a layer, or a baseline that stands in for one.

use std::sync::OnceLock;

use data::{
    Activations, Bags, Column, Fault, InputError, Layer, LayerEntry, Reading, Selection, Sequences, Table, suggestion,
};
use results::manifest::{BaselineInput, LayerDigest};
use serde::{Deserialize, Serialize};
use train::{Scaling, UnitRows};

use super::covariates::Covariates;
use super::edition::{in_edition, open_activations};
use super::label_layer;
use super::raw_layer::RawLayer;
use crate::settings::{Baseline, Settings};
use crate::{Error, Study};

/// A layer in a file, whose values have been checked.
#[derive(Clone)]
pub(crate) struct Stored {
    pub entry: LayerEntry,
    /// This holds the layer's tokens, if it has them and a probe reads them.
    pub sequences: Option<Sequences>,
    pub digest: String,
    /// Whether its values are of a size that activations usually have.
    pub is_moderate: bool,
    sample_digest: [u8; 32],
}

impl Stored {
    pub(super) fn verify(
        entries: Vec<LayerEntry>,
        rows: &[usize],
        settings: &Settings,
    ) -> Result<Vec<Self>, InputError> {
        let verified = |entry: LayerEntry| {
            let sample_digest = entry.sample_digest()?;
            let mut verified = entry.open(rows)?.verify()?;
            let sequences = settings.reads_tokens().then(|| entry.sequences()).flatten();
            if let Some(sequences) = &sequences {
                verified = sequences.verify(rows)?;
            } else if let Some(streamed) = settings.monitor.as_ref().and_then(|_| entry.sequences()) {
                streamed.verify(rows)?;
            }
            if settings.data.normalize.is_some() || settings.has_knn() {
                require_lengths(&entry, rows)?;
                if let Some(sequences) = sequences.as_ref().filter(|_| settings.data.normalize.is_some()) {
                    require_lengths(&sequences.tokens, &Vec::from_iter(sequences.spans(rows).into_iter().flatten()))?;
                }
            }
            Ok(Self { entry, sequences, digest: verified.digest, is_moderate: verified.is_moderate, sample_digest })
        };
        entries.into_iter().map(verified).collect()
    }

    /// The tokens of each of `rows`, if they are sequences and the study has a use for that.
    pub(super) fn lengths(&self, rows: &[usize], settings: &Settings) -> Vec<usize> {
        let sequences =
            (settings.reads_tokens() || settings.monitor.is_some()).then(|| self.entry.sequences()).flatten();
        sequences.iter().flat_map(|sequences| sequences.spans(rows)).map(|span| span.len()).collect()
    }

    /// Fails if its values may no longer be those of its digest.
    fn check_unchanged(&self) -> Result<(), InputError> {
        let is_same = self.entry.sample_digest()? == self.sample_digest;
        self.entry.check_unchanged()?;
        if is_same { Ok(()) } else { Err(self.entry.error(Fault::Changed)) }
    }

    /// The one of the study's `layers` that is called `name`, or else the cause.
    pub(super) fn find<'a>(layers: &'a [Self], name: &str) -> Result<&'a Self, String> {
        layers.iter().find(|layer| layer.entry.name == name).ok_or_else(|| {
            let known: Vec<_> = layers.iter().map(|layer| &layer.entry.name).collect();
            format!("the study has no layer {name:?}; {}", suggestion(name, &known))
        })
    }

    pub fn open<'a>(&'a self, rows: &'a [usize]) -> Result<Layer<'a>, InputError> {
        self.entry.open(rows)?.settled()
    }

    pub(super) fn content(&self, name: &str) -> LayerDigest {
        LayerDigest {
            name: name.into(),
            shape: self.entry.shape,
            type_name: self.entry.type_name(),
            digest: self.digest.clone(),
        }
    }
}

/// Refuses the first of `rows` that has length 0.
fn require_lengths(entry: &LayerEntry, rows: &[usize]) -> Result<(), InputError> {
    UnitRows(&RawLayer(entry.open_whole()?)).require_lengths(rows)
}

/// The layers called `names` in other activations. If the study `has_one_layer`, an unnamed array there will do.
pub(crate) fn read_like(
    file: &Activations,
    reading: &Reading,
    names: &[String],
    has_one_layer: bool,
) -> Result<Selection, InputError> {
    let path = file.path();
    let is_named_by_file =
        |found: &Selection| matches!(&found.layers[..], [lone] if path.file_stem() == Some(lone.name.as_ref()));
    file.layers(reading, Some(names)).or_else(|error| match (&*error.fault, file.layers(reading, None)) {
        (Fault::UnknownLayer { name, .. }, Ok(mut lone)) if has_one_layer && is_named_by_file(&lone) => {
            let array_name = &lone.layers[0].name;
            lone.notices
                .push(format!("the lone array {array_name:?} of {} was taken for layer {name:?}", path.display()));
            lone.layers[0].name.clone_from(name);
            Ok(lone)
        }
        _ => Err(error),
    })
}

pub(crate) enum Origin {
    Stored(Stored),
    /// A random projection of a layer to this many dimensions.
    Subspace(Stored, usize),
    /// Columns of numbers, row after row, and how many columns there are.
    Numbers(Vec<f64>, usize),
    Bags(Bags),
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Input {
    /// The `layer` of result tables.
    pub name: String,
    pub is_layer: bool,
    /// The one layer that a baseline is compared with, unless it is compared with all.
    pub counterpart: Option<String>,
    /// The number of features. A vocabulary may turn out smaller.
    pub width: usize,
    pub is_sparse: bool,
    /// The values that are stored of a sparse layer.
    #[serde(default)]
    pub entries: usize,
    /// The memory that it takes throughout a run.
    pub bytes: usize,
    /// An input that is made from the label table has none.
    pub content: Option<LayerDigest>,
    /// What a baseline's input stands for. The first release's plans lack it.
    #[serde(default)]
    pub baseline: Option<BaselineInput>,
}

/// What only the fits need.
pub(crate) struct Sources {
    /// There is one for each of the plan's inputs.
    pub inputs: Vec<Origin>,
    /// The layers of each of the plan's transfer sets.
    pub transfers: Vec<Vec<Stored>>,
    pub covariates: Covariates,
    /// Each layer's scaling in the first fold, once another layer's probes have been scored on it.
    pub scalings: Vec<OnceLock<Scaling>>,
    /// The text of each row's tokens, where the report may show them.
    pub texts: Vec<Vec<String>>,
}

impl Sources {
    /// Fails if a layer that the units of `inputs` read has changed. Those units must then not be saved.
    pub fn check_unchanged(&self, inputs: &[usize]) -> Result<(), InputError> {
        for &input in inputs {
            let (Origin::Stored(stored) | Origin::Subspace(stored, _)) = &self.inputs[input] else { continue };
            let transferred = self.transfers.iter().flatten().filter(|other| other.entry.name == stored.entry.name);
            transferred.chain([stored]).try_for_each(Stored::check_unchanged)?;
        }
        Ok(())
    }
}

impl Origin {
    fn into_input(self, name: String, baseline: Option<BaselineInput>) -> (Input, Self) {
        let (width, bytes, stored) = match &self {
            Self::Stored(stored) => (stored.entry.shape[1], 0, Some(stored)),
            Self::Subspace(stored, width) => (*width, 0, Some(stored)),
            Self::Numbers(values, width) => (*width, size_of_val(&**values), None),
            Self::Bags(bags) => (bags.terms(), bags.bytes(), None),
        };
        let sparse = stored.map(|stored| &stored.entry).filter(|entry| entry.is_sparse());
        let is_sparse = matches!(self, Self::Bags(_)) || (matches!(self, Self::Stored(_)) && sparse.is_some());
        let (entries, content) =
            (sparse.map_or(0, LayerEntry::entry_count), stored.map(|stored| stored.content(&name)));
        let counterpart = baseline.as_ref().and_then(|baseline| baseline.counterpart.clone());
        (
            Input {
                name,
                is_layer: baseline.is_none(),
                counterpart,
                width,
                is_sparse,
                entries,
                bytes,
                content,
                baseline,
            },
            self,
        )
    }
}

/// The study's layers, with what a baseline's rows are held against.
#[derive(Clone, Copy)]
pub(super) struct StudyLayers<'a> {
    pub file: &'a Activations,
    pub layers: &'a [Stored],
    /// The ids of their rows, if the study names a column to join on.
    pub ids: Option<&'a [String]>,
}

impl StudyLayers<'_> {
    /// Whether a `layer` of the `other` activations has ids of the same name as the study's, but not the same ones.
    fn contradicts(self, other: &Activations, layer: &LayerEntry) -> Result<bool, InputError> {
        let theirs = other.carried_ids(layer, |name| self.file.tensor(name).is_some())?;
        let ours =
            self.file.carried_ids(self.layers[0].entry.unpaired(), |name| theirs.iter().any(|ids| ids.name == name))?;
        Ok(ours.iter().any(|ours| theirs.iter().any(|theirs| theirs.name == ours.name && theirs.cells != ours.cells)))
    }
}

/// The study's layers, then its baselines.
pub(super) fn plan(
    study: &Study,
    table: &Table,
    study_layers: StudyLayers,
    notices: &mut Vec<String>,
) -> Result<Vec<(Input, Origin)>, Error> {
    notices.extend(label_layer::check(
        study,
        table,
        &Vec::from_iter(study_layers.layers.iter().map(|stored| &stored.entry)),
    )?);
    let layer = |stored: &Stored| Origin::Stored(stored.clone()).into_input(stored.entry.name.clone(), None);
    let mut inputs: Vec<_> = study_layers.layers.iter().map(layer).collect();
    for baseline in &study.settings.baseline {
        inputs.extend(baseline_inputs(study, table, study_layers, baseline, notices)?);
    }
    study.require_distinct("baseline", inputs.iter().map(|(input, _)| &input.name))?;
    Ok(inputs)
}

fn baseline_inputs(
    study: &Study,
    table: &Table,
    study_layers: StudyLayers,
    baseline: &Baseline,
    notices: &mut Vec<String>,
) -> Result<Vec<(Input, Origin)>, Error> {
    let StudyLayers { layers, ids, .. } = study_layers;
    let refuse = |key: &str, cause: String| study.error(format!("{key} of baseline {:?}", baseline.name), cause);
    // The name has only those parts that tell a baseline's inputs apart.
    let input = |layer: Option<&String>, size: Option<usize>, counterpart: Option<&String>, origin: Origin| {
        let layer = layer.map_or(String::new(), |layer| format!("/{layer}"));
        let size = size.map_or(String::new(), |size| format!("/{size}"));
        let name = format!("{}{layer}{size}", baseline.name);
        let series = if counterpart.is_some() { format!("{}{size}", baseline.name) } else { name.clone() };
        let input = BaselineInput { baseline: baseline.name.clone(), name, series, counterpart: counterpart.cloned() };
        origin.into_input(input.layer(), Some(input))
    };
    let columns = |patterns: &[String]| {
        patterns
            .iter()
            .map(|pattern| table.matching(pattern))
            .collect::<Result<Vec<_>, _>>()
            .map(|found| found.concat())
    };

    if let Some(path) = &baseline.activations {
        let data = &study.settings.data;
        let reading = in_edition(study, Reading { ids: data.reading().ids, ..baseline.reading(data) });
        let file = open_activations(study, path)?;
        let mut selection = file.layers(&reading, baseline.layers.as_deref())?;
        // With a row for each of the study's tokens, it has the study's sequences.
        let is_flat = |sequences: &Sequences| {
            !selection.layers[0].has_sequences() && sequences.tokens.shape[0] == selection.layers[0].shape[0]
        };
        if let Some(Sequences { offsets, .. }) = layers[0].entry.unpaired().sequences().filter(is_flat) {
            let pool = reading.pool.or(data.pool);
            selection.layers = selection.layers.into_iter().map(|layer| layer.in_runs(offsets.clone(), pool)).collect();
        }
        let ([there, here], expected) =
            ([path, &data.activations].map(|path| path.display()), layers[0].entry.unpaired().shape[0]);
        let rows = selection.layers[0].shape[0];
        if rows != expected {
            return Err(refuse("activations", format!("{there} has {rows} rows, but {here} has {expected}")));
        }
        let checks_carried_ids = data.id.is_none() && !study.is_first_edition();
        if selection.ids.as_deref() != ids
            || (checks_carried_ids && study_layers.contradicts(&file, &selection.layers[0])?)
        {
            return Err(refuse("activations", format!("{there} must have the ids of {here}, in the same order")));
        }
        notices.extend(selection.notices.into_iter().filter(|_| *path != data.activations));
        if let Some(pairs) = layers[0].entry.pairs() {
            selection.layers = selection.layers.iter().map(|layer| layer.paired(pairs)).collect::<Result<_, _>>()?;
        }
        let stored = Stored::verify(selection.layers, table.input_rows(), &study.settings)?;
        let counterpart = |name| {
            layers.iter().map(|layer| &layer.entry.name).find(|&layer_name| stored.len() > 1 && layer_name == name)
        };
        let each = stored.iter().map(|each| {
            input(
                (stored.len() > 1).then_some(&each.entry.name),
                None,
                counterpart(&each.entry.name),
                Origin::Stored(each.clone()),
            )
        });
        return Ok(each.collect());
    }
    if let Some(sizes) = &baseline.random_subspace {
        let names: Vec<String> = layers.iter().map(|layer| layer.entry.name.clone()).collect();
        let (chosen, mut inputs) = (baseline.layers.as_ref().unwrap_or(&names), Vec::new());
        for name in chosen {
            let layer = Stored::find(layers, name).map_err(|cause| refuse("layers", cause))?;
            for &size in sizes.iter() {
                if size > layer.entry.shape[1] {
                    return Err(refuse(
                        "random_subspace",
                        format!("has {size}, but layer {name:?} is {} wide", layer.entry.shape[1]),
                    ));
                }
                inputs.push(input(
                    (chosen.len() > 1).then_some(name),
                    (sizes.len() > 1).then_some(size),
                    Some(name),
                    Origin::Subspace(layer.clone(), size),
                ));
            }
        }
        return Ok(inputs);
    }
    let origin = match (&baseline.numbers, &baseline.categories, &baseline.words) {
        (Some(patterns), ..) => numbers(&columns(patterns)?)?,
        (_, Some(patterns), _) => Origin::Bags(Bags::of_categories(&columns(patterns)?)),
        (.., words) => {
            let name = words.as_deref().unwrap_or_default();
            Origin::Bags(Bags::of_words(table.joined_cells(name)?.as_ref().unwrap_or(table).column(name)?))
        }
    };
    Ok(vec![input(None, None, None, origin)])
}

/// Every row needs every number, since every task must see the same rows on a baseline as on a layer.
fn numbers(columns: &[Column]) -> Result<Origin, InputError> {
    let cells: Vec<_> = columns.iter().map(|column| column.numbers(&[])).collect::<Result<_, _>>()?;
    let values = (0..cells[0].len()).flat_map(|row| cells.iter().filter_map(move |column| column[row]));
    Ok(Origin::Numbers(values.collect(), columns.len()))
}
