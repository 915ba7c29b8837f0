//! `metrics.csv` and `reliability.csv`, and what the transfer sets showed.

use std::path::Path;

use analysis::{Figures, Measurement, Metric, Prevalence, TransferOutcome};
use results::tables::{
    ClassRow, ComparisonRow, ConfusionRow, EpisodeRow, FewShotRow, MetricRow, MonitorRow, OutputRow, ReliabilityRow,
    RepeatRow, TEST_DATASET, TransferRow, TreeScoreRow,
};
use results::{TableWriter, Warning, WarningKind};

use super::line::{SummaryLine, weighs_classes};
use super::summary::few_negatives;
use crate::Error;
use crate::plan::{Plan, unscored_tags};

/// The tables that the reduce step fills as it goes, beside the summary.
pub(crate) struct HeldOutTables {
    pub metrics: TableWriter<MetricRow>,
    pub comparisons: TableWriter<ComparisonRow>,
    pub reliability: TableWriter<ReliabilityRow>,
    pub repeats: TableWriter<RepeatRow>,
    pub monitor: TableWriter<MonitorRow>,
    pub episodes: TableWriter<EpisodeRow>,
    pub few_shot: TableWriter<FewShotRow>,
    pub transfers: TableWriter<TransferRow>,
    pub outputs: TableWriter<OutputRow>,
    pub classes: TableWriter<ClassRow>,
    pub confusion: TableWriter<ConfusionRow>,
    pub tree_scores: TableWriter<TreeScoreRow>,
}

impl HeldOutTables {
    pub fn begin(folder: &Path) -> Result<Self, Error> {
        Ok(Self {
            metrics: TableWriter::new(folder)?,
            comparisons: TableWriter::new(folder)?,
            reliability: TableWriter::new(folder)?,
            repeats: TableWriter::new(folder)?,
            monitor: TableWriter::new(folder)?,
            episodes: TableWriter::new(folder)?,
            few_shot: TableWriter::new(folder)?,
            transfers: TableWriter::new(folder)?,
            outputs: TableWriter::new(folder)?,
            classes: TableWriter::new(folder)?,
            confusion: TableWriter::new(folder)?,
            tree_scores: TableWriter::new(folder)?,
        })
    }
}

pub(super) fn add_metrics(plan: &Plan, task_index: usize, line: &SummaryLine, writer: &mut TableWriter<MetricRow>) {
    let task = line.task_probe.task;
    // The rows of one label set on one dataset differ only from `prevalence` on.
    let blank_row = |set: usize, dataset: &str| MetricRow {
        id: line.fit_id(plan, set),
        task: task.name.clone(),
        layer: line.name().into(),
        probe: line.task_probe.probe.name.clone(),
        labels: task.label_sets[set].kind,
        labels_seed: task.label_sets[set].seed,
        dataset: dataset.into(),
        prevalence: Prevalence::Natural,
        metric: line.task_probe.metrics()[0],
        value: None,
        interval: None,
        note: String::new(),
    };
    let mut add_real = |dataset: &str,
                        figures: &Figures<Measurement>,
                        has_every_class: bool,
                        negatives: usize,
                        unscored: Option<String>| {
        let blank = blank_row(0, dataset);
        let prevalences = [Prevalence::Natural, Prevalence::Balanced];
        for &prevalence in &prevalences[..if task.has_classes() { 2 } else { 1 }] {
            for &metric in line.task_probe.metrics() {
                let key = (metric, prevalence);
                let figure = figures.get(&key).copied().filter(|_| has_every_class || !weighs_classes(key));
                let gap = match figure {
                    Some(_) if metric.is_reference() => None,
                    None if task.tree.is_some() => Some("no sentence has enough scored words"),
                    None if has_every_class => Some("the labels or the outputs are constant"),
                    None => Some("a class has no rows"),
                    Some(figure) if figure.interval.is_none() && plan.settings.evaluate.bootstrap > 0 => {
                        Some("too few groups for an interval")
                    }
                    Some(_) => None,
                };
                let caveat = figure.filter(|_| metric == Metric::RecallAtLowFpr).and_then(|_| few_negatives(negatives));
                let is_macro = matches!(metric, Metric::Auprc | Metric::Auroc | Metric::F1Macro);
                let caveat = caveat.or_else(|| unscored.clone().filter(|_| is_macro));
                let notes: Vec<String> = gap.map(String::from).into_iter().chain(caveat).collect();
                writer.push(&MetricRow {
                    prevalence,
                    metric,
                    value: figure.map(|figure| figure.value),
                    interval: figure.and_then(|figure| figure.interval),
                    note: notes.join("; "),
                    ..blank.clone()
                });
            }
        }
    };
    let has_every_class = plan.tests_every_class(task);
    if let Some(tested) = &line.tested {
        add_real(TEST_DATASET, &tested.figures, has_every_class, plan.test_negatives(task), plan.unscored_tags(task));
    }
    for (set, figures) in plan.transfers.iter().zip(&line.transferred) {
        if let Some(figures) = figures {
            let labels = set.labels[task_index].as_ref();
            let unscored = labels.and_then(|(labels, space)| unscored_tags(space, labels.iter().flatten().copied()));
            add_real(&set.name, figures, set.has_every_class(task_index, task), set.negatives(task_index), unscored);
        }
    }

    for set in (1..task.label_sets.len()).filter(|_| line.tested.is_some()) {
        let mut row = blank_row(set, TEST_DATASET);
        for (key, value) in line.figures(set).into_iter().filter(|&(key, _)| has_every_class || !weighs_classes(key)) {
            (row.metric, row.prevalence) = key;
            row.value = Some(value);
            writer.push(&row);
        }
    }
}

pub(super) fn add_bins(plan: &Plan, line: &SummaryLine, writer: &mut TableWriter<ReliabilityRow>) {
    for bin in &line.bins {
        writer.push(&ReliabilityRow {
            id: line.fit_id(plan, 0),
            task: line.task_probe.task.name.clone(),
            layer: line.name().into(),
            probe: line.task_probe.probe.name.clone(),
            confidence_from: bin.span.0,
            confidence_to: bin.span.1,
            n: bin.rows,
            confidence: Some(bin.confidence),
            accuracy: Some(bin.accuracy),
        });
    }
}

/// A warning for each transfer set on which the selected layer's probe does not hold.
pub(super) fn transfer_failures(plan: &Plan, task_index: usize, lines: &[SummaryLine]) -> Vec<Warning> {
    let Some(selected) = lines.iter().find(|line| line.selected) else { return Vec::new() };
    let (task, probe) = (selected.task_probe.task, &selected.task_probe.probe.name);
    let read = |figures: Option<&Figures<Measurement>>, has_every_class: bool, metric: Metric| {
        figures?.get(&(metric, Prevalence::Natural)).copied().filter(|_| has_every_class || !metric.needs_every_class())
    };
    let tested = selected.tested.as_ref().map(|tested| &tested.figures);
    let on_test = |metric| read(tested, plan.tests_every_class(task), metric);
    let mut warnings = Vec::new();
    for (set, figures) in plan.transfers.iter().zip(&selected.transferred) {
        let there = |metric| read(figures.as_ref(), set.has_every_class(task_index, task), metric);
        if let Some(TransferOutcome { failure: Some(failure), .. }) =
            TransferOutcome::new(task.classes.len(), there, on_test)
        {
            let message = format!("on transfer set {:?}, probe {probe:?} of the selected layer {failure}", set.name);
            warnings.push(WarningKind::TransferFails.saying(message));
        }
    }
    warnings
}
