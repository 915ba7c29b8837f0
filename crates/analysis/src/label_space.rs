//! What a label stands for.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Metric, Outputs, TagSets, Trees, WordScore};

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
    /// The values of an array lie here, in a mapped file, in place of `standardised`.
    #[serde(skip)]
    mapped: Outputs,
    /// So many of the first labels of an array are those of held-out rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    held_out: Option<usize>,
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
        Self::unfilled(means, scales).with_table(table)
    }

    fn unfilled(means: Vec<f64>, scales: Vec<f64>) -> Self {
        Self { standardised: Vec::new(), mapped: Outputs::default(), held_out: None, means, scales }
    }

    /// Rows that are `standardised` already, and lie in one part. The first `held_out` of them are scored.
    pub fn mapped(standardised: Outputs, means: Vec<f64>, scales: Vec<f64>, held_out: usize) -> Self {
        Self { mapped: standardised, held_out: Some(held_out), ..Self::unfilled(means, scales) }
    }

    /// Another row-major table, standardised as this one is.
    pub fn with_table(&self, table: &[f64]) -> Self {
        let columns = self.scales.len();
        let mut standardised = vec![0.0; table.len()];
        standardised.par_chunks_mut(columns).zip(table.par_chunks(columns)).for_each(|(out, row)| {
            for ((out, value), (mean, scale)) in out.iter_mut().zip(row).zip(self.means.iter().zip(&self.scales)) {
                *out = ((value - mean) / scale) as f32;
            }
        });
        Self { standardised, ..Self::unfilled(self.means.clone(), self.scales.clone()) }
    }

    /// Some of its `columns`, with their standardised values as their own.
    pub fn standardised_columns(&self, columns: &[usize]) -> Self {
        let rows = self.all().chunks_exact(self.scales.len());
        let standardised = rows.flat_map(|row| columns.iter().map(|&column| row[column])).collect();
        Self { standardised, ..Self::unfilled(vec![0.0; columns.len()], vec![1.0; columns.len()]) }
    }

    fn all(&self) -> &[f32] {
        self.mapped.slices().next().unwrap_or(&self.standardised)
    }

    /// The standardised values that `label` stands for.
    pub fn of(&self, label: u32) -> &[f32] {
        &self.all()[label as usize * self.scales.len()..][..self.scales.len()]
    }

    /// What must be saved beside its serialised form, for held-out rows to be scored: an array's values of those rows.
    pub fn unserialised(&self) -> Outputs {
        self.mapped.within(0..self.unserialised_len())
    }

    /// Takes back what [`Self::unserialised`] gave, which lies in `saved` from `start` on. Returns where it ends.
    pub fn restore(&mut self, saved: &Outputs, start: usize) -> usize {
        let end = start + self.unserialised_len();
        if end > start {
            self.mapped = saved.within(start..end);
        }
        end
    }

    fn unserialised_len(&self) -> usize {
        self.held_out.unwrap_or(0) * self.scales.len()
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
