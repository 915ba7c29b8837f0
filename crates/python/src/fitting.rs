//! The trainer, on NumPy's arrays. Arrays are borrowed, and those that come back are bytes for `numpy.frombuffer`.

use std::sync::Arc;

use data::{Categories, Scheme, Shuffler, stream};
use kernels::{Device, Matrix};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use train::trainer::{
    Dataset, FittedProbe, Hyperparameters, Inputs, LabelSet, MeanDifferenceConfig, ProbeKind, SparseConfig, Trainer,
};
use train::{Architecture, Dense, Probe, Ranking, TrainError};

use crate::convert::{DeviceError, InputError, Options, StudyError, bytes_of};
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

/// `[rows]` classes, or `[rows, columns]` values.
#[derive(FromPyObject)]
pub(crate) enum Labels {
    Classes(PyBuffer<u32>),
    Values(PyBuffer<f64>),
}

impl Labels {
    fn set(&self) -> PyResult<LabelSet> {
        Ok(match self {
            Self::Classes(codes) => LabelSet::classes(borrowed(codes)?.iter().copied()),
            Self::Values(values) => {
                LabelSet::values(borrowed(values)?.iter().copied(), values.shape().get(1).copied().unwrap_or(1))
            }
        })
    }
}

/// The attributes of `_fitting.Settings`.
#[derive(FromPyObject)]
pub(crate) struct Settings {
    kind: String,
    sizes: Vec<usize>,
    l2: Option<Vec<f64>>,
    l1: Option<Vec<f64>>,
    ranking: String,
    standardize: bool,
    tolerance: Option<f64>,
    max_iterations: Option<u32>,
    seed: u64,
}

impl Settings {
    fn kind(&self) -> PyResult<ProbeKind> {
        let architecture = match (&*self.kind, &self.sizes[..]) {
            ("mean-difference", []) => return Ok(MeanDifferenceConfig.into()),
            ("sparse", k) => {
                let mut config = SparseConfig::new(k.iter().copied());
                config.ranking = match &*self.ranking {
                    "mean-difference" => Ranking::MeanDifference,
                    "f-statistic" => Ranking::FStatistic,
                    "l1" => Ranking::L1,
                    other => {
                        let choices = "mean-difference, f-statistic, l1";
                        return Err(StudyError::new_err(format!(
                            "ranking: unknown value {other:?}; the choices are {choices}"
                        )));
                    }
                };
                return Ok(config.into());
            }
            ("linear", []) => Architecture::Linear,
            ("low-rank", &[rank]) => Architecture::LowRank(rank),
            ("mlp", hidden) => Architecture::Mlp(hidden.into()),
            ("bilinear", &[rank]) => Architecture::Bilinear(rank),
            ("random-features", &[features]) => Architecture::RandomFeatures(features),
            (kind, sizes) => {
                return Err(StudyError::new_err(format!("size: a {kind} probe cannot have the size {sizes:?}")));
            }
        };
        Ok(architecture.into())
    }
}

fn exception(error: TrainError) -> PyErr {
    match error {
        TrainError::Invalid { argument: "inputs", cause } => InputError::new_err(format!("x: {cause}")),
        TrainError::Invalid { argument: "row weights", cause } => {
            InputError::new_err(format!("sample_weight: {cause}"))
        }
        TrainError::Invalid { argument: "labels", .. } => InputError::new_err(error.to_string()),
        TrainError::Invalid { .. } => StudyError::new_err(error.to_string()),
        TrainError::Device(cause) => crate::convert::exception(cause),
        other => DeviceError::new_err(other.to_string()),
    }
}

/// The prefix of a layer's names, its weights and its biases.
type Layer<T> = (String, T, T);
/// The layer, the set, the penalty, the objective, the iterations, the status, the layers on centred features, and
/// what is particular to a sparse fit.
type Fit<'py> =
    (usize, usize, Option<f64>, Option<f64>, u32, &'static str, Vec<Layer<Bound<'py, PyBytes>>>, Option<Sparsity<'py>>);
/// A sparse fit's k or L1 penalty, and the feature of each of its inputs.
type Sparsity<'py> = (Option<usize>, Option<f64>, Bound<'py, PyBytes>);

