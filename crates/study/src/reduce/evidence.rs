//! `metrics.csv`, `reliability.csv` and `comparisons.csv`.

use analysis::{Estimate, Estimates, Metric, Prevalence};
use data::listed;

use super::line::Line;
use super::summary::has_every_class;
use crate::output::{Sheets, Staging};
use crate::plan::Plan;
use crate::settings::Kind;
use crate::sheet::{Record, Sheet};

const TEST: &str = "test";

pub(super) fn add_metrics(plan: &Plan, task_index: usize, line: &Line, sheets: &mut Sheets) {
    let task = line.pairing.task;
    let begin =
        |set: usize, dataset: &str| line.record(plan, set).labels(&task.label_sets[set]).text("dataset", dataset);
    let name = |record: &Record, (metric, prevalence): (Metric, Prevalence)| {
        record.clone().text("prevalence", prevalence.name()).text("metric", metric.name())
    };
    let mut add_real = |dataset: &str, estimates: &Estimates, has_every_class: bool| {
        let (record, prevalences) = (begin(0, dataset), [Prevalence::Natural, Prevalence::Balanced]);
        for &prevalence in &prevalences[..if task.has_classes() { 2 } else { 1 }] {
            for &metric in task.space.metrics() {
                let key = (metric, prevalence);
                let estimate = estimates.figures.get(&key).filter(|_| has_every_class || !weighs_classes(key));
                let note = match estimate {
                    None if has_every_class => "the labels or the outputs are constant",
                    None => "a class has no rows",
                    Some(estimate) if estimate.interval().is_none() && plan.settings.evaluate.bootstrap > 0 => {
                        "too few groups for an interval"
                    }
                    Some(_) => "",
                };
                sheets
                    .metrics
                    .push(&name(&record, (metric, prevalence)).estimate("value", "", estimate).text("note", note));
            }
        }
    };
    let has_every_class = has_every_class(plan, task);
    line.estimates.iter().for_each(|estimates| add_real(TEST, estimates, has_every_class));
    for (set, estimates) in plan.transfers.iter().zip(&line.transferred) {
        estimates.iter().for_each(|estimates| add_real(&set.name, estimates, set.has_every_class(task_index, task)));
    }

    for set in (1..task.label_sets.len()).filter(|_| line.estimates.is_some()) {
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

/// `line`'s figure less `other`'s.
fn difference(line: &Line, other: &Line, metric: Metric) -> Option<Estimate> {
    let [own, other] = [line, other].map(|line| {
        line.estimates.as_ref().and_then(|estimates| estimates.figures.get(&(metric, Prevalence::Natural)))
    });
    Some(own?.minus(other?))
}

/// The baselines that a layer is held against.
fn baselines<'a>(line: &Line, lines: &'a [Line<'a>]) -> impl Iterator<Item = &'a Line<'a>> {
    let applies = |baseline: &&Line| {
        baseline.input.and_then(|input| input.counterpart.as_ref()).is_none_or(|layer| layer == line.name())
    };
    lines.iter().filter(|line| line.is_baseline()).filter(applies)
}

/// Each layer against its neighbours, its baselines, and the first linear probe among all of the task's `probes`.
pub(super) fn add_comparisons(plan: &Plan, lines: &[Line], probes: &[Vec<Line>], sheet: &mut Sheet<Staging>) {
    let pairing = lines[0].pairing;
    let linear = probes
        .iter()
        .find(|lines| lines[0].pairing.probe.kind == Kind::Linear)
        .filter(|linear| linear[0].pairing.probe.name != pairing.probe.name);
    let has_every_class = has_every_class(plan, pairing.task);
    for (depth, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_baseline()) {
        let neighbours = [depth.wrapping_sub(1), depth + 1]
            .into_iter()
            .filter_map(|depth| lines.get(depth))
            .filter(|other| line.is_layer() && other.is_layer());
        let others = neighbours.chain(baselines(line, lines)).map(|other| (other.name().to_owned(), other));
        let same_layer = linear.and_then(|linear| linear.iter().find(|other| other.name() == line.name()));
        for (against, other) in
            others.chain(same_layer.map(|other| (format!("probe:{}", other.pairing.probe.name), other)))
        {
            let record = Record::default()
                .text("task", &pairing.task.name)
                .text("probe", &pairing.probe.name)
                .text("layer", line.name())
                .text("against", against);
            for &metric in
                pairing.task.space.metrics().iter().filter(|metric| has_every_class || !metric.needs_every_class())
            {
                if let Some(difference) = difference(line, other, metric) {
                    sheet.push(&record.clone().text("metric", metric.name()).estimate(
                        "difference",
                        "",
                        Some(&difference),
                    ));
                }
            }
        }
    }
}

/// A warning, if the selected layer is not clearly better than all of its baselines.
pub(super) fn rival_baselines(lines: &[Line]) -> Option<String> {
    let selected = lines.iter().find(|line| line.selected)?;
    let headline = selected.pairing.task.space.metrics()[0];
    let is_rival = |baseline: &&Line| {
        difference(selected, baseline, headline)
            .is_some_and(|lead| lead.interval().map_or(lead.value, |interval| interval.low) <= 0.0)
    };
    let rivals: Vec<&str> = baselines(selected, lines).filter(is_rival).map(Line::name).collect();
    let probe = &selected.pairing.probe.name;
    (!rivals.is_empty())
        .then(|| format!("for probe {probe:?}, the selected layer is not clearly better than {}", listed(&rivals)))
}
