//! Fitting a caller's own arrays or tensors, with no folder and no control.

use std::sync::Arc;

use analysis::LabelSpace;
use kernels::Status;
use probe_core::{Kind, ProbeConfig, ProbeSpec};
use rand::seq::SliceRandom;

use super::dataset::Checked;
use super::opened::{Opened, Split};
use super::{Dataset, FittedModule, FittedProbe, Hyperparameters, Inputs, Trainer};
use crate::fast::linear::design::Prepared;
use crate::fast::linear::rotated::Rotated;
use crate::input::target::RowWeights;
use crate::reference::{self, Training};
use crate::{
    Design, Fit, Grid, Layers, Predictor, Setting, Source, TrainError, cost, device_for, multilabel_refusal,
    uses_reference,
};

/// One in so many rows stops a network's training, unless the dataset names rows for that.
const VALIDATION_PERIOD: usize = 10;
/// Layers that share a GPU's launches.
const GPU_LAYERS: usize = 16;
/// Without a basis, one fit takes about this many iterations over the root of its penalty.
const PLAIN_ITERATIONS: f64 = 10.0;
/// The products of a lone fit are bound by memory, and so are this much slower than a stack's.
const PLAIN_SLOWNESS: f64 = 8.0;

/// Some of the settings of one label set.
struct Share<'a> {
    set: usize,
    labels: &'a Checked,
    /// The place of each of those settings in the whole grid.
    places: Vec<usize>,
    /// The settings as they were given, before any `C` became a penalty.
    given: Vec<Setting>,
    grid: Grid,
}

impl<'a> Share<'a> {
    /// The settings that AdamW trains for these labels, or else all the others.
    fn new(set: usize, labels: &'a Checked, whole: &Grid, is_network: bool) -> Self {
        let settings = whole.settings.iter().cloned().enumerate();
        let settings = settings.filter(|(_, setting)| setting.network_units(&labels.space).is_some() == is_network);
        let (places, settings): (_, Vec<Setting>) = settings.unzip();
        Self { set, labels, places, given: settings.clone(), grid: Grid { settings, ..*whole } }
    }

    /// Works out the penalties for the training rows of `split`. As in scikit-learn, a row of weight 2 counts as two.
    fn settled(self, data: &Dataset, split: &Split) -> Self {
        Self { grid: self.grid.for_rows(|| data.total_weight(self.labels, &split.train)).into_owned(), ..self }
    }

    /// What fit number `index` of its grid costs on `layer`.
    fn cost(&self, layer: &Inputs, split: &Split, index: usize) -> u64 {
        let width = kernels::cost_width(layer.width(), layer.entries.is_some());
        let reads_tokens = self.grid.settings[0].architecture.reads_tokens();
        let spans = layer.tokens().ok().filter(|_| reads_tokens).map(|(_, spans)| spans);
        let rows = spans.map_or(split.train.len(), |spans| split.train.iter().map(|&row| spans[row].len()).sum());
        cost(self.labels.at(&self.grid), index / self.grid.seeds, rows, width)
    }

    /// Whether fit number `index` of its grid is a further seed of a setting that no seed changes.
    fn is_copy(&self, index: usize) -> bool {
        let seeds = self.grid.seeds;
        !index.is_multiple_of(seeds) && !self.grid.settings[index / seeds].is_seeded(&self.labels.space)
    }

    /// Fit number `index` of its grid on `layer`, as the caller gets it.
    fn fitted(&self, spec: &ProbeSpec, layer: &FittedLayer, index: usize, fit: Fit) -> FittedProbe {
        let setting = &self.grid.settings[index / self.grid.seeds];
        FittedProbe {
            layer: layer.index,
            set: self.set,
            l2: setting.l2,
            output_l2: Vec::new(),
            l1: setting.sparsity.l1(),
            k: setting.k(),
            objective: fit.objective.filter(|_| fit.status != Status::Diverged),
            iterations: fit.iterations,
            status: fit.status,
            seed: index % self.grid.seeds,
            setting: self.given[index / self.grid.seeds].spec(spec),
            predictor: Predictor {
                kind: spec.kind,
                has_classes: matches!(self.labels.space, LabelSpace::Classes { .. }),
                is_multilabel: self.labels.is_multilabel(),
                centred: fit.probe.unscaled(layer.factors).in_own_units(&self.labels.space),
                centre: layer.centre.clone(),
                is_unit: false,
            },
        }
    }
}

/// A layer's place in the dataset, and how it was scaled.
struct FittedLayer<'a> {
    index: usize,
    factors: &'a [f64],
    centre: Arc<[f64]>,
}