/// The fits, and the mean of each layer of features.
#[pyfunction]
pub(crate) fn fit<'py>(
    py: Python<'py>,
    layers: Vec<Features>,
    labels: Vec<Labels>,
    weights: Option<PyBuffer<f64>>,
    settings: Settings,
    options: Options,
) -> PyResult<(Vec<Fit<'py>>, Vec<Bound<'py, PyBytes>>)> {
    let inputs = layers.iter().map(Features::inputs).collect::<PyResult<Vec<_>>>()?;
    let mut data = Dataset::new(inputs, labels.iter().map(Labels::set).collect::<PyResult<Vec<_>>>()?);
    if let Some(weights) = &weights {
        data = data.row_weights(borrowed(weights)?.iter().copied());
    }
    let (kind, options, mut hyperparameters) = (settings.kind()?, options.checked()?, Hyperparameters::default());
    hyperparameters.l2 = settings.l2;
    hyperparameters.l1 = settings.l1;
    hyperparameters.tolerance = settings.tolerance;
    hyperparameters.max_iterations = settings.max_iterations;
    let train = || {
        let mut device = Device::open(options.backend, None)?.with_kernels(options.kernels)?;
        device.stop = study::stop_of(&options);
        Trainer::with_device(device).standardize(settings.standardize).seed(settings.seed).fit(
            &data,
            kind,
            &hyperparameters,
        )
    };
    let fits = watched(py, &options, || study::with_threads(options.threads, || Ok(train())), || Ok(()))?
        .map_err(exception)?;

    let bytes = |values: &[f32]| bytes_of(py, values);
    let converted = |fit: &FittedProbe| {
        let layers = fit.centred.architecture.prefixes().into_iter().zip(&fit.centred.layers);
        let layers = layers.map(|(prefix, layer)| (prefix, bytes(layer.weight.values()), bytes(&layer.bias)));
        let sparsity = fit.centred.features.as_ref().map(|features| (fit.k, fit.l1, bytes_of(py, features)));
        (fit.layer, fit.set, fit.l2, fit.objective, fit.iterations, fit.status.name(), layers.collect(), sparsity)
    };
    let means = fits.chunk_by(|a, b| a.layer == b.layer).map(|fits| bytes_of(py, &fits[0].mean));
    Ok((fits.iter().map(converted).collect(), means.collect()))
}

/// The outputs of a probe that [`fit`] gave, row after row.
#[pyfunction]
pub(crate) fn probe_outputs<'py>(
    py: Python<'py>,
    layers: Vec<Layer<PyBuffer<f32>>>,
    mean: PyBuffer<f64>,
    features: Features,
) -> PyResult<Bound<'py, PyBytes>> {
    let saved = layers.iter().map(|layer| (layer.0.clone(), layer.2.item_count())).collect();
    let outputs = layers.last().map_or(0, |layer| layer.2.item_count());
    let expected = Architecture::recognise(&saved).map(|kind| (kind.shapes(mean.item_count(), outputs), kind));
    let has_shapes = |shapes: &[[usize; 2]]| {
        let found = layers.iter().map(|(_, weight, bias)| (weight.shape(), bias.item_count()));
        found.eq(shapes.iter().map(|shape| (&shape[..], shape[0])))
    };
    let Some((shapes, architecture)) = expected.filter(|(shapes, _)| has_shapes(shapes)) else {
        return Err(InputError::new_err("these arrays are not the layers of a probe"));
    };
    let dense = |((_, weight, bias), [units, inputs]): (&Layer<PyBuffer<f32>>, [usize; 2])| {
        Ok(Arc::new(Dense { weight: Matrix::new(units, inputs, weight.to_vec(py)?), bias: bias.to_vec(py)? }))
    };
    let probe = Probe::new(architecture, layers.iter().zip(shapes).map(dense).collect::<PyResult<_>>()?);
    let (mean, inputs) = (borrowed(&mean)?, features.inputs()?);
    let outputs = py.detach(|| study::with_threads(None, || Ok(FittedProbe::outputs_of(&probe, mean, &inputs))));
    Ok(bytes_of(py, &outputs.map_err(crate::convert::exception)?.map_err(exception)?))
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
    };
    Ok((name, bytes_of(py, &drawn)))
}
