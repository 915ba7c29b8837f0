//! What a trainer gives back.

use analysis::LabelSpace;
use burn::tensor::{Tensor, TensorData};
use kernels::Status;
use probe_core::{ProbeSpec, Probes, Sequences};

use crate::reference::Trained;
use crate::{Predictor, Scaling, Setting};

/// A built-in probe, fitted to one label set on one layer at one setting. It has every method of its [`Predictor`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FittedProbe {
    /// The layer's place in the dataset.
    pub layer: usize,
    /// The label set's place in the dataset.
    pub set: usize,
    /// The penalty, which a mean-difference probe lacks.
    pub l2: Option<f64>,
    /// With `l2_per_output`, the penalty that each output chose, in place of `l2`.
    pub output_l2: Vec<f64>,
    /// The L1 penalty, if it has one.
    pub l1: Option<f64>,
    /// The size of a k-sparse probe, or the neighbours of a k-NN probe.
    pub k: Option<usize>,
    /// The mean loss on the training rows plus the penalty, unless the fit diverged.
    pub objective: Option<f64>,
    /// Iterations from the fit at the previous penalty, or steps of AdamW.
    pub iterations: u32,
    /// The status says why the iterations ended.
    pub status: Status,
    /// Which of its setting's `seeds` it started from.
    pub seed: usize,
    /// The one value of each key that it was fitted at.
    pub setting: ProbeSpec,
    /// The probe itself.
    pub predictor: Predictor,
}

impl std::ops::Deref for FittedProbe {
    type Target = Predictor;

    fn deref(&self) -> &Predictor {
        &self.predictor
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
    /// AdamW took this many steps.
    pub iterations: u32,
    /// The status says why the steps ended.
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
        scaling: &Scaling,
        space: &LabelSpace,
    ) -> Self {
        Self {
            layer,
            set,
            l2: setting.l2.unwrap_or(0.0),
            iterations: trained.steps,
            status: trained.status,
            module: trained.module,
            features: [scaling.mean.clone(), scaling.factor.clone()],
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
