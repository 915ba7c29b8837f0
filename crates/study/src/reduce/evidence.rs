//! `metrics.csv` and `reliability.csv`, and what the transfer sets showed.

use analysis::{Figures, Measurement, Metric, Prevalence};
use report::TransferOutcome;

use super::line::Line;
use super::summary::{few_negatives, has_every_class};
use crate::output::Sheets;
use crate::plan::Plan;
use crate::sheet::Record;

const TEST: &str = "test";

pub(super) fn add_metrics(plan: &Plan, task_index: usize, line: &Line, sheets: &mut Sheets) {
    let task = line.pairing.task;
    let begin =
        |set: usize, dataset: &str| line.record(plan, set).labels(&task.label_sets[set]).text("dataset", dataset);
    let name = |record: &Record, (metric, prevalence): (Metric, Prevalence)| {
        record.clone().text("prevalence", prevalence.name()).text("metric", metric.name())
    };
    let mut add_real = |dataset: &str, figures: &Figures<Measurement>, has_every_class: bool, negatives: usize| {
        let (record, prevalences) = (begin(0, dataset), [Prevalence::Natural, Prevalence::Balanced]);
        for &prevalence in &prevalences[..if task.has_classes() { 2 } else { 1 }] {
            for &metric in task.space.metrics() {
                let key = (metric, prevalence);
                let figure = figures.get(&key).copied().filter(|_| has_every_class || !weighs_classes(key));
                let gap = match figure {
                    None if has_every_class => Some("the labels or the outputs are constant"),
                    None => Some("a class has no rows"),
                    Some(figure) if figure.interval.is_none() && plan.settings.evaluate.bootstrap > 0 => {
                        Some("too few groups for an interval")
                    }
                    Some(_) => None,
                };
                let caveat = figure.filter(|_| metric == Metric::RecallAtLowFpr).and_then(|_| few_negatives(negatives));
                let notes: Vec<String> = gap.map(String::from).into_iter().chain(caveat).collect();
                sheets
                    .metrics
                    .push(&name(&record, key).measurement("value", "", figure).text("note", notes.join("; ")));
            }
        }
    };
    let has_every_class = has_every_class(plan, task);
    if let Some(tested) = &line.tested {
        add_real(TEST, &tested.figures, has_every_class, plan.test_negatives(task));
    }
    for (set, figures) in plan.transfers.iter().zip(&line.transferred) {
        if let Some(figures) = figures {
            add_real(&set.name, figures, set.has_every_class(task_index, task), set.negatives(task_index));
        }
    }

    for set in (1..task.label_sets.len()).filter(|_| line.tested.is_some()) {
        let record = begin(set, TEST);
        for (key, value) in line.figures(set).into_iter().filter(|&(key, _)| has_every_class || !weighs_classes(key)) {
            sheets.metrics.push(
                &name(&record, key).number("value", Some(value)).text("low", "").text("high", "").text("note", ""),
            );
        }
    }
    for bin in &line.bins {
        let record =
            line.record(plan, 0).number("confidence_from", Some(bin.span.0)).number("confidence_to", Some(bin.span.1));
        sheets.reliability.push(
            &record
                .text("n", bin.rows)
                .number("confidence", Some(bin.confidence))
                .number("accuracy", Some(bin.accuracy)),
        );
    }
}

/// Whether a figure gives each class an equal say, and so means something else when one has no rows.
fn weighs_classes((metric, prevalence): (Metric, Prevalence)) -> bool {
    metric.needs_every_class() || prevalence == Prevalence::Balanced
}

/// A warning for each transfer set on which the selected layer's probe does not hold.
pub(super) fn transfer_failures(plan: &Plan, task_index: usize, lines: &[Line]) -> Vec<String> {
    let Some(selected) = lines.iter().find(|line| line.selected) else { return Vec::new() };
    let (task, probe) = (selected.pairing.task, &selected.pairing.probe.name);
    let read = |figures: Option<&Figures<Measurement>>, has_every_class: bool, name: &str| {
        let metric = Metric::all().find(|metric| metric.name() == name)?;
        let figure = figures?.get(&(metric, Prevalence::Natural))?;
        let ends = figure.interval.map(|interval| (interval.low, interval.high));
        (has_every_class || !metric.needs_every_class()).then_some((figure.value, ends))
    };
    let tested = selected.tested.as_ref().map(|tested| &tested.figures);
    let on_test = |name: &str| read(tested, has_every_class(plan, task), name);
    let mut warnings = Vec::new();
    for (set, figures) in plan.transfers.iter().zip(&selected.transferred) {
        let there = |name: &str| read(figures.as_ref(), set.has_every_class(task_index, task), name);
        if let Some(TransferOutcome { failure: Some(failure), .. }) =
            TransferOutcome::new(task.classes.len(), there, on_test)
        {
            warnings.push(format!("on transfer set {:?}, probe {probe:?} of the selected layer {failure}", set.name));
        }
    }
    warnings
}
