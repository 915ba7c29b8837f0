//! What a label stands for.

use serde::{Deserialize, Serialize};

use crate::{Metric, TagSets, Trees, WordScore};

/// What a task's labels are drawn from. A label is a class, a row of a table of values, a set of tags, or a head.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum LabelSpace {
    /// At least two classes.
    Classes {
        /// How many, whether or not the training rows show them all.
        count: usize,
        /// Whether each class gets the same total weight in training.
        balance: bool,
    },
    /// Numbers, in one column or several.
    Values(Values),
    /// Any number of tags, each of which is there or not.
    Tags(TagSets),
    /// The trees of sentences whose words are the rows.
    Trees(Trees),
}

/// Rows of values. Probes are fitted to their standardised form, so that any unit suits an `f32` and the optimiser.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Values {
    standardised: Vec<f32>,
    /// Each column's mean.
    pub means: Vec<f64>,
    /// Each column's population deviation.
    pub scales: Vec<f64>,
}

impl Values {
    /// Standardises the row-major `table` by the rows that `training` lists, repeats included.
    pub fn new(table: &[f64], columns: usize, training: &[u32]) -> Self {
        let average = |centres: &[f64], is_squared: bool| {
            let mut sums = vec![0.0; columns];
            for &label in training {
                let row = &table[label as usize * columns..][..columns];
                let offsets = row.iter().zip(centres).map(|(value, centre)| value - centre);
                sums.iter_mut()
                    .zip(offsets)
                    .for_each(|(sum, offset)| *sum += if is_squared { offset * offset } else { offset });
            }
            sums.into_iter().map(|sum| sum / training.len() as f64)
        };
        let means: Vec<f64> = average(&vec![0.0; columns], false).collect();
        let scales: Vec<f64> = average(&means, true).map(f64::sqrt).collect();
        Self { standardised: Vec::new(), means, scales }.with_table(table)
    }

    /// Another row-major table, standardised as this one is.
    pub fn with_table(&self, table: &[f64]) -> Self {
        let (means, scales) = (self.means.clone(), self.scales.clone());
        let standardise = |(value, (mean, scale)): (&f64, (&f64, &f64))| ((value - mean) / scale) as f32;
        let standardised = table.iter().zip(means.iter().zip(&scales).cycle()).map(standardise).collect();
        Self { standardised, means, scales }
    }

    /// The standardised values that `label` stands for.
    pub fn of(&self, label: u32) -> &[f32] {
        &self.standardised[label as usize * self.scales.len()..][..self.scales.len()]
    }
}

impl LabelSpace {
    /// How many numbers a probe gives for a row. Two classes share one logit.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Classes { count: 2, .. } => 1,
            Self::Classes { count, .. } => *count,
            Self::Values(values) => values.scales.len(),
            Self::Tags(sets) => sets.count,
            Self::Trees(_) => WordScore::LEN,
        }
    }

    /// What 1 in a probe's output stands for: a column's deviation, or a logit.
    pub fn unit(&self, output: usize) -> f64 {
        if let Self::Values(values) = self { values.scales[output] } else { 1.0 }
    }

    /// The metrics that apply, the primary first: the one that selectivity compares.
    pub fn metrics(&self) -> &'static [Metric] {
        match self {
            Self::Classes { count, .. } => Metric::of_classes(*count),
            Self::Tags(_) => &Metric::OF_TAGS,
            Self::Trees(_) => &Metric::OF_TREES,
            Self::Values(_) => &Metric::OF_VALUES,
        }
    }
}
