//! What probes of syntax trees are held to.

use burn::tensor::{Device, Tensor, TensorData};

use crate::Sequences;

/// What a kind of probe predicts of a sentence's tree, from its projections of the words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TreeMeasure {
    /// The edges between each two words, as the squared distance of their projections.
    Distances,
    /// The edges between each word and the root, as the squared length of its projection.
    Depths,
}

/// The trees of some sentences, whose words lie one after another.
#[derive(Clone, Debug)]
pub struct TreeTargets {
    /// `[probes, sentences, cells]`. The cells are the longest sentence's words or its pairs of them, row after row.
    pub(crate) gold: Tensor<3>,
    /// `[1, sentences, cells]`. A sentence's weights sum to 1, and are 0 for padding and from a word to itself.
    weights: Tensor<3>,
    lengths: Vec<usize>,
}

impl TreeTargets {
    /// The sentences have these `lengths`, of at least 2. `gold(probe, sentence)` gives the depth of each word, or a
    /// row of distances for each.
    pub fn new(
        measure: TreeMeasure,
        probes: usize,
        lengths: Vec<usize>,
        gold: impl Fn(usize, usize) -> Vec<f32>,
        device: &Device,
    ) -> Self {
        let longest = lengths.iter().copied().fold(1, usize::max);
        let cells = if measure == TreeMeasure::Distances { longest * longest } else { longest };
        let padded = |probes: usize, values: &dyn Fn(usize, usize) -> Vec<f32>| {
            let mut all = vec![0.0; probes * lengths.len() * cells];
            for (index, out) in all.chunks_exact_mut(cells).enumerate() {
                let sentence = index % lengths.len();
                let values = values(index / lengths.len(), sentence);
                for (out, row) in out.chunks_exact_mut(longest).zip(values.chunks_exact(lengths[sentence])) {
                    out[..row.len()].copy_from_slice(row);
                }
            }
            Tensor::from_data(TensorData::new(all, [probes, lengths.len(), cells]), device)
        };
        let weights = |_, sentence: usize| {
            let words = lengths[sentence];
            let of_pair = |cell: usize| f32::from(cell / words != cell % words) / (words * (words - 1)) as f32;
            match measure {
                TreeMeasure::Distances => (0..words * words).map(of_pair).collect(),
                TreeMeasure::Depths => vec![1.0 / words as f32; words],
            }
        };
        Self { gold: padded(probes, &gold), weights: padded(1, &weights), lengths }
    }

    /// Cuts `[probes, units, words]` outputs into `[probes, units, sentences, longest]`.
    pub fn by_sentence(&self, outputs: Tensor<3>) -> Tensor<4> {
        Sequences { tokens: outputs.clone(), lengths: self.lengths.clone() }.pad(outputs)
    }

    /// Each sentence's mean absolute error as `[probes, 1, sentences]`, given `[probes, sentences, cells]` predictions.
    pub fn mean_error(&self, predicted: Tensor<3>) -> Tensor<3> {
        ((predicted - self.gold.clone()).abs() * self.weights.clone()).sum_dim(2).swap_dims(1, 2)
    }
}
