//! A training stack's layers after the first: by the engine's fused passes on the CPU, and by autodiff on a GPU.

use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use kernels::network::{self, Dropout, LaterLayers, Parameter, StackArray, StackedLayer};
use kernels::{Device, DeviceError};
use probe_core::{Architecture, LinearProbes};

use crate::Job;
use crate::fitted::probe::fused_activation;
use crate::schedule::dropout_noise;

/// The share of its hidden units that each probe drops.
pub(super) struct Shares {
    values: Vec<f32>,
    /// `[probes, 1, 1]`
    tensor: Tensor<3>,
}

impl Shares {
    pub fn new(device: &Device, values: Vec<f32>) -> Self {
        Self { tensor: device.tensor(values.clone(), [values.len(), 1, 1]), values }
    }

    fn are_zero(&self) -> bool {
        self.values.iter().all(|&share| share == 0.0)
    }
}

pub(super) struct Later<'a> {
    pub job: Job<'a>,
    pub architecture: &'a Architecture,
    /// Each layer's weights and biases.
    pub layers: &'a [[Parameter; 2]],
    pub shares: &'a Shares,
}

/// What the backward pass needs of the forward one.
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Trace {
    Fused(network::Trace),
    Graph { first_outputs: Tensor<3>, layers: Vec<LinearProbes>, outputs: Tensor<3> },
}

impl Later<'_> {
    /// This is `None` if the layers are on a GPU.
    fn fused(&self) -> Option<LaterLayers<'_>> {
        let activation = fused_activation(self.architecture)?;
        let mut layers = Vec::new();
        for [weight, bias] in self.layers {
            layers.push(StackedLayer { weight: weight.on_host()?, bias: bias.on_host()? });
        }
        Some(LaterLayers { layers, activation, probes: self.shares.values.len() })
    }

    fn modules(&self, with_autodiff: bool) -> Vec<LinearProbes> {
        let module = |[weight, bias]: &[Parameter; 2]| {
            let weight = weight.tensor();
            let bias = bias.tensor().flatten(1, 2);
            match with_autodiff {
                true => LinearProbes::new(weight.autodiff(), bias.autodiff()),
                false => LinearProbes::new(weight, bias),
            }
        };
        self.layers.iter().map(module).collect()
    }

    /// The outputs without dropout.
    pub fn outputs(&self, first_outputs: StackArray) -> Result<StackArray, DeviceError> {
        match self.fused() {
            Some(fused) => Ok(fused.forward(first_outputs, None)?.0),
            None => {
                let first_outputs = first_outputs.into_tensor(self.job.workspace.device);
                Ok(self.architecture.finish(first_outputs, &self.modules(false), relu).into())
            }
        }
    }

    /// The outputs at a `step` of training.
    pub fn forward(&self, first_outputs: StackArray, step: u32) -> Result<(StackArray, Trace), DeviceError> {
        let device = self.job.workspace.device;
        if let Some(fused) = self.fused() {
            let dropout = Dropout {
                shares: &self.shares.values,
                noise: &|depth, len| dropout_noise(self.job.streams, step, depth, len),
            };
            let (outputs, trace) = fused.forward(first_outputs, (!self.shares.are_zero()).then_some(dropout))?;
            return Ok((outputs, Trace::Fused(trace)));
        }
        let first_outputs = first_outputs.into_tensor(device).autodiff().require_grad();
        let layers = self.modules(true);
        let mut depth = 0;
        let outputs = self.architecture.finish(first_outputs.clone(), &layers, |hidden| {
            let [_, units, rows] = hidden.dims();
            let shares = self.shares.tensor.clone();
            depth += 1;
            if self.shares.are_zero() {
                return relu(hidden);
            }
            let noise = device.tensor(dropout_noise(self.job.streams, step, depth, units * rows), [1, units, rows]);
            relu(hidden) * ((noise - shares.clone()).greater_equal_elem(0.0).float() / (1.0 - shares))
        });
        Ok((outputs.clone().inner().into(), Trace::Graph { first_outputs, layers, outputs }))
    }

    /// From the loss's gradient for the outputs, that for the first layer's outputs and those for each layer.
    pub fn backward(
        &self,
        trace: Trace,
        residuals: StackArray,
    ) -> Result<(StackArray, Vec<[StackArray; 2]>), DeviceError> {
        let lost = || DeviceError::failed("the backward pass gave no gradient");
        match trace {
            Trace::Fused(trace) => self.fused().ok_or_else(lost)?.backward(trace, residuals),
            Trace::Graph { first_outputs, layers, outputs } => {
                let terms = outputs * residuals.into_tensor(self.job.workspace.device);
                // The kernel of a plain `sum` has a lambda, which Metal before 3.2 cannot compile.
                let gradients = terms.flatten::<1>(0, 2).sum_dim(0).backward();
                let of_layer = |layer: &LinearProbes| {
                    Some(
                        [layer.weight.grad(&gradients)?, layer.bias.grad(&gradients)?.unsqueeze_dim(2)]
                            .map(StackArray::from),
                    )
                };
                let upstream = first_outputs.grad(&gradients).map(StackArray::from);
                upstream.zip(layers.iter().map(of_layer).collect()).ok_or_else(lost)
            }
        }
    }
}
