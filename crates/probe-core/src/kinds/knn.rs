//! The k-NN probe of DINO (Caron et al. 2021): the k training rows of highest cosine vote.

use burn::module::Module;
use burn::tensor::{Int, Tensor};

use crate::layered::Activate;
use crate::spec::rules::{InvalidKey, require};
use crate::spec::{Definition, List, ProbeSpec, Temperature, listed};
use crate::{Kind, LinearProbes, Probes, TreeMeasure};

/// A stack of probes that share their training rows, and differ in the labels of those.
#[derive(Module, Debug)]
pub struct KnnProbes {
    /// A stack of one, whose weights are the `[rows, width]` training rows at length 1. Its biases are 0.
    pub rows: LinearProbes,
    /// The weights are each training row's label, and the biases what its vote is multiplied by.
    ///
    /// A label has a column for each output. Only one of three classes or more is instead its class's number.
    pub labels: LinearProbes,
    /// Each output's weights on the mean that is voted for and on the logit of that mean, and its bias.
    pub readout: LinearProbes,
    /// The number of neighbours that vote. Among equally near rows, the earlier ones do.
    #[module(skip)]
    pub k: usize,
    /// How fast a vote falls with the cosine.
    #[module(skip)]
    pub temperature: Temperature,
}

impl KnnProbes {
    /// The logarithm of a class's share of the votes is at least this, which keeps the loss of one without any finite.
    pub const LEAST_LOGIT: f64 = -20.0;

    /// Maps `[inputs, training rows, rows]` cosines to the weights of their votes, which are 0 beyond the k nearest.
    fn votes(&self, cosines: Tensor<3>) -> Tensor<3> {
        let shape = cosines.dims();
        let k = self.k.min(shape[1]);
        let ranked = cosines.clone().detach().sort_descending(1);
        let nearest = ranked.clone().narrow(1, 0, 1);
        let last = ranked.narrow(1, k - 1, 1).expand(shape);
        let is_nearer = cosines.clone().greater(last.clone()).float();
        let is_tied = cosines.clone().equal(last).float();
        let places = is_nearer.clone().sum_dim(1) + is_tied.clone().cumsum(1);
        let is_neighbour = is_nearer + is_tied * places.lower_equal_elem(k as f32).float();
        ((cosines - nearest) * self.temperature.0.recip()).exp() * is_neighbour
    }

    /// Maps `[inputs, training rows, rows]` cosines to `[probes, outputs, rows]`.
    fn forward_cosines(&self, cosines: Tensor<3>) -> Tensor<3> {
        let [inputs, training_rows, rows] = cosines.dims();
        let [probes, outputs, _] = self.readout.weight.dims();
        let votes = self.votes(cosines);
        let row_weights = self.labels.bias.val().unsqueeze_dim::<3>(1);
        let tally = |labels: Tensor<3>| {
            let columns = labels.dims()[1];
            let weighted = (labels * row_weights.clone()).reshape([inputs, probes / inputs * columns, training_rows]);
            weighted.matmul(votes.clone()).reshape([probes, columns, rows])
        };
        let mean = |labels: Tensor<3>| tally(labels) / tally(row_weights.ones_like());
        let log = |shares: Tensor<3>| shares.clamp_min(Self::LEAST_LOGIT.exp()).log();

        let labels = self.labels.weight.val().swap_dims(1, 2);
        let (means, logits) = if labels.dims()[1] == outputs {
            let means = mean(labels.clone());
            (means.clone(), log(means) - log(mean(1.0f32 - labels)))
        } else {
            let shape = [probes, outputs, training_rows];
            let classes = Tensor::<1, Int>::arange(0..outputs as i64, &labels.device()).float();
            let shares = mean(labels.expand(shape).equal(classes.reshape([1, outputs, 1]).expand(shape)).float());
            (shares.clone(), log(shares))
        };
        let weight = |column| self.readout.weight.val().narrow(2, column, 1);
        means * weight(0) + logits * weight(1) + self.readout.bias.val().unsqueeze_dim(2)
    }
}

