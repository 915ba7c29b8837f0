//! The rows of `summary.csv`.

use analysis::{MIN_CLASS_GROUPS, MIN_GROUPS, MIN_NEGATIVES, MIN_PERMUTATIONS, Measurement, Metric, Prevalence};
use analysis::{mean, p_value, standard_deviation};
use data::Categories;
use results::tables::{Added, LabelKind, Metrics, Note, Notes, SummaryRow};

use super::line::SummaryLine;
use super::repeats;
use crate::plan::{Plan, Task, TaskProbe};
use crate::settings::TestMode;

/// `lines` are all those of one task and probe.
pub(super) fn rows(plan: &Plan, lines: &[SummaryLine]) -> Vec<SummaryRow> {
    let lowest = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a.min(b)).collect();
    let layers = lines.iter().filter(|line| !line.is_baseline());
    let best_permuted =
        layers.map(|line| line.permuted_folds(plan).permuted_losses()).reduce(lowest).unwrap_or_default();
    lines.iter().map(|line| row(plan, line, &best_permuted)).collect()
}

/// `best_permuted` has each permutation's lowest test loss over the layers.
fn row(plan: &Plan, line: &SummaryLine, best_permuted: &[f64]) -> SummaryRow {
    let task = line.task_probe.task;
    let tested = line.tested.as_ref();
    let chosen = line.folds[0].chosen();
    let is_unanimous = line.folds.iter().all(|fold| fold.chosen() == chosen);
    let val_controls: Option<Vec<f64>> = line.task_probe.controls().map(|set| line.validation(set)?.primary).collect();
    let groups = plan.test_groups(task);
    let test_scores = |kind| tested.map(|_| line.scores(kind)).unwrap_or_default();
    let controls = test_scores(task.control_kind());
    let has_every_class = plan.tests_every_class(task);
    let figure = |metric: Metric| {
        let figure = tested?.figures.get(&(metric, Prevalence::Natural)).copied();
        figure.filter(|_| has_every_class || !metric.needs_every_class())
    };
    let [control_ceiling, majority_accuracy] = trivial_scores(plan, task).map(|score| tested.and(score));

    let mut remarks = Vec::new();
    if tested.is_none() {
        remarks.push(String::from(match plan.settings.evaluate.test {
            TestMode::None => "test rows were not scored",
            _ if !line.is_shown => "only the selected layer is scored on test rows",
            _ if groups.count == 0 => "no test row has a label",
            _ => "the outputs on test rows are not finite",
        }));
    } else {
        if controls.len() == 1 {
            remarks.push("one control has no spread, so selectivity has no interval".into());
        }
        remarks.extend(explain_gaps(plan, line.task_probe, plan.fewest_test_groups(task), has_every_class, &figure));
        remarks.extend(figure(Metric::RecallAtLowFpr).and_then(|_| few_negatives(plan.test_negatives(task))));
        remarks.extend(plan.unscored_tags(task));
        if task.has_tags() && plan.has_folds() && !controls.is_empty() {
            remarks.push("controls are scored fold by fold, and for selectivity so are the real labels".into());
        }
    }
    let [p_value, p_adjusted] = p_values(&line.permuted_folds(plan), best_permuted, &mut remarks);
    let repeats = plan.repeats().len();
    if let Some(kept) = p_value.and(task.permutation).and_then(|found| found.repeats).filter(|&kept| kept < repeats) {
        remarks.push(format!("p rests on the first {kept} of the {repeats} repeats"));
    }
    let p_floor = p_value.map(|_| 1.0 / (1 + best_permuted.len()) as f64);
    if p_value.is_some() && p_value == p_floor {
        remarks.push(format!("p is at its floor: none of the {} permutations did as well", best_permuted.len()));
    }
    let tested_rows = || Categories::of(task.labelled(&plan.test_rows(0..plan.folds.len()))).count;
    let fits: usize = (0..line.folds.len()).map(|fold| line.seeds_in(fold)).sum();
    let first_fit_score = || line.of_folds(0..1).predictions()?[0].score(&task.space)?.primary;

    SummaryRow {
        id: line.fit_id(plan, 0),
        task: task.name.clone(),
        layer: line.name().into(),
        probe: line.task_probe.probe.name.clone(),
        kind: line.task_probe.probe.kind,
        target: line.task_probe.scored_as(),
        setting: if is_unanimous { line.task_probe.setting(chosen) } else { Default::default() },
        selected: line.selected,
        status: line.status(0),
        val: line.task_probe.primary_score(line.validation(0).and_then(|score| score.primary)),
        val_loss: line.validation(0).map(|score| score.loss),
        val_control: line.task_probe.primary_score(val_controls.and_then(|scores| mean(&scores))),
        n_test: tested.map(|_| if repeats > 1 { tested_rows() } else { groups.codes.len() }),
        n_test_groups: tested.map(|_| groups.count),
        control_kind: task.control_kind(),
        control: line.task_probe.primary_score(mean(&controls)),
        control_sd: standard_deviation(&controls),
        control_ceiling,
        selectivity: tested.and_then(|tested| tested.selectivity),
        permuted: line.task_probe.primary_score(mean(&test_scores(Some(LabelKind::Permuted)))),
        majority_accuracy,
        metrics: Metrics(Metric::all().filter_map(|metric| Some((metric, figure(metric)?))).collect()),
        p_value,
        p_adjusted,
        notes: Notes(notes_on_fits(line, is_unanimous).chain(remarks.into_iter().map(Note::Other)).collect()),
        positive: Added(task.positive().cloned()),
        p_floor: Added(p_floor),
        control_auroc: Added(figure(Metric::Auroc).and_then(|_| mean(&line.control_aurocs()))),
        auroc_selectivity: Added(figure(Metric::Auroc).and(tested).and_then(|tested| tested.auroc_selectivity)),
        q_value: Added(None),
        deviations: repeats::deviations(&line.repeats),
        n_fits: Added(Some(fits)),
        first_fit_score: Added(tested.filter(|_| fits > 1).and_then(|_| first_fit_score())),
        fold_layers: Added(line.input.is_none().then(|| {
            line.units.iter().map(|unit| plan.inputs[unit.input].name.as_str()).collect::<Vec<_>>().join(", ")
        })),
    }
}

