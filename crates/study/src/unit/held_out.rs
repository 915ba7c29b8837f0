//! Scoring what validation chose, on test rows and on transfer sets.

use std::collections::BTreeMap;
use std::slice;

use analysis::{Figures, LabelSpace, Metric, Predictions, Prevalence, Score, mean};
use results::store::{BlobBuffer, TaskProbeResults, TestResults};
use results::tables::LabelKind;
use train::Source;

use super::per_output::{fit_again, keeps_weights};
use super::scoring::{Candidate, Scorer, UnitFits};
use crate::Error;
use crate::plan::Transfer;

/// What is wanted of a candidate.
#[derive(Clone, Copy)]
struct Wants {
    /// The position of its task and probe in the plan.
    position: usize,
    predictions: bool,
    figures: bool,
    /// Whether those are all metrics, which takes a sort of the rows for each class, or only what a score holds.
    is_matched: bool,
    credit: bool,
    loss: bool,
}

/// One seed's results; the rows of a control are let go as soon as they are measured.
struct Found {
    predictions: Option<Predictions>,
    figures: Figures<f64>,
    credit: Option<Vec<f32>>,
    loss: Option<f64>,
}

/// Matched label sets are scored at the real labels' setting, for selectivity; permutations at their own, for the p-value.
pub(super) fn test(
    scorer: &Scorer,
    fits: &UnitFits,
    all_results: &mut [TaskProbeResults],
    blobs: &mut BlobBuffer,
) -> Result<(), Error> {
    let (mut candidates, mut wants) = (Vec::new(), Vec::new());
    // By position and label set, the place of each candidate that must be fitted again.
    let mut weightless = BTreeMap::new();
    for (position, (task_probe, fits)) in scorer.plan.task_probes().zip(fits).enumerate() {
        for (set, (set_fits, labels)) in all_results[position].sets.iter().zip(&task_probe.task.label_sets).enumerate()
        {
            let measured = task_probe.measured_setting(&all_results[position], set);
            let is_matched = set < task_probe.matched;
            let is_control = is_matched && Some(labels.kind) == task_probe.task.control_kind();
            let permuted_choice = (labels.kind == LabelKind::Permuted).then_some(set_fits.chosen);
            for setting in [measured].into_iter().chain(permuted_choice.filter(|&choice| choice != measured)) {
                let figures = set > 0 && setting == measured;
                let candidate = Candidate::new(task_probe, fits, set, setting);
                let has_weights = keeps_weights(scorer, task_probe, set);
                weightless.extend((!has_weights).then_some(((position, set), candidates.len())));
                candidates.push(if has_weights { candidate } else { Candidate { seeds: &[], ..candidate } });
                wants.push(Wants {
                    position,
                    predictions: set == 0,
                    figures,
                    is_matched,
                    credit: figures && is_control,
                    loss: permuted_choice == Some(setting),
                });
            }
        }
    }
    let task_probes = Vec::from_iter(scorer.plan.task_probes());
    let measure = |index: usize, predictions: Predictions| {
        let (wants, space) = (wants[index], candidates[index].space);
        let score = wants.loss.then(|| predictions.score(space)).flatten();
        let figures = match (wants.figures, wants.is_matched) {
            (false, _) => None,
            (true, true) => predictions.figures(space),
            (true, false) => score.map(|score| figures_of(space, score)),
        };
        Found {
            figures: figures.unwrap_or_default(),
            credit: wants
                .credit
                .then(|| predictions.credit(space))
                .flatten()
                .map(|credit| credit.iter().map(|&row| row as f32).collect()),
            loss: score.map(|score| task_probes[wants.position].tested_loss(score)),
            predictions: wants.predictions.then_some(predictions),
        }
    };
    let mut found = scorer.apply(&candidates, &scorer.fold.test, measure)?;
    for (position, task_probe) in scorer.plan.task_probes().enumerate() {
        let sets = Vec::from_iter(weightless.range((position, 0)..(position + 1, 0)).map(|(&(_, set), _)| set));
        fit_again(scorer, task_probe, &mut all_results[position].sets, &sets, |set, fit| {
            let index = weightless[&(position, set)];
            let candidate = Candidate { seeds: slice::from_ref(&fit), ..candidates[index] };
            found[index] =
                scorer.apply(&[candidate], &scorer.fold.test, |_, predictions| measure(index, predictions))?.remove(0);
            Ok(())
        })?;
    }

    let mut found: Vec<(Wants, Vec<Found>)> = wants.into_iter().zip(found).collect();
    for (results, found) in all_results.iter_mut().zip(found.chunk_by_mut(|a, b| a.0.position == b.0.position)) {
        let real = found[0]
            .1
            .iter_mut()
            .filter_map(|seed| seed.predictions.take())
            .map(|seed| blobs.put_predictions(&seed))
            .collect();
        let with = |is_wanted: fn(&Wants) -> bool| {
            found.iter().filter(move |(wants, _)| is_wanted(wants)).map(|(_, seeds)| seeds)
        };
        let credits: Option<Vec<_>> = with(|wants| wants.credit).flatten().map(|seed| seed.credit.as_deref()).collect();
        let mean_loss = |seeds: &Vec<Found>| mean(&seeds.iter().map(|seed| seed.loss).collect::<Option<Vec<_>>>()?);
        results.tested = Some(TestResults {
            real,
            others: with(|wants| wants.figures)
                .map(|seeds| analysis::pooled(seeds.iter().map(|seed| (&seed.figures, 1))))
                .collect(),
            control_credit: credits.filter(|credits| !credits.is_empty()).map(|credits| {
                let mean = |row: usize| {
                    credits.iter().map(|credit| f64::from(credit[row])).sum::<f64>() / credits.len() as f64
                };
                blobs.put(&(0..credits[0].len()).map(|row| mean(row) as f32).collect::<Vec<_>>())
            }),
            permuted_losses: with(|wants| wants.loss).map(mean_loss).collect(),
        });
    }
    Ok(())
}

