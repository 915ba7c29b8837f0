//! The reduce step: the choice of layer, and the test figures with their intervals.

use analysis::{Bootstrap, MIN_GROUPS, MIN_PERMUTATIONS, Score, mean, p_value, standard_deviation};
use data::{Categories, Part, stream};
use kernels::Status;
use serde::Serialize;

use crate::output::spreadsheet_text;
use crate::plan::Plan;
use crate::settings::TestMode;
use crate::task::{LabelKind, Task};
use crate::unit::{Fitted, Outcome, Unit, choose};

/// One row of `summary.csv`: the setting that validation chose for a task, layer and probe, scored on test rows.
///
/// The fields are that file's columns, described in `docs/results.md`. `None` is undefined, and `note` says why.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the manual describes each column once")]
pub struct SummaryRow {
    pub id: String,
    #[serde(serialize_with = "spreadsheet_text")]
    pub task: String,
    #[serde(serialize_with = "spreadsheet_text")]
    pub layer: String,
    #[serde(serialize_with = "spreadsheet_text")]
    pub probe: String,
    pub l2: Option<f64>,
    pub selected: bool,
    pub status: &'static str,
    pub val_accuracy: Option<f64>,
    pub val_loss: Option<f64>,
    pub val_control_accuracy: Option<f64>,
    pub n_test: Option<usize>,
    pub n_test_groups: Option<usize>,
    pub accuracy: Option<f64>,
    pub accuracy_low: Option<f64>,
    pub accuracy_high: Option<f64>,
    pub control_kind: Option<&'static str>,
    pub control_accuracy: Option<f64>,
    pub control_sd: Option<f64>,
    pub control_ceiling: Option<f64>,
    pub selectivity: Option<f64>,
    pub selectivity_low: Option<f64>,
    pub selectivity_high: Option<f64>,
    pub permuted_accuracy: Option<f64>,
    pub p_value: Option<f64>,
    pub p_adjusted: Option<f64>,
    pub majority_accuracy: Option<f64>,
    pub cross_entropy: Option<f64>,
    pub note: String,
}

impl SummaryRow {
    fn add_note(&mut self, note: &str) {
        self.note = if self.note.is_empty() { note.into() } else { format!("{}; {note}", self.note) };
    }
}

/// Rows by task, then probe, then layer.
pub(crate) fn summarize(plan: &Plan, units: &[Unit]) -> Vec<SummaryRow> {
    let across_layers = |index: usize| {
        let blocks: Vec<Block> =
            units.iter().map(|unit| Block { layer: unit.layer, fitted: &unit.blocks[index] }).collect();
        summarize_block(plan, &blocks)
    };
    (0..units[0].blocks.len()).flat_map(across_layers).collect()
}

/// The group of each test row that has a label in `task`.
pub(crate) fn test_groups(plan: &Plan, task: &Task) -> Categories {
    let rows = plan.split.rows(Part::Test).into_iter().filter(|&row| task.real()[row].is_some());
    Categories::of(rows.map(|row| plan.groups.codes[row]))
}

/// One task and probe in one layer.
#[derive(Clone, Copy)]
struct Block<'a> {
    layer: &'a str,
    fitted: &'a [Fitted<'a>],
}

impl<'a> Block<'a> {
    fn task(self) -> &'a Task {
        self.fitted[0].series.task
    }

    fn real(self) -> &'a Outcome {
        &self.fitted[0].fits[self.fitted[0].chosen]
    }

    fn of_kind(self, kind: Option<LabelKind>) -> impl Iterator<Item = &'a Fitted<'a>> {
        self.fitted.iter().filter(move |fitted| Some(fitted.series.labels.kind) == kind)
    }

    /// The fits to other labels at the setting chosen for the real ones.
    fn matched(self, kind: Option<LabelKind>) -> impl Iterator<Item = &'a Outcome> {
        self.of_kind(kind).map(move |fitted| &fitted.fits[self.fitted[0].chosen])
    }

    /// Each permutation's test loss at its own choice. An undefined one counts against the real labels.
    fn permuted_losses(self) -> Vec<f64> {
        let loss = |fitted: &Fitted| test_score(&fitted.fits[fitted.chosen]).loss().unwrap_or(0.0);
        self.of_kind(Some(LabelKind::Permuted)).map(loss).collect()
    }
}

fn test_score(outcome: &Outcome) -> Score {
    outcome.test.as_ref().map(|scored| scored.score).unwrap_or_default()
}

/// Empty unless all are defined.
fn accuracies(scores: impl Iterator<Item = Score>) -> Vec<f64> {
    scores.map(Score::accuracy).collect::<Option<_>>().unwrap_or_default()
}

fn summarize_block(plan: &Plan, blocks: &[Block]) -> Vec<SummaryRow> {
    let evaluate = &plan.settings.evaluate;
    let selected = choose(blocks.iter().map(|block| block.real()), evaluate.select);
    let groups = test_groups(plan, blocks[0].task());
    let lowest = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a.min(b)).collect();
    let best_permuted_losses = blocks.iter().map(|block| block.permuted_losses()).reduce(lowest).unwrap_or_default();

    let mut rows: Vec<SummaryRow> = blocks.iter().map(|&block| validation_row(plan, block)).collect();
    rows[selected].selected = true;
    let mut tested = Vec::new();
    for (row, &block) in rows.iter_mut().zip(blocks) {
        match evaluate.test {
            TestMode::None => row.add_note("test rows were not scored"),
            TestMode::Selected if !row.selected => row.add_note("only the selected layer is scored on test rows"),
            _ if groups.count == 0 => row.add_note("no test row has a label"),
            _ => {
                add_test_figures(plan, row, block, &groups);
                add_p_values(row, block, &best_permuted_losses);
                tested.push((row, block));
            }
        }
    }
    add_intervals(plan, &mut tested, &groups);
    rows
}

