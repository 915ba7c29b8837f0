//! `comparisons.csv`: each layer against its neighbours, its baselines, and the first linear probe.

use std::collections::HashMap;

use analysis::Metric;
use data::listed;
use results::tables::ComparisonRow;
use results::{TableWriter, Warning, WarningKind};

use super::line::{Comparison, LineIndex, SummaryLine};
use crate::plan::{Plan, TaskProbe};
use crate::settings::Kind;

/// Gives each line its comparisons, still to be measured.
pub(super) fn plan(probes: &mut [Vec<SummaryLine>]) {
    let linear = probes.iter().position(|lines| lines[0].task_probe.probe.kind == Kind::Linear);
    let mut of_linear = HashMap::new();
    if let Some(probe) = linear {
        of_linear.extend(
            probes[probe]
                .iter()
                .enumerate()
                .map(|(line, summary)| (summary.name().to_owned(), LineIndex { probe, line })),
        );
    }
    for (probe, lines) in probes.iter_mut().enumerate() {
        let baselines: Vec<usize> = (0..lines.len()).filter(|&line| lines[line].is_baseline()).collect();
        for depth in 0..lines.len() - baselines.len() {
            let current = &lines[depth];
            let neighbours = [depth.wrapping_sub(1), depth + 1]
                .into_iter()
                .filter(|&other| current.is_layer() && lines.get(other).is_some_and(SummaryLine::is_layer));
            let applies = |&baseline: &usize| lines[baseline].counterpart().is_none_or(|layer| layer == current.name());
            let others =
                neighbours.chain(baselines.iter().copied().filter(applies)).map(|line| LineIndex { probe, line });
            let same_layer = of_linear.get(current.name()).copied().filter(|place| place.probe != probe);
            lines[depth].comparisons =
                others.chain(same_layer).map(|other| Comparison { other, differences: Vec::new() }).collect();
        }
    }
}

/// Writes the comparisons of `lines`, which are one of the task's `probes`.
pub(super) fn add(
    plan: &Plan,
    lines: &[SummaryLine],
    probes: &[Vec<SummaryLine>],
    writer: &mut TableWriter<ComparisonRow>,
) {
    let task_probe = lines[0].task_probe;
    let has_every_class = plan.tests_every_class(task_probe.task);
    for line in lines {
        for Comparison { other, differences } in &line.comparisons {
            let other = &probes[other.probe][other.line];
            let against = match &other.task_probe.probe.name {
                probe if *probe == task_probe.probe.name => other.name().to_owned(),
                probe => ComparisonRow::against_probe(probe),
            };
            for &(metric, difference) in differences {
                if has_every_class || !metric.needs_every_class() {
                    writer.push(&ComparisonRow {
                        task: task_probe.task.name.clone(),
                        probe: task_probe.probe.name.clone(),
                        layer: line.name().into(),
                        against: against.clone(),
                        metric,
                        difference: Some(difference.value),
                        interval: difference.interval,
                    });
                }
            }
        }
    }
}

/// A warning, if the selected layer is not clearly better than all of its baselines.
pub(super) fn rival_baselines(plan: &Plan, lines: &[SummaryLine], probes: &[Vec<SummaryLine>]) -> Option<Warning> {
    let selected = lines.iter().find(|line| line.selected)?;
    let compared = contrast_metric(plan, selected.task_probe);
    let rival = |comparison: &Comparison| {
        let other = &probes[comparison.other.probe][comparison.other.line];
        let (_, lead) = comparison.differences.iter().find(|(metric, _)| *metric == compared)?;
        let least = lead.interval.map_or(lead.value, |interval| interval.low);
        (other.is_baseline() && least <= 0.0).then(|| other.name())
    };
    let rivals: Vec<&str> = selected.comparisons.iter().filter_map(rival).collect();
    let probe = &selected.task_probe.probe.name;
    let message = format!("for probe {probe:?}, the selected layer is not clearly better than {}", listed(&rivals));
    (!rivals.is_empty()).then(|| WarningKind::BaselineNotBeaten.saying(message))
}

/// The score by which the audit holds a layer against its baselines.
fn contrast_metric(plan: &Plan, task_probe: TaskProbe) -> Metric {
    let tested: Vec<usize> = plan.folds.iter().flat_map(|fold| fold.test.iter().copied()).collect();
    let counts = task_probe.task.class_counts(&tested);
    match counts.iter().max() {
        Some(&commonest) if !counts.contains(&0) => {
            Metric::for_contrasts(commonest as f64 / counts.iter().sum::<usize>() as f64)
        }
        _ => task_probe.metrics()[0],
    }
}
