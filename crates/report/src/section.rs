//! What the page shows for one task, and for each of its probes.

use analysis::Metric;
use results::tables::{SummaryRow, Target};
use results::{IntervalMethod, Results};
use serde::Serialize;

use crate::audit::Audit;
use crate::evidence::{self, Details};
use crate::few_shot::FewShot;
use crate::figure::Chart;
use crate::geometry::Geometry;
use crate::grid::{Line, Table};
use crate::intervention::{self, Intervention};
use crate::monitor::{self, Monitor, Shaded};
use crate::numbers::{Notation, PrimaryMetric, Shown, p_value, setting};
use crate::study::StudyFacts;
use crate::sweep::LayerSweep;
use crate::trees::Trees;
use crate::units::Units;
use crate::{across_probes, effort, transfer};

#[derive(Serialize)]
pub(crate) struct TaskSection<'a> {
    /// Links use the number, since a name might not suit them.
    pub number: usize,
    pub name: &'a str,
    /// The first probe speaks for the task.
    #[serde(skip)]
    pub first_sweep: LayerSweep<'a>,
    /// Each probe's selected layer, if there are several probes.
    overview: Option<Table>,
    /// The probe that does best on validation rows, unless that is the first.
    strongest: Option<usize>,
    charts: Vec<Chart>,
    probes: Vec<ProbeSection<'a>>,
    geometry: Geometry<'a>,
}

#[derive(Serialize)]
struct ProbeSection<'a> {
    name: &'a str,
    verdict: Option<Verdict<'a>>,
    audits: Vec<Audit<'a>>,
    interventions: Vec<intervention::Section<'a>>,
    /// The score by depth. The first probe's stands beside the verdict.
    depth: Option<Chart>,
    charts: Vec<Chart>,
    layers: Table,
    /// Each different note, with the layers it is about unless that is all of them.
    notes: Vec<(&'a str, Vec<&'a str>)>,
    details: Details,
    mistakes: Vec<Table>,
    few_shot: Option<FewShot<'a>>,
    monitor: Option<Monitor>,
    examples: Vec<Shaded<'a>>,
    trees: Option<Trees<'a>>,
    units: Units,
}

