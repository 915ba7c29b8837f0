//! Layers in hand, to try one method at a time on. A [`crate::Study`] is the way to sweep them.

use std::path::Path;

use analysis::Space;
use data::{
    Activations, Categories, Dealer, Label, Layer, LayerEntry, Part, Reading, Scaling, Shares, Shuffler, Split,
};
use data::{control_task, stream, suggestion};
use geometry::{Finding, Frame, Latent, Method, Property, Subspace};
use kernels::{Backend, Device};
use train::Workspace;

use crate::plan::Scaled;
use crate::{Error, StudyError};

const ORIGIN: &str = "the latent space";
const CONTROLS: u64 = 5;

/// The frozen activations of some rows, by layer. It computes on the CPU.
#[derive(Default)]
pub struct LatentSpace {
    layers: Vec<(String, Values)>,
}

enum Values {
    Stored(LayerEntry),
    /// Row after row, with this width.
    Held(Vec<f64>, usize),
}

/// A class for each row, and what the rows have in common.
#[derive(Clone, Debug)]
pub struct Labels {
    classes: Vec<Label>,
    count: usize,
    groups: Option<Categories>,
    types: Option<Categories>,
}

/// A linear probe of one layer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProbeResult {
    /// On test rows, at the penalty that validation rows chose.
    pub accuracy: f64,
    /// That less the mean accuracy on five control tasks, or on five permutations if the labels have no types.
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
        let codes = classes.iter().map(|class| sorted.binary_search(&class).ok().map(|code| code as u32));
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
    /// With no layers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The `[rows, width]` layers of a file, a folder or a pattern.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let layers = Activations::open(path.as_ref())?.layers(&Reading::default(), None)?.layers;
        Ok(Self { layers: layers.into_iter().map(|entry| (entry.name.clone(), Values::Stored(entry))).collect() })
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
        self.layers.retain(|(own, _)| own != name);
        self.layers.push((name.into(), Values::Held(values, width)));
        Ok(self)
    }

    /// The names of its layers.
    pub fn layers(&self) -> impl Iterator<Item = &str> {
        self.layers.iter().map(|(name, _)| name.as_str())
    }

    /// Fits `method` on 70% of the groups. Half of the others validate, and half are its held-out rows.
    pub fn fit(&self, method: &dyn Method, layer: &str, labels: &Labels) -> Result<Finding, Error> {
        self.with_latent(layer, labels, |latent, _| method.fit(latent))
    }

    /// The linear probe, with its controls, on the split of [`Self::fit`].
    pub fn linear_probe(&self, layer: &str, labels: &Labels) -> Result<ProbeResult, Error> {
        self.with_latent(layer, labels, |latent, (split, groups)| {
            let (real, sides) = (&labels.classes, Categories::of(&split.parts));
            let shuffler = Shuffler::new(Shuffler::best_scheme(real, groups, &sides), real, groups, &sides);
            let control = |seed| match &labels.types {
                Some(types) => {
                    Some(control_task(real, types, &split.rows(Part::Train), &mut stream(0, "control task", "", seed)))
                }
                None => shuffler.as_ref().map(|shuffler| shuffler.draw(&mut stream(0, "permutation", "", seed))),
            };
            let (direction, scores) = latent.probe_against(&(0..CONTROLS).filter_map(control).collect::<Vec<_>>())?;
            let weights: Vec<f32> = direction.concat().iter().map(|&weight| weight as f32).collect();
            let basis =
                Subspace::of_rows(&weights, latent.width())?.directions().into_iter().take(labels.count - 1).collect();
            Ok(ProbeResult {
                accuracy: scores[0],
                selectivity: scores[0] - analysis::mean(&scores[1..]).unwrap_or(f64::NAN),
                direction,
                basis,
            })
        })
    }

    fn with_latent<T>(
        &self,
        name: &str,
        labels: &Labels,
        work: impl FnOnce(&Latent, (&Split, &Categories)) -> Result<T, geometry::MethodError>,
    ) -> Result<T, Error> {
        let Some((_, values)) = self.layers.iter().find(|(own, _)| own == name) else {
            return Err(refuse(
                name,
                format!("there is no such layer; {}", suggestion(name, &self.layers().collect::<Vec<_>>())),
            ));
        };
        let count = match values {
            Values::Stored(entry) => entry.shape[0],
            Values::Held(values, width) => values.len() / width,
        };
        let lens = [&labels.groups, &labels.types].into_iter().flatten().map(|each| each.codes.len());
        if let Some(len) = lens.chain([labels.classes.len()]).find(|&len| len != count) {
            return Err(refuse(name, format!("has {count} rows, but the labels, groups or types have {len}")));
        }
        if labels.count < 2 {
            return Err(refuse("labels", "there must be at least two classes".into()));
        }
        let rows = Vec::from_iter(0..count);
        let layer = match values {
            Values::Stored(entry) => entry.open(&rows)?,
            Values::Held(values, width) => Layer::of_values(Path::new(ORIGIN), name, values, *width),
        };
        layer.verify()?;

        let groups = labels.groups.clone().unwrap_or_else(|| Categories::singletons(count));
        let strata = Categories::of(&labels.classes);
        let split = Split::draw(&Dealer::new(&groups, Some(&strata), &[&labels.classes]), Shares::default(), 0)
            .map_err(|fault| fault.at(Path::new(ORIGIN)))?;
        let [train, val, test] = Part::ALL.map(|part| split.rows(part));
        let (device, source) =
            (Device::open(Backend::Cpu, None)?, Scaled { scaling: Scaling::fit(&layer, &train, true)?, layer });
        let frame = Frame {
            workspace: Workspace::ample(&device),
            source: &source,
            mean: &source.scaling.mean,
            scale: &source.scaling.scale,
            groups: &groups.codes,
            train: &train,
            val: &val,
            held_out: &test,
            streams: &|purpose, index| stream(0, purpose, "", index),
            resamples: 0,
        };
        let property = Property {
            name: "test",
            labels: &labels.classes,
            space: &Space::Classes { count: labels.count, balance: false },
        };
        let found = work(&Latent::new(frame, property, None), (&split, &groups));
        if let Values::Stored(entry) = values {
            entry.check_unchanged()?;
        }
        found.map_err(Error::in_method(name))
    }
}
