//! Many tasks at a glance: counts of the verdicts, a heat map, and a table. Each task's first probe speaks for it.

use std::collections::BTreeMap;

use analysis::{DISCOVERY_RATE, Measurement, Metric};
use results::Results;
use results::shown::{MOST_DRAWN, drawn};
use results::tables::{SummaryRow, Target};
use serde::Serialize;

use crate::audit::Finding;
use crate::evidence;
use crate::figure::{HeatMap, Strip, TaskMap};
use crate::numbers::{Notation, PrimaryMetric, Shown, p_value, without_interval};
use crate::section::TaskSection;
use crate::study::StudyFacts;
use crate::sweep::LayerSweep;

#[derive(Serialize)]
pub(crate) struct Overview<'a> {
    probe: &'a str,
    /// This is `None` if the first step was tested for no task.
    decoded: Option<usize>,
    counts: Vec<(Finding, usize)>,
    /// How many tasks have a q-value of at most [`DISCOVERY_RATE`], unless none has a q-value.
    discoveries: Option<usize>,
    /// How many of the others beat every permutation, so that more permutations might make them discoveries.
    held_back: usize,
    is_by_auroc: bool,
    map: Option<TaskMap>,
    /// The headings of the rows' `cells`.
    columns: Vec<String>,
    /// The highest score comes first.
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    number: usize,
    name: &'a str,
    finding: Finding,
    /// The verdicts are sorted by this.
    finding_place: usize,
    remarks: Vec<String>,
    is_discovery: bool,
    layer: String,
    layer_place: usize,
    gradient: String,
    cells: Vec<Cell>,
}

#[derive(Default, Serialize)]
struct Cell {
    shown: Shown,
    /// The column is sorted by this.
    key: Option<f32>,
}

impl Cell {
    fn new(notation: Notation, measurement: Option<Measurement>) -> Self {
        Self { shown: Shown::new(notation, measurement), key: measurement.map(|score| score.value as f32) }
    }

    fn plain(notation: Notation, value: Option<f64>) -> Self {
        Self { shown: Shown::plain(notation, value), key: value.map(|value| value as f32) }
    }

    fn text(text: String, key: f64) -> Self {
        Self { shown: Shown::text(text), key: Some(key as f32) }
    }
}

/// A task, with the score that it is compared with the others by.
struct Entry<'a, 'b> {
    task: &'b TaskSection<'a>,
    sweep: LayerSweep<'a>,
    selected: &'a SummaryRow,
    finding: Finding,
    metric: PrimaryMetric,
    commonest_share: Option<f64>,
}

impl<'a, 'b> Entry<'a, 'b> {
    /// Beside a rare concept every task of classes is scored by AUROC, so that one column compares them all.
    fn new(results: &Results, task: &'b TaskSection<'a>, has_rare_concepts: bool) -> Option<Self> {
        let sweep = task.first_sweep;
        let selected = sweep.selected()?;
        let needs_ranking = has_rare_concepts || selected.target == Target::Multilabel;
        let commonest_share = results.manifest.commonest_share(&selected.task);
        // Test rows of one class have no AUROC, and their accuracy says nothing either.
        let is_ranked =
            needs_ranking && (selected.metrics.get(Metric::Auroc).is_some() || commonest_share == Some(1.0));
        Some(Self {
            metric: if is_ranked { PrimaryMetric::new(Metric::Auroc) } else { sweep.metric },
            finding: task.audits().next()?.finding(),
            commonest_share,
            task,
            sweep,
            selected,
        })
    }

    /// Only the primary score is recorded for validation rows.
    fn metric_on(&self, is_test: bool) -> PrimaryMetric {
        if is_test { self.metric } else { self.sweep.metric }
    }

    fn score(&self, row: &SummaryRow, is_test: bool) -> Option<Measurement> {
        if is_test { row.metrics.get(self.metric.metric) } else { without_interval(row.val.get()) }
    }

