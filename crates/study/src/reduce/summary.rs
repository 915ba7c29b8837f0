//! The rows of `summary.csv`.

use analysis::{MIN_CLASS_GROUPS, MIN_GROUPS, MIN_NEGATIVES, MIN_PERMUTATIONS, Measurement, Metric, Prevalence};
use analysis::{mean, p_value, standard_deviation};
use report::{UNCONVERGED_CONTROL, UNCONVERGED_PERMUTATION};

use super::line::Line;
use super::test_groups;
use crate::plan::{LabelKind, Plan, Task};
use crate::settings::TestMode;
use crate::sheet::Record;

/// One row of `summary.csv`: the setting that validation chose for a task, layer and probe, scored on test rows.
///
/// `docs/results.md` describes the columns. Where a figure is undefined, the column `note` says why.
#[derive(Clone, Debug)]
pub struct SummaryRow(pub(crate) Record);

impl SummaryRow {
    /// The cell in `column`, unless it is empty or there is no such column.
    pub fn text(&self, column: &str) -> Option<&str> {
        self.0.get(column)
    }

    /// The number in `column`, such as `accuracy` or `selectivity_low`.
    pub fn number(&self, column: &str) -> Option<f64> {
        self.text(column)?.parse().ok()
    }

    /// Whether validation prefers this layer for its task and probe.
    pub fn is_selected(&self) -> bool {
        self.text("selected") == Some("true")
    }
}

/// `lines` are all those of one task and probe.
pub(super) fn rows(plan: &Plan, lines: &[Line]) -> Vec<SummaryRow> {
    let lowest = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a.min(b)).collect();
    let layers = lines.iter().filter(|line| !line.is_baseline());
    let best_permuted = layers.map(Line::permuted_losses).reduce(lowest).unwrap_or_default();
    lines.iter().map(|line| row(plan, line, &best_permuted)).collect()
}

/// `best_permuted` has each permutation's lowest test loss over the layers.
fn row(plan: &Plan, line: &Line, best_permuted: &[f64]) -> SummaryRow {
    let (task, mut notes) = (line.pairing.task, Vec::new());
    let controls = task.sets_of(task.control_kind());
    let chosen = line.blocks[0].chosen();
    let is_unanimous = line.blocks.iter().all(|block| block.chosen() == chosen);
    for (applies, note) in [
        (!line.status(0).is_finished(), "the probe did not converge"),
        (controls.clone().any(|set| !line.status(set).is_finished()), UNCONVERGED_CONTROL),
        (!line.permutations_finished(), UNCONVERGED_PERMUTATION),
        (task.control_kind().is_none(), "no controls were run"),
        (!is_unanimous, "the folds chose different settings"),
        (line.input.is_none(), "the folds chose different layers, and this row pools each one's own choice"),
    ] {
        notes.extend(applies.then(|| note.to_owned()));
    }

    let val_controls: Option<Vec<f64>> = controls.map(|set| line.merit(set)?.headline).collect();
    let record = (line.record(plan, 0).text("kind", line.pairing.probe.kind.name()))
        .text("target", if task.has_classes() { "classes" } else { "values" })
        .setting(is_unanimous.then(|| &line.pairing.grid.settings[chosen]))
        .text("selected", line.selected)
        .text("status", line.status(0).name())
        .headline(task, "val_", line.merit(0).and_then(|merit| merit.headline))
        .number("val_loss", line.merit(0).map(|merit| merit.loss))
        .headline(task, "val_control_", val_controls.and_then(|scores| mean(&scores)));
    let record = add_test_figures(plan, line, record, &mut notes);
    let [p, adjusted] = p_values(line, best_permuted, &mut notes);
    let floor = p.map(|_| 1.0 / (1 + best_permuted.len()) as f64);
    if p.is_some() && p == floor {
        notes.push(format!("p is at its floor: none of the {} permutations did as well", best_permuted.len()));
    }
    let record = record.number("p_value", p).number("p_adjusted", adjusted).text("note", notes.join("; "));
    SummaryRow(record.optional("positive", task.positive()).number("p_floor", floor).shrunk())
}

fn add_test_figures(plan: &Plan, line: &Line, record: Record, notes: &mut Vec<String>) -> Record {
    let (task, tested) = (line.pairing.task, line.tested.as_ref());
    let groups = test_groups(plan, task);
    let scores = |kind| tested.map(|_| line.scores(kind)).unwrap_or_default();
    let controls = scores(task.control_kind());
    let has_every_class = has_every_class(plan, task);
    let figure = |metric: Metric| {
        let figure = tested?.figures.get(&(metric, Prevalence::Natural)).copied();
        figure.filter(|_| has_every_class || !metric.needs_every_class())
    };
    let [ceiling, majority] = trivial_scores(plan, task).map(|score| tested.and(score));

    if tested.is_none() {
        notes.push(String::from(match plan.settings.evaluate.test {
            TestMode::None => "test rows were not scored",
            _ if !line.is_shown => "only the selected layer is scored on test rows",
            _ if groups.count == 0 => "no test row has a label",
            _ => "the outputs on test rows are not finite",
        }));
    } else {
        notes.extend((controls.len() == 1).then(|| "one control has no spread, so selectivity has no interval".into()));
        notes.extend(explain_gaps(plan, task, groups.count, has_every_class, &figure));
        notes.extend(figure(Metric::RecallAtLowFpr).and_then(|_| few_negatives(plan.test_negatives(task))));
    }
    let record = (record.optional("n_test", tested.map(|_| groups.codes.len())))
        .optional("n_test_groups", tested.map(|_| groups.count))
        .optional("control_kind", task.control_kind().map(LabelKind::name))
        .headline(task, "control_", mean(&controls))
        .number("control_sd", standard_deviation(&controls))
        .number("control_ceiling", ceiling)
        .measurement("selectivity", "selectivity_", tested.and_then(|tested| tested.selectivity))
        .headline(task, "permuted_", mean(&scores(Some(LabelKind::Permuted))))
        .number("majority_accuracy", majority);
    Metric::all().fold(record, |record, metric| {
        record.measurement(metric.name(), &format!("{}_", metric.name()), figure(metric))
    })
}

