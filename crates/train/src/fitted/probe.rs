//! A fitted probe in host memory.

use std::sync::Arc;

use analysis::LabelSpace;
use burn::tensor::{Device, Tensor, TensorData};
use kernels::Matrix;
use kernels::network::Activation;
use probe_core::{AnyProbes, Architecture, LinearProbes};

/// One layer: `weight · input + bias`.
#[derive(Clone, Debug, PartialEq)]
pub struct Dense {
    /// `[outputs, inputs]`
    pub weight: Matrix,
    /// `[outputs]`
    pub bias: Vec<f32>,
}

/// One probe.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    /// The architecture gives the probe's kind and size.
    pub architecture: Architecture,
    /// The layers are in the order of [`Architecture::shapes`]. Probes on the same random features, or the same
    /// training rows, share their first.
    pub layers: Vec<Arc<Dense>>,
    /// If the probe reads only some features, this lists the feature of each input, the most telling first.
    pub features: Option<Arc<[u32]>>,
}

impl Dense {
    /// The layer that gives on features what a solver's `outputs`, at least one, give on those features less their
    /// `means`. Each is an intercept and then coordinates, which `to_features` turns into weights.
    pub(crate) fn of_solutions(outputs: &[&[f32]], to_features: impl Fn(Matrix) -> Matrix, means: &[f32]) -> Self {
        let coordinates: Vec<&[f32]> = outputs.iter().map(|output| &output[1..]).collect();
        let weight = to_features(Matrix::new(outputs.len(), coordinates[0].len(), coordinates.concat()));
        Self::uncentred(weight, outputs.iter().map(|output| output[0]).collect(), means)
    }

    /// The layer that gives on features what `weight` and `bias` give on those features less their `means`.
    pub(crate) fn uncentred(weight: Matrix, mut bias: Vec<f32>, means: &[f32]) -> Self {
        for (bias, weights) in bias.iter_mut().zip(weight.rows()) {
            *bias -= weights.iter().zip(means).map(|(&weight, &mean)| f64::from(weight) * f64::from(mean)).sum::<f64>()
                as f32;
        }
        Self { weight, bias }
    }

    /// Returns the biases for inputs from which their `means` have not been subtracted.
    pub fn uncentred_bias(&self, means: &[f64]) -> impl Iterator<Item = f64> {
        let shift = move |weights: &[f32]| {
            weights.iter().zip(means).map(|(&weight, mean)| f64::from(weight) * mean).sum::<f64>()
        };
        self.weight.rows().zip(&self.bias).map(move |(weights, &bias)| f64::from(bias) - shift(weights))
    }

    /// Some of the outputs, as a layer of their own.
    pub(crate) fn outputs(&self, first: usize, count: usize) -> Self {
        Self { weight: self.weight.slice_rows(first..first + count), bias: self.bias[first..first + count].to_vec() }
    }

    /// `‖weight‖²` of each output.
    pub(crate) fn squares(&self) -> impl Iterator<Item = f64> {
        self.weight.rows().map(|row| row.iter().map(|&weight| f64::from(weight).powi(2)).sum())
    }

    /// Joins one or more layers of one shape into a layer with all of their outputs.
    pub(crate) fn joined(layers: &[&Self]) -> Self {
        let [outputs, inputs] = layers[0].weight.shape();
        let joined = |part: fn(&Self) -> &[f32]| layers.iter().map(|layer| part(layer)).collect::<Vec<_>>().concat();
        let weight = Matrix::new(layers.len() * outputs, inputs, joined(|layer| layer.weight.values()));
        Self { weight, bias: joined(|layer| &layer.bias) }
    }

    /// Stacks one or more layers of one shape as a Burn module.
    pub(crate) fn stack(layers: &[&Self], device: &Device) -> LinearProbes {
        let ([outputs, inputs], Self { weight, bias }) = (layers[0].weight.shape(), Self::joined(layers));
        LinearProbes::new(
            Tensor::from_data(TensorData::new(weight.into_values(), [layers.len(), outputs, inputs]), device),
            Tensor::from_data(TensorData::new(bias, [layers.len(), outputs]), device),
        )
    }
}

/// What stands between the layers of a kind, if the engine has passes of its own for them.
pub(crate) fn fused_activation(architecture: &Architecture) -> Option<Activation> {
    match architecture {
        Architecture::LowRank(_) => Some(Activation::Identity),
        Architecture::Mlp(_) | Architecture::RandomFeatures(_) => Some(Activation::Relu),
        Architecture::Bilinear(_) => Some(Activation::Products),
        _ => None,
    }
}

impl Probe {
    /// The linear probe that is `layer`.
    pub fn linear(layer: Dense) -> Self {
        Self::new(Architecture::Linear, vec![layer.into()])
    }

    /// One that reads every feature.
    pub fn new(architecture: Architecture, layers: Vec<Arc<Dense>>) -> Self {
        Self { architecture, layers, features: None }
    }

    /// The same probe with a weight for each of a layer's `width` features.
    pub fn widened(&self, width: usize) -> Self {
        self.spread(width, |feature| feature as usize)
    }

