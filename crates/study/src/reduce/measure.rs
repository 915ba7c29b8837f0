//! The intervals of one task's lines, and their paired differences.
//!
//! A difference needs both lines' replicates. So lines are measured in order of depth, and replicates are let go after
//! their last comparison: memory does not follow the number of layers.

use std::collections::HashMap;

use analysis::{
    Band, Bin, ClassScores, Confusion, Estimate, Evaluation, Figures, Jackknife, LabelSpace, ManyOutputs, Measurement,
    Metric, Predictions, Prevalence, Repeats, widen_for_folds,
};
use data::{Categories, stream};
use rayon::prelude::*;
use results::store::Unit;
use results::tables::Metrics;
use results::tables::{RepeatRow, TEST_DATASET};

use super::breakdown::metrics;
use super::line::{LineIndex, SummaryLine, TestFigures};
use super::many_outputs;
use super::{classes, comparisons, repeats};
use crate::plan::Plan;

/// For each `[[probe]]`, the lines of one task. At most `at_once` have their predictions in memory.
pub(super) fn lines<'a>(plan: &'a Plan, units: &'a [Unit], task: usize, at_once: usize) -> Vec<Vec<SummaryLine<'a>>> {
    let of_task = plan.task_probes().enumerate().skip(task * plan.grids.len()).take(plan.grids.len());
    let mut probes: Vec<Vec<SummaryLine>> =
        of_task.map(|(position, task_probe)| SummaryLine::all(plan, units, position, task_probe)).collect();
    comparisons::plan(&mut probes);
    measure_test_rows(plan, task, &mut probes, at_once);
    measure_transfer_sets(plan, task, &mut probes, at_once);
    probes
}

fn jackknife<'a>(plan: &Plan, groups: &'a Categories) -> Jackknife<'a> {
    Jackknife::new(&groups.codes, plan.settings.evaluate.bootstrap, stream(plan.settings.seed, "jackknife", "", 0))
}

fn measurements(estimates: &Figures<Estimate>) -> Figures<Measurement> {
    estimates.iter().map(|(&key, estimate)| (key, estimate.measurement())).collect()
}

/// The baselines of all layers first, and then each layer's lines with those of its own baselines.
fn by_depth(plan: &Plan, probes: &[Vec<SummaryLine>]) -> Vec<LineIndex> {
    let depths: HashMap<&str, usize> = plan.layers().map(|layer| layer.name.as_str()).zip(0..).collect();
    let mut indices: Vec<LineIndex> = LineIndex::all(probes).collect();
    indices.sort_by_cached_key(|at| {
        let line = &probes[at.probe][at.line];
        depths.get(line.counterpart().unwrap_or(line.name())).copied()
    });
    indices
}

fn measure_test_rows(plan: &Plan, task: usize, probes: &mut [Vec<SummaryLine>], at_once: usize) {
    let groups = plan.test_groups(&plan.tasks[task]);
    let jackknife = jackknife(plan, &groups);
    let repeats = repeats::of_test_rows(plan, &plan.tasks[task], &jackknife);
    let order = by_depth(plan, probes);
    let batches: Vec<&[LineIndex]> = order.chunks(at_once).collect();
    let batch_of: HashMap<LineIndex, usize> =
        batches.iter().enumerate().flat_map(|(batch, indices)| indices.iter().map(move |&at| (at, batch))).collect();

    // A comparison is made in the batch that measures the later of its lines.
    let mut due = vec![Vec::new(); batches.len()];
    let mut last_use = batch_of.clone();
    for &at in &order {
        for (index, comparison) in probes[at.probe][at.line].comparisons.iter().enumerate() {
            let batch = batch_of[&at].max(batch_of[&comparison.other]);
            due[batch].push((at, index));
            for used in [at, comparison.other] {
                last_use.entry(used).and_modify(|last| *last = batch.max(*last));
            }
        }
    }

    let mut kept = HashMap::<LineIndex, Figures<Estimate>>::new();
    for (batch, (indices, due)) in batches.into_iter().zip(due).enumerate() {
        let measured: Vec<_> = indices
            .par_iter()
            .map(|at| measure(plan, &probes[at.probe][at.line], &jackknife, repeats.as_ref()))
            .collect();
        for (&at, measured) in indices.iter().zip(measured) {
            let Some(Measured { tested, bins, by_class, confusions, bands, estimates, by_output, repeats }) = measured
            else {
                continue;
            };
            let line = &mut probes[at.probe][at.line];
            line.tested = Some(tested);
            line.bins = bins;
            line.repeats = repeats;
            line.by_class = by_class;
            line.confusions = confusions;
            line.bands = bands;
            line.by_output.push((TEST_DATASET.into(), by_output));
            kept.insert(at, estimates);
        }
        for (at, index) in due {
            let comparison = &mut probes[at.probe][at.line].comparisons[index];
            if let Some((estimates, other)) = kept.get(&at).zip(kept.get(&comparison.other)) {
                let difference = |(key, estimate): (&(_, _), &Estimate)| Some((key.0, estimate.minus(other.get(key)?)));
                comparison.differences = estimates.iter().filter_map(difference).collect();
            }
        }
        kept.retain(|at, _| last_use[at] > batch);
    }
}