impl Trainer {
    /// Fits a built-in kind to every layer and label set at every setting. `probe` is a kind's config, or a
    /// [`ProbeSpec`] with any of its keys.
    ///
    /// The fits come by layer, then by label set, then by size or k, then by `l2` and `l1` from the strongest down,
    /// and then by seed.
    pub fn fit(
        &self,
        data: &Dataset,
        probe: impl Into<ProbeSpec>,
        hyperparameters: &Hyperparameters,
    ) -> Result<Vec<FittedProbe>, TrainError> {
        let given: ProbeSpec = probe.into();
        let mut spec = hyperparameters.applied_to(given.clone())?;
        if spec.kind == Kind::Knn {
            let checked = spec.keep_k_within(data.fewest_labelled()?, given.k.is_none());
            checked.map_err(|(key, cause)| TrainError::Setting { key, cause })?;
        }
        if spec.kind.tree_measure().is_some() {
            return Err(TrainError::without_trees());
        }
        let is_sparse = data.layers.iter().any(|layer| layer.entries.is_some());
        Self { device: device_for(&self.device, is_sparse), ..self.clone() }.fit_spec(data, &spec)
    }

    fn fit_spec(&self, data: &Dataset, spec: &ProbeSpec) -> Result<Vec<FittedProbe>, TrainError> {
        if spec.l2_per_output {
            return self.fit_per_output(data, spec);
        }
        let grid = Grid::of(spec);
        let labels = data.checked_labels()?;
        if let Some(cause) = multilabel_refusal(spec.kind).filter(|_| labels.iter().any(Checked::is_multilabel)) {
            return Err(TrainError::invalid("labels", cause));
        }
        // Only networks hold out rows. They are fitted apart, so that no fit loses rows to a neighbour.
        let mut rounds = Vec::new();
        for is_network in [false, true] {
            let shares = labels.iter().enumerate().map(|(set, labels)| Share::new(set, labels, &grid, is_network));
            let shares: Vec<Share> = shares.filter(|share| !share.places.is_empty()).collect();
            if !shares.is_empty() {
                let split = self.split(data, is_network)?;
                rounds.push((Vec::from_iter(shares.into_iter().map(|share| share.settled(data, &split))), split));
            }
        }
        for (shares, split) in &rounds {
            for (share, layer) in shares.iter().flat_map(|share| data.layers.iter().map(move |layer| (share, layer))) {
                self.device.meter.progress.plan((0..share.grid.fits()).map(|fit| share.cost(layer, split, fit)).sum());
            }
        }
        let mut fitted = Vec::new();
        for (shares, split) in &rounds {
            fitted.extend(self.fit_shares(data, spec, shares, split)?);
        }
        fitted.sort_by_key(|(place, fit)| (fit.layer, fit.set, *place));
        Ok(fitted.into_iter().map(|(_, fit)| fit).collect())
    }

    /// Every fit of `shares`, with the place of its setting in the whole grid.
    fn fit_shares(
        &self,
        data: &Dataset,
        spec: &ProbeSpec,
        shares: &[Share],
        split: &Split,
    ) -> Result<Vec<(usize, FittedProbe)>, TrainError> {
        let mut fitted = Vec::new();
        let at_once = if self.device.is_gpu() { GPU_LAYERS } else { 1 };
        let numbered = Vec::from_iter(data.layers.iter().enumerate());
        for batch in numbered.chunk_by(|a, b| a.1.width() == b.1.width()).flat_map(|alike| alike.chunks(at_once)) {
            let opened = batch.iter().map(|&(layer, inputs)| self.open(layer, inputs, split, spec.kind.reads_tokens()));
            let opened: Vec<Opened> = opened.collect::<Result<_, _>>()?;
            let sources: Vec<&dyn Source> = opened.iter().map(|layer| &*layer.source as &dyn Source).collect();
            let mut layers = Layers::new(&sources, &split.train, &split.val);
            layers.weights = split.weights.as_deref();
            let tightening = self.skip_basis(&mut layers, shares)?;
            let tightened = |share: &Share| Grid { tolerance: share.grid.tolerance * tightening, ..share.grid.clone() };
            let grids: Vec<Grid> = shares.iter().map(tightened).collect();
            let targets = Vec::from_iter(shares.iter().zip(&grids).map(|(share, grid)| share.labels.at(grid)));
            let on_fit =
                |target: usize, fit| self.device.meter.progress.end(shares[target].cost(batch[0].1, split, fit));
            let mut fits = self.fit_layers(layers, &targets, &on_fit)?;
            for (source, (&(index, _), Opened { scaling, .. })) in batch.iter().zip(&opened).enumerate() {
                // Cosines are taken about 0.
                let centre = if spec.kind == Kind::Knn { vec![0.0; scaling.mean.len()] } else { scaling.mean.clone() };
                let layer = FittedLayer { index, factors: &scaling.factor, centre: centre.into() };
                for (target, share) in shares.iter().enumerate() {
                    for (index, fit) in
                        fits.take(source, target).into_iter().enumerate().filter(|(index, _)| !share.is_copy(*index))
                    {
                        fitted.push((share.places[index / share.grid.seeds], share.fitted(spec, &layer, index, fit)));
                    }
                }
            }
        }
        Ok(fitted)
    }

