//! Sequences of tokens, and the ways to pool what a probe computes for each token.

use burn::tensor::activation::softmax;
use burn::tensor::{Int, Tensor, TensorData};

/// This stands in for −∞, which shaders need not support.
const NEVER: f32 = -1e30;

/// Some sequences, whose tokens lie one after another.
#[derive(Clone, Debug)]
pub struct Sequences {
    /// The `[1, width, tokens]` activations, as [`crate::Probes::forward_columns`] takes them.
    pub tokens: Tensor<3>,
    /// How many tokens each sequence has, which is at least one.
    pub lengths: Vec<usize>,
}

impl Sequences {
    /// Cuts `[probes, units, tokens]` scores into `[probes, units, sequences, longest]`.
    ///
    /// A shorter sequence repeats its last token, which changes no maximum.
    pub fn pad(&self, scores: Tensor<3>) -> Tensor<4> {
        let [probes, units, _] = scores.dims();
        let longest = self.longest();
        let mut places = Vec::new();
        let mut first = 0;
        for &length in &self.lengths {
            places.extend((0..longest).map(|token| (first + token.min(length - 1)) as i32));
            first += length;
        }
        let places = TensorData::new(places, [self.lengths.len() * longest]);
        let places = Tensor::<1, Int>::from_data(places, &scores.device());
        scores.select(2, places).reshape([probes, units, self.lengths.len(), longest])
    }

    /// Adding this to padded scores hides the padding from a softmax or a maximum.
    pub fn mask(&self) -> Tensor<4> {
        self.mask_of_stretches(1)
    }

    /// The `[probes, values, sequences]` means of padded `values`, in which each head weighs the tokens by the softmax
    /// of its padded `queries`. The values are shared out evenly among the heads.
    ///
    /// With a `window`, each is the largest such mean of so many tokens in a row. A shorter sequence is one stretch.
    pub fn attend(&self, queries: Tensor<4>, values: Tensor<4>, window: Option<usize>) -> Tensor<3> {
        let [probes, heads, sequences, longest] = queries.dims();
        let units = values.dims()[1];
        let window = window.map_or(longest, |window| window.min(longest));
        let stretches = |scores: Tensor<4>, of_head: usize| {
            scores.reshape([probes * heads, of_head, sequences, longest]).unfold::<5, _>(3, window, 1)
        };
        let weights = softmax(stretches(queries + self.mask(), 1), 4);
        let means = (stretches(values, units / heads) * weights).sum_dim(4);
        let means = means.reshape([probes, units, sequences, longest - window + 1]);
        (means + self.mask_of_stretches(window)).max_dim(3).squeeze_dim(3)
    }

    /// The same where all tokens count alike.
    pub fn mean(&self, values: Tensor<4>, window: Option<usize>) -> Tensor<3> {
        let [probes, _, sequences, longest] = values.dims();
        self.attend(Tensor::zeros([probes, 1, sequences, longest], &values.device()), values, window)
    }

    fn longest(&self) -> usize {
        self.lengths.iter().copied().fold(1, usize::max)
    }

    /// It hides each stretch of `window` tokens that runs into the padding, unless that is a sequence's first.
    fn mask_of_stretches(&self, window: usize) -> Tensor<4> {
        let starts = self.longest() - window + 1;
        let of_sequence = |&length: &usize| {
            (0..starts).map(move |start| if start > 0 && start + window > length { NEVER } else { 0.0 })
        };
        let mask: Vec<f32> = self.lengths.iter().flat_map(of_sequence).collect();
        Tensor::from_data(TensorData::new(mask, [1, 1, self.lengths.len(), starts]), &self.tokens.device())
    }
}
