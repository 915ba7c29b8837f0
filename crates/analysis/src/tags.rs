//! The labels of a multilabel task. Each is called a tag here, since a row's label is its whole set of them.

use serde::{Deserialize, Serialize};

/// The different sets of tags that rows have. A label is one of them, so controls move a row's tags together.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct TagSets {
    /// The number of tags. Each has a logit of its own.
    pub count: usize,
    /// Whether the rows that have a tag get the same total weight in training as those that lack it.
    pub balance: bool,
    /// The tags of each set, in rising order.
    pub sets: Vec<Vec<u32>>,
}

impl TagSets {
    /// The tags that `label` stands for.
    pub fn of(&self, label: u32) -> &[u32] {
        &self.sets[label as usize]
    }

    /// Whether the set that `label` stands for has `tag`.
    pub fn has(&self, label: u32, tag: usize) -> bool {
        self.of(label).binary_search(&(tag as u32)).is_ok()
    }

    /// How many of `labels` have each tag.
    pub fn counts(&self, labels: impl Iterator<Item = u32>) -> Vec<usize> {
        let mut counts = vec![0; self.count];
        labels.flat_map(|label| self.of(label)).for_each(|&tag| counts[tag as usize] += 1);
        counts
    }

    /// The tags that all of `labels` have, or none of them. No score or probe can be had of such a tag.
    pub fn constant(&self, labels: impl Iterator<Item = u32> + Clone) -> Vec<usize> {
        let rows = labels.clone().count();
        let counts = self.counts(labels);
        (0..self.count).filter(|&tag| counts[tag] == 0 || counts[tag] == rows).collect()
    }

    /// The mean over the tags of a row's cross-entropy, in nats.
    pub fn loss(&self, label: u32, logits: &[f32]) -> f64 {
        let of_tag = |(tag, &logit): (usize, &f32)| {
            let against = f64::from(if self.has(label, tag) { -logit } else { logit });
            against.max(0.0) + libm::log1p(libm::exp(-against.abs()))
        };
        logits.iter().enumerate().map(of_tag).sum::<f64>() / self.count as f64
    }
}

/// The chance of the tag that has this `logit`.
pub fn tag_chance(logit: f32) -> f64 {
    1.0 / (1.0 + libm::exp(-f64::from(logit)))
}

/// The tags that are predicted for a row: those whose chance is over a half.
pub fn predicted_tags(logits: &[f32]) -> impl Iterator<Item = usize> {
    (0..logits.len()).filter(|&tag| logits[tag] > 0.0)
}
