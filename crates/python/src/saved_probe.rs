//! A probe that holds its own weights.

use std::path::PathBuf;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use study::{Prediction, RunOptions};
use train::Predictor;

use crate::convert::{Options, bytes_of, exception, from_json, to_json};
use crate::in_memory::InMemory;
use crate::watch::detached;

type Bytes<'py> = Bound<'py, PyBytes>;

#[pyclass(frozen)]
pub(crate) struct SavedProbe(pub study::SavedProbe);

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}

/// The activations, how to read them, and any table of their sequences.
type Inputs = (PathBuf, String, Option<PathBuf>);

/// The sequences' lengths, each token's logits and any contributions as `f32`, any flags as bytes, and the warnings.
type TokenScores<'py> = (Vec<usize>, Bytes<'py>, Option<Bytes<'py>>, Option<Bytes<'py>>, Vec<String>);

/// The sentences' names and lengths, each word's head or else its depth, and the warnings.
type Trees = (Vec<String>, Vec<usize>, Option<Vec<usize>>, Option<Vec<f64>>, Vec<String>);

fn prediction(
    in_memory: &InMemory,
    (activations, reading, labels): Inputs,
    options: Options,
    check: bool,
) -> PyResult<Prediction> {
    let RunOptions { backend, kernels, .. } = options.checked()?;
    Ok(Prediction {
        activations,
        labels,
        reading: from_json(&reading)?,
        in_memory: in_memory.0.clone(),
        backend,
        kernels,
        check,
    })
}

#[pyclass]
pub(crate) struct Stream(study::Stream);

#[pymethods]
impl Stream {
    /// The logits after each token, as `f32`. `counts` says how many of the tokens each sequence has.
    fn push<'py>(&mut self, py: Python<'py>, tokens: PyBuffer<f64>, counts: Vec<usize>) -> PyResult<Bytes<'py>> {
        let tokens = tokens.to_vec(py)?;
        Ok(bytes_of(py, &py.detach(|| self.0.push(tokens, &counts)).map_err(exception)?))
    }
}

#[pymethods]
impl SavedProbe {
    #[staticmethod]
    fn from_folder(py: Python, folder: PathBuf, choice: &str) -> PyResult<Self> {
        let choice = from_json(choice)?;
        detached(py, || study::SavedProbe::from_folder(&folder, &choice)).map(Self)
    }