/// A note, if the recall at 1% cannot be had from so few `negatives`.
pub(super) fn few_negatives(negatives: usize) -> Option<String> {
    (negatives < MIN_NEGATIVES).then(|| {
        let name = Metric::RecallAtLowFpr.name();
        format!("{name} needs {MIN_NEGATIVES} negatives and has {negatives}, so it is the recall above the highest one")
    })
}

pub(super) fn has_every_class(plan: &Plan, task: &Task) -> bool {
    task.classes_where(&plan.folds.iter().map(|fold| &fold.test[..]).collect::<Vec<_>>().concat(), |count| count == 0)
        .is_empty()
}

/// Why figures or intervals are missing from a row that was tested.
fn explain_gaps(
    plan: &Plan,
    task: &Task,
    groups: usize,
    has_every_class: bool,
    figure: &dyn Fn(Metric) -> Option<Measurement>,
) -> Vec<String> {
    let names = |test: &dyn Fn(Option<Measurement>) -> bool| {
        let metrics = task.space.metrics().iter().filter(|&&metric| test(figure(metric)));
        Some(metrics.map(|metric| metric.name()).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
    };
    let cause =
        if has_every_class { "the test labels or the outputs are constant" } else { "a class has no test rows" };
    let mut notes = Vec::from_iter(names(&|figure| figure.is_none()).map(|names| format!("no {names}: {cause}")));
    if plan.settings.evaluate.bootstrap == 0 {
        notes.push("no intervals: bootstrap is 0".into());
    } else if groups < MIN_GROUPS {
        notes.push(format!("no intervals: they need {MIN_GROUPS} test groups"));
    } else {
        let cause = if task.has_classes() {
            format!("a class is in fewer than {MIN_CLASS_GROUPS} test groups")
        } else {
            "the labels or the outputs vary in one test group only".into()
        };
        let unsure = names(&|figure| figure.is_some_and(|figure| figure.interval.is_none()));
        notes.extend(unsure.map(|names| format!("no interval for {names}: {cause}")));
    }
    notes
}

/// The control ceiling and the majority class's accuracy, over all folds' test rows.
fn trivial_scores(plan: &Plan, task: &Task) -> [Option<f64>; 2] {
    let (mut rows, mut ceiling, mut majority) = (0.0, 0.0, 0.0);
    for (index, fold) in plan.folds.iter().enumerate() {
        let (train, tested) = (task.class_counts(&fold.train), task.labelled(&fold.test).count() as f64);
        let commonest = (0..train.len()).rev().max_by_key(|&class| train[class]);
        // Guessing the mean explains none of the variance of values.
        let chance = commonest.map_or(0.0, |class| train[class] as f64 / train.iter().sum::<usize>() as f64);
        rows += tested;
        ceiling += tested * task.seen_shares.get(index).map_or(0.0, |seen| seen + (1.0 - seen) * chance);
        majority += commonest.map_or(0, |class| task.class_counts(&fold.test)[class]) as f64;
    }
    [(!task.seen_shares.is_empty()).then_some(ceiling / rows), task.has_classes().then_some(majority / rows)]
}

/// For the line by itself, and allowing for the search over layers, of which a baseline is no part.
fn p_values(line: &Line, best_permuted: &[f64], notes: &mut Vec<String>) -> [Option<f64>; 2] {
    let task = line.pairing.task;
    let losses = line
        .predictions()
        .and_then(|seeds| seeds.iter().map(|seed| Some(seed.score(&task.space)?.loss)).collect::<Option<Vec<_>>>());
    let (Some(loss), own) = (losses.and_then(|losses| mean(&losses)), line.permuted_losses()) else { return [None; 2] };
    if own.len() < MIN_PERMUTATIONS {
        notes.push(format!("a p-value needs {MIN_PERMUTATIONS} permutations"));
        return [None; 2];
    }
    if task.permutation.is_some_and(|permutation| !permutation.respects_groups) {
        notes.push("no p-value: the permutations ignore the groups".into());
        return [None; 2];
    }
    let adjusted = p_value(loss, best_permuted).filter(|_| !line.is_baseline());
    [if line.input.is_some() { p_value(loss, &own) } else { adjusted }, adjusted]
}