#[derive(Serialize)]
struct Verdict<'a> {
    /// This is `None` where the folds select different ones.
    layer: Option<&'a str>,
    /// Each fold's layer in that case, unless the folder is too old to say.
    fold_layers: Option<String>,
    split_noun: &'static str,
    metric: &'static str,
    /// What that score is a mean over, if the task has several labels or outputs.
    mean_over: Option<&'static str>,
    score: Shown,
    /// The standard deviation of that score over seeds and repeats of the split.
    deviation: Shown,
    validation: Shown,
    rows: Option<usize>,
    groups: Option<usize>,
    majority: Shown,
    /// For trees, what a random guess scores, and what joining neighbours does.
    chance: Shown,
    chain: Shown,
    has_control_tasks: bool,
    control: Shown,
    has_control_ceiling: bool,
    is_control_floored: bool,
    selectivity: Shown,
    /// This is `None` unless the audit compares by AUROC.
    ranking: Option<Ranking>,
    p: Option<String>,
    /// How many permutations there were, if none did as well.
    p_floor_of: Option<usize>,
    /// Each transfer set's name, and the scores on it.
    transfers: Vec<(&'a str, String)>,
    baseline: Option<(&'a str, Shown, Shown)>,
}

/// The figures of a task with a rare class.
#[derive(Serialize)]
struct Ranking {
    commonest_share: Shown,
    auroc: Shown,
    control: Shown,
    selectivity: Shown,
}

impl Ranking {
    fn new(results: &Results, row: &SummaryRow) -> Option<Self> {
        Some(Self {
            commonest_share: Shown::plain(Notation::Percent, results.manifest.commonest_share(&row.task)),
            auroc: Shown::new(Notation::Plain, Some(row.metrics.get(Metric::Auroc)?)),
            control: Shown::plain(Notation::Plain, row.control_auroc.0),
            selectivity: Shown::new(Notation::Signed, row.auroc_selectivity.0),
        })
    }
}

impl<'a> TaskSection<'a> {
    /// `rows` are the task's in the summary; there is at least one.
    pub fn new(results: &'a Results, number: usize, rows: &'a [SummaryRow]) -> Self {
        let probes: Vec<LayerSweep> =
            rows.chunk_by(|a, b| a.probe == b.probe).map(|rows| LayerSweep::new(results, rows)).collect();
        // Structural and depth probes have scores of their own, which are not ranked together.
        let alike: Vec<&[LayerSweep]> = probes.chunk_by(|a, b| a.metric.metric == b.metric.metric).collect();
        let name = |row: &SummaryRow| match alike.len() {
            1 => format!("{}, {}", row.probe, row.layer),
            _ => format!("{}, {} ({})", row.probe, row.layer, PrimaryMetric::of(row.target).name),
        };
        let overview = || {
            scores(
                results,
                "Probe and layer",
                probes[0].is_skewed(),
                probes.iter().filter_map(|probe| probe.selected()),
                |row| (name(row), false),
            )
        };
        let score = |index: &usize| {
            let selected = probes[*index].selected().filter(|row| row.target == rows[0].target);
            selected.and_then(|row| row.val.get()).unwrap_or(f64::MIN)
        };
        Self {
            number,
            name: &rows[0].task,
            first_sweep: probes[0],
            strongest: (0..probes.len()).rev().max_by(|a, b| score(a).total_cmp(&score(b))).filter(|&index| index > 0),
            overview: (probes.len() > 1).then(overview),
            charts: [
                across_probes::capacity(results, &probes).filter(|_| !rows[0].target.is_of_trees()),
                across_probes::gap(results, &probes),
            ]
            .into_iter()
            .flatten()
            .chain(alike.iter().flat_map(|probes| effort::learning_curves(results, probes)))
            .collect(),
            probes: probes.iter().map(|&sweep| ProbeSection::new(results, sweep)).collect(),
            geometry: Geometry::new(results, probes[0]),
        }
    }

    pub fn audits(&self) -> impl Iterator<Item = &Audit<'a>> {
        self.probes.iter().flat_map(|probe| &probe.audits)
    }
}

impl<'a> ProbeSection<'a> {
    fn new(results: &'a Results, sweep: LayerSweep<'a>) -> Self {
        let further = effort::compression(results, sweep).into_iter().chain(evidence::transfer(results, sweep));
        let [depth, selectivity] = sweep.charts(results);
        let interventions = Intervention::all(results, sweep);
        Self {
            audits: Audit::all(results, sweep, &interventions),
            interventions: interventions.iter().map(Intervention::section).collect(),
            name: sweep.probe(),
            verdict: sweep.selected().map(|row| Verdict::new(results, sweep, row)),
            depth,
            charts: selectivity.into_iter().chain(further).collect(),
            layers: scores(results, "Layer", sweep.is_skewed(), sweep.rows.iter(), |row| {
                (row.layer.clone(), row.selected)
            }),
            notes: notes(sweep.rows),
            details: Details::new(results, sweep),
            mistakes: sweep.selected().map(|row| crate::mistakes::tables(results, row)).unwrap_or_default(),
            few_shot: FewShot::new(results, sweep),
            monitor: sweep.selected().and_then(|row| Monitor::new(results, row)),
            examples: monitor::examples(results, sweep.selected().unwrap_or(&sweep.rows[0])),
            trees: Trees::new(results, sweep),
            units: Units::new(results, sweep),
        }
    }
}

