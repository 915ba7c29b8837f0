//! Initial weights.

use burn::tensor::{Device, Tensor, TensorData};
use rand::{Rng, RngExt};
use rand_chacha::ChaCha8Rng;

use crate::LinearProbes;

/// The shape of a stack that is about to be trained, and a source of its layers.
///
/// Every probe of the stack gets the same random weights, so that their differences are not those of luck. They are
/// drawn on the host, so every backend gets the same ones too.
pub struct Start<'a> {
    device: &'a Device,
    width: usize,
    total_variance: f64,
    intercepts: &'a [Vec<f32>],
    random: ChaCha8Rng,
}

/// `[units, inputs]` uniform weights, and small biases. `variance` is the sum of the inputs' if they are features, and
/// `None` if they come from a ReLU, for which the scale is that of He et al. (2015).
pub fn draw_layer(random: &mut impl Rng, [units, inputs]: [usize; 2], variance: Option<f64>) -> [Vec<f32>; 2] {
    let bound = variance.map_or(6.0 / inputs as f64, |variance| variance.max(1e-30).recip()).sqrt() as f32;
    let weights = (0..units * inputs).map(|_| bound * random.random_range(-1.0..1.0)).collect();
    [weights, (0..units).map(|_| random.random_range(-0.1..0.1)).collect()]
}

impl<'a> Start<'a> {
    /// `intercepts` has, for each probe, the outputs of the best model that reads no feature.
    #[doc(hidden)]
    pub fn new(
        device: &'a Device,
        width: usize,
        total_variance: f64,
        intercepts: &'a [Vec<f32>],
        random: ChaCha8Rng,
    ) -> Self {
        Self { device, width, total_variance, intercepts, random }
    }

    /// Where the parameters belong.
    pub fn device(&self) -> &Device {
        self.device
    }

    /// The number of probes in the stack.
    pub fn probes(&self) -> usize {
        self.intercepts.len()
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The numbers that a probe gives for a row: one for two classes, and else one for each class or column.
    pub fn outputs(&self) -> usize {
        self.intercepts[0].len()
    }

    /// A random layer on the features.
    pub fn first_layer(&mut self, units: usize) -> LinearProbes {
        self.random_layer([units, self.width], Some(self.total_variance))
    }

    /// A random layer on the outputs of another.
    pub fn hidden_layer(&mut self, inputs: usize, units: usize) -> LinearProbes {
        self.random_layer([units, inputs], None)
    }

    /// A last layer with zero weights. Training then starts from the model with only intercepts, and cannot end worse.
    pub fn readout(&self, inputs: usize) -> LinearProbes {
        let [probes, outputs] = [self.probes(), self.outputs()];
        let bias = Tensor::from_data(TensorData::new(self.intercepts.concat(), [probes, outputs]), self.device);
        LinearProbes::new(Tensor::zeros([probes, outputs, inputs], self.device), bias)
    }

    fn random_layer(&mut self, shape @ [units, inputs]: [usize; 2], variance: Option<f64>) -> LinearProbes {
        let probes = self.probes();
        let [weights, biases] = draw_layer(&mut self.random, shape, variance);
        LinearProbes::new(
            Tensor::from_data(TensorData::new(weights.repeat(probes), [probes, units, inputs]), self.device),
            Tensor::from_data(TensorData::new(biases.repeat(probes), [probes, units]), self.device),
        )
    }
}