fn figures_of(space: &LabelSpace, score: Score) -> Figures<f64> {
    let cross_entropy = space.metrics().contains(&Metric::CrossEntropy).then_some(score.loss);
    let figures = [(space.metrics()[0], score.primary), (Metric::CrossEntropy, cross_entropy)].into_iter();
    figures.filter_map(|(metric, value)| Some(((metric, Prevalence::Natural), value?))).collect()
}

/// Adds one set's predictions to the results of every task and probe.
///
/// There are none if the set has no `source` for this layer, or lacks the task.
pub(super) fn transfer(
    scorer: &Scorer,
    (set, source): (&Transfer, Option<&dyn Source>),
    fits: &UnitFits,
    all_results: &mut [TaskProbeResults],
    blobs: &mut BlobBuffer,
) -> Result<(), Error> {
    let plan = scorer.plan;
    let mut found = vec![Vec::new(); all_results.len()];
    if let Some(source) = source {
        let (mut positions, mut candidates) = (Vec::new(), Vec::new());
        for (position, (task_probe, fits)) in plan.task_probes().zip(fits).enumerate() {
            if let Some((labels, space)) = &set.labels[position / plan.grids.len()] {
                positions.push(position);
                candidates.push(Candidate {
                    labels,
                    space,
                    ..Candidate::new(task_probe, fits, 0, all_results[position].chosen())
                });
            }
        }
        let predicted =
            Scorer { source, ..*scorer }.apply(&candidates, &set.all_rows(), |_, predictions| predictions)?;
        for (position, seeds) in positions.into_iter().zip(predicted) {
            found[position] = seeds.iter().map(|seed| blobs.put_predictions(seed)).collect();
        }
    }
    for (results, seeds) in all_results.iter_mut().zip(found) {
        results.transferred.push(seeds);
    }
    Ok(())
}