impl<'a> Verdict<'a> {
    fn new(results: &'a Results, sweep: LayerSweep<'a>, row: &'a SummaryRow) -> Self {
        let [validation, _, score, control, selectivity] = cells(row);
        let p = row.p_adjusted;
        let floor = results.manifest.p_floor();
        let transfers = transfer::outcomes(results, row);
        let outputs = results.manifest.tasks.get(&row.task).map_or(0, |task| task.outputs().len());
        let mean_over = match row.target {
            Target::Multilabel => Some("labels"),
            Target::Values if outputs > 1 => Some("outputs"),
            _ => None,
        };
        Self {
            layer: sweep.is_layer(row).then_some(&row.layer),
            fold_layers: sweep.fold_layers(),
            split_noun: results.manifest.split_noun(),
            metric: sweep.metric.name,
            mean_over,
            ranking: Ranking::new(results, row).filter(|_| sweep.is_skewed()),
            deviation: deviation(row),
            rows: row.n_test,
            groups: row.n_test_groups,
            majority: Shown::plain(sweep.metric.notation, row.majority_accuracy),
            chance: Shown::new(Notation::Percent, row.metrics.get(Metric::Chance)),
            chain: Shown::new(Notation::Percent, row.metrics.get(Metric::ChainUuas)),
            has_control_tasks: sweep.has_control_tasks(),
            has_control_ceiling: row.control_ceiling.is_some() && sweep.layers.len() > 1 && !sweep.is_skewed(),
            is_control_floored: results.intervals == IntervalMethod::Jackknife
                && row.target == Target::Values
                && row.control.get().is_some_and(|r2| r2 < 0.0),
            p: p.map(|p| p_value(p, floor)),
            p_floor_of: p.filter(|&p| p <= floor).map(|_| results.manifest.permutations()),
            transfers: transfers.iter().map(|(name, outcome)| (*name, transfer::scores(outcome))).collect(),
            baseline: evidence::strongest_baseline(results, sweep),
            score,
            validation,
            control,
            selectivity,
        }
    }
}

/// A row's scores on validation rows, its controls' there, the same on test rows, and selectivity.
fn cells(row: &SummaryRow) -> [Shown; 5] {
    let PrimaryMetric { notation, difference, .. } = PrimaryMetric::of(row.target);
    [
        Shown::plain(notation, row.val.get()),
        Shown::plain(notation, row.val_control.get()),
        Shown::new(notation, row.test()),
        Shown::plain(notation, row.control.get()),
        Shown::new(difference, row.selectivity),
    ]
}

fn deviation(row: &SummaryRow) -> Shown {
    let PrimaryMetric { metric, notation, .. } = PrimaryMetric::of(row.target);
    Shown::plain(notation, row.deviation(metric))
}

/// A table of summary rows. `name` also says whether a row stands out.
fn scores<'a>(
    results: &Results,
    heading: &str,
    has_auroc: bool,
    rows: impl Iterator<Item = &'a SummaryRow>,
    name: impl Fn(&SummaryRow) -> (String, bool),
) -> Table {
    let rows = Vec::from_iter(rows);
    let has_spread = rows.iter().any(|row| row.deviation(row.target.primary_metric()).is_some());
    let line = |row: &SummaryRow| {
        let (name, is_selected) = name(row);
        let p = row.p_adjusted.map(|p| p_value(p, results.manifest.p_floor()));
        let [setting, p] = [setting(&row.setting), p.unwrap_or_default()].map(Shown::text);
        let auroc = has_auroc.then(|| Shown::new(Notation::Plain, row.metrics.get(Metric::Auroc)));
        let mut line = Line::new(
            &name,
            [setting].into_iter().chain(cells(row)).chain([p]).chain(auroc).chain(has_spread.then(|| deviation(row))),
        );
        line.is_selected = is_selected;
        line
    };
    let header =
        [heading, "Hyperparameters", "Validation", "Its control", "Test", "Its control", "Selectivity", "Adjusted p"];
    let header = header.into_iter().chain(has_auroc.then_some("Test AUROC")).chain(has_spread.then_some("SD of test"));
    Table { header: header.map(String::from).collect(), rows: rows.into_iter().map(line).collect() }
}

fn notes(rows: &[SummaryRow]) -> Vec<(&str, Vec<&str>)> {
    let mut notes: Vec<(&str, Vec<&str>)> = Vec::new();
    for row in rows {
        // That note is about the unadjusted p, and the page shows only the adjusted one.
        let is_shown = |note: &&str| row.is_at_floor() || !note.starts_with("p is at its floor");
        for note in row.notes.0.iter().map(|note| note.name()).filter(is_shown) {
            match notes.iter_mut().find(|(known, _)| *known == note) {
                Some((_, layers)) => layers.push(&row.layer),
                None => notes.push((note, vec![&row.layer])),
            }
        }
    }
    for (_, layers) in notes.iter_mut().filter(|(_, layers)| layers.len() == rows.len()) {
        layers.clear();
    }
    notes
}
