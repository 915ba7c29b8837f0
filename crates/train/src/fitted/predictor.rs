//! A fitted probe that takes raw features, whether a trainer has just fitted it or it was read from a file.

use std::sync::Arc;

use analysis::{LabelSpace, Predictions};
use burn::tensor::Device;
use kernels::Backend;
use probe_core::{AnyProbes, Kind};

use crate::trainer::{Inputs, LabelSet};
use crate::{Labelled, Probe, Scaled, Scaling, Source, TrainError, WithTokens, Workspace, predict, scores};

/// A fitted probe of any built-in kind. It takes raw features, and needs nothing else.
#[derive(Clone, Debug)]
pub struct Predictor {
    /// What it was fitted as.
    pub kind: Kind,
    /// Whether its outputs are the logits of classes, of which a row has one.
    pub has_classes: bool,
    /// Whether each output is the logit of a label that a row may have beside others. If neither holds, they are values.
    pub is_multilabel: bool,
    /// The weights for features less their `centre`, which keeps the digits that a large mean would take from a bias.
    #[doc(hidden)]
    pub centred: Probe,
    #[doc(hidden)]
    pub centre: Arc<[f64]>,
    /// Whether it first divides each row by its length, as its study did.
    pub is_unit: bool,
}

impl Predictor {
    /// The number of features that it takes.
    pub fn width(&self) -> usize {
        self.centre.len()
    }

    /// The features that a k-sparse or L1 probe reads: by their rank, or by the size of their standardised weight.
    pub fn features(&self) -> Option<&[u32]> {
        let features = self.centred.features.as_deref()?;
        Some(if self.centred.nonzero() == Some(0) { &[] } else { features })
    }

    /// The weights for raw features, one for each.
    #[doc(hidden)]
    pub fn raw(&self) -> Probe {
        self.centred.uncentred(&self.centre)
    }

    /// What raw features go through on their way to [`Self::centred`].
    #[doc(hidden)]
    pub fn centring(&self) -> Scaling {
        Scaling { is_unit: self.is_unit, ..Scaling::centring(self.centre.to_vec()) }
    }

    /// Converts the probe into a Burn module that takes raw features: a stack of one.
    pub fn module(&self, device: &Device) -> AnyProbes {
        let module = self.raw().module(device);
        if self.is_unit { AnyProbes::OfUnitRows(vec![module]) } else { module }
    }

    /// Returns the logits, or the values in their own units, row after row. Two classes have one logit, that of class
    /// 1.
    pub fn outputs(&self, inputs: &Inputs) -> Result<Vec<f32>, TrainError> {
        Ok(Self::outputs_of_all(&[self], inputs)?.concat())
    }

    /// The [`Self::outputs`] of each. Those that one call has fitted on one layer share a product or a search.
    #[doc(hidden)]
    pub fn outputs_of_all(predictors: &[&Self], inputs: &Inputs) -> Result<Vec<Vec<f32>>, TrainError> {
        let mut found = Vec::new();
        for alike in predictors.chunk_by(|a, b| a.kind == b.kind && Arc::ptr_eq(&a.centre, &b.centre)) {
            let probes = Vec::from_iter(alike.iter().map(|predictor| &predictor.centred));
            found.extend(alike[0].apply(inputs, |workspace, source, rows| {
                predict(workspace, source, rows, &probes, |_, outputs| outputs)
            })?);
        }
        Ok(found)
    }

    /// Gives `work` the centred `inputs`, and the numbers of all their rows.
    fn apply<T>(
        &self,
        inputs: &Inputs,
        work: impl Fn(Workspace, &dyn Source, &[usize]) -> Result<T, TrainError>,
    ) -> Result<T, TrainError> {
        if inputs.width() != self.width() {
            let cause = format!("have {} features, and the probe was fitted on {}", inputs.width(), self.width());
            return Err(TrainError::invalid("inputs", cause));
        }
        let device = kernels::Device::open(Backend::Cpu, None)?;
        let rows = Vec::from_iter(0..inputs.rows());
        let apply = |source: &dyn Source| work(Workspace::ample(&device), source, &rows);
        let pooled = Scaled { layer: inputs.clone(), scaling: self.centring() };
        if !self.centred.architecture.reads_tokens() {
            return apply(&pooled);
        }
        let (tokens, spans) = inputs.tokens()?;
        let tokens = Scaled { layer: tokens.clone(), scaling: self.centring() };
        apply(&WithTokens { pooled, tokens, spans: spans.to_vec() })
    }

    /// Returns the accuracy on these rows, the mean of the columns' R² or the macro AUPRC. It is `None` where undefined.
    pub fn score(&self, inputs: &Inputs, labels: &LabelSet) -> Result<Option<f64>, TrainError> {
        let set = match self.is_multilabel {
            true => labels.for_scoring_tags(self.labels(), inputs.rows())?,
            false => labels.for_scoring(self.has_classes, self.labels(), inputs.rows())?,
        };
        let LabelSpace::Values(values) = &set.space else {
            let probes = [Labelled { probe: &self.centred, labels: &set.labels, space: &set.space }];
            let found = self.apply(inputs, |workspace, source, rows| scores(workspace, source, rows, &probes))?;
            return Ok(found[0].and_then(|score| score.primary));
        };
        let mut outputs = self.outputs(inputs)?;
        for (output, (mean, scale)) in outputs.iter_mut().zip(values.means.iter().zip(&values.scales).cycle()) {
            *output = ((f64::from(*output) - mean) / scale) as f32;
        }
        let predictions = Predictions::new(&set.space, set.labels.iter().copied(), outputs);
        Ok(predictions.score(&set.space).and_then(|score| score.primary))
    }

    /// The number of its classes, its labels or its columns of values.
    pub fn labels(&self) -> usize {
        self.centred.outputs().max(if self.has_classes { 2 } else { 1 })
    }
}
