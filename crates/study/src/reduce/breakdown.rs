//! `transfer_scores.csv`, `output_scores.csv` and `tree_scores.csv`

use analysis::{Figures, Measurement, Metric, Prevalence};
use results::TableWriter;
use results::tables::{Added, Metrics, OutputRow, TEST_DATASET, TransferRow, TreeScoreRow};
use train::OutputPenalties;

use super::line::SummaryLine;
use crate::plan::{Plan, TaskProbe};

/// The figures at natural prevalence, without those that need a class that the rows lack.
pub(super) fn metrics(figures: &Figures<Measurement>, has_every_class: bool) -> Metrics {
    let is_defined = |metric: &Metric| has_every_class || !metric.needs_every_class();
    let found = |metric| Some((metric, *figures.get(&(metric, Prevalence::Natural))?));
    Metrics(Metric::all().filter(is_defined).filter_map(found).collect())
}

/// A study without transfer sets has no rows.
pub(super) fn add_transfers(plan: &Plan, task_index: usize, line: &SummaryLine, writer: &mut TableWriter<TransferRow>) {
    if plan.transfers.is_empty() {
        return;
    }
    let task = line.task_probe.task;
    let tested =
        line.tested.iter().map(|tested| (TEST_DATASET, metrics(&tested.figures, plan.tests_every_class(task))));
    let transferred = plan.transfers.iter().zip(&line.transferred).filter_map(|(set, figures)| {
        Some((set.name.as_str(), metrics(figures.as_ref()?, set.has_every_class(task_index, task))))
    });
    for (dataset, metrics) in tested.chain(transferred) {
        writer.push(&TransferRow {
            task: task.name.clone(),
            layer: line.name().into(),
            probe: line.task_probe.probe.name.clone(),
            selected: line.selected,
            dataset: dataset.into(),
            metrics,
        });
    }
}

/// Penalties that outputs chose are those of the first fold, whose probe the summary names. They are written even if
/// there are no scores.
pub(super) fn add_outputs(line: &SummaryLine, writer: &mut TableWriter<OutputRow>) {
    let TaskProbe { task, probe, .. } = line.task_probe;
    let choices = &line.folds[0].sets[0].output_choices;
    let penalties = if probe.l2_per_output { OutputPenalties::of(probe).all } else { Vec::new() };
    let mut add = |dataset: &str, outputs: &[Metrics]| {
        for (output, (name, metrics)) in task.columns.iter().zip(outputs).enumerate() {
            writer.push(&OutputRow {
                task: task.name.clone(),
                layer: line.name().into(),
                probe: probe.name.clone(),
                selected: line.selected,
                dataset: dataset.into(),
                output: name.clone(),
                l2: Added(choices.get(output).map(|&place| penalties[usize::from(place)])),
                metrics: metrics.clone(),
            });
        }
    };
    if line.tested.is_none() || task.columns.len() == 1 {
        let whole = line.tested.as_ref().map(|tested| metrics(&tested.figures, true)).unwrap_or_default();
        add(TEST_DATASET, &vec![whole; choices.len()]);
    }
    for (dataset, outputs) in &line.by_output {
        add(dataset, outputs);
    }
}

pub(super) fn add_bands(line: &SummaryLine, writer: &mut TableWriter<TreeScoreRow>) {
    for band in &line.bands {
        writer.push(&TreeScoreRow {
            task: line.task_probe.task.name.clone(),
            layer: line.name().into(),
            probe: line.task_probe.probe.name.clone(),
            selected: line.selected,
            by: band.by,
            from: *band.values.start(),
            to: *band.values.end(),
            n: band.count,
            metric: line.task_probe.metrics()[0],
            value: Some(band.score.value),
            interval: band.score.interval,
        });
    }
}