    /// Trains any kind, your own too, by Burn's autodiff and AdamW. The fits come in the order of [`Self::fit`].
    ///
    /// Label sets that follow one another and have the same shape are one stack. Dropout is the module's own affair.
    pub fn fit_modules<C: ProbeConfig>(
        &self,
        data: &Dataset,
        config: &C,
        hyperparameters: &Hyperparameters,
    ) -> Result<Vec<FittedModule<C::Probes>>, TrainError> {
        if C::TREE_MEASURE.is_some() {
            return Err(TrainError::without_trees());
        }
        let grid = Grid::of(&hyperparameters.for_module()?);
        let labels = data.checked_labels()?;
        if labels.iter().any(Checked::is_multilabel) {
            return Err(TrainError::invalid(
                "labels",
                "a module has no multilabel loss; give each label a set of two classes".to_owned(),
            ));
        }
        let targets = Vec::from_iter(labels.iter().map(|set| set.at(&grid)));
        let split = self.split(data, true)?;
        let weights = RowWeights(split.weights.as_deref());
        let mut fitted = Vec::new();
        for (layer, inputs) in data.layers.iter().enumerate() {
            let Opened { source, scaling } = self.open(layer, inputs, &split, C::READS_TOKENS)?;
            let sources: [&dyn Source; 1] = [&source];
            let layers = Layers::new(&sources, &split.train, &split.val);
            for setting in &grid.settings {
                let optimizer = setting.optimizer.expect("the keys of an MLP include AdamW's");
                let training = Training { l2: setting.l2.unwrap_or(0.0), optimizer, max_steps: grid.max_iterations };
                let trained =
                    self.with_job(&layers, |job| reference::fit_modules(job, config, &targets, weights, training))?;
                let convert = |(set, trained): (usize, _)| {
                    FittedModule::new([layer, set], setting, trained, &scaling, &labels[set].space)
                };
                fitted.extend(trained.into_iter().enumerate().map(convert));
            }
        }
        fitted.sort_by_key(|fit| (fit.layer, fit.set));
        Ok(fitted)
    }

    /// The rows to fit, and if the kind `validates`, those that stop its training. A row of weight 0 is in neither.
    fn split(&self, data: &Dataset, validates: bool) -> Result<Split, TrainError> {
        let [mut train, mut val] = data.sides()?;
        if validates && val.is_empty() {
            train.shuffle(&mut self.stream("validation", 0));
            val = train.split_off(train.len() - train.len() / VALIDATION_PERIOD);
            train.sort_unstable();
            val.sort_unstable();
            // Too few rows to spare any must stop on their own loss.
            if val.is_empty() {
                val.clone_from(&train);
            }
        }
        Ok(Split { train, val, weights: data.scaled_weights() })
    }

    /// A few strongly penalised logistic fits end sooner than a decomposition would, so `layers` get a design without
    /// a basis. Returns the factor on their tolerance under which the penalty's curvature alone vouches for the gap.
    fn skip_basis(&self, layers: &mut Layers, shares: &[Share]) -> Result<f64, TrainError> {
        let is_logistic = |share: &Share| {
            let space = &share.labels.space;
            matches!(space, LabelSpace::Classes { .. }) && share.grid.settings[0].needs_design(space)
        };
        let source = layers.sources[0];
        let shape @ [rows, width] = [layers.train.len(), source.width()];
        let penalties = || shares[0].grid.settings.iter().map(|setting| setting.l2.unwrap_or(0.0));
        let iterations: f64 = penalties().map(|l2| PLAIN_ITERATIONS / l2.min(1.0).sqrt()).sum();
        let outputs: usize = shares.iter().map(|share| share.labels.space.outputs()).sum();
        let iterating = iterations * (PLAIN_SLOWNESS + outputs as f64) * (2 * rows * width) as f64;
        let is_cheaper = iterating < Design::footprint(shape, false).multiplications as f64;
        let is_plain =
            !self.device.is_gpu() && !uses_reference(&self.device) && !source.is_sparse() && self.standardize;
        if !(is_plain && is_cheaper && shares.iter().all(is_logistic)) {
            return Ok(1.0);
        }
        layers.designs = vec![Design(Prepared::Host(Rotated::plain(source, layers.train)?))];
        // The stop rule assumes a curvature of at most l2 + 1/8 along a standardised feature.
        let weakest = penalties().fold(f64::INFINITY, f64::min);
        Ok(weakest / (weakest + 0.125))
    }
}
