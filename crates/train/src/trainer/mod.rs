//! The trainer, which is the only way to the solvers: for studies, for geometry, and for a caller's own arrays.

mod arrays;
mod dataset;
mod fitted;
mod hyperparameters;
mod opened;
mod per_output;
mod sparse_inputs;

use std::borrow::Cow;
use std::path::PathBuf;

pub use dataset::{Dataset, Inputs, LabelSet};
pub use fitted::{FittedModule, FittedProbe};
pub use hyperparameters::Hyperparameters;
use kernels::{Backend, Device};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::by_tag::{self, Turn};
use crate::input::target::RowWeights;
use crate::{Design, Fits, Grid, Job, PathSearch, Source, Target, TrainError, Workspace};

/// Layers that are scaled already and are fitted together, with their split.
pub struct Layers<'a> {
    /// There is at least one source, and all have one width.
    pub sources: &'a [&'a dyn Source],
    /// The rows to fit: at least one.
    pub train: &'a [usize],
    /// The rows that stop a network's training.
    pub val: &'a [usize],
    /// The weight of every row, above 0, if they are not all the same.
    pub weights: Option<&'a [f32]>,
    /// Each source's design of the training rows, if those were made ahead.
    pub designs: Vec<Design>,
}

impl<'a> Layers<'a> {
    /// All rows count alike, and nothing was made ahead.
    pub fn new(sources: &'a [&'a dyn Source], train: &'a [usize], val: &'a [usize]) -> Self {
        Self { sources, train, val, weights: None, designs: Vec::new() }
    }
}

/// Fits stacks of probes on one device.
#[derive(Clone, Debug)]
pub struct Trainer {
    device: Device,
    /// The limits and the scratch folder are those of a [`Workspace`].
    layer_bytes: usize,
    stack_bytes: usize,
    device_bytes: usize,
    scratch: PathBuf,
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
        Self::within(Workspace::ample(&device))
    }

    /// A trainer that keeps to the device and the limits of `workspace`.
    #[doc(hidden)]
    pub fn within(workspace: Workspace) -> Self {
        let Workspace { device, layer_bytes, stack_bytes, device_bytes, scratch } = workspace;
        let device = device.clone();
        Self { device, layer_bytes, stack_bytes, device_bytes, scratch: scratch.into(), standardize: true, seed: 0 }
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

    /// Returns the trainer's device and limits, for scoring what it has fitted.
    #[doc(hidden)]
    pub fn workspace(&self) -> Workspace<'_> {
        let Self { ref device, layer_bytes, stack_bytes, device_bytes, ref scratch, .. } = *self;
        Workspace { device, layer_bytes, stack_bytes, device_bytes, scratch }
    }

    /// The random stream for one purpose, which is the one that a study of the same seed draws for it.
    #[doc(hidden)]
    pub fn stream(&self, purpose: &str, index: u64) -> ChaCha8Rng {
        let mut key = blake3::Hasher::new();
        key.update(&self.seed.to_le_bytes()).update(&index.to_le_bytes()).update(purpose.as_bytes()).update(&[0]);
        ChaCha8Rng::from_seed(*key.finalize().as_bytes())
    }

    /// Fits each of `targets` on each of `layers`. `on_fit(target, fit)` is called as each fit ends.
    #[doc(hidden)]
    pub fn fit_layers(
        &self,
        mut layers: Layers,
        targets: &[Target],
        on_fit: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Fits, TrainError> {
        let mut designs = std::mem::take(&mut layers.designs);
        let grids = settled_grids(targets, layers.train);
        let targets = &at_grids(targets, &grids);
        let solve = |job: Job, turn: Turn| {
            let on_fit = |place: usize, fit| turn.completes[place].into_iter().for_each(|target| on_fit(target, fit));
            job.fit(turn.targets, RowWeights(layers.weights), std::mem::take(&mut designs), &on_fit)
        };
        self.with_job(&layers, |job| by_tag::fit(job, targets, solve))
    }

    /// Fits the paths of `search` on each of `layers`, which keep their designs for a later call.
    #[doc(hidden)]
    pub fn search(&self, layers: &mut Layers, search: PathSearch) -> Result<Fits, TrainError> {
        let mut designs = std::mem::take(&mut layers.designs);
        let grids = settled_grids(search.targets, layers.train);
        let search = PathSearch { targets: &at_grids(search.targets, &grids), ..search };
        let fits = self.with_job(layers, |job| search.fit(job, &mut designs));
        layers.designs = designs;
        fits
    }

    fn with_job<T>(&self, layers: &Layers, work: impl FnOnce(Job) -> T) -> T {
        let Layers { sources, train, val, .. } = *layers;
        let streams = |purpose: &str, index| self.stream(purpose, index);
        work(Job { workspace: self.workspace(), sources, train, val, streams: &streams })
    }
}

/// Each target's grid, with any `C` turned into the penalty for those of the `train` rows that it has labels for.
fn settled_grids<'a>(targets: &[Target<'a>], train: &[usize]) -> Vec<Cow<'a, Grid>> {
    targets.iter().map(|&target| target.grid.for_rows(|| target.on(train).flatten().count() as f64)).collect()
}

fn at_grids<'a>(targets: &[Target<'a>], grids: &'a [Cow<Grid>]) -> Vec<Target<'a>> {
    targets.iter().zip(grids).map(|(&target, grid)| Target { grid, ..target }).collect()
}
