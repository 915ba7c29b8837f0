//! What probes read: a layer, or a baseline that stands in for one.

use std::sync::Arc;

use data::{Activations, Bags, Column, Counts, InputError, Layer, Scaling, Table, TensorEntry, stream, suggestion};
use kernels::{Matrix, Rows, Sparse};
use train::{Projection, Source, TrainError};

use super::{Fold, Plan};
use crate::settings::Baseline;
use crate::{Error, Study};

/// A layer in a file, whose values have been checked.
#[derive(Clone)]
pub(crate) struct Stored {
    pub file: Arc<Activations>,
    pub entry: TensorEntry,
    pub digest: String,
}

impl Stored {
    pub(super) fn verify(
        file: &Arc<Activations>,
        entries: Vec<TensorEntry>,
        rows: &[usize],
    ) -> Result<Vec<Self>, InputError> {
        let stored = |entry: TensorEntry| {
            let digest = file.layer(&entry, rows)?.verify()?;
            Ok(Self { file: file.clone(), entry, digest })
        };
        entries.into_iter().map(stored).collect()
    }

    pub fn open<'a>(&'a self, rows: &'a [usize]) -> Result<Layer<'a>, InputError> {
        self.file.layer(&self.entry, rows)
    }
}

enum Origin {
    Stored(Stored),
    /// With this many dimensions.
    Subspace(Stored, usize),
    /// Row after row, with this many columns.
    Numbers(Vec<f64>, usize),
    Bags(Bags),
}

pub(crate) struct Input {
    /// The `layer` of result tables.
    pub name: String,
    pub is_layer: bool,
    /// The one layer that a baseline is compared with, unless it is compared with all.
    pub counterpart: Option<String>,
    origin: Origin,
}

/// An input, scaled by one fold's training rows.
pub(crate) struct Opened<'a> {
    pub source: Box<dyn Source + Send + 'a>,
    /// Only a layer's.
    pub scaling: Option<Scaling>,
}

impl Input {
    pub fn stored(&self) -> Option<&Stored> {
        match &self.origin {
            Origin::Stored(stored) | Origin::Subspace(stored, _) => Some(stored),
            Origin::Numbers(..) | Origin::Bags(_) => None,
        }
    }

    /// For a vocabulary, at most.
    pub fn width(&self) -> usize {
        match &self.origin {
            Origin::Stored(stored) => stored.entry.shape[1],
            Origin::Subspace(_, width) | Origin::Numbers(_, width) => *width,
            Origin::Bags(bags) => bags.terms(),
        }
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self.origin, Origin::Bags(_))
    }

    pub fn open<'a>(&'a self, plan: &'a Plan, fold: &Fold) -> Result<Opened<'a>, InputError> {
        let data = &plan.settings.data;
        let scaled = |layer: Layer<'a>| {
            Scaling::fit(&layer, &fold.train, data.standardize).map(|scaling| Scaled { layer, scaling })
        };
        let (source, scaling): (Box<dyn Source + Send>, _) = match &self.origin {
            Origin::Stored(stored) => {
                let scaled = scaled(stored.open(plan.table.input_rows())?)?;
                let scaling = self.is_layer.then(|| scaled.scaling.clone());
                (Box::new(scaled), scaling)
            }
            Origin::Subspace(stored, dimensions) => {
                let mut random = stream(plan.settings.seed, "random subspace", "", 0);
                (
                    Box::new(Projection::subspace(
                        scaled(stored.open(plan.table.input_rows())?)?,
                        *dimensions,
                        &mut random,
                    )),
                    None,
                )
            }
            Origin::Numbers(values, width) => {
                (Box::new(scaled(Layer::of_values(&data.labels, &self.name, values, *width))?), None)
            }
            Origin::Bags(bags) => (Box::new(Counted(bags.count(&fold.train, data.standardize))), None),
        };
        Ok(Opened { source, scaling })
    }
}

/// The study's `layers`, then its baselines.
pub(super) fn plan(study: &Study, table: &Table, layers: Vec<Stored>) -> Result<Vec<Input>, Error> {
    let layer = |stored: &Stored| Input {
        name: stored.entry.name.clone(),
        is_layer: true,
        counterpart: None,
        origin: Origin::Stored(stored.clone()),
    };
    let mut inputs: Vec<Input> = layers.iter().map(layer).collect();
    for baseline in &study.settings.baseline {
        inputs.extend(baseline_inputs(study, table, &layers, baseline)?);
    }
    study.require_distinct("baseline", inputs.iter().map(|input| &input.name))?;
    Ok(inputs)
}

