//! Steps 1 to 3, which need only activations.

use analysis::{Measurement, Metric};
use results::Results;
use results::tables::{ComparisonRow, GeometryMeasure, Note, StabilityRow, SummaryRow, Variation};

use super::step::{Condition, Step, Wording};
use crate::evidence;
use crate::numbers::{Notation, metric_name, p_value};
use crate::rows::mean;
use crate::study::StudyFacts;
use crate::sweep::LayerSweep;

/// With a majority this large, accuracy says little.
const RARE: f64 = 0.9;
const LEVEL: f64 = 0.05;
const MAX_ANGLE: f64 = 45.0;
const MIN_AGREEMENT: f64 = 0.9;

const DECODED: Wording = Wording {
    question: "Can it be decoded on held-out groups?",
    claim: "It can be decoded on held-out groups",
    rule: "The test accuracy's interval lies above the best constant guess. If that is 90% or more, AUROC's lies \
     above 0.5; for regression, R²'s lies above 0.",
};
const CONTROLLED: Wording = Wording {
    question: "Is it more than memorising or a surface shortcut?",
    claim: "Memorising and surface shortcuts do not explain it",
    rule: "The intervals of selectivity against control tasks, and of the lead over every baseline, lie above 0. The adjusted p, if there is one, \
     is at most 0.05.",
};
const STABLE: Wording = Wording {
    question: "Is the direction stable?",
    claim: "The direction is stable",
    rule: "Refits on half of the training groups lie within 45° of the probe, and agree with 90% of its predictions (for regression, \
     correlate by 0.9), on average.",
};

pub(super) fn steps(results: &Results, sweep: LayerSweep, row: &SummaryRow) -> [Step; 3] {
    let grouping = results.manifest.group().is_none().then(|| {
        Condition::untested(
            "The study has no groups, so test rows may resemble training rows",
            "[data]\ngroup = \"COLUMN\"  # documents, templates or speakers",
        )
    });
    [
        Step::new(1, DECODED, row, [decoded(results, row)].into_iter().chain(grouping).collect()),
        Step::new(2, CONTROLLED, row, controlled(results, sweep, row)),
        Step::new(3, STABLE, row, vec![stable(results, sweep, row)]),
    ]
}

/// Whether the interval of `measurement` lies above `floor`.
fn above(results: &Results, measurement: Measurement, floor: f64, figure: String) -> Condition {
    match measurement.interval {
        Some(interval) => Condition::Measured(interval.low > floor, figure),
        None => Condition::untested(format!("{figure}, without an interval"), results.manifest.lines_for_intervals()),
    }
}

fn untested_layer() -> Condition {
    Condition::untested("This layer has no test figures", "[evaluate]\ntest = \"layers\"")
}

fn decoded(results: &Results, row: &SummaryRow) -> Condition {
    // The training rows' majority may be the test rows' minority, which noise would beat.
    let (metric, floor, against) = match results.manifest.commonest_share(&row.task) {
        Some(share) if share >= RARE && row.metrics.get(Metric::Auroc).is_some() => (Metric::Auroc, 0.5, "by chance"),
        Some(share) => (Metric::Accuracy, share, "for the best constant guess"),
        None => (row.target.primary_metric(), 0.0, "for the mean"),
    };
    let Some(score) = row.metrics.get(metric) else { return untested_layer() };
    let notation = Notation::of(metric);
    let figure = format!(
        "Test {} {}, against {} {against}",
        metric_name(metric),
        notation.with_interval(score),
        notation.show(floor)
    );
    above(results, score, floor, figure)
}

fn controlled(results: &Results, sweep: LayerSweep, row: &SummaryRow) -> Vec<Condition> {
    if row.test().is_none() {
        return vec![untested_layer()];
    }
    let mut conditions = Vec::new();
    // A table of types and their labels beats every permutation.
    if !sweep.has_control_tasks() {
        conditions.push(Condition::untested(
            "No control task tested memorising",
            "type = \"TYPE_COLUMN\"  # under [[task]]: words, say, or row ids if no type recurs",
        ));
    }
    conditions.push(selective(results, sweep, row));
    if let Some(p) = row.p_adjusted {
        let floor = results.manifest.p_floor();
        let remark = if p <= floor { ": no permutation did as well" } else { "" };
        conditions.push(Condition::Measured(p <= LEVEL, format!("Adjusted p {}{remark}", p_value(p, floor))));
    }
    let compared: Vec<&ComparisonRow> = evidence::against_baselines(results, sweep, row).collect();
    conditions.extend(beats_baselines(results, sweep, &compared));
    conditions.extend(unconverged_rivals(sweep, row, &compared));
    conditions
}

