//! Measuring a regression of many outputs a block at a time, so that their rankings are never all in memory.

use std::ops::Range;

use rayon::prelude::*;

use crate::regression::{BLOCK, MOST_AT_ONCE};
use crate::{Estimate, Evaluation, Figures, LabelSpace, Predictions, Values, pooled};

/// Usable predictions of many outputs.
pub struct ManyOutputs<'a> {
    values: &'a Values,
    seeds: Vec<Predictions>,
}

impl<'a> ManyOutputs<'a> {
    /// The values of `space`, if it has too many to measure at once.
    pub fn values_of(space: &LabelSpace) -> Option<&Values> {
        match space {
            LabelSpace::Values(values) if values.scales.len() > MOST_AT_ONCE => Some(values),
            _ => None,
        }
    }

    /// Takes the predictions of at least one seed, all on the same rows. `None` if any is not usable.
    pub fn new(values: &'a Values, seeds: Vec<Predictions>) -> Option<Self> {
        seeds.iter().all(Predictions::is_usable).then_some(Self { values, seeds })
    }

    /// One for each of these `outputs`.
    pub fn evaluations(&self, outputs: Range<usize>) -> Vec<Evaluation> {
        Evaluation::of_outputs(self.values, &self.seeds, outputs)
    }

    /// The mean over all outputs of each figure that all have, and what `keep` makes of each output's own.
    ///
    /// `estimate` gives the figures of each output of a block, all by one jackknife.
    pub fn estimates<T: Send>(
        values: &Values,
        estimate: impl Fn(Range<usize>) -> Vec<Figures<Estimate>> + Sync,
        keep: impl Fn(Figures<Estimate>) -> T + Sync,
    ) -> (Figures<Estimate>, Vec<T>) {
        let of_block = |outputs: Range<usize>| {
            let each = estimate(outputs);
            let mean = mean_of(&Vec::from_iter(each.iter().map(|figures| (figures, 1))));
            (mean, Vec::from_iter(each.into_iter().map(&keep)))
        };
        let found: Vec<_> = blocks(values).map(of_block).collect();
        let mean = mean_of(&Vec::from_iter(found.iter().map(|(mean, each)| (mean, each.len()))));
        (mean, found.into_iter().flat_map(|(_, each)| each).collect())
    }
}

fn blocks(values: &Values) -> impl IndexedParallelIterator<Item = Range<usize>> {
    let count = values.scales.len();
    (0..count).into_par_iter().step_by(BLOCK).map(move |first| first..count.min(first + BLOCK))
}

/// The weighted mean of each figure that is defined in all `parts`.
fn mean_of(parts: &[(&Figures<Estimate>, usize)]) -> Figures<Estimate> {
    let mean = |&key| {
        let each = parts.iter().map(|&(figures, weight)| Some((figures.get(&key)?, weight)));
        Some((key, Estimate::mean_of(&each.collect::<Option<Vec<_>>>()?, 1.0)))
    };
    parts[0].0.keys().filter_map(mean).collect()
}

impl Predictions {
    /// Every metric that is defined. `None` without rows, or if an output is not finite.
    pub fn figures(&self, space: &LabelSpace) -> Option<Figures<f64>> {
        let Some(values) = ManyOutputs::values_of(space) else {
            return Some(Evaluation::new(space, std::slice::from_ref(self))?.figures());
        };
        let many = ManyOutputs::new(values, vec![self.clone()])?;
        let of_block = |outputs: Range<usize>| {
            let each = Vec::from_iter(many.evaluations(outputs).iter().map(Evaluation::figures));
            (pooled(each.iter().map(|figures| (figures, 1))), each.len())
        };
        let found: Vec<_> = blocks(values).map(of_block).collect();
        Some(pooled(found.iter().map(|(figures, count)| (figures, *count))))
    }
}
