//! The end of a stack that reads every token: the scan, the sum of its heads, and the intercepts.
//!
//! A maximum over tokens grows with the weights, far faster than AdamW moves an intercept. So training takes each
//! minibatch's mean from its sums, as batch normalisation does, and a running mean joins the intercept at the end.

use burn::tensor::Tensor;
use kernels::network::{Loss, Parameter, Pooling, Rates, Sequences, StackArray};
use kernels::{Device, DeviceError, Scan};

use crate::Dense;
use crate::fitted::token_probe::sum_of_heads;
use crate::schedule::CENTRE_MOMENTUM;

pub(super) struct Readout<'a> {
    device: &'a Device,
    scan: Scan,
    /// `[probes, outputs, 1]`, as `centres` is.
    intercepts: Parameter,
    centres: Tensor<3>,
    /// Each probe's centres at its best check. It has none until one beats the model with only intercepts.
    best_centres: Vec<Option<Vec<f32>>>,
}

impl<'a> Readout<'a> {
    /// `intercepts` are those of the best models that read no token, probe after probe.
    pub fn new(device: &'a Device, scan: Scan, intercepts: Vec<f32>) -> Result<Self, DeviceError> {
        let shape = [intercepts.len() / scan.outputs, scan.outputs, 1];
        Ok(Self {
            device,
            scan,
            intercepts: Parameter::new(device, intercepts, shape, 1)?,
            centres: Tensor::zeros(shape, device.burn()),
            best_centres: vec![None; shape[0]],
        })
    }

    /// Takes step number `count` for the intercepts, and returns the gradient of the tokens' `scores`.
    pub fn step(
        &mut self,
        (scores, sequences): (StackArray, &Sequences),
        loss: impl FnOnce(StackArray) -> Result<Loss, DeviceError>,
        rates: &Rates,
        count: u32,
    ) -> Result<StackArray, DeviceError> {
        let (sums, pooling) = Pooling::forward(self.device, self.scan, scores, sequences)?;
        let means = sums.clone().mean_dim(2);
        let share = CENTRE_MOMENTUM.max(1.0 / count as f32);
        self.centres = self.centres.clone() * (1.0 - share) + means.clone() * share;
        let residuals = loss((sums + (self.intercepts.tensor() - means)).into())?.residuals.into_tensor(self.device);
        self.intercepts.step(residuals.clone().sum_dim(2).into(), rates, count)?;
        pooling.backward(residuals.clone() - residuals.mean_dim(2))
    }

    /// `[probes, outputs, sequences]`
    pub fn outputs(&self, scores: StackArray, sequences: &Sequences) -> Result<StackArray, DeviceError> {
        let (sums, _) = Pooling::forward(self.device, self.scan, scores, sequences)?;
        Ok((sums + (self.intercepts.tensor() - self.centres.clone())).into())
    }

    /// Returns the outputs of the models with only intercepts, before any step.
    pub fn initial_outputs(&self, sequences: usize) -> StackArray {
        let [probes, outputs, _] = self.intercepts.shape();
        (Tensor::zeros([probes, outputs, sequences], self.device.burn()) + self.intercepts.tensor()).into()
    }

    pub fn keep_best(&mut self, improved: &[bool]) -> Result<(), DeviceError> {
        self.intercepts.keep_best(improved);
        let centres = self.device.download(self.centres.clone())?;
        for ((best, centres), _) in self
            .best_centres
            .iter_mut()
            .zip(centres.chunks(self.scan.outputs))
            .zip(improved)
            .filter(|(_, improved)| **improved)
        {
            *best = Some(centres.to_vec());
        }
        Ok(())
    }

    pub fn retain(&mut self, kept: &[usize]) {
        self.intercepts.retain(kept);
        self.centres = self.centres.clone().select(0, self.device.indices(kept));
        self.best_centres = kept.iter().map(|&probe| self.best_centres[probe].clone()).collect();
    }

    /// Each probe's last layer at its best check.
    pub fn best(&self) -> Result<Vec<Dense>, DeviceError> {
        let layer = |(intercepts, centres): (&[f32], &Option<Vec<f32>>)| match centres {
            Some(centres) => {
                sum_of_heads(self.scan.heads, 1.0, intercepts.iter().zip(centres).map(|(a, b)| a - b).collect())
            }
            None => sum_of_heads(self.scan.heads, 0.0, intercepts.to_vec()),
        };
        Ok(self.intercepts.best()?.chunks(self.scan.outputs).zip(&self.best_centres).map(layer).collect())
    }
}
