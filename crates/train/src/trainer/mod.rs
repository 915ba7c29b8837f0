//! The public trainer: arrays or tensors and labels in, fitted probes out. It knows no folder, split or control.

mod dataset;
mod fitted;
mod settings;
mod sparse_inputs;
mod standardized;

use analysis::LabelSpace;
pub use dataset::{Dataset, Inputs, LabelSet};
pub use fitted::{FittedModule, FittedProbe};
use kernels::{Backend, Device};
use probe_core::ProbeConfig;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
pub use settings::{Hyperparameters, MeanDifferenceConfig, ProbeKind, SparseConfig};
use standardized::Standardized;

use crate::fast::linear::design::Prepared;
use crate::fast::linear::rotated::Rotated;
use crate::input::target::RowWeights;
use crate::reference::{self, Training};
use crate::{Design, Grid, Job, Source, Target, TrainError, Workspace};

/// One in so many rows stops a network's training, unless the dataset names rows for that.
const VALIDATION_PERIOD: usize = 10;
/// Layers that share a GPU's launches.
const GPU_LAYERS: usize = 16;
/// Without a basis, one fit takes about this many iterations over the root of its penalty.
const PLAIN_ITERATIONS: f64 = 10.0;
/// The products of a lone fit are bound by memory, and so are this much slower than a stack's.
const PLAIN_SLOWNESS: f64 = 8.0;

/// Fits stacks of probes on one device.
#[derive(Clone, Debug)]
pub struct Trainer {
    device: Device,
    standardize: bool,
    seed: u64,
}

impl Trainer {
    /// A trainer on a backend.
    pub fn new(backend: Backend) -> Result<Self, TrainError> {
        Ok(Self::with_device(Device::open(backend, None)?))
    }

    /// A trainer on your own Burn device: wgpu, ndarray or flex. Tensors that are on it stay there.
    pub fn on(device: &burn::tensor::Device) -> Result<Self, TrainError> {
        Ok(Self::with_device(Device::of_burn(device)?))
    }

    #[doc(hidden)]
    pub fn with_device(device: Device) -> Self {
        Self { device, standardize: true, seed: 0 }
    }

    /// Whether each feature is divided by its deviation before the penalty applies, as it is by default.
    pub fn standardize(self, standardize: bool) -> Self {
        Self { standardize, ..self }
    }

    /// The seed of initial weights, minibatches, random features and drawn validation rows. It is 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The Burn device that it computes on.
    pub fn device(&self) -> &burn::tensor::Device {
        self.device.burn()
    }