fn validation_row(plan: &Plan, block: Block) -> SummaryRow {
    let (Fitted { series, chosen, .. }, real, control) = (&block.fitted[0], block.real(), block.task().control_kind());
    let mut row = SummaryRow {
        id: plan.id(block.layer, *series, *chosen),
        task: series.task.name.clone(),
        layer: block.layer.into(),
        probe: series.probe.into(),
        l2: Some(series.path.l2[*chosen]),
        status: real.status.name(),
        val_accuracy: real.val.accuracy(),
        val_loss: real.val.loss(),
        val_control_accuracy: mean(&accuracies(block.matched(control).map(|outcome| outcome.val))),
        control_kind: control.map(LabelKind::name),
        ..SummaryRow::default()
    };
    if real.status != Status::Converged {
        row.add_note("the probe did not converge");
    }
    if block.matched(control).any(|outcome| outcome.status != Status::Converged) {
        row.add_note("a control did not converge");
    }
    if control.is_none() {
        row.add_note("no controls were run");
    }
    row
}

fn add_test_figures(plan: &Plan, row: &mut SummaryRow, block: Block, groups: &Categories) {
    let task = block.task();
    let controls = accuracies(block.matched(task.control_kind()).map(test_score));
    row.n_test = Some(groups.codes.len());
    row.n_test_groups = Some(groups.count);
    row.accuracy = test_score(block.real()).accuracy();
    row.cross_entropy = test_score(block.real()).loss();
    row.control_accuracy = mean(&controls);
    row.control_sd = standard_deviation(&controls);
    row.control_ceiling = task.control_ceiling;
    row.selectivity = row.accuracy.zip(row.control_accuracy).map(|(real, control)| real - control);
    row.permuted_accuracy = mean(&accuracies(block.matched(Some(LabelKind::Permuted)).map(test_score)));
    if controls.len() == 1 {
        row.add_note("one control has no spread");
    }

    let [train, test] = [Part::Train, Part::Test].map(|part| task.class_counts(&plan.split, part));
    let majority = (0..train.len()).rev().max_by_key(|&class| train[class]);
    row.majority_accuracy = majority.map(|class| test[class] as f64 / groups.codes.len() as f64);
}

fn add_p_values(row: &mut SummaryRow, block: Block, best_permuted_losses: &[f64]) {
    if best_permuted_losses.len() < MIN_PERMUTATIONS {
        row.add_note(&format!("a p-value needs {MIN_PERMUTATIONS} permutations"));
    } else if block.task().permutation.is_some_and(|permutation| !permutation.respects_groups) {
        row.add_note("no p-value: the permutations ignore the groups");
    } else if let Some(loss) = row.cross_entropy {
        row.p_value = p_value(loss, &block.permuted_losses());
        row.p_adjusted = p_value(loss, best_permuted_losses);
    }
}

fn add_intervals(plan: &Plan, tested: &mut [(&mut SummaryRow, Block)], groups: &Categories) {
    if tested.is_empty() {
        return;
    }
    let mut group_rows = vec![0.0; groups.count];
    groups.codes.iter().for_each(|&group| group_rows[group] += 1.0);
    let sums: Vec<[Vec<f64>; 2]> = tested.iter().map(|&(_, block)| group_sums(block, groups)).collect();
    let series: Vec<&[f64]> = sums.iter().flatten().map(Vec::as_slice).collect();
    let bootstrap = Bootstrap { group_rows: &group_rows, resamples: plan.settings.evaluate.bootstrap };
    let Some(intervals) = bootstrap.intervals(&series, |index| stream(plan.settings.seed, "bootstrap", "", index))
    else {
        let note = match bootstrap.resamples {
            0 => "no intervals: bootstrap is 0".into(),
            _ => format!("no intervals: they need {MIN_GROUPS} test groups"),
        };
        tested.iter_mut().for_each(|(row, _)| row.add_note(&note));
        return;
    };
    for ((row, _), [accuracy, selectivity]) in tested.iter_mut().zip(intervals.as_chunks().0) {
        (row.accuracy_low, row.accuracy_high) = row.accuracy.map(|_| (accuracy.low, accuracy.high)).unzip();
        (row.selectivity_low, row.selectivity_high) =
            row.selectivity.map(|_| (selectivity.low, selectivity.high)).unzip();
        if row.accuracy.is_some() && accuracy.low == accuracy.high {
            row.add_note("every resample has the same accuracy, so its interval understates the uncertainty");
        }
    }
}

/// For each test group: the rows that are right, and those less the controls' mean.
fn group_sums(block: Block, groups: &Categories) -> [Vec<f64>; 2] {
    let hits = |outcomes: &[&Outcome]| {
        let mut sums = vec![0.0; groups.count];
        for scored in outcomes.iter().filter_map(|outcome| outcome.test.as_ref()) {
            scored.hits.iter().zip(&groups.codes).for_each(|(&hit, &group)| sums[group] += f64::from(hit));
        }
        sums
    };
    let controls: Vec<_> = block.matched(block.task().control_kind()).collect();
    let real = hits(&[block.real()]);
    let lead =
        real.iter().zip(hits(&controls)).map(|(real, control)| real - control / controls.len().max(1) as f64).collect();
    [real, lead]
}
