//! The selected layers of many tasks, in as many lines as a terminal shows.

use analysis::{DISCOVERY_RATE, Metric, permutations_to_discover};
use results::Table;
use results::tables::SummaryRow;

use crate::summary_columns::{LAYER, Q_VALUE, SETTING, TASK, metric_of, plain, score_name, table};
use crate::terminal::printable;

/// A longer table keeps only its highest and its lowest scores.
const MAX_ROWS: usize = 30;
const HIGHEST: usize = 15;
const LOWEST: usize = 5;

/// A table for each probe and kind of target, and what each probe discovered.
pub(crate) fn render(summary: &[SummaryRow]) -> Vec<String> {
    let selected = Vec::from_iter(summary.iter().filter(|row| row.selected));
    let mut parts = Vec::new();
    for first in selected.iter().take_while(|row| row.task == selected[0].task) {
        let mut rest = Vec::from_iter(selected.iter().copied().filter(|row| row.probe == first.probe));
        let found = discoveries(&rest);
        while let Some(target) = rest.first().map(|row| row.target) {
            parts.push(scores(rest.extract_if(.., |row| row.target == target).collect()));
        }
        parts.extend(found);
    }
    parts
}

/// `rows` have one probe and one kind of target.
fn scores(mut rows: Vec<&SummaryRow>) -> String {
    let metric = metric_of(&rows);
    let tasks = if rows.len() == 1 { "1 task".into() } else { format!("{} tasks", rows.len()) };
    let probe = printable(&rows[0].probe);
    let title =
        format!("{tasks}, {probe} probe, at the layer that validation prefers: {}", score_name(rows[0].target, metric));
    let render = |rows: &[&SummaryRow]| table(rows, metric, &[TASK, LAYER, SETTING], &[Q_VALUE]);
    if rows.len() <= MAX_ROWS {
        return format!("{title}\n{}", render(&rows));
    }
    let is_tested = rows.iter().any(|row| row.n_test.is_some());
    let score =
        |row: &SummaryRow| if is_tested { row.metrics.get(metric).map(|score| score.value) } else { row.val.get() };
    rows.sort_by(|a, b| score(b).unwrap_or(f64::MIN).total_cmp(&score(a).unwrap_or(f64::MIN)));
    let scores = Vec::from_iter(rows.iter().filter_map(|row| score(row)));
    let hidden = rows.drain(HIGHEST..rows.len() - LOWEST).count();
    let shown = render(&rows);
    let mut lines = Vec::from_iter(shown.lines());
    let gap = format!("… {hidden} more in {}", SummaryRow::FILE);
    lines.insert(1 + HIGHEST, &gap);
    format!("{title}{}\n{}", median(metric, &scores).unwrap_or_default(), lines.join("\n"))
}

/// `scores` are in order.
fn median(metric: Metric, scores: &[f64]) -> Option<String> {
    let middle = (scores.get(scores.len() / 2)? + scores[(scores.len() - 1) / 2]) / 2.0;
    Some(format!(", whose median is {}", plain(metric, Some(middle))?.trim()))
}

/// `rows` are the selected ones of one probe.
fn discoveries(rows: &[&SummaryRow]) -> Option<String> {
    let q_values = Vec::from_iter(rows.iter().filter_map(|row| row.q_value.0));
    let tasks = Some(q_values.len()).filter(|&tasks| tasks > 1)?;
    let found = q_values.iter().filter(|&&q_value| q_value <= DISCOVERY_RATE).count();
    let unbeaten = rows.iter().filter(|row| row.is_at_floor()).count();
    let counted = format!("{found} of {tasks} tasks have q ≤ {DISCOVERY_RATE}.");
    if found >= unbeaten {
        return Some(counted);
    }
    let needed = permutations_to_discover(tasks, unbeaten);
    Some(format!("{counted} {unbeaten} beat every permutation, but such a q needs {needed} permutations or more."))
}