    /// The same probe on `width` inputs, among which each of its features has a `place`.
    pub(crate) fn spread(&self, width: usize, place: impl Fn(u32) -> usize) -> Self {
        let Some(features) = &self.features else { return self.clone() };
        let (Dense { weight: narrow, bias }, places) =
            (&*self.layers[0], Vec::from_iter(features.iter().copied().map(place)));
        let mut weight = Matrix::zeros(bias.len(), width);
        for (row, narrow_row) in weight.rows_mut().zip(narrow.rows()) {
            places.iter().zip(narrow_row).for_each(|(&place, &value)| row[place] = value);
        }
        Self::linear(Dense { weight, bias: bias.clone() })
    }

    /// How many training rows it holds, if it is a k-NN probe. Such a probe reads raw features, however they are scaled.
    pub fn training_rows(&self) -> Option<usize> {
        matches!(self.architecture, Architecture::Knn(..)).then(|| self.layers[0].bias.len())
    }

    /// How many weights are not 0, if it reads only some of the features.
    pub fn nonzero(&self) -> Option<usize> {
        self.features.as_ref().map(|_| self.layers[0].weight.values().iter().filter(|&&weight| weight != 0.0).count())
    }

    /// A linear layer as a low-rank probe whose `rank` is enough: the number of outputs, or for logits one less.
    pub(crate) fn factored(layer: &Dense, rank: usize) -> Self {
        let [outputs, width] = layer.weight.shape();
        // One short of the outputs, the last logit is taken for 0, and subtracted from the others.
        let last = |feature: usize| if rank < outputs { layer.weight.row(outputs - 1)[feature] } else { 0.0 };
        let row =
            |unit: usize, feature| if unit < outputs { layer.weight.row(unit)[feature] - last(feature) } else { 0.0 };
        // The readout centres those logits again, which gives the same weights as the linear probe's.
        let shift = if rank < outputs { 1.0 / outputs as f32 } else { 0.0 };
        let down = Dense { weight: Matrix::from_fn(rank, width, row), bias: vec![0.0; rank] };
        let weight = Matrix::from_fn(outputs, rank, |output, unit| f32::from(output == unit) - shift);
        Self {
            architecture: Architecture::LowRank(rank),
            features: None,
            layers: vec![down.into(), Dense { weight, bias: layer.bias.clone() }.into()],
        }
    }

    /// The probe that takes features as they were before each was multiplied by its `factor`.
    pub fn unscaled(mut self, factors: &[f64]) -> Self {
        if self.training_rows().is_some() {
            return self;
        }
        let features = self.features.as_deref();
        for weights in Arc::make_mut(&mut self.layers[0]).weight.rows_mut() {
            for (input, weight) in weights.iter_mut().enumerate() {
                let feature = features.map_or(input, |features| features[input] as usize);
                *weight = (f64::from(*weight) * factors[feature]) as f32;
            }
        }
        self
    }

    /// The probe that takes every feature as it was before its `mean` was subtracted.
    pub fn uncentred(&self, means: &[f64]) -> Self {
        if self.training_rows().is_some() {
            return self.clone();
        }
        let mut raw = self.widened(means.len());
        let first = Arc::make_mut(&mut raw.layers[0]);
        first.bias = first.uncentred_bias(means).map(|bias| bias as f32).collect();
        raw
    }

    /// The probe that gives values in their own units, where this gives them standardised.
    pub fn in_own_units(mut self, space: &LabelSpace) -> Self {
        if let (LabelSpace::Values(values), Some(last)) = (space, self.layers.last_mut()) {
            let Dense { weight, bias } = Arc::make_mut(last);
            for ((weights, bias), (mean, scale)) in
                weight.rows_mut().zip(bias).zip(values.means.iter().zip(&values.scales))
            {
                weights.iter_mut().for_each(|weight| *weight = (f64::from(*weight) * scale) as f32);
                *bias = (f64::from(*bias) * scale + mean) as f32;
            }
        }
        self
    }

    /// How far rounding may move an output on raw features about `means`, whose terms cancel against the first bias.
    pub fn rounding(&self, means: &[f64]) -> f32 {
        if self.training_rows().is_some() {
            return 0.0;
        }
        let first = &self.layers[0];
        let terms = |(weights, &bias): (&[f32], &f32)| {
            let sizes = weights.iter().zip(means).map(|(&weight, mean)| (f64::from(weight) * mean).abs());
            sizes.sum::<f64>() + f64::from(bias.abs())
        };
        let largest = first.weight.rows().zip(&first.bias).map(terms).fold(0.0, f64::max);
        let gain: f64 = self.layers[1..].iter().map(|layer| layer.squares().fold(1.0, f64::max).sqrt()).product();
        4.0 * f32::EPSILON * (largest * gain) as f32
    }

    /// How many numbers it gives for a row.
    pub fn outputs(&self) -> usize {
        self.layers.last().map_or(0, |layer| layer.bias.len())
    }

    /// Converts the probe into a Burn module: a stack of one.
    pub fn module(&self, device: &Device) -> AnyProbes {
        self.architecture.assemble(self.layers.iter().map(|layer| Dense::stack(&[layer], device)).collect())
    }
}
