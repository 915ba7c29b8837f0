//! Finding a probe in a results folder, and reading it.

use std::path::Path;
use std::sync::Arc;

use data::Activations;
use geometry::Subspace;
use kernels::{Matrix, Packed, product};
use probe_core::{AnyProbes, Architecture};
use results::files::{WEIGHTS, scaling_name};
use results::manifest::TaskRecord;
use results::tables::{FitRow, SummaryRow};
use results::{Manifest, read_table};
use serde::Deserialize;
use train::{Dense, Probe};

use crate::Error;
use crate::applying::choose;

/// Which probe of a results folder is meant.
#[derive(Debug, Default, Deserialize)]
pub struct Choice {
    /// This is needed if the study has several.
    pub task: Option<String>,
    /// This is needed if the study has several.
    pub probe: Option<String>,
    /// By default, the selected one.
    pub layer: Option<String>,
    /// Any saved fit, in place of the three above.
    pub id: Option<String>,
}

/// A probe whose weights were saved.
pub struct SavedProbe {
    /// Its row of `probes.csv`, which has its own layer even where the summary pools several.
    pub(crate) fit: FitRow,
    pub(crate) task: TaskRecord,
    pub(crate) probe: Probe,
}

/// What a linear or low-rank probe reads, in raw activation space.
#[derive(Debug)]
pub struct Readout {
    /// The classes, or the columns of values.
    pub outputs: Vec<String>,
    /// Whether those are classes.
    pub has_classes: bool,
    /// A row for each output, or for two classes one that points to the second.
    pub weight: Matrix,
    /// Orthonormal rows that span what changes the prediction.
    pub basis: Vec<Vec<f64>>,
    /// Of the layer's training rows.
    pub mean: Vec<f32>,
}

/// The fit called `id` in a results folder, as a Burn module that takes raw activations: a stack of one.
pub fn load_probe(folder: impl AsRef<Path>, id: &str, device: &burn::tensor::Device) -> Result<AnyProbes, Error> {
    Manifest::read(folder.as_ref())?;
    Ok(read_probe(folder.as_ref(), id)?.module(device))
}

impl Choice {
    /// The fit called `id`.
    pub fn of_id(id: &str) -> Self {
        Self { id: Some(id.into()), ..Self::default() }
    }

    /// The fit's row of `probes.csv`.
    pub(crate) fn fit(&self, folder: &Path) -> Result<FitRow, Error> {
        let id = self.id(folder)?;
        let fit = read_table(folder, |row: &FitRow| row.id == id)?.pop();
        fit.ok_or_else(|| Error::unsuitable(folder, format!("has no fit {id:?} in probes.csv")))
    }

    fn id(&self, folder: &Path) -> Result<String, Error> {
        Manifest::read(folder)?;
        self.id.clone().map_or_else(|| Ok(self.summary_row(folder)?.id), Ok)
    }

    /// The row of `summary.csv` that the task, the probe and the layer name.
    pub fn summary_row(&self, folder: &Path) -> Result<SummaryRow, Error> {
        type Field = fn(&SummaryRow) -> &String;
        let options: [(_, _, Field); 3] = [
            ("task", &self.task, |row| &row.task),
            ("probe", &self.probe, |row| &row.probe),
            ("layer", &self.layer, |row| &row.layer),
        ];
        let mut rows = read_table(folder, |row: &SummaryRow| self.layer.is_some() || row.selected)?;
        for (option, wanted, field) in options {
            let mut names: Vec<String> = rows.iter().map(field).cloned().collect();
            names.dedup();
            let name = choose(option, option, wanted.as_ref(), &names).map_err(|problem| problem.at(folder))?;
            rows.retain(|row| *field(row) == name);
        }
        Ok(rows.swap_remove(0))
    }
}

impl SavedProbe {
    /// Checks that its weights fit its task.
    pub fn open(folder: &Path, choice: &Choice) -> Result<Self, Error> {
        let fit = choice.fit(folder)?;
        let task = Manifest::read(folder)?.task(folder, &fit.task)?.clone();
        let saved = Self { task, probe: read_probe(folder, &fit.id)?, fit };
        let FitRow { id, task: name, .. } = &saved.fit;
        if saved.probe.outputs() != if saved.task.classes.len() == 2 { 1 } else { saved.outputs().len() } {
            let cause = format!("the weights of {id} do not fit task {name:?}; its files are from different runs");
            return Err(Error::unsuitable(folder, cause));
        }
        Ok(saved)
    }