/// `is_unanimous` says whether the folds chose the same setting.
fn notes_on_fits(line: &SummaryLine, is_unanimous: bool) -> impl Iterator<Item = Note> {
    let task = line.task_probe.task;
    let other = |text: &str| Note::Other(text.into());
    let notes = [
        (!line.status(0).is_finished(), other("the probe did not converge")),
        (line.task_probe.controls().any(|set| !line.status(set).is_finished()), Note::UnconvergedControl),
        (!line.permutations_finished(), Note::UnconvergedPermutation),
        (task.control_kind().is_none(), other("no controls were run")),
        (!is_unanimous, other("the folds chose different settings")),
        (line.input.is_none(), other("the folds chose different layers, and this row pools each one's own choice")),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
}

/// A note, if the recall at 1% cannot be had from so few `negatives`.
pub(super) fn few_negatives(negatives: usize) -> Option<String> {
    (negatives < MIN_NEGATIVES).then(|| {
        let name = Metric::RecallAtLowFpr.name();
        format!("{name} needs {MIN_NEGATIVES} negatives and has {negatives}, so it is the recall above the highest one")
    })
}

/// Why figures or intervals are missing from a row that was tested.
fn explain_gaps(
    plan: &Plan,
    task_probe: TaskProbe,
    groups: usize,
    has_every_class: bool,
    figure: &dyn Fn(Metric) -> Option<Measurement>,
) -> Vec<String> {
    let task = task_probe.task;
    let names = |test: &dyn Fn(Option<Measurement>) -> bool| {
        let metrics = task_probe.metrics().iter().filter(|&&metric| !metric.is_reference() && test(figure(metric)));
        Some(metrics.map(|metric| metric.name()).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
    };
    let cause = match has_every_class {
        _ if task.tree.is_some() => "no test sentence has enough scored words",
        true => "the test labels or the outputs are constant",
        false => "a class has no test rows",
    };
    let mut notes = Vec::from_iter(names(&|figure| figure.is_none()).map(|names| format!("no {names}: {cause}")));
    if plan.settings.evaluate.bootstrap == 0 {
        notes.push("no intervals: bootstrap is 0".into());
    } else if groups < MIN_GROUPS {
        notes.push(format!("no intervals: they need {MIN_GROUPS} test groups"));
    } else {
        let cause = if task.has_classes() {
            format!("a class is in fewer than {MIN_CLASS_GROUPS} test groups")
        } else if task.tree.is_some() {
            format!("fewer than {MIN_GROUPS} test groups have enough scored words")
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
        let train = task.class_counts(&fold.fitted_rows(plan.settings.evaluate.final_fit));
        let tested = task.labelled(&fold.test).count() as f64;
        let commonest = (0..train.len()).rev().max_by_key(|&class| train[class]);
        // Guessing the mean explains none of the variance of values.
        let chance = commonest.map_or(0.0, |class| train[class] as f64 / train.iter().sum::<usize>() as f64);
        rows += tested;
        ceiling += tested * task.seen_shares.get(index).map_or(0.0, |seen| seen + (1.0 - seen) * chance);
        majority += commonest.map_or(0, |class| task.class_counts(&fold.test)[class]) as f64;
    }
    // Average precision is no share of rows, so it has no such ceiling.
    [
        (!task.seen_shares.is_empty() && !task.has_tags()).then_some(ceiling / rows),
        task.has_classes().then_some(majority / rows),
    ]
}

/// The p-value of the line by itself, and that allowing for the search over layers, of which a baseline is no part.
fn p_values(line: &SummaryLine, best_permuted: &[f64], notes: &mut Vec<String>) -> [Option<f64>; 2] {
    let task = line.task_probe.task;
    let losses = line.predictions().and_then(|seeds| {
        seeds.iter().map(|seed| Some(line.task_probe.tested_loss(seed.score(&task.space)?))).collect::<Option<Vec<_>>>()
    });
    let (Some(loss), permuted_losses) = (losses.and_then(|losses| mean(&losses)), line.permuted_losses()) else {
        return [None; 2];
    };
    if permuted_losses.len() < MIN_PERMUTATIONS {
        notes.push(format!("a p-value needs {MIN_PERMUTATIONS} permutations"));
        return [None; 2];
    }
    if task.permutation.is_some_and(|permutation| !permutation.respects_groups) {
        notes.push("no p-value: the permutations ignore the groups".into());
        return [None; 2];
    }
    let adjusted = p_value(loss, best_permuted).filter(|_| !line.is_baseline());
    [if line.input.is_some() { p_value(loss, &permuted_losses) } else { adjusted }, adjusted]
}
