//! What a trainer gives back.

use std::sync::Arc;

use analysis::LabelSpace;
use burn::tensor::{Device, Tensor, TensorData};
use kernels::{Backend, Matrix, Rows, Status};
use probe_core::{AnyProbes, Probes, Sequences};

use super::Inputs;
use super::standardized::Standardized;
use crate::reference::Trained;
use crate::{Dense, Fit, Probe, Setting, Source, TrainError, WithTokens, Workspace, predict};

/// A built-in probe, fitted to one label set on one layer at one penalty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FittedProbe {
    /// The layer's place in the dataset.
    pub layer: usize,
    /// The label set's place in the dataset.
    pub set: usize,
    /// The penalty, which a mean-difference probe lacks.
    pub l2: Option<f64>,
    /// The L1 penalty, if it has one.
    pub l1: Option<f64>,
    /// The size of a k-sparse probe.
    pub k: Option<usize>,
    /// The mean loss on the training rows plus the penalty, unless the fit diverged.
    pub objective: Option<f64>,
    /// Iterations from the fit at the previous penalty, or steps of AdamW.
    pub iterations: u32,
    /// Why they ended.
    pub status: Status,
    /// For features less their `mean`, which keeps the digits that a large mean would take from a bias.
    #[doc(hidden)]
    pub centred: Probe,
    #[doc(hidden)]
    pub mean: Arc<[f64]>,
}

impl FittedProbe {
    pub(super) fn new(
        [layer, set]: [usize; 2],
        setting: &Setting,
        fit: Fit,
        source: &Standardized,
        space: &LabelSpace,
    ) -> Self {
        let mut centred = fit.probe;
        let of_features =
            |features: &Arc<[u32]>| features.iter().map(|&feature| source.factor[feature as usize]).collect();
        let factors: Option<Vec<f64>> = centred.features.as_ref().map(of_features);
        for weights in Arc::make_mut(&mut centred.layers[0]).weight.rows_mut() {
            weights
                .iter_mut()
                .zip(factors.as_ref().unwrap_or(&source.factor))
                .for_each(|(weight, factor)| *weight = (f64::from(*weight) * factor) as f32);
        }
        Self {
            layer,
            set,
            l2: setting.l2,
            l1: setting.sparsity.l1(),
            k: setting.sparsity.k(),
            objective: fit.objective.filter(|_| fit.status != Status::Diverged),
            iterations: fit.iterations,
            status: fit.status,
            centred: centred.in_own_units(space),
            mean: source.mean.clone(),
        }
    }

    /// The features that a k-sparse or L1 probe reads: by their rank, or by the size of their standardised weight.
    pub fn features(&self) -> Option<&[u32]> {
        let features = self.centred.features.as_deref()?;
        Some(if self.centred.nonzero() == Some(0) { &[] } else { features })
    }

    /// It as a Burn module that takes raw features: a stack of one.
    pub fn module(&self, device: &Device) -> AnyProbes {
        let mut raw = self.centred.widened(self.mean.len());
        let Dense { weight, bias } = Arc::make_mut(&mut raw.layers[0]);
        for (weights, bias) in weight.rows().zip(bias) {
            *bias -=
                weights.iter().zip(&*self.mean).map(|(&weight, mean)| f64::from(weight) * mean).sum::<f64>() as f32;
        }
        raw.module(device)
    }

    /// Its logits, or its values in their own units, row after row. Two classes have one logit, that of class 1.
    pub fn outputs(&self, inputs: &Inputs) -> Result<Vec<f32>, TrainError> {
        Self::outputs_of(&self.centred, &self.mean, inputs)
    }

    #[doc(hidden)]
    pub fn outputs_of(centred: &Probe, mean: &[f64], inputs: &Inputs) -> Result<Vec<f32>, TrainError> {
        if inputs.width() != mean.len() {
            let cause = format!("have {} features, and the probe was fitted on {}", inputs.width(), mean.len());
            return Err(TrainError::Invalid { argument: "inputs", cause });
        }
        let (device, rows) = (kernels::Device::open(Backend::Cpu, None)?, Vec::from_iter(0..inputs.rows()));
        let apply =
            |source: &dyn Source| predict(Workspace::ample(&device), source, &rows, &[centred], |_, outputs| outputs);
        let pooled = Centred(inputs, mean);
        if !centred.architecture.reads_tokens() {
            return Ok(apply(&pooled)?.concat());
        }
        let (tokens, spans) = inputs.tokens()?;
        Ok(apply(&WithTokens { pooled, tokens: Centred(tokens, mean), spans: spans.to_vec() })?.concat())
    }
}

