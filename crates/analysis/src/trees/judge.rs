//! Holding the projected words of one sentence to its tree.

use std::ops::RangeInclusive;

use super::{PairTable, Tree, squared_length};

/// Spearman's correlation is averaged over the sentences of so many words.
const RANKED_LENGTHS: RangeInclusive<usize> = 5..=50;

/// What one word adds to the scores of a tree probe. These numbers are its outputs in [`crate::Predictions`].
///
/// Saved units hold them in this order.
#[derive(Clone, Copy, Debug, Default)]
pub struct WordScore {
    /// Its depth, or its head as a label. An ignored word has the head −1.
    predicted: f32,
    /// The words of its sentence.
    pub(super) length: f32,
    /// The absolute error of its depth, or the mean one of its distances to the other words.
    pub(super) error: f32,
    /// How far off its head stands, if the edge between them is to be found, and else 0.
    pub(super) span: f32,
    /// The chance that a random guess finds that edge, or takes this word for the root that it is. It is 0 for a word
    /// that has neither to be found.
    pub(super) chance: f32,
    /// This is 1 if the probe found it.
    pub(super) found: f32,
    /// This is 1 if joining neighbours finds the edge.
    pub(super) chained: f32,
    /// Its share in the `correlation` of its sentence.
    pub(super) share: f32,
    pub(super) correlation: f32,
}

impl WordScore {
    /// How many numbers it is.
    pub const LEN: usize = 9;

    /// Reads what [`Self::to_outputs`] gave.
    pub fn of_outputs(outputs: &[f32]) -> Self {
        let [predicted, length, error, span, chance, found, chained, share, correlation] =
            std::array::from_fn(|place| outputs[place]);
        Self { predicted, length, error, span, chance, found, chained, share, correlation }
    }

    /// Its numbers.
    pub fn to_outputs(self) -> [f32; Self::LEN] {
        let Self { predicted, length, error, span, chance, found, chained, share, correlation } = self;
        [predicted, length, error, span, chance, found, chained, share, correlation]
    }

    /// The head that a probe of distances gave it, unless it is ignored.
    pub fn head(self) -> Option<u32> {
        (self.predicted >= 0.0 && self.error.is_finite()).then_some(self.predicted as u32)
    }

    /// The depth that a probe of depths gave it.
    pub fn depth(self) -> f64 {
        self.predicted.into()
    }
}

impl Tree<'_> {
    /// Scores `[words, rank]` points by their squared distances. Correlations take most of the time, so they are made
    /// only `with_correlations`.
    pub fn judge_distances(&self, points: &[f32], with_correlations: bool) -> Vec<WordScore> {
        let length = self.heads.len();
        let predicted = PairTable::of_points(points, points.len() / length);
        let gold = self.distances();
        let scored = self.words(false);
        let heads = predicted.spanning_tree(&scored);
        let blank = |word: usize| {
            let errors =
                predicted.row(word).iter().zip(gold.row(word)).map(|(predicted, gold)| (predicted - gold).abs());
            let error = errors.sum::<f32>() / (length - 1) as f32;
            WordScore { predicted: -1.0, length: length as f32, error, ..WordScore::default() }
        };
        let mut words: Vec<WordScore> = (0..length).map(blank).collect();
        for (place, &word) in scored.iter().enumerate() {
            let score = &mut words[word];
            score.predicted = heads[word].map_or(0.0, |head| (head + 1) as f32);
            let Some(head) = self.heads[word] else { continue };
            let Ok(head_place) = scored.binary_search(&head) else { continue };
            score.span = word.abs_diff(head) as f32;
            score.chance = 2.0 / scored.len() as f32;
            score.found = f32::from(heads[word] == Some(head) || heads[head] == Some(word));
            score.chained = f32::from(place.abs_diff(head_place) == 1);
        }
        if with_correlations && RANKED_LENGTHS.contains(&length) {
            let of_word = |&word: &usize| {
                let others = scored.iter().filter(|&&other| other != word);
                Some((word, spearman(others.map(|&other| [gold.row(word)[other], predicted.row(word)[other]]))?))
            };
            let correlations: Vec<(usize, f32)> = scored.iter().filter_map(of_word).collect();
            for &(word, correlation) in &correlations {
                words[word].share = 1.0 / correlations.len() as f32;
                words[word].correlation = correlation;
            }
        }
        words
    }

    /// Scores `[words, rank]` points by their squared lengths. The shallowest scored word is taken for the root.
    pub fn judge_depths(&self, points: &[f32], with_correlations: bool) -> Vec<WordScore> {
        let length = self.heads.len();
        let gold = self.depths();
        let blank = |(point, gold): (&[f32], &f32)| {
            let predicted = squared_length(point);
            WordScore { predicted, length: length as f32, error: (predicted - gold).abs(), ..WordScore::default() }
        };
        let mut words: Vec<WordScore> = points.chunks_exact(points.len() / length).zip(&gold).map(blank).collect();
        let scored = self.words(false);
        if let Some(&root) = scored.iter().find(|&&word| self.heads[word].is_none() && scored.len() > 1) {
            let shallowest = scored.iter().min_by(|&&a, &&b| words[a].predicted.total_cmp(&words[b].predicted));
            words[root].found = f32::from(shallowest == Some(&root));
            words[root].chance = 1.0 / scored.len() as f32;
        }
        if with_correlations
            && RANKED_LENGTHS.contains(&length)
            && let Some(correlation) = spearman(scored.iter().map(|&word| [gold[word], words[word].predicted]))
        {
            words[0].share = 1.0;
            words[0].correlation = correlation;
        }
        words
    }
}

/// The rank correlation of gold and predicted values. There is none if the gold ones are all equal, and it is 0 if the
/// predicted ones are, so that every probe is averaged over the same words.
fn spearman(pairs: impl Iterator<Item = [f32; 2]>) -> Option<f32> {
    let (gold, predicted): (Vec<f32>, Vec<f32>) = pairs.map(|[gold, predicted]| (gold, predicted)).unzip();
    let mut gold_squares = 0.0f32;
    let mut predicted_squares = 0.0f32;
    let mut products = 0.0;
    for (&gold_value, &predicted_value) in gold.iter().zip(&predicted) {
        let gold_rank = centred_rank(gold_value, &gold);
        let predicted_rank = centred_rank(predicted_value, &predicted);
        gold_squares += gold_rank * gold_rank;
        predicted_squares += predicted_rank * predicted_rank;
        products += gold_rank * predicted_rank;
    }
    (gold_squares > 0.0).then(|| products / (gold_squares * predicted_squares.max(1.0)).sqrt())
}

/// Twice the rank of `value` among `all` less the mean rank, with ties sharing theirs. For so few, this beats a sort.
fn centred_rank(value: f32, all: &[f32]) -> f32 {
    all.iter().map(|&other| i32::from(other < value) - i32::from(other > value)).sum::<i32>() as f32
}