    /// How far the score of `row` lies from chance to perfect.
    fn share(&self, row: &SummaryRow, is_test: bool) -> Option<f64> {
        let chance = match self.metric_on(is_test).metric {
            Metric::Auroc => 0.5,
            Metric::Accuracy => self.commonest_share.unwrap_or(0.0),
            _ => self.selected.metrics.get(Metric::Chance).map_or(0.0, |chance| chance.value),
        };
        Some((self.score(row, is_test)?.value - chance) / (1.0 - chance)).filter(|share| share.is_finite())
    }

    fn layer(&self) -> String {
        self.sweep.fold_layers().unwrap_or_else(|| self.selected.layer.clone())
    }

    fn layer_place(&self) -> usize {
        let focus = self.sweep.focus();
        self.sweep.layers.iter().position(|row| row.layer == focus.layer).unwrap_or(0)
    }

    fn is_discovery(&self) -> bool {
        self.selected.q_value.0.is_some_and(|q| q <= DISCOVERY_RATE)
    }

    /// Its score in words, such as "AUROC 0.912".
    fn named_score(&self, is_test: bool) -> String {
        let PrimaryMetric { name, notation, .. } = self.metric_on(is_test);
        self.score(self.selected, is_test)
            .map_or("–".into(), |score| format!("{name} {}", notation.show(score.value)))
    }

    /// A cell for each column. Where the tasks' scores are mixed, each is named, and sorted by its share.
    fn cells(&self, results: &'a Results, is_test: bool, is_mixed: bool) -> [Cell; 6] {
        let row = self.selected;
        let metric = self.metric_on(is_test);
        let score = Cell::new(metric.notation, self.score(row, is_test));
        let score = match self.share(row, is_test).filter(|_| is_mixed) {
            Some(share) => Cell { shown: score.shown.named(metric.name), key: Some(share as f32) },
            None => score,
        };
        let is_ranked = self.metric.metric == Metric::Auroc;
        let precision = row.metrics.get(Metric::Auprc).filter(|_| is_ranked).map(|score| score.value);
        let selectivity = match row.auroc_selectivity.0.filter(|_| is_ranked) {
            Some(lead) => Cell::new(Notation::Signed, Some(lead)),
            None => Cell::new(self.sweep.metric.difference, row.selectivity),
        };
        let q = row.q_value.0.map(|q| Cell::text(p_value(q, if row.is_at_floor() { q } else { 0.0 }), q));
        let lead = evidence::closest_baseline(results, self.sweep).and_then(|closest| {
            let lead = without_interval(closest.difference)?;
            let name = evidence::baseline_name(results, &closest.against);
            let contrast = self.sweep.contrast;
            let unit = if contrast.metric == metric.metric { String::new() } else { format!(" in {}", contrast.name) };
            Some(Cell::text(format!("{}{unit} over {name}", contrast.lead(lead)), lead.value))
        });
        [
            score,
            Cell::plain(Notation::Plain, precision),
            Cell::plain(Notation::Percent, self.commonest_share),
            selectivity,
            q.unwrap_or_default(),
            lead.unwrap_or_default(),
        ]
    }
}

/// Such as "Test AUROC", or "Test score" if the tasks have different ones. It also says whether they have.
fn score_title(entries: &[Entry], is_test: bool) -> (String, bool) {
    let name = |entry: &Entry| entry.metric_on(is_test).name;
    let is_mixed = entries.iter().any(|entry| name(entry) != name(&entries[0]));
    let part = if is_test { "Test" } else { "Validation" };
    (format!("{part} {}", if is_mixed { "score" } else { name(&entries[0]) }), is_mixed)
}

/// The tasks that can be decoded come first, by their selected layer.
fn map(entries: &[Entry], strips: &[Strip], layers: &[&str], is_test: bool) -> TaskMap {
    let mut order = Vec::from_iter(0..entries.len());
    order.sort_by_key(|&at| if entries[at].finding.is_decoded() { entries[at].layer_place() } else { usize::MAX });
    let title = format!("{} by task and layer", score_title(entries, is_test).0);
    let title = HeatMap::title(&title, entries[0].sweep.layers.len() > MOST_DRAWN);
    let decoded = entries.iter().filter(|entry| entry.finding.is_decoded()).count();
    TaskMap::new(title, layers, &Vec::from_iter(order.into_iter().map(|at| &strips[at])), decoded)
}

