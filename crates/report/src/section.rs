//! What the page shows for one task, and for each of its probes.

use serde::Serialize;

use crate::audit::Audit;
use crate::depth::Depth;
use crate::evidence::{self, Details};
use crate::figure::Chart;
use crate::geometry::Geometry;
use crate::grid::{Line, Table};
use crate::intervention::{self, Intervention};
use crate::numbers::{Headline, Shown, p_value};
use crate::table::Row;
use crate::transfer::TransferOutcome;
use crate::{Results, across_probes, effort};

#[derive(Serialize)]
pub(crate) struct TaskSection<'a> {
    /// For links, which a name might not suit.
    number: usize,
    name: &'a str,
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
    charts: Vec<Chart>,
    layers: Table,
    /// Each different note, with the layers it is about unless that is all of them.
    notes: Vec<(&'a str, Vec<&'a str>)>,
    details: Details,
}

#[derive(Serialize)]
struct Verdict<'a> {
    /// `None` where the folds select different ones.
    layer: Option<&'a str>,
    metric: &'static str,
    score: Shown,
    validation: Shown,
    rows: &'a str,
    groups: &'a str,
    majority: Shown,
    has_control_tasks: bool,
    control: Shown,
    is_control_floored: bool,
    selectivity: Shown,
    p: Option<String>,
    /// How many permutations there were, if none did as well.
    p_floor_of: Option<usize>,
    /// Each transfer set's name, and the scores on it.
    transfers: Vec<(&'a str, String)>,
    baseline: Option<(&'a str, Shown, Shown)>,
}

impl<'a> TaskSection<'a> {
    /// `rows` are the task's in the summary; there is at least one.
    pub fn new(results: &'a Results, number: usize, rows: &'a [Row]) -> Self {
        let probes: Vec<Depth> =
            rows.chunk_by(|a, b| a.text("probe") == b.text("probe")).map(|rows| Depth::new(results, rows)).collect();
        let overview = || {
            scores(results, "Probe and layer", probes.iter().filter_map(|probe| probe.selected()), |row| {
                (format!("{}, {}", row.text("probe"), row.text("layer")), false)
            })
        };
        let score = |place: &usize| {
            probes[*place].selected().and_then(|row| probes[0].headline.read(row, "val_")).unwrap_or(f64::MIN)
        };
        Self {
            number,
            name: rows[0].text("task"),
            strongest: (0..probes.len()).rev().max_by(|a, b| score(a).total_cmp(&score(b))).filter(|&place| place > 0),
            overview: (probes.len() > 1).then(overview),
            charts: [across_probes::capacity(results, &probes), across_probes::gap(results, &probes)]
                .into_iter()
                .flatten()
                .collect(),
            probes: probes.iter().map(|&depth| ProbeSection::new(results, depth)).collect(),
            geometry: Geometry::new(results, probes[0]),
        }
    }

    pub fn audits(&self) -> impl Iterator<Item = &Audit<'a>> {
        self.probes.iter().flat_map(|probe| &probe.audits)
    }
}

impl<'a> ProbeSection<'a> {
    fn new(results: &'a Results, depth: Depth<'a>) -> Self {
        let effort = [effort::learning_curve(results, depth), effort::compression(results, depth)];
        let further = effort.into_iter().flatten().chain(evidence::transfer(results, depth));
        let interventions = Intervention::all(results, depth);
        Self {
            audits: Audit::all(results, depth, &interventions),
            interventions: interventions.iter().map(Intervention::section).collect(),
            name: depth.rows[0].text("probe"),
            verdict: depth.selected().map(|row| Verdict::new(results, depth, row)),
            charts: depth.charts(results).chain(further).collect(),
            layers: scores(results, "Layer", depth.rows.iter(), |row| (row.text("layer").into(), row.is_selected())),
            notes: notes(depth.rows),
            details: Details::new(results, depth),
        }
    }
}

impl<'a> Verdict<'a> {
    fn new(results: &'a Results, depth: Depth<'a>, row: &'a Row) -> Self {
        let [validation, _, score, control, selectivity] = figures(row);
        let (p, floor) = (row.number("p_adjusted"), results.manifest.p_floor());
        Self {
            layer: depth.is_layer(row).then(|| row.text("layer")),
            metric: depth.headline.name,
            rows: row.text("n_test"),
            groups: row.text("n_test_groups"),
            majority: Shown::new(depth.headline.unit, row.number("majority_accuracy"), None),
            has_control_tasks: depth.controls().0 == "control",
            is_control_floored: results.is_jackknifed() && row.number("control_r2").is_some_and(|r2| r2 < 0.0),
            p: p.map(|p| p_value(p, floor)),
            p_floor_of: p.filter(|&p| p <= floor).map(|_| results.manifest.control_counts()[1]),
            transfers: TransferOutcome::all(results, row).into_iter().map(|(name, own)| (name, own.figures)).collect(),
            baseline: evidence::strongest_baseline(results, depth),
            score,
            validation,
            control,
            selectivity,
        }
    }
}

/// Validation and its control, test and its control, and selectivity.
fn figures(row: &Row) -> [Shown; 5] {
    let headline = Headline::of(row);
    let plain = |prefix| Shown::new(headline.unit, headline.read(row, prefix), None);
    [
        plain("val_"),
        plain("val_control_"),
        Shown::new(headline.unit, headline.read(row, ""), row.interval(&format!("{}_", headline.column))),
        plain("control_"),
        Shown::new(headline.difference, row.number("selectivity"), row.interval("selectivity_")),
    ]
}

/// A table of summary rows. `name` also says whether a row stands out.
fn scores<'a>(
    results: &Results,
    heading: &str,
    rows: impl Iterator<Item = &'a Row>,
    name: impl Fn(&Row) -> (String, bool),
) -> Table {
    let line = |row: &Row| {
        let (name, is_selected) = name(row);
        let p = row.number("p_adjusted").map(|p| p_value(p, results.manifest.p_floor()));
        let [setting, p] = [setting(|key| row.text(key)), p.unwrap_or_default()].map(Shown::text);
        let mut line = Line::new(&name, [setting].into_iter().chain(figures(row)).chain([p]));
        line.is_selected = is_selected;
        line
    };
    let header = [heading, "Setting", "Validation", "Its control", "Test", "Its control", "Selectivity", "Adjusted p"];
    Table { header: header.map(String::from).into(), rows: rows.map(line).collect() }
}

/// The size and the penalty in a summary row whose cells `cell` gives, such as "rank 4, l2 0.1".
pub fn setting<'a>(cell: impl Fn(&str) -> &'a str) -> String {
    // A network goes without a penalty or dropout by default.
    let is_shown = |key: &&str| !cell(key).is_empty() && (cell(key) != "0.0" || cell("learning_rate").is_empty());
    let parts = ["rank", "hidden", "features", "dropout", "l2"].into_iter().filter(is_shown);
    parts.map(|key| format!("{key} {}", cell(key).trim_end_matches(".0"))).collect::<Vec<_>>().join(", ")
}

fn notes(rows: &[Row]) -> Vec<(&str, Vec<&str>)> {
    let mut notes: Vec<(&str, Vec<&str>)> = Vec::new();
    for row in rows {
        for note in row.text("note").split("; ").filter(|note| !note.is_empty()) {
            match notes.iter_mut().find(|(known, _)| *known == note) {
                Some((_, layers)) => layers.push(row.text("layer")),
                None => notes.push((note, vec![row.text("layer")])),
            }
        }
    }
    notes.iter_mut().filter(|(_, layers)| layers.len() == rows.len()).for_each(|(_, layers)| layers.clear());
    notes
}
