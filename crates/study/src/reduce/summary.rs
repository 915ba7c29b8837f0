//! The rows of `summary.csv`.

use analysis::{Estimate, MIN_GROUPS, MIN_PERMUTATIONS, Metric, Prevalence, mean, p_value, standard_deviation};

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

/// `lines` are all those of the same task and probe.
pub(super) fn row(plan: &Plan, line: &Line, lines: &[Line]) -> SummaryRow {
    let (task, mut notes) = (line.pairing.task, Vec::new());
    let controls = task.sets_of(task.control_kind());
    let chosen = line.blocks[0].chosen();
    let is_unanimous = line.blocks.iter().all(|block| block.chosen() == chosen);
    for (applies, note) in [
        (!line.status(0).is_finished(), "the probe did not converge"),
        (controls.clone().any(|set| !line.status(set).is_finished()), "a control did not converge"),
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
    let [p, adjusted] = p_values(line, lines, &mut notes);
    SummaryRow(record.number("p_value", p).number("p_adjusted", adjusted).text("note", notes.join("; ")))
}

fn add_test_figures(plan: &Plan, line: &Line, record: Record, notes: &mut Vec<String>) -> Record {
    let (task, estimates) = (line.pairing.task, line.estimates.as_ref());
    let (headline, groups) = (task.space.metrics()[0], test_groups(plan, task));
    let scores = |kind| {
        let each = task.sets_of(kind).map(|set| line.figures(set).get(&(headline, Prevalence::Natural)).copied());
        estimates.and_then(|_| each.collect::<Option<Vec<f64>>>()).unwrap_or_default()
    };
    let controls = scores(task.control_kind());
    let has_every_class = has_every_class(plan, task);
    let estimate = |metric: Metric| {
        estimates?
            .figures
            .get(&(metric, Prevalence::Natural))
            .filter(|_| has_every_class || !metric.needs_every_class())
    };
    let selectivity = estimates.and_then(|estimates| estimates.selectivity(headline));
    let [ceiling, majority] = trivial_scores(plan, task).map(|score| estimates.and(score));

    if estimates.is_none() {
        notes.push(String::from(match plan.settings.evaluate.test {
            TestMode::None => "test rows were not scored",
            _ if !line.is_shown => "only the selected layer is scored on test rows",
            _ if groups.count == 0 => "no test row has a label",
            _ => "the outputs on test rows are not finite",
        }));
    } else {
        notes.extend((controls.len() == 1).then(|| "one control has no spread".into()));
        notes.extend(explain_gaps(plan, task, groups.count, has_every_class, &estimate));
    }
    let record = (record.optional("n_test", estimates.map(|_| groups.codes.len())))
        .optional("n_test_groups", estimates.map(|_| groups.count))
        .optional("control_kind", task.control_kind().map(LabelKind::name))
        .headline(task, "control_", mean(&controls))
        .number("control_sd", standard_deviation(&controls))
        .number("control_ceiling", ceiling)
        .estimate("selectivity", "selectivity_", selectivity.as_ref())
        .headline(task, "permuted_", mean(&scores(Some(LabelKind::Permuted))))
        .number("majority_accuracy", majority);
    Metric::all()
        .fold(record, |record, metric| record.estimate(metric.name(), &format!("{}_", metric.name()), estimate(metric)))
}

pub(super) fn has_every_class(plan: &Plan, task: &Task) -> bool {
    task.classes_where(&plan.folds.iter().map(|fold| &fold.test[..]).collect::<Vec<_>>().concat(), |count| count == 0)
        .is_empty()
}

/// Why figures or intervals are missing from a row that was tested.
fn explain_gaps<'a>(
    plan: &Plan,
    task: &Task,
    groups: usize,
    has_every_class: bool,
    estimate: &dyn Fn(Metric) -> Option<&'a Estimate>,
) -> Vec<String> {
    let names = |test: &dyn Fn(Option<&Estimate>) -> bool| {
        let metrics = task.space.metrics().iter().filter(|&&metric| test(estimate(metric)));
        Some(metrics.map(|metric| metric.name()).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
    };
    let cause =
        if has_every_class { "the test labels or the outputs are constant" } else { "a class has no test rows" };
    let mut notes = Vec::from_iter(names(&|estimate| estimate.is_none()).map(|names| format!("no {names}: {cause}")));
    if plan.settings.evaluate.bootstrap == 0 {
        notes.push("no intervals: bootstrap is 0".into());
    } else if groups < MIN_GROUPS {
        notes.push(format!("no intervals: they need {MIN_GROUPS} test groups"));
    } else {
        let unsure = names(&|estimate| estimate.is_some_and(|estimate| estimate.interval().is_none()));
        notes.extend(unsure.map(|names| format!("no interval for {names}: too many resamples have one label only")));
        if estimate(task.space.metrics()[0])
            .and_then(Estimate::interval)
            .is_some_and(|interval| interval.low == interval.high)
        {
            notes.push("every resample has the same score, so its interval understates the uncertainty".into());
        }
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
fn p_values(line: &Line, lines: &[Line], notes: &mut Vec<String>) -> [Option<f64>; 2] {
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
    let lowest = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a.min(b)).collect();
    let best =
        lines.iter().filter(|line| !line.is_baseline()).map(Line::permuted_losses).reduce(lowest).unwrap_or_default();
    let adjusted = p_value(loss, &best).filter(|_| !line.is_baseline());
    [if line.input.is_some() { p_value(loss, &own) } else { adjusted }, adjusted]
}