fn baseline_inputs(study: &Study, table: &Table, layers: &[Stored], baseline: &Baseline) -> Result<Vec<Input>, Error> {
    let refuse = |key: &str, cause: String| study.error(format!("{key} of baseline {:?}", baseline.name), cause);
    // The name has only those parts that tell a baseline's inputs apart.
    let input = |parts: &[(&dyn std::fmt::Display, usize)], counterpart: Option<&String>, origin| {
        let parts: String =
            parts.iter().filter(|(_, choices)| *choices > 1).map(|(part, _)| format!("/{part}")).collect();
        Input {
            name: format!("baseline:{}{parts}", baseline.name),
            is_layer: false,
            counterpart: counterpart.cloned(),
            origin,
        }
    };
    let columns = |patterns: &[String]| {
        patterns
            .iter()
            .map(|pattern| table.matching(pattern))
            .collect::<Result<Vec<_>, _>>()
            .map(|found| found.concat())
    };

    if let Some(path) = &baseline.activations {
        let file = Arc::new(Activations::open(path)?);
        let entries = file.layers(baseline.layers.as_deref())?;
        let (rows, expected) = (entries[0].shape[0], layers[0].entry.shape[0]);
        if rows != expected {
            let own = layers[0].file.path().display();
            return Err(refuse("activations", format!("{} has {rows} rows, but {own} has {expected}", path.display())));
        }
        let stored = Stored::verify(&file, entries, table.input_rows())?;
        let counterpart =
            |name| layers.iter().map(|layer| &layer.entry.name).find(|&own| stored.len() > 1 && own == name);
        let each = stored.iter().map(|each| {
            input(&[(&each.entry.name, stored.len())], counterpart(&each.entry.name), Origin::Stored(each.clone()))
        });
        return Ok(each.collect());
    }
    if let Some(sizes) = &baseline.random_subspace {
        let names: Vec<String> = layers.iter().map(|layer| layer.entry.name.clone()).collect();
        let (chosen, mut inputs) = (baseline.layers.as_ref().unwrap_or(&names), Vec::new());
        for name in chosen {
            let layer = layers.iter().find(|layer| layer.entry.name == *name);
            let layer = layer.ok_or_else(|| {
                refuse("layers", format!("the study has no layer {name:?}; {}", suggestion(name, &names)))
            })?;
            for &size in sizes.iter() {
                if size > layer.entry.shape[1] {
                    return Err(refuse(
                        "random_subspace",
                        format!("has {size}, but layer {name:?} is {} wide", layer.entry.shape[1]),
                    ));
                }
                inputs.push(input(
                    &[(name, chosen.len()), (&size, sizes.len())],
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
        (.., words) => Origin::Bags(Bags::of_words(table.column(words.as_deref().unwrap_or_default())?)),
    };
    Ok(vec![input(&[], None, origin)])
}

/// Every row needs every number, since every task must see the same rows on a baseline as on a layer.
fn numbers(columns: &[Column]) -> Result<Origin, InputError> {
    let cells: Vec<_> = columns.iter().map(|column| column.numbers(&[])).collect::<Result<_, _>>()?;
    let values = (0..cells[0].len()).flat_map(|row| cells.iter().filter_map(move |column| column[row]));
    Ok(Origin::Numbers(values.collect(), columns.len()))
}

/// A layer, read through a scaling.
pub(crate) struct Scaled<'a> {
    pub layer: Layer<'a>,
    pub scaling: Scaling,
}

impl Source for Scaled<'_> {
    fn width(&self) -> usize {
        self.layer.width()
    }

    fn total_variance(&self) -> f64 {
        self.scaling.total_variance
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        let values = self.scaling.apply(&self.layer, rows).map_err(|cause| TrainError::Source(cause.into()))?;
        Ok(Rows::Dense(Matrix::new(rows.len(), self.width(), values)))
    }
}

struct Counted(Counts);

impl Source for Counted {
    fn width(&self) -> usize {
        self.0.centre.len()
    }

    fn total_variance(&self) -> f64 {
        self.0.total_variance
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        Ok(Rows::Sparse(Sparse::new(
            rows.iter().map(|&row| self.0.entries[row].clone()).collect(),
            self.0.centre.clone(),
        )))
    }
}
