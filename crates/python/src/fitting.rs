//! The trainer, on NumPy's arrays. Arrays are borrowed, and those that come back are bytes for `numpy.frombuffer`.

use std::sync::Arc;

use data::{Categories, Scheme, Shuffler, stream};
use kernels::{Device, Meter};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use train::trainer::{Dataset, FittedProbe, Hyperparameters, Inputs, LabelSet, Trainer};
use train::{Kind, Predictor, ProbeSpec, TrainError};

use crate::convert::{DeviceError, InputError, Options, StudyError, bytes_of, from_json, to_json};
use crate::saved_probe::SavedProbe;
use crate::watch::watched;

/// A `[rows, width]` array.
#[derive(FromPyObject)]
pub(crate) enum Features {
    Single(PyBuffer<f32>),
    Double(PyBuffer<f64>),
    /// The shape, and each entry's row, feature and value.
    Sparse([usize; 2], PyBuffer<i64>, PyBuffer<i64>, PyBuffer<f32>),
}

fn borrowed<T: Element>(buffer: &PyBuffer<T>) -> PyResult<&[T]> {
    if !buffer.is_c_contiguous() {
        return Err(PyBufferError::new_err("the array must be contiguous"));
    }
    if buffer.item_count() == 0 {
        return Ok(&[]);
    }
    // SAFETY: the buffer is contiguous and aligned for `T`, and it keeps its memory alive and in place. It is only
    // read, and the manual says that arrays must not change during a call.
    Ok(unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.item_count()) })
}

impl Features {
    fn inputs(&self) -> PyResult<Inputs<'_>> {
        let width = |shape: &[usize]| shape.last().copied().unwrap_or(0);
        match self {
            Self::Single(buffer) => Inputs::from_slice(borrowed(buffer)?, width(buffer.shape())),
            Self::Double(buffer) => Inputs::from_slice(borrowed(buffer)?, width(buffer.shape())),
            Self::Sparse(shape, rows, features, values) => {
                let entries = borrowed(rows)?.iter().zip(borrowed(features)?).zip(borrowed(values)?);
                Inputs::from_entries(*shape, entries.map(|((&row, &feature), &value)| (row, feature, value)))
            }
        }
        .map_err(exception)
    }
}

/// The attributes of `fit.Target`.
#[derive(FromPyObject)]
pub(crate) struct Target {
    labels: Labels,
    /// The classes, the tags or the columns of values, as a probe's file has them.
    names: Vec<String>,
    /// Whether the classes were given as text.
    is_text: bool,
    /// Whether each tag's two sides weigh the same.
    balance: bool,
}

/// `[rows]` classes, `[rows, columns]` values, or `[rows, tags]` flags.
#[derive(FromPyObject)]
enum Labels {
    Classes(PyBuffer<u32>),
    Values(PyBuffer<f64>),
    SingleValues(PyBuffer<f32>),
    Tags(PyBuffer<u8>),
}

impl Target {
    fn set(&self) -> PyResult<LabelSet> {
        Ok(match &self.labels {
            Labels::Classes(codes) => LabelSet::classes(borrowed(codes)?.iter().copied()),
            Labels::Tags(flags) => {
                LabelSet::multilabel(borrowed(flags)?.iter().map(|&flag| flag != 0), self.names.len(), self.balance)
            }
            Labels::SingleValues(values) => LabelSet::values(borrowed(values)?.iter().copied(), self.names.len()),
            Labels::Values(values) => LabelSet::values(borrowed(values)?.iter().copied(), self.names.len()),
        })
    }
}

/// The attributes of `fit.Settings`.
#[derive(FromPyObject)]
pub(crate) struct Settings {
    /// The keys of a probe, as JSON.
    probe: String,
    standardize: bool,
    seed: u64,
    offsets: Option<Vec<usize>>,
    /// The training and the held-out rows of each fold, for `l2_per_output`.
    folds: Vec<[Vec<usize>; 2]>,
}

fn exception(error: TrainError) -> PyErr {
    match error {
        TrainError::Invalid { argument: "inputs", cause } => InputError::new_err(format!("x: {cause}")),
        TrainError::Invalid { argument: "row weights", cause } => {
            InputError::new_err(format!("sample_weight: {cause}"))
        }
        TrainError::Source(cause) => InputError::new_err(format!("x: has {cause}")),
        TrainError::Invalid { .. } => InputError::new_err(error.to_string()),
        TrainError::Setting { .. } => StudyError::new_err(error.to_string()),
        TrainError::Device(cause) => crate::convert::exception(cause),
        other => DeviceError::new_err(other.to_string()),
    }
}

/// How a probe was fitted. It becomes a dict of the attributes of `fit.FittedProbe`.
#[derive(IntoPyObject)]
pub(crate) struct Record {
    layer: usize,
    set: usize,
    l2: Option<f64>,
    /// It is empty unless each output has a penalty of its own.
    output_l2: Vec<f64>,
    l1: Option<f64>,
    k: Option<usize>,
    seed: usize,
    objective: Option<f64>,
    iterations: u32,
    status: &'static str,
    nonzero: usize,
    /// The one value of each key, as JSON.
    setting: String,
}