impl<'a> Overview<'a> {
    /// `None` if no task has a verdict.
    pub fn new(results: &'a Results, tasks: &[TaskSection<'a>]) -> Option<Self> {
        let has_rare_concepts = tasks.iter().any(|task| task.first_sweep.is_skewed());
        let mut entries: Vec<Entry> =
            tasks.iter().filter_map(|task| Entry::new(results, task, has_rare_concepts)).collect();
        let is_tested = entries.iter().any(|entry| entry.selected.test().is_some());
        let share = |entry: &Entry| entry.share(entry.selected, is_tested).unwrap_or(f64::MIN);
        entries.sort_by(|a, b| share(b).total_cmp(&share(a)));

        let all_layers = || entries[0].sweep.layers.iter().map(|row| row.layer.as_str());
        let probe = entries.first()?.sweep.probe();
        let drawn = drawn(all_layers());
        let layers: Vec<&str> = all_layers().filter(|layer| drawn.contains(layer)).collect();
        let are_layers_tested = entries.iter().any(|entry| entry.sweep.is_tested());
        let strip = |entry: &Entry<'a, '_>| {
            let rows = entry.sweep.layers.iter().filter(|row| drawn.contains(row.layer.as_str()));
            Strip {
                number: entry.task.number,
                name: entry.task.name,
                hover: format!("{}: {} in {}", entry.task.name, entry.named_score(is_tested), entry.layer()),
                shares: rows.map(|row| entry.share(row, are_layers_tested)).collect(),
            }
        };
        let strips: Vec<Strip> = entries.iter().map(strip).collect();

        let (score_title, is_mixed) = score_title(&entries, is_tested);
        let titles = [&score_title, "AUPRC", "Largest class", "Selectivity", "q", "Lead over baselines"];
        let cells: Vec<[Cell; 6]> = entries.iter().map(|entry| entry.cells(results, is_tested, is_mixed)).collect();
        let is_filled: Vec<bool> = (0..titles.len()).map(|at| cells.iter().any(|row| row[at].key.is_some())).collect();
        let mut rows = Vec::new();
        let mut counts = BTreeMap::new();
        for ((entry, strip), cells) in entries.iter().zip(&strips).zip(cells) {
            *counts.entry(entry.finding).or_insert(0) += 1;
            rows.push(Row {
                number: entry.task.number,
                name: entry.task.name,
                finding: entry.finding,
                finding_place: entry.finding as usize,
                remarks: entry
                    .task
                    .audits()
                    .enumerate()
                    .filter_map(|(place, audit)| audit.remark(place == 0))
                    .collect(),
                is_discovery: entry.is_discovery(),
                layer: entry.layer(),
                layer_place: entry.layer_place(),
                gradient: strip.gradient(),
                cells: kept(cells, &is_filled),
            });
        }
        let count = |holds: &dyn Fn(&Entry) -> bool| entries.iter().filter(|entry| holds(entry)).count();
        let is_judged = entries.iter().any(|entry| entry.finding != Finding::NotTested);
        let has_q_values = entries.iter().any(|entry| entry.selected.q_value.0.is_some());
        Some(Self {
            probe,
            decoded: is_judged.then(|| count(&|entry| entry.finding.is_decoded())),
            counts: counts.into_iter().collect(),
            discoveries: has_q_values.then(|| count(&|entry| entry.is_discovery())),
            held_back: count(&|entry| entry.selected.is_at_floor() && !entry.is_discovery()),
            is_by_auroc: has_rare_concepts,
            map: (layers.len() > 1).then(|| map(&entries, &strips, &layers, are_layers_tested)),
            columns: kept(titles.map(String::from), &is_filled),
            rows,
        })
    }
}

fn kept<T>(columns: impl IntoIterator<Item = T>, is_filled: &[bool]) -> Vec<T> {
    columns.into_iter().zip(is_filled).filter(|(_, is_filled)| **is_filled).map(|(column, _)| column).collect()
}
