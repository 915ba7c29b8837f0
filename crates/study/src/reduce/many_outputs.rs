//! The figures of a regression of many outputs, which are measured a block of outputs at a time.

use std::ops::Range;

use analysis::{Estimate, Figures, Jackknife, ManyOutputs, Predictions, Repeats, Values};
use results::tables::Metrics;

use super::line::SummaryLine;
use crate::plan::Plan;

/// The mean figures over all outputs, and what is kept of each output's.
pub(super) type Estimates = (Figures<Estimate>, Vec<Metrics>);

/// The figures of one set of rows. `None` unless the predictions are usable.
pub(super) fn estimates(
    values: &Values,
    seeds: Vec<Predictions>,
    jackknife: &Jackknife,
    keep: impl Fn(Figures<Estimate>) -> Metrics + Sync,
) -> Option<Estimates> {
    let many = ManyOutputs::new(values, seeds)?;
    let of_block = |outputs| many.evaluations(outputs).iter().map(|output| jackknife.estimate(output)).collect();
    Some(ManyOutputs::estimates(values, of_block, keep))
}

/// The mean of a line's figures over the `repeats` of its split. `None` unless all predictions are usable.
pub(super) fn repeated_estimates(
    plan: &Plan,
    line: &SummaryLine,
    values: &Values,
    repeats: &Repeats,
    keep: impl Fn(Figures<Estimate>) -> Metrics + Sync,
) -> Option<Estimates> {
    ManyOutputs::new(values, line.predictions()?)?;
    let of_repeat = |folds| ManyOutputs::new(values, line.of_folds(folds).predictions()?);
    let parts = Vec::from_iter(plan.repeats().map(of_repeat));
    let of_output = |output: usize| {
        let estimate = |(part, jackknife): (&Option<ManyOutputs>, &Jackknife)| {
            part.as_ref().map(|part| jackknife.estimate(&part.evaluations(output..output + 1)[0])).unwrap_or_default()
        };
        repeats.averaged(&Vec::from_iter(parts.iter().zip(repeats.jackknives()).map(estimate)))
    };
    Some(ManyOutputs::estimates(values, |outputs: Range<usize>| outputs.map(of_output).collect(), keep))
}
