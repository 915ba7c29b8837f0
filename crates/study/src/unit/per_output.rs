//! Probes in which each output chooses its own penalty.
//!
//! The weights of many outputs are large. So a control keeps only its choices, and is fitted again when it is tested.

use analysis::Values;
use results::store::{FinalOutcome, LabelSetFits};
use train::{Fit, Layers, OutputPenalties, OutputRidge, Status};

use super::convert;
use super::scoring::{Scorer, SetFits};
use crate::Error;
use crate::plan::TaskProbe;
use crate::settings::Weights;

/// Lends `work` the scorer's layer, decomposed on those of the `train` rows that the task has labels for.
pub(super) fn with_ridge<T>(
    scorer: &Scorer,
    task_probe: TaskProbe,
    train: &[usize],
    val: &[usize],
    work: impl FnOnce(&mut OutputRidge, &Values) -> Result<T, Error>,
) -> Result<T, Error> {
    let task = task_probe.task;
    let values = task.values().expect("the study's check allows l2_per_output only for values");
    let [train, val] = [train, val].map(|rows| Vec::from_iter(task.labelled(rows).map(|(row, _)| row)));
    let sources = [scorer.source];
    let layers = Layers::new(&sources, &train, &val);
    let penalties = OutputPenalties::of(task_probe.probe);
    scorer
        .trainer()
        .with_output_ridge(&layers, &penalties, |ridge| work(ridge, values))
        .map_err(Error::in_layer(scorer.name))?
}

/// Whether the fit of a label set keeps its weights from one step of a unit to the next.
pub(super) fn keeps_weights(scorer: &Scorer, task_probe: TaskProbe, set: usize) -> bool {
    !task_probe.probe.l2_per_output || set == 0 || scorer.plan.settings.output.weights == Weights::All
}

/// Fits the label sets that keep their weights to the training rows of `scorer`, at the penalties that they chose.
pub(super) fn refit(scorer: &Scorer, task_probe: TaskProbe, sets: &mut [LabelSetFits]) -> Result<Vec<SetFits>, Error> {
    let mut fits = vec![vec![Vec::new()]; sets.len()];
    let kept = Vec::from_iter((0..sets.len()).filter(|&set| keeps_weights(scorer, task_probe, set)));
    fit_again(scorer, task_probe, sets, &kept, |set, fit| {
        fits[set][0].push(fit);
        Ok(())
    })?;
    Ok(fits)
}

/// Gives `take` the fit of each of the `wanted` label sets in turn, and notes how it ended if it is a final fit.
pub(super) fn fit_again(
    scorer: &Scorer,
    task_probe: TaskProbe,
    sets: &mut [LabelSetFits],
    wanted: &[usize],
    mut take: impl FnMut(usize, Fit) -> Result<(), Error>,
) -> Result<(), Error> {
    if wanted.is_empty() {
        return Ok(());
    }
    with_ridge(scorer, task_probe, &scorer.fold.train, &[], |ridge, values| {
        for &set in wanted {
            let fit = ridge.fit(&task_probe.task.label_sets[set].labels, values, &sets[set].output_choices);
            let fit = fit.map_err(Error::in_layer(scorer.name))?;
            if scorer.plan.settings.evaluate.final_fit {
                let objective = fit.objective.filter(|_| fit.status != Status::Diverged);
                sets[set].outcomes[0][0].final_fit =
                    Some(FinalOutcome { objective, status: convert::status(fit.status) });
            }
            take(set, fit)?;
        }
        Ok(())
    })
}