/// Each fit's probe and record. `show` is told now and then how much of the work is done, and all of it.
#[pyfunction]
pub(crate) fn fit(
    py: Python,
    layers: Vec<Features>,
    targets: Vec<Target>,
    weights: Option<PyBuffer<f64>>,
    settings: Settings,
    options: Options,
    show: &Bound<PyAny>,
) -> PyResult<Vec<(SavedProbe, Record)>> {
    let spec: ProbeSpec = from_json(&settings.probe)?;
    let mut inputs = layers.iter().map(Features::inputs).collect::<PyResult<Vec<_>>>()?;
    if let Some(offsets) = &settings.offsets {
        let sequences = inputs.into_iter().map(|tokens| tokens.into_sequences(offsets));
        inputs = sequences.collect::<Result<_, _>>().map_err(exception)?;
    }
    let mut data = Dataset::new(inputs, targets.iter().map(Target::set).collect::<PyResult<Vec<_>>>()?);
    data = data.folds(settings.folds.clone());
    if let Some(weights) = &weights {
        data = data.row_weights(borrowed(weights)?.iter().copied());
    }
    let options = options.checked()?;
    let meter = Arc::<Meter>::default();
    let train = || {
        let mut device = Device::open(options.backend, None)?.with_kernels(options.kernels)?;
        device.stop = study::stop_of(&options);
        device.meter = meter.clone();
        let trainer = Trainer::with_device(device).standardize(settings.standardize).seed(settings.seed);
        trainer.fit(&data, spec, &Hyperparameters::default())
    };
    let tick = || {
        let total = meter.progress.planned();
        show.call1((meter.progress.done().min(total), total)).map(drop)
    };
    let fits = watched(py, &options, || study::with_threads(options.threads, || Ok(train())), tick)?;

    let converted = |fit: FittedProbe| {
        let FittedProbe { layer, set, l2, l1, k, seed, objective, iterations, .. } = fit;
        let status = fit.status.name();
        let weights = if fit.kind == Kind::Knn { &[] } else { fit.centred.layers[0].weight.values() };
        let nonzero = weights.iter().filter(|&&weight| weight != 0.0).count();
        let setting = to_json(&fit.setting)?;
        let record = Record {
            layer,
            set,
            l2,
            output_l2: fit.output_l2,
            l1,
            k,
            seed,
            objective,
            iterations,
            status,
            nonzero,
            setting,
        };

        let mut saved = study::SavedProbe::from(fit.predictor);
        let description = &mut saved.description;
        let names = match targets[set].labels {
            Labels::Classes(_) => &mut description.classes,
            Labels::Values(_) | Labels::SingleValues(_) => &mut description.columns,
            Labels::Tags(_) => &mut description.tags,
        };
        names.iter_mut().zip(&targets[set].names).for_each(|(name, given)| name.clone_from(given));
        description.typed_text = targets[set].is_text;
        description.probe = fit.setting.name;
        description.reading.offsets = settings.offsets.is_some().then(|| "offsets".into());
        if layers.len() > 1 {
            description.layer = format!("layer_{layer}");
            description.is_only_layer = false;
        }
        Ok((SavedProbe(saved), record))
    };
    fits.map_err(exception)?.into_iter().map(converted).collect()
}

/// The outputs of each of `probes` as `f32`. Those of one fit share a product, or a search for neighbours.
#[pyfunction]
pub(crate) fn outputs<'py>(
    py: Python<'py>,
    probes: Vec<Bound<'py, SavedProbe>>,
    features: Features,
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    let predictors = Vec::from_iter(probes.iter().map(|probe| &probe.get().0.predictor));
    let inputs = features.inputs()?;
    let apply = || study::with_threads(None, || Ok(Predictor::outputs_of_all(&predictors, &inputs)));
    let found = crate::watch::detached(py, apply)?.map_err(exception)?;
    Ok(found.iter().map(|outputs| bytes_of(py, outputs)).collect())
}

/// Each key that the kind in `probe` takes, at its default. Both are JSON.
#[pyfunction]
pub(crate) fn probe_defaults(probe: &str) -> PyResult<String> {
    to_json(&from_json::<ProbeSpec>(probe)?.kind.defaults())
}

/// The names of the kinds that read every token.
pub(crate) fn token_kinds() -> Vec<&'static str> {
    Kind::ALL.iter().filter(|kind| kind.reads_tokens()).map(|kind| kind.name()).collect()
}

/// The name of the scheme, and `[count, rows]` permutations as a study would draw them.
#[pyfunction]
pub(crate) fn permutations<'py>(
    py: Python<'py>,
    labels: PyBuffer<u32>,
    groups: PyBuffer<u32>,
    sides: PyBuffer<u32>,
    count: u64,
    seed: u64,
) -> PyResult<(&'static str, Bound<'py, PyBytes>)> {
    let labels: Vec<Option<u32>> = borrowed(&labels)?.iter().copied().map(Some).collect();
    let (groups, sides) = (Categories::of(borrowed(&groups)?), Categories::of(borrowed(&sides)?));
    if [groups.codes.len(), sides.codes.len()] != [labels.len(); 2] {
        return Err(InputError::new_err(format!("groups: there are {} for {} rows", groups.codes.len(), labels.len())));
    }
    let scheme = Shuffler::best_scheme(&labels, &groups, &sides);
    let shuffler = Shuffler::new(scheme, &labels, &groups, &sides);
    let draw =
        |index| shuffler.iter().flat_map(move |shuffler| shuffler.draw(&mut stream(seed, "permutation", "", index)));
    let drawn: Vec<u32> = (0..count).flat_map(draw).flatten().collect();
    let name = match scheme {
        Scheme::Rows => "rows",
        Scheme::Within => "within",
        Scheme::Groups => "groups",
        Scheme::Rotate => "rotate",
        Scheme::Matched => "matched",
    };
    Ok((name, bytes_of(py, &drawn)))
}
