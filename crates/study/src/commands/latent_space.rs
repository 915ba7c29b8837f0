//! Layers in hand, to try one method at a time on. Each call is a study of one layer, as it is from Python.

use std::path::{Path, PathBuf};

use analysis::Metric;
use data::{Activations, Bytes, Categories, InMemory, InMemoryArray, InMemoryColumn, Reading, suggestion};
use geometry::{Finding, Frame, Latent, Method, Property};
use kernels::{Backend, Device, Matrix};
use results::store::Store;
use train::Trainer;

use crate::error::StudyError;
use crate::running::budget::Budget;
use crate::running::schedule;
use crate::running::stopwatch::Stopwatch;
use crate::saved_probe::read_subspace;
use crate::settings::{Columns, Study};
use crate::unit::{self, Batch, WorkerContext};
use crate::{Error, plan, reduce, with_threads};

const ORIGIN: &str = "the latent space";
const ARRAYS: &str = "<activations>";
const TABLE: &str = "<labels>";

/// The frozen activations of some rows, by layer. It computes on the CPU.
#[derive(Default)]
pub struct LatentSpace {
    layers: Vec<Layer>,
}

struct Layer {
    name: String,
    /// `[rows, width]`
    shape: [usize; 2],
    values: Values,
}

enum Values {
    Stored(PathBuf),
    /// Row after row of `f64`.
    Held(Bytes),
}

/// A class for each row, and what the rows have in common.
#[derive(Clone, Debug)]
pub struct Labels {
    classes: Vec<usize>,
    count: usize,
    groups: Option<Categories>,
    types: Option<Categories>,
}

/// A linear probe of one layer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProbeResult {
    /// Accuracy is measured on test rows, at the penalty that validation rows chose.
    pub accuracy: f64,
    /// Selectivity is the accuracy less its mean on a study's default controls: control tasks if the labels have types,
    /// or else permutations.
    pub selectivity: f64,
    /// The weights for raw activations: a row for each class, or for two classes one that points to the second.
    pub direction: Vec<Vec<f64>>,
    basis: Vec<Vec<f64>>,
}

fn refuse(place: &str, cause: String) -> Error {
    StudyError::new(ORIGIN, place, cause).into()
}

impl Labels {
    /// Classes are numbered in their sorted order.
    pub fn new<T: Ord>(classes: impl IntoIterator<Item = T>) -> Self {
        let classes: Vec<T> = classes.into_iter().collect();
        let sorted = Vec::from_iter(std::collections::BTreeSet::from_iter(&classes));
        let codes = classes.iter().map(|class| sorted.partition_point(|&other| other < class));
        Self { classes: codes.collect(), count: sorted.len(), groups: None, types: None }
    }

    /// Rows of one group, such as a document, stay on one side of the split.
    pub fn groups<T: std::hash::Hash + Eq>(self, groups: impl IntoIterator<Item = T>) -> Self {
        Self { groups: Some(Categories::of(groups)), ..self }
    }

    /// Control tasks give each type, such as a word, a random class.
    pub fn types<T: std::hash::Hash + Eq>(self, types: impl IntoIterator<Item = T>) -> Self {
        Self { types: Some(Categories::of(types)), ..self }
    }
}

impl ProbeResult {
    /// The part of `activation` that the probe reads, and the rest. They are orthogonal, and add up to it.
    ///
    /// `None` if it is not as wide as the layer.
    pub fn decompose(&self, activation: &[f64]) -> Option<(Vec<f64>, Vec<f64>)> {
        let mut concept = (activation.len() == self.direction[0].len()).then(|| vec![0.0; activation.len()])?;
        for direction in &self.basis {
            let along: f64 = direction.iter().zip(activation).map(|(a, b)| a * b).sum();
            concept.iter_mut().zip(direction).for_each(|(sum, direction)| *sum += along * direction);
        }
        let residual = activation.iter().zip(&concept).map(|(whole, part)| whole - part).collect();
        Some((concept, residual))
    }
}