fn selective(results: &Results, sweep: LayerSweep, row: &SummaryRow) -> Condition {
    let lines = "[controls]\npermutations = 39\ntasks = 5  # for a task that has a `type`";
    let Some(selectivity) = row.selectivity else { return Condition::untested("No controls were run", lines) };
    let figure = sweep.metric.lead(selectivity);
    if row.control_sd.is_none() {
        return Condition::untested(
            format!("Selectivity {figure} against a single control, without an interval"),
            lines,
        );
    }
    above(results, selectivity, 0.0, format!("Selectivity {figure} against {}", sweep.controls_name()))
}

/// `compared` are the layer's comparisons with baselines.
fn beats_baselines(results: &Results, sweep: LayerSweep, compared: &[&ComparisonRow]) -> Vec<Condition> {
    let names = results.manifest.baseline_names();
    if names.is_empty() {
        let lines = "[[baseline]]\nname = \"words\"\nwords = \"TEXT_COLUMN\"  # or categories, numbers, activations";
        return vec![Condition::untested("No baseline was run", lines)];
    }
    let mut conditions = Vec::new();
    let least = |row: &ComparisonRow| row.interval.map(|interval| interval.low).or(row.difference).unwrap_or(f64::MIN);
    if let Some(closest) = compared.iter().min_by(|a, b| least(a).total_cmp(&least(b)))
        && let Some(lead) = closest.measurement()
    {
        let name = evidence::baseline_name(results, &closest.against);
        let figure = format!("Lead {} over the closest baseline, {name}", sweep.metric.lead(lead));
        conditions.push(above(results, lead, 0.0, figure));
    }
    for name in names {
        let mut inputs = compared.iter().filter_map(|comparison| results.baselines.get(&comparison.against));
        if !inputs.any(|input| input.baseline == name) {
            conditions.push(Condition::untested(format!("Baseline {name} has no counterpart of this layer"), ""));
        }
    }
    conditions
}

/// A control, permutation or baseline that stopped early is too easy to beat.
fn unconverged_rivals(sweep: LayerSweep, row: &SummaryRow, compared: &[&ComparisonRow]) -> Vec<Condition> {
    let is_selectivity_unsure = row.notes.0.contains(&Note::UnconvergedControl);
    // The adjusted p rests on the permutations of every layer.
    let is_p_unsure = row.p_adjusted.is_some()
        && sweep.layers.iter().any(|layer| layer.notes.0.contains(&Note::UnconvergedPermutation));
    let is_compared = |baseline: &SummaryRow| compared.iter().any(|comparison| comparison.against == baseline.layer);
    let is_lead_unsure = sweep.baselines().any(|baseline| !baseline.status.is_finished() && is_compared(baseline));
    [(is_selectivity_unsure, "A control"), (is_p_unsure, "A permutation"), (is_lead_unsure, "A baseline")]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, what)| Condition::unconverged(what))
        .collect()
}

fn stable(results: &Results, sweep: LayerSweep, row: &SummaryRow) -> Condition {
    if results.manifest.first_linear_probe() != Some(&row.probe) {
        return Condition::untested("Only a study's first linear probe is refitted", "");
    }
    let layer = if sweep.is_layer(row) { row } else { sweep.focus() };
    let transfers = results.manifest.transfer_names();
    let refits = |measure: GeometryMeasure| {
        let is_wanted = |refit: &&StabilityRow| {
            let is_transfer = refit.dataset.as_deref().is_some_and(|dataset| transfers.contains(&dataset));
            refit.variation == Variation::Resample && refit.measure == measure && !is_transfer
        };
        results.stability.at(layer).filter(is_wanted).collect::<Vec<_>>()
    };
    let angles = refits(GeometryMeasure::Angle);
    let agreements = refits(GeometryMeasure::Agreement);
    match (mean(&angles, |refit| refit.value), mean(&agreements, |refit| refit.value)) {
        // A figure that has a value has a note only if a refit did not converge.
        (Some(_), Some(_)) if angles.iter().any(|angle| !angle.note.is_empty()) => {
            Condition::untested("A refit did not converge", "")
        }
        (Some(angle), Some(agreement)) => Condition::Measured(
            angle <= MAX_ANGLE && agreement >= MIN_AGREEMENT,
            format!(
                "Mean angle {} and agreement {} over {} refits in {}",
                Notation::Degrees.show(angle),
                sweep.metric.notation.show(agreement),
                angles.len(),
                layer.layer
            ),
        ),
        _ => match angles.iter().map(|angle| &angle.note).find(|note| !note.is_empty()) {
            Some(note) => Condition::untested(format!("The angle is undefined: {note}"), ""),
            None => Condition::untested("The probe was not refitted", "[directions]\nresamples = 10"),
        },
    }
}
