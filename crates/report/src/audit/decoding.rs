//! Steps 1 to 3, which need only activations.

use analysis::{Measurement, Metric};
use results::Results;
use results::manifest::TypeRole;
use results::tables::{ComparisonRow, GeometryMeasure, Note, StabilityRow, SummaryRow, Target, Variation};

use super::step::{Condition, Step, Wording};
use crate::evidence;
use crate::numbers::{Notation, metric_name, p_value};
use crate::rows::mean;
use crate::study::StudyFacts;
use crate::sweep::LayerSweep;

const LEVEL: f64 = 0.05;
const MAX_ANGLE: f64 = 45.0;
const MIN_AGREEMENT: f64 = 0.9;

const DECODED: Wording = Wording {
    question: "Can it be decoded on held-out groups?",
    claim: "It can be decoded on held-out groups",
    rule: "The interval of the test AUROC lies above 0.5. If a class has no test rows, that of accuracy lies above the \
     best constant guess; for regression, R²'s lies above 0.",
};
const DECODED_ON_ROWS: Wording =
    Wording { question: "Can it be decoded on held-out rows?", claim: "It can be decoded on held-out rows", ..DECODED };
const CONTROLLED: Wording = Wording {
    question: "Is it more than memorising or a surface shortcut?",
    claim: "Memorising and surface shortcuts do not explain it",
    rule: "The intervals of selectivity against control tasks, and of the lead over every baseline, lie above 0: in \
     AUROC, if one class has over two thirds of the test rows. The adjusted p, if there is one, is at most 0.05. \
     Selectivity does not count if the types do not predict the labels.",
};
/// Types that explain nothing leave it open whether the probe memorises something else.
const BEYOND_BASELINES: Wording = Wording { claim: "The baselines do not explain it", ..CONTROLLED };
/// The rules of the first two steps for a probe of trees.
const TREE_RULES: [&str; 2] = [
    "The interval of the test UUAS, or of the root accuracy, lies above what a random guess scores.",
    "The interval of the UUAS lies above the score of joining neighbours, and those of selectivity and of the lead over \
     every baseline lie above 0. The adjusted p, if there is one, is at most 0.05.",
];
const STABLE: Wording = Wording {
    question: "Is the direction stable?",
    claim: "The direction is stable",
    rule: "Refits on half of the training groups lie within 45° of the probe, and agree with 90% of its predictions (for regression, \
     correlate by 0.9), on average.",
};

pub(super) fn steps(results: &Results, sweep: LayerSweep, row: &SummaryRow) -> [Step; 3] {
    let has_groups = results.manifest.group().is_some();
    let grouping = "The study names no groups, so this is judged on held-out rows, which may resemble training rows";
    let decoding = [decoded(results, row)].into_iter().chain((!has_groups).then(|| Condition::Remark(grouping.into())));
    let are_types_idle = idle_types(results, row).is_some();
    let mut first = if has_groups { DECODED } else { DECODED_ON_ROWS };
    let mut second = if are_types_idle { BEYOND_BASELINES } else { CONTROLLED };
    if row.target.is_of_trees() {
        [first.rule, second.rule] = TREE_RULES;
    }
    [
        Step::new(1, first, row, decoding.collect()),
        Step::new(2, second, row, controlled(results, sweep, row)),
        Step::new(3, STABLE, row, vec![stable(results, sweep, row)]),
    ]
}

/// Why no control task says anything of memorising, if the task is a tree or its types explain nothing.
pub(super) fn idle_types(results: &Results, row: &SummaryRow) -> Option<&'static str> {
    if row.target.is_of_trees() {
        return Some(
            "Trees have no control tasks, so only a baseline of the words can show what memorising them gives",
        );
    }
    match results.manifest.type_role(&row.task)? {
        TypeRole::Predictive => None,
        TypeRole::Unrelated => Some(
            "The types do not predict the labels, so memorising them explains nothing; other memorising was not tested",
        ),
        TypeRole::Unseen => Some(
            "Hardly any test row has a type of the training rows, as with row numbers, so the control tasks tested no \
             memorising",
        ),
    }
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
    let (metric, floor, against) = match results.manifest.commonest_share(&row.task) {
        _ if row.target.is_of_trees() => {
            let chance = row.metrics.get(Metric::Chance).map_or(0.0, |chance| chance.value);
            (row.target.primary_metric(), chance, "by chance")
        }
        _ if row.target == Target::Multilabel => (Metric::Auroc, 0.5, "by chance, as the mean over the labels"),
        Some(_) if row.metrics.get(Metric::Auroc).is_some() => (Metric::Auroc, 0.5, "by chance"),
        // The training rows' majority may be the test rows' minority, which noise would beat.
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
    if let Some((score, chain)) = row.test().zip(row.metrics.get(Metric::ChainUuas)) {
        let [shown, of_chain] = [score, chain].map(|each| sweep.metric.notation.with_interval(each));
        conditions.push(above(
            results,
            score,
            chain.value,
            format!("UUAS {shown}, against {of_chain} for joining neighbours"),
        ));
    }
    // A table of types and their labels beats every permutation.
    if !sweep.has_control_tasks() && !row.target.is_of_trees() {
        conditions.push(Condition::untested(
            "No control task tested memorising",
            "type = \"TYPE_COLUMN\"  # under [[task]]: words, say, or row ids if no type recurs",
        ));
    }
    conditions.extend(idle_types(results, row).map(|reason| Condition::Remark(reason.into())));
    // However well a probe memorises such types, that earns it nothing on the real labels.
    if results.manifest.type_role(&row.task) != Some(TypeRole::Unrelated) {
        conditions.push(selective(results, sweep, row));
    }
    if let Some(p) = row.p_adjusted {
        let floor = results.manifest.p_floor();
        let remark = if p <= floor { ": no permutation did as well" } else { "" };
        conditions.push(Condition::Measured(p <= LEVEL, format!("Adjusted p {}{remark}", p_value(p, floor))));
    }
    let compared: Vec<&ComparisonRow> = evidence::against_baselines(results, sweep, row).collect();
    conditions.extend(beats_baselines(results, sweep, row, &compared));
    conditions.extend(unconverged_rivals(sweep, row, &compared));
    conditions
}