    /// Fits a built-in kind to every layer and label set at every penalty, by the fused solvers.
    ///
    /// The fits come by layer, then by label set, then by k, and then by `l2` and `l1` from the strongest down.
    pub fn fit(
        &self,
        data: &Dataset,
        kind: impl Into<ProbeKind>,
        hyperparameters: &Hyperparameters,
    ) -> Result<Vec<FittedProbe>, TrainError> {
        let device = crate::device_for(&self.device, data.layers.iter().any(|layer| layer.entries.is_some()));
        if device.backend != self.device.backend {
            return Self { device, ..self.clone() }.fit(data, kind, hyperparameters);
        }
        let kind = kind.into();
        let grid = hyperparameters.grid(&kind)?;
        let labels = data.checked_labels()?;
        if data.row_weights.is_some() && kind.is_mean_difference {
            return Err(TrainError::Invalid {
                argument: "row weights",
                cause: "a mean-difference probe takes none".into(),
            });
        }
        let validates = labels.iter().any(|set| grid.settings[0].network_units(&set.space).is_some());
        let (train, val) = self.split(data, validates)?;
        let weights = data.scaled_weights();

        let (mut fitted, mut first) = (Vec::new(), 0);
        let at_once = if self.device.is_gpu() { GPU_LAYERS } else { 1 };
        for layers in data.layers.chunk_by(|a, b| a.width() == b.width()).flat_map(|alike| alike.chunks(at_once)) {
            let opened = (first..).zip(layers).map(|(layer, inputs)| {
                self.open(layer, inputs, (&train, &weights), grid.settings[0].architecture.reads_tokens())
            });
            let opened: Vec<Standardized> = opened.collect::<Result<_, _>>()?;
            let sources: Vec<&dyn Source> = opened.iter().map(|source| source as &dyn Source).collect();
            let streams = |purpose: &str, index| self.stream(purpose, index);
            let job = Job {
                workspace: Workspace::ample(&self.device),
                sources: &sources,
                train: &train,
                val: &val,
                streams: &streams,
            };
            let (designs, grid) = self.plain_design(job, &labels, &grid)?;
            let targets: Vec<Target> =
                labels.iter().map(|set| Target { labels: &set.labels, space: &set.space, grid: &grid }).collect();
            let fits = job.fit_weighted(&targets, RowWeights(weights.as_deref()), designs, &|_, _| ())?;
            for ((layer, source), fits) in (first..).zip(&opened).zip(fits) {
                for (set, fits) in fits.into_iter().enumerate() {
                    let convert =
                        |(setting, fit)| FittedProbe::new([layer, set], setting, fit, source, &labels[set].space);
                    fitted.extend(grid.settings.iter().zip(fits).map(convert));
                }
            }
            first += layers.len();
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
        let (grid, labels) = (hyperparameters.module_grid()?, data.checked_labels()?);
        let ((train, val), weights) = (self.split(data, true)?, data.scaled_weights());
        let streams = |purpose: &str, index| self.stream(purpose, index);
        let mut fitted = Vec::new();
        for (layer, inputs) in data.layers.iter().enumerate() {
            let source = self.open(layer, inputs, (&train, &weights), C::READS_TOKENS)?;
            let job = Job {
                workspace: Workspace::ample(&self.device),
                sources: &[&source],
                train: &train,
                val: &val,
                streams: &streams,
            };
            let mut of_layer = Vec::new();
            for setting in &grid.settings {
                let targets: Vec<Target> =
                    labels.iter().map(|set| Target { labels: &set.labels, space: &set.space, grid: &grid }).collect();
                let optimizer = hyperparameters.optimizer(false);
                let training = Training { l2: setting.l2.unwrap_or(0.0), optimizer, max_steps: grid.max_iterations };
                let trained = reference::fit_modules(job, config, &targets, RowWeights(weights.as_deref()), training)?;
                let convert =
                    |(set, trained)| FittedModule::new([layer, set], setting, trained, &source, &labels[set].space);
                of_layer.extend(trained.into_iter().enumerate().map(convert));
            }
            of_layer.sort_by_key(|fit| fit.set);
            fitted.extend(of_layer);
        }
        Ok(fitted)
    }

    fn open<'a>(
        &self,
        layer: usize,
        inputs: &'a Inputs,
        (train, weights): (&[usize], &Option<Vec<f32>>),
        reads_tokens: bool,
    ) -> Result<Standardized<'a>, TrainError> {
        let source = if reads_tokens {
            let (tokens, spans) = inputs.tokens()?;
            let train: Vec<usize> = train.iter().flat_map(|&row| spans[row].clone()).collect();
            let spread =
                |weights: &Vec<f32>| weights.iter().zip(spans).flat_map(|(&own, span)| vec![own; span.len()]).collect();
            let weights: Option<Vec<f32>> = weights.as_ref().map(spread);
            let mut source =
                Standardized::new(layer, tokens, &train, RowWeights(weights.as_deref()), self.standardize)?;
            source.spans = Some(spans);
            source
        } else {
            Standardized::new(layer, inputs, train, RowWeights(weights.as_deref()), self.standardize)?
        };
        #[cfg(feature = "gpu")]
        let source = source.resident(&self.device)?;
        Ok(source)
    }

    fn stream(&self, purpose: &str, index: u64) -> ChaCha8Rng {
        let mut key = blake3::Hasher::new();
        key.update(&self.seed.to_le_bytes()).update(&index.to_le_bytes()).update(purpose.as_bytes());
        ChaCha8Rng::from_seed(*key.finalize().as_bytes())
    }

    /// The rows to fit, and if the kind `validates`, those that stop its training. A row of weight 0 is in neither.
    fn split(&self, data: &Dataset, validates: bool) -> Result<(Vec<usize>, Vec<usize>), TrainError> {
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
        Ok((train, val))
    }

    /// A few strongly penalised logistic fits end sooner than a decomposition would. They get a design without a
    /// basis, and a tolerance under which the penalty's curvature alone vouches for the gap.
    fn plain_design(
        &self,
        job: Job,
        labels: &[dataset::Checked],
        grid: &Grid,
    ) -> Result<(Vec<Design>, Grid), TrainError> {
        let is_logistic = |set: &dataset::Checked| {
            matches!(set.space, LabelSpace::Classes { .. }) && grid.settings[0].needs_design(&set.space)
        };
        let shape @ [rows, width] = [job.train.len(), job.sources[0].width()];
        let penalties = || grid.settings.iter().map(|setting| setting.l2.unwrap_or(0.0));
        let iterations: f64 = penalties().map(|l2| PLAIN_ITERATIONS / l2.min(1.0).sqrt()).sum();
        let outputs: usize = labels.iter().map(|set| set.space.outputs()).sum();
        let iterating = iterations * (PLAIN_SLOWNESS + outputs as f64) * (2 * rows * width) as f64;
        let is_cheaper = iterating < Design::footprint(shape, false).multiplications as f64;
        if self.device.backend != Backend::Cpu
            || job.sources[0].is_sparse()
            || !self.standardize
            || !is_cheaper
            || !labels.iter().all(is_logistic)
        {
            return Ok((Vec::new(), grid.clone()));
        }
        // The stop rule assumes a curvature of at most l2 + 1/8 along a standardised feature.
        let weakest = penalties().fold(f64::INFINITY, f64::min);
        let grid = Grid { tolerance: grid.tolerance * weakest / (weakest + 0.125), ..grid.clone() };
        Ok((vec![Design(Prepared::Host(Rotated::plain(job.sources[0], job.train)?))], grid))
    }
}