impl Probes for KnnProbes {
    fn forward_columns(&self, activations: Tensor<3>) -> Tensor<3> {
        let lengths = activations.clone().square().sum_dim(1).sqrt().clamp_min(f32::MIN_POSITIVE);
        self.forward_cosines(self.rows.weight.val().matmul(activations / lengths))
    }

    fn take(&self, index: usize) -> Self {
        Self { labels: self.labels.take(index), readout: self.readout.take(index), ..self.clone() }
    }
}

/// The settings of a k-NN probe.
#[derive(Clone, Debug, PartialEq)]
pub struct KnnConfig {
    /// The number of neighbours that vote.
    pub k: usize,
    /// How fast a vote falls with the cosine.
    pub temperature: Temperature,
}

/// These stand in for the traits of the other kinds, since no optimiser can train this one.
impl KnnConfig {
    pub(super) const TREE_MEASURE: Option<TreeMeasure> = None;

    /// The shapes of a probe of k training rows. [`Self::admits`] knows those of any other.
    pub(super) fn shapes(&self, width: usize, outputs: usize) -> Vec<[usize; 2]> {
        vec![[self.k, width], [self.k, outputs], [outputs, 2]]
    }

    pub(super) fn admits(shapes: &[[usize; 2]]) -> bool {
        let &[[rows, _], [labelled, columns], [outputs, 2]] = shapes else { return false };
        rows == labelled && (columns == outputs || (columns == 1 && outputs > 2))
    }

    pub(super) fn prefixes(&self) -> Vec<String> {
        vec!["rows.".into(), "labels.".into(), "readout.".into()]
    }

    pub(super) fn assemble(&self, mut layers: Vec<LinearProbes>) -> KnnProbes {
        let Self { k, temperature } = *self;
        let rows = layers.remove(0).take(0);
        KnnProbes { rows, labels: layers.remove(0), readout: layers.remove(0), k, temperature }.no_grad()
    }

    pub(super) fn squared_norm(&self, _: &KnnProbes) -> Option<Tensor<1>> {
        None
    }

    /// `cosines` are what the first layer gives for rows of length 1.
    pub(super) fn finish(&self, cosines: Tensor<3>, rest: &[LinearProbes], _: Activate) -> Tensor<3> {
        // The training rows are not read again, so any layer can hold their place.
        self.assemble([&rest[1..], rest].concat()).forward_cosines(cosines)
    }
}

pub(super) const KNN: Definition = Definition {
    is_linear: false,
    torch_activation: "Identity",
    defaults: |_| ProbeSpec {
        k: Some(List::Many(vec![10, 20, 100, 200])),
        temperature: Some(List::One(Temperature(0.07))),
        ..ProbeSpec::default()
    },
    architectures: |spec| {
        let of_k = |k| listed(&spec.temperature).map(move |temperature| KnnConfig { k, temperature }.into());
        let mut all = Vec::from_iter(listed(&spec.k).flat_map(of_k));
        all.sort();
        all
    },
};

impl From<KnnConfig> for ProbeSpec {
    fn from(config: KnnConfig) -> Self {
        Self { k: Some(List::One(config.k)), temperature: Some(List::One(config.temperature)), ..Self::new(Kind::Knn) }
    }
}

impl ProbeSpec {
    /// Refuses a complete k-NN probe whose k is above the training `rows`. The default list only loses such values.
    #[doc(hidden)]
    pub fn keep_k_within(&mut self, rows: usize, is_default: bool) -> Result<(), InvalidKey> {
        if is_default {
            let within = Vec::from_iter(listed(&self.k).filter(|&k| k <= rows));
            self.k = Some(List::Many(if within.is_empty() { vec![rows] } else { within }));
        }
        let largest = listed(&self.k).max().unwrap_or(0);
        require(largest <= rows, "k", format!("has {largest}, but only {rows} training rows can be neighbours"))
    }
}