fn selective(results: &Results, sweep: LayerSweep, row: &SummaryRow) -> Condition {
    let lines = "[controls]\npermutations = 39\ntasks = 5  # for a task that has a `type`";
    let Some(selectivity) = row.selectivity else { return Condition::untested("No controls were run", lines) };
    let controls = sweep.controls_name();
    if let Some(by_auroc) = row.auroc_selectivity.0.filter(|lead| sweep.is_skewed() && lead.interval.is_some()) {
        let figure = format!("Selectivity {} in AUROC against {controls}", sweep.contrast.lead(by_auroc));
        return above(results, by_auroc, 0.0, figure);
    }
    let figure = sweep.metric.lead(selectivity);
    if row.control_sd.is_none() {
        return Condition::untested(
            format!("Selectivity {figure} against a single control, without an interval"),
            lines,
        );
    }
    match above(results, selectivity, 0.0, format!("Selectivity {figure} against {controls}")) {
        Condition::Measured(false, figure) if sweep.is_skewed() => Condition::untested(
            format!("{figure}, but a rare class leaves accuracy little room, and AUROC's selectivity has no interval"),
            "",
        ),
        condition => condition,
    }
}

/// `compared` are the layer's comparisons with baselines.
fn beats_baselines(
    results: &Results,
    sweep: LayerSweep,
    row: &SummaryRow,
    compared: &[&ComparisonRow],
) -> Vec<Condition> {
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
        let unit = if sweep.is_skewed() { " in AUROC" } else { "" };
        let figure = format!("Lead {}{unit} over the closest baseline, {name}", sweep.contrast.lead(lead));
        conditions.push(above(results, lead, 0.0, figure));
    }
    for name in names {
        let mut inputs = compared.iter().filter_map(|comparison| results.baselines.get(&comparison.against));
        if !inputs.any(|input| input.baseline == name) {
            conditions.push(uncompared(sweep, row, name));
        }
    }
    conditions
}

/// Why `row` was not held against the baseline called `name`.
fn uncompared(sweep: LayerSweep, row: &SummaryRow, name: &str) -> Condition {
    let lacking = match &row.fold_layers.0 {
        Some(layers) => format!("some of the folds' layers ({layers})"),
        None if sweep.is_layer(row) => row.layer.clone(),
        None => {
            let remedy = "`burnprobe merge` makes this folder's tables again, with that comparison";
            return Condition::untested(
                format!("Baseline {name} was not held against the folds' layers; {remedy}"),
                "",
            );
        }
    };
    let lines = "# Under [[baseline]], leave out `layers`, or give activations that have the study's layers.";
    Condition::untested(format!("Baseline {name} has no counterpart of {lacking}"), lines)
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
    if row.target.is_of_trees() {
        return Condition::untested("A probe of trees has no one direction", "");
    }
    if row.target == Target::Multilabel {
        return Condition::untested("A multilabel probe is not refitted; a task of one label's column can be", "");
    }
    if !results.manifest.is_refittable(&row.probe) {
        return Condition::untested("Only linear probes without `l1`, and mean-difference probes, are refitted", "");
    }
    let is_first = results.manifest.first_linear_probe() == Some(&row.probe);
    let variation = if is_first { Variation::Resample } else { Variation::ResampleOf(row.probe.clone()) };
    let layer = if sweep.is_layer(row) { row } else { sweep.focus() };
    let transfers = results.manifest.transfer_names();
    let refits = |measure: GeometryMeasure| {
        let is_wanted = |refit: &&StabilityRow| {
            let is_transfer = refit.dataset.as_deref().is_some_and(|dataset| transfers.contains(&dataset));
            refit.variation == variation && refit.measure == measure && !is_transfer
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