    #[staticmethod]
    fn from_file(py: Python, file: PathBuf) -> PyResult<Self> {
        detached(py, || study::SavedProbe::from_file(&file)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(content: &[u8], origin: PathBuf) -> PyResult<Self> {
        study::SavedProbe::from_bytes(content, &origin).map(Self).map_err(exception)
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bytes<'py>> {
        Ok(PyBytes::new(py, &self.0.to_bytes()?))
    }

    fn save(&self, py: Python, file: PathBuf) -> PyResult<()> {
        detached(py, || self.0.save(&file))
    }

    /// Its `ProbeDescription`, as JSON.
    fn description(&self) -> PyResult<String> {
        to_json(&self.0.description)
    }

    fn width(&self) -> usize {
        self.0.predictor.width()
    }

    /// Each layer's weights as `f32` and its biases as `f64`. The first takes raw activations.
    fn layers<'py>(&self, py: Python<'py>) -> Vec<[Bytes<'py>; 2]> {
        let Predictor { centred, centre, .. } = &self.0.predictor;
        let layers = centred.widened(centre.len()).layers;
        let converted = layers.iter().enumerate().map(|(depth, layer)| {
            let bias = if depth == 0 { layer.uncentred_bias(centre).collect() } else { widened(&layer.bias) };
            [bytes_of(py, layer.weight.values()), bytes_of(py, &bias)]
        });
        converted.collect()
    }

    /// The features that a trainer's sparse probe reads, as `u32`.
    fn features<'py>(&self, py: Python<'py>) -> Option<Bytes<'py>> {
        self.0.predictor.features().map(|features| bytes_of(py, features))
    }

    /// The name of the torch module between its layers.
    fn torch_activation(&self) -> &'static str {
        self.0.predictor.kind.torch_activation()
    }

    /// The weights, the basis and the mean of a linear probe, as `f64`.
    fn readout<'py>(&self, py: Python<'py>) -> PyResult<[Bytes<'py>; 3]> {
        let readout = detached(py, || self.0.readout())?;
        let arrays = [widened(readout.weight.values()), readout.basis.concat(), widened(&readout.mean)];
        Ok(arrays.map(|values| bytes_of(py, &values)))
    }

    /// The logits as `f32`, the scores as `f64`, each row's class as `i64` or -1 if there are classes, and the warnings.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        in_memory: &InMemory,
        activations: Inputs,
        options: Options,
        check: bool,
    ) -> PyResult<(Bytes<'py>, Bytes<'py>, Option<Bytes<'py>>, Vec<String>)> {
        let prediction = prediction(in_memory, activations, options, check)?;
        let scores = py.detach(|| prediction.scores(&self.0)).map_err(exception)?;
        let codes = |classes: Vec<Option<usize>>| -> Vec<i64> {
            classes.into_iter().map(|class| class.map_or(-1, |class| class as i64)).collect()
        };
        let predicted = scores.predicted.map(|classes| bytes_of(py, &codes(classes)));
        Ok((bytes_of(py, &scores.logits), bytes_of(py, &scores.values), predicted, scores.notices))
    }

    /// Whether it is a probe of trees.
    fn gives_trees(&self) -> bool {
        self.0.description.kind.tree_measure().is_some()
    }

    fn predict_trees(
        &self,
        py: Python,
        in_memory: &InMemory,
        activations: Inputs,
        options: Options,
        check: bool,
    ) -> PyResult<Trees> {
        let prediction = prediction(in_memory, activations, options, check)?;
        let trees = py.detach(|| prediction.trees(&self.0)).map_err(exception)?;
        Ok((trees.sentences, trees.lengths, trees.heads, trees.depths, trees.notices))
    }

    fn predict_tokens<'py>(
        &self,
        py: Python<'py>,
        in_memory: &InMemory,
        activations: Inputs,
        options: Options,
        check: bool,
    ) -> PyResult<TokenScores<'py>> {
        let prediction = prediction(in_memory, activations, options, check)?;
        let scores = py.detach(|| prediction.token_scores(&self.0)).map_err(exception)?;
        let contributions = scores.contributions.map(|all| bytes_of(py, &all));
        let flagged = scores.flagged.map(|all| bytes_of(py, &Vec::from_iter(all.into_iter().map(u8::from))));
        Ok((scores.lengths, bytes_of(py, &scores.logits), contributions, flagged, scores.notices))
    }

    /// The probability or the value for each of these `f32` logits, as `f64`.
    fn scores_of<'py>(&self, py: Python<'py>, logits: &[u8]) -> Bytes<'py> {
        let logits: Vec<f32> = bytemuck::pod_collect_to_vec(logits);
        bytes_of(py, &Vec::from_iter(logits.chunks(self.0.description.logits()).flat_map(|row| self.0.scores_of(row))))
    }

    fn stream(&self, sequences: usize) -> PyResult<Stream> {
        self.0.stream(sequences).map(Stream).map_err(exception)
    }

    /// The name of the pool that makes its rows of a sequence so far.
    fn stream_pool(&self) -> PyResult<&'static str> {
        self.0.stream_pool().map(data::Pool::name).map_err(exception)
    }

    /// The logit that a stream flags above, and any warning about it.
    fn stream_threshold(&self) -> (Option<f64>, Option<String>) {
        self.0.stream_threshold()
    }

    fn with_threshold(&self, probability: f64) -> PyResult<Self> {
        self.0.with_threshold(probability).map(Self).map_err(exception)
    }

    fn model_layers(&self) -> Vec<String> {
        self.0.model_layers()
    }

    /// Refuses states that were made otherwise than its own, and gives the warnings about other weights.
    fn check_states(&self, extraction: data::Extraction, origin: PathBuf) -> PyResult<Vec<String>> {
        self.0.check_states(extraction, &origin).map_err(exception)
    }
}