struct Centred<'a>(&'a Inputs<'a>, &'a [f64]);

impl Source for Centred<'_> {
    fn width(&self) -> usize {
        self.1.len()
    }

    fn total_variance(&self) -> f64 {
        self.width() as f64
    }

    fn is_sparse(&self) -> bool {
        self.0.entries.is_some()
    }

    fn read(&self, rows: &[usize]) -> Result<Rows, TrainError> {
        if let Some(entries) = &self.0.entries {
            return Ok(Rows::Sparse(entries.scaled(rows, self.1, |_| 1.0)));
        }
        let (mut values, mut out) = (vec![0.0; self.width()], Matrix::zeros(rows.len(), self.width()));
        for (out, &row) in out.rows_mut().zip(rows) {
            self.0.read_row(row, &mut values);
            out.iter_mut().zip(values.iter().zip(self.1)).for_each(|(out, (value, mean))| *out = (value - mean) as f32);
        }
        Ok(Rows::Dense(out))
    }
}

/// A module, trained on one label set on one layer at one penalty.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FittedModule<P> {
    /// The layer's place in the dataset.
    pub layer: usize,
    /// The label set's place in the dataset.
    pub set: usize,
    /// The penalty.
    pub l2: f64,
    /// Steps of AdamW.
    pub iterations: u32,
    /// Why they ended.
    pub status: Status,
    /// A stack of one on the trainer's device, at its best validation loss. It takes standardised features, and for a
    /// regression it gives standardised values.
    pub module: P,
    /// Each feature's mean and factor.
    features: [Vec<f64>; 2],
    /// Each column's mean and deviation, for a regression.
    values: Option<[Vec<f64>; 2]>,
}

impl<P: Probes> FittedModule<P> {
    pub(super) fn new(
        [layer, set]: [usize; 2],
        setting: &Setting,
        trained: Trained<P>,
        source: &Standardized,
        space: &LabelSpace,
    ) -> Self {
        Self {
            layer,
            set,
            l2: setting.l2.unwrap_or(0.0),
            iterations: trained.steps,
            status: trained.status,
            module: trained.module,
            features: [source.mean.to_vec(), source.factor.clone()],
            values: if let LabelSpace::Values(values) = space {
                Some([values.means.clone(), values.scales.clone()])
            } else {
                None
            },
        }
    }

    /// Maps raw `[rows, width]` features to `[rows, outputs]` logits, or values in their own units.
    pub fn forward(&self, features: Tensor<2>) -> Tensor<2> {
        self.on_raw(features, |features| self.module.forward(features).flatten(1, 2))
    }

    /// Maps the raw `[tokens, width]` features of one sequence to `[1, outputs]` logits, or values in their own units.
    pub fn forward_sequence(&self, tokens: Tensor<2>) -> Tensor<2> {
        let lengths = vec![tokens.dims()[0]];
        self.on_raw(tokens, |tokens| {
            self.module.forward_sequences(&Sequences { tokens: tokens.transpose().unsqueeze(), lengths }).flatten(1, 2)
        })
    }

    /// Gives `apply` the standardised `features`, and brings any values that it returns to their own units.
    fn on_raw(&self, features: Tensor<2>, apply: impl FnOnce(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
        let device = features.device();
        let row = |values: &Vec<f64>| {
            let values: Vec<f32> = values.iter().map(|&value| value as f32).collect();
            Tensor::<2>::from_data(TensorData::new(values.clone(), [1, values.len()]), &device)
        };
        let [mean, factor] = self.features.each_ref().map(row);
        let outputs = apply((features - mean) * factor);
        match &self.values {
            Some([means, scales]) => outputs * row(scales) + row(means),
            None => outputs,
        }
    }
}