/// A line's test results.
struct Measured {
    tested: TestFigures,
    bins: Vec<Bin>,
    by_class: Vec<ClassScores>,
    confusions: Vec<Confusion>,
    bands: Vec<Band>,
    /// Comparisons between lines need these estimates.
    estimates: Figures<Estimate>,
    by_output: Vec<Metrics>,
    repeats: Vec<RepeatRow>,
}

/// `None` unless the line has usable predictions to show. There are `repeats` if the split has several.
fn measure(plan: &Plan, line: &SummaryLine, jackknife: &Jackknife, repeats: Option<&Repeats>) -> Option<Measured> {
    let task = line.task_probe.task;
    let widened = |mut estimates: Figures<Estimate>| {
        if line.folds.len() > 1 {
            widen_for_folds(&mut estimates);
        }
        estimates
    };
    let of_output = |estimates| metrics(&measurements(&widened(estimates)), true);
    let many = ManyOutputs::values_of(&task.space);
    let evaluation = if many.is_some() { None } else { Some(Evaluation::new(&task.space, &line.predictions()?)?) };
    let bins = evaluation.iter().flat_map(Evaluation::bins).collect();
    let bands = evaluation.iter().flat_map(|whole| jackknife.bands(whole, line.folds.len() > 1)).collect();
    let in_detail = evaluation.as_ref().filter(|_| line.selected && (task.has_classes() || task.has_tags()));
    let (by_class, confusions) = in_detail.map(|whole| classes::measure(plan, line, whole)).unwrap_or_default();
    let (estimates, by_output) = match (many, repeats) {
        (Some(values), Some(repeats)) => many_outputs::repeated_estimates(plan, line, values, repeats, of_output)?,
        (Some(values), None) => many_outputs::estimates(values, line.predictions()?, jackknife, of_output)?,
        (None, Some(repeats)) => {
            let (estimates, by_output) = repeats::estimates(plan, line, repeats);
            (estimates, by_output.into_iter().map(of_output).collect())
        }
        (None, None) => {
            let evaluation = evaluation?;
            let estimates = jackknife.estimate(&evaluation);
            (estimates, evaluation.into_outputs().iter().map(|output| of_output(jackknife.estimate(output))).collect())
        }
    };
    let mut estimates = widened(estimates);
    let primary_metric = line.task_probe.metrics()[0];
    let selectivity = line.control_credit().and_then(|credit| {
        let credit: Vec<f64> = credit.into_iter().map(f64::from).collect();
        let scale = primary_metric.scale();
        let controls = repeats.map_or_else(|| jackknife.mean(&credit, scale), |repeats| repeats.mean(&credit, scale));
        let scores = line.scores(task.control_kind());
        Some(estimates.get(&(primary_metric, Prevalence::Natural))?.selectivity(&controls, &scores))
    });
    // A multilabel score has no term for each row, so its selectivity is not paired.
    let unpaired = || {
        let by_folds = plan.has_folds().then(|| widened(repeats::mean_over_folds(plan, line, jackknife)));
        let real = by_folds.as_ref().unwrap_or(&estimates).get(&(primary_metric, Prevalence::Natural))?;
        real.lead_over(&line.scores(task.control_kind()))
    };
    let selectivity = if task.has_tags() { unpaired() } else { selectivity };
    let auroc = estimates.get(&(Metric::Auroc, Prevalence::Natural));
    let auroc_selectivity = auroc.and_then(|auroc| auroc.lead_over(&line.control_aurocs()));
    let tested = TestFigures { figures: measurements(&estimates), selectivity, auroc_selectivity };
    estimates.retain(|&(metric, prevalence), _| prevalence == Prevalence::Natural && !metric.is_reference());
    Some(Measured {
        tested,
        bins,
        by_class,
        confusions,
        bands,
        estimates,
        by_output,
        repeats: repeats::rows(plan, line),
    })
}

fn measure_transfer_sets(plan: &Plan, task: usize, probes: &mut [Vec<SummaryLine>], at_once: usize) {
    let mut lines: Vec<&mut SummaryLine> = probes.iter_mut().flatten().collect();
    for (index, set) in plan.transfers.iter().enumerate() {
        let Some((labels, space)) = &set.labels[task] else {
            lines.iter_mut().for_each(|line| line.transferred.push(None));
            continue;
        };
        let groups = set.groups.of_labelled(labels);
        let jackknife = jackknife(plan, &groups);
        for lines in lines.chunks_mut(at_once) {
            lines.par_iter_mut().for_each(|line| {
                let found =
                    line.transfer_predictions(index).and_then(|seeds| on_transfer_set(space, seeds, &jackknife));
                let (estimates, by_output) = found.unzip();
                line.transferred.push(estimates.as_ref().map(measurements));
                line.by_output.push((set.name.clone(), by_output.unwrap_or_default()));
            });
        }
    }
}

/// The figures of a transfer set, and those of each output of a regression that has several.
fn on_transfer_set(
    space: &LabelSpace,
    seeds: Vec<Predictions>,
    jackknife: &Jackknife,
) -> Option<many_outputs::Estimates> {
    let of_output = |estimates| metrics(&measurements(&estimates), true);
    if let Some(values) = ManyOutputs::values_of(space) {
        return many_outputs::estimates(values, seeds, jackknife, of_output);
    }
    let evaluation = Evaluation::new(space, &seeds)?;
    let estimates = jackknife.estimate(&evaluation);
    Some((estimates, evaluation.into_outputs().iter().map(|output| of_output(jackknife.estimate(output))).collect()))
}