    /// The classes, or the columns of values.
    pub(crate) fn outputs(&self) -> &[String] {
        if self.task.classes.is_empty() { &self.task.columns } else { &self.task.classes }
    }

    /// Tells it from a probe of the same id in another study.
    pub(crate) fn digest(&self) -> String {
        let values = self.probe.layers.iter().flat_map(|layer| layer.weight.values().iter().chain(&layer.bias));
        format!("w{}", &blake3::hash(&values.flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>()).to_hex()[..15])
    }

    /// Refuses a probe that is not linear. `folder` is the one that it was opened from.
    pub fn readout(&self, folder: &Path) -> Result<Readout, Error> {
        let (layers, layer) = (&self.probe.layers, &self.fit.layer);
        let weight = match self.probe.architecture {
            Architecture::Linear => layers[0].weight.clone(),
            Architecture::LowRank(_) => product(&layers[1].weight, &Packed::new(&layers[0].weight)),
            _ => {
                let cause = format!("probe {:?} is not linear, so it has no direction", self.fit.probe);
                return Err(Error::unsuitable(folder, cause));
            }
        };
        let ([outputs, width], has_classes) = (weight.shape(), !self.task.classes.is_empty());
        // Adding one vector to every class's weights changes no prediction.
        let common = if has_classes && outputs > 1 { weight.column_means(f64::from) } else { vec![0.0; width] };
        // Columns of values may be in any units, and a small one still has its own dimension.
        let sizes: Vec<f32> =
            weight.rows().map(|row| row.iter().fold(f32::MIN_POSITIVE, |most, own| own.abs().max(most))).collect();
        let size = |row: usize| if has_classes { 1.0 } else { sizes[row] };
        let contrasts =
            Matrix::from_fn(outputs, width, |row, at| (weight.row(row)[at] - common[at] as f32) / size(row));
        let mut basis = Subspace::of_rows(contrasts.values(), width).map_err(Error::in_method(layer))?.directions();
        basis.truncate(self.outputs().len() - usize::from(has_classes));
        Ok(Readout {
            outputs: self.outputs().to_vec(),
            has_classes,
            weight,
            basis,
            mean: read_mean(folder, layer, self.fit.fold)?,
        })
    }
}

/// The mean of a layer's training rows in a fold.
fn read_mean(folder: &Path, layer: &str, fold: usize) -> Result<Vec<f32>, Error> {
    let (file, name) = (Activations::open(&folder.join(WEIGHTS))?, scaling_name(layer, "mean", fold));
    let mean = file.tensor(&name).and_then(data::Tensor::floats);
    mean.ok_or_else(|| Error::unsuitable(folder, format!("{WEIGHTS} has no tensor {name:?}")))
}

/// The saved probe called `id`.
fn read_probe(folder: &Path, id: &str) -> Result<Probe, Error> {
    let lacks = |cause: String| Error::unsuitable(folder, cause);
    let unsaved = || {
        lacks(format!(
            "has no weights for {id:?}; a layer's chosen probes are saved, or with weights = \"all\" every fit to a layer, \
             but never a baseline's"
        ))
    };
    let file = Activations::open(&Some(folder.join(WEIGHTS)).filter(|path| path.exists()).ok_or_else(unsaved)?)?;
    let find = |prefix: &str, part: &str| file.tensor(&format!("{id}.{prefix}{part}"));
    let architecture =
        Architecture::recognise(|prefix| find(prefix, "bias")?.shape().first().copied()).ok_or_else(unsaved)?;

    let layer = |prefix: &String| {
        let (weight, bias) = (find(prefix, "weight")?, find(prefix, "bias")?);
        let &[units, inputs] = weight.shape() else { return None };
        (bias.shape() == [units] && units * inputs > 0).then_some(())?;
        Some(Arc::new(Dense { weight: Matrix::new(units, inputs, weight.floats()?), bias: bias.floats()? }))
    };
    let layers = architecture.prefixes().iter().map(layer).collect::<Option<Vec<_>>>().filter(|layers| {
        let shapes: Vec<_> = layers.iter().map(|layer| layer.weight.shape()).collect();
        shapes == architecture.shapes(shapes[0][1], shapes[shapes.len() - 1][0])
    });
    Ok(Probe {
        layers: layers.ok_or_else(|| lacks(format!("the tensors of {id:?} in {WEIGHTS} are damaged")))?,
        architecture,
    })
}