impl LatentSpace {
    /// Makes a space that has no layers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The `[rows, width]` layers of a file, a folder or a pattern.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let entries = Activations::open(path.as_ref())?.layers(&Reading::default(), None)?.layers;
        let layer = |entry: data::LayerEntry| Layer {
            name: entry.name,
            shape: entry.shape,
            values: Values::Stored(path.as_ref().into()),
        };
        Ok(Self { layers: entries.into_iter().map(layer).collect() })
    }

    /// Adds a layer of `values`, row after row, in place of any of that name.
    pub fn with_layer(
        mut self,
        name: &str,
        width: usize,
        values: impl IntoIterator<Item = impl Into<f64>>,
    ) -> Result<Self, Error> {
        let values: Vec<f64> = values.into_iter().map(Into::into).collect();
        if values.is_empty() || width == 0 || !values.len().is_multiple_of(width) {
            return Err(refuse(name, format!("{} values do not make rows of {width}", values.len())));
        }
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.layers.retain(|layer| layer.name != name);
        self.layers.push(Layer {
            name: name.into(),
            shape: [values.len() / width, width],
            values: Values::Held(Bytes::new(bytes)),
        });
        Ok(self)
    }

    /// The names of its layers.
    pub fn layers(&self) -> impl Iterator<Item = &str> {
        self.layers.iter().map(|layer| layer.name.as_str())
    }

    /// Fits `method` on 70% of the groups. Half of the others validate, and half are its held-out rows.
    pub fn fit(&self, method: &dyn Method, layer: &str, labels: &Labels) -> Result<Finding, Error> {
        let (plan, sources) = plan::build(&self.study(layer, labels)?)?;
        let (device, fold, task) = (Device::open(Backend::Cpu, None)?, &plan.folds[0], &plan.tasks[0]);
        let opened = sources.inputs[0].open(&plan, &plan.inputs[0], fold, &device)?;
        let scaling = opened.scaling.ok_or_else(|| refuse(layer, "it is not a layer".into()))?;
        let frame = Frame {
            trainer: &Trainer::with_device(device.clone()).seed(plan.settings.seed),
            source: &*opened.source,
            mean: &scaling.mean,
            scale: &scaling.scale,
            groups: &plan.groups.codes,
            train: &fold.train,
            val: &fold.val,
            held_out: &fold.test,
            resamples: 0,
        };
        let property = Property { name: "test", labels: task.real(), space: &task.space };
        let found = method.fit(&Latent::new(frame, property, None));
        sources.check_unchanged(&[0])?;
        found.map_err(Error::in_method(layer))
    }

    /// The linear probe, with its controls, on the split of [`Self::fit`].
    pub fn linear_probe(&self, layer: &str, labels: &Labels) -> Result<ProbeResult, Error> {
        let study = self.study(layer, labels)?;
        with_threads(None, || {
            let (plan, sources) = plan::build(&study)?;
            let device = Device::open(Backend::Cpu, None)?;
            let budget = Budget::new(&plan, None, std::slice::from_ref(&device))?;
            let assignment = schedule::assignments(&plan, &budget, &[(0, 0)], false).remove(0);
            // Nothing is saved there. Only a layer that outgrows the memory would get a scratch file.
            let store = Store { path: std::env::temp_dir() };
            let context =
                WorkerContext { plan: &plan, sources: &sources, store: &store, stopwatch: &Stopwatch::default() };
            let units =
                Batch::prepare(&context, &device, assignment).and_then(|batch| unit::solve(batch, &|_, _, _| ()));
            sources.check_unchanged(&[0])?;
            let units = units?;

            let results = &units[0].task_probes[0];
            let Some(&[weight, bias]) = results.sets[0].outcomes[results.chosen()][0].saved.first() else {
                return Err(refuse(layer, "its linear probe diverged".into()));
            };
            let weight = Matrix::new(bias.len, weight.len / bias.len, units[0].blobs.floats(weight));
            let summary = reduce::first_summary(&plan, &units).remove(0);
            let value = |measurement: Option<analysis::Measurement>| measurement.map_or(f64::NAN, |found| found.value);
            Ok(ProbeResult {
                accuracy: value(summary.metrics.get(Metric::Accuracy)),
                selectivity: value(summary.selectivity),
                direction: weight.rows().map(|row| row.iter().copied().map(f64::from).collect()).collect(),
                basis: read_subspace(&weight, true).map_err(Error::in_method(layer))?,
            })
        })
    }

    /// The default study of one layer.
    fn study(&self, name: &str, labels: &Labels) -> Result<Study, Error> {
        let Some(Layer { shape: shape @ [rows, width], values, .. }) =
            self.layers.iter().find(|layer| layer.name == name)
        else {
            return Err(refuse(
                name,
                format!("there is no such layer; {}", suggestion(name, &self.layers().collect::<Vec<_>>())),
            ));
        };
        let others = [("group", &labels.groups), ("type", &labels.types)];
        let others = others.into_iter().filter_map(|(name, column)| Some((name, &column.as_ref()?.codes)));
        let columns: Vec<(&str, &Vec<usize>)> = [("label", &labels.classes)].into_iter().chain(others).collect();
        if let Some((_, codes)) = columns.iter().find(|(_, codes)| codes.len() != *rows) {
            return Err(refuse(name, format!("has {rows} rows, but the labels, groups or types have {}", codes.len())));
        }
        if labels.count < 2 {
            return Err(refuse("labels", "there must be at least two classes".into()));
        }

        let mut in_memory = InMemory::default();
        let column = |(name, codes): (&str, &Vec<usize>)| {
            (name.into(), InMemoryColumn::Integers(codes.iter().map(|&code| code as i64).collect()))
        };
        in_memory.add_table(Path::new(TABLE), columns.into_iter().map(column).collect());
        let activations = match values {
            Values::Stored(path) => path.clone(),
            Values::Held(bytes) => {
                let (shape, strides, bytes) = (shape.to_vec(), vec![*width, 1], bytes.clone());
                let array = InMemoryArray { name: name.into(), type_name: "f64".into(), shape, strides, bytes };
                in_memory.add_arrays(Path::new(ARRAYS), vec![array])?;
                ARRAYS.into()
            }
        };
        let columns = Columns {
            activations,
            labels: TABLE.into(),
            tasks: vec![vec!["label".into()]],
            group: labels.groups.as_ref().map(|_| "group".into()),
            types: labels.types.as_ref().map(|_| "type".into()),
            target: results::tables::Target::Classes,
            split: None,
            layers: Some(vec![name.into()]),
            id: None,
            reading: Reading::default(),
        };
        columns.into_study(in_memory, ORIGIN)
    }
}
