//! Steps 4 to 7, which need the live model.

use results::Results;
use results::tables::{Edit, InterventionRow, Prediction, SummaryRow};

use super::step::{Condition, Step, Wording};
use crate::intervention::{COUNTERFACTUAL, ERASED, Effect, GRADIENT_SHARE, Intervention, RESTORED, SLOPE};
use crate::numbers::Notation;

/// With fewer controls, a random direction would too often be the strongest of them all.
const MIN_CONTROLS: usize = 19;
/// This share of erasure's change may remain after restoring.
const MAX_REMAINDER: f64 = 0.05;

/// Doses are in standard deviations. A larger edit leaves the activations that the model meets.
const MAX_DOSE: f64 = 4.0;

const SENSITIVE: Wording = Wording {
    question: "Is the output sensitive to the subspace?",
    claim: "The output is sensitive to the subspace",
    rule: "It holds over twice as much of the behaviour's gradient as any of 19 or more random subspaces, even at the low end \
     of its lead's interval.",
};
const DOSED: Wording = Wording {
    question: "Do small edits move the behaviour by dose?",
    claim: "Small edits move the behaviour by dose",
    rule: "The slope's interval leaves out 0, and each further dose moves the mean further the same way. No dose is over 4 \
     standard deviations.",
};
const SPECIFIC: Wording = Wording {
    question: "Is the effect larger than that of matched random edits?",
    claim: "Matched random edits do not",
    rule: "The slope is over twice that of any of 19 or more random edits, even at the low end of its lead's interval. No \
     dose costs the model's predictions over 1 nat, takes over half of the rows off the manifold, or clearly costs a kept \
     property over 0.1 of its score.",
};
const PREDICTED: Wording = Wording {
    question: "Does the effect hold on new templates, as predicted?",
    claim: "The effect holds on new templates, as predicted",
    rule: "On groups that the probe never saw, the intervals of the slope and of inserting a counterfactual's part lie on \
     the side that was stated beforehand.",
};

const CALL: &str = "burnprobe.intervene(model, texts, results.probe(task), behaviour=score,\n    groups=templates, prediction=\"increase\")";

type Test = fn(&Intervention) -> Vec<Condition>;

pub(super) fn steps(results: &Results, probe: &SummaryRow, intervention: Option<&Intervention>) -> [Step; 4] {
    let tests: [(_, _, Test); 4] =
        [(4, SENSITIVE, sensitive), (5, DOSED, dosed), (6, SPECIFIC, specific), (7, PREDICTED, predicted)];
    tests.map(|(step, words, test)| {
        Step::new(step, words, probe, intervention.map_or_else(|| vec![unedited(results, probe)], test))
    })
}

/// It offers the call only for a probe that `intervene` takes.
fn unedited(results: &Results, probe: &SummaryRow) -> Condition {
    let data = &results.manifest.study.data;
    let obstacle = if probe.target.is_of_trees() {
        "a probe of trees gives no direction to edit along"
    } else if data.reading.pairs.is_some() {
        "an edit is of single rows, and not of pairs"
    } else if !probe.kind.is_linear() || probe.kind.reads_tokens() {
        "only a linear probe of one vector gives a direction to edit along"
    } else if data.normalize.is_some() {
        "only a probe that was fitted without `normalize` is in the units of its states"
    } else {
        return Condition::untested("The model was not edited", CALL);
    };
    Condition::untested(format!("The model was not edited: {obstacle}"), "")
}

/// Whether the interval of `row` `holds`.
fn judged(
    row: Option<&InterventionRow>,
    holds: impl Fn(f64, f64) -> bool,
    figure: impl Fn(&InterventionRow) -> String,
) -> Condition {
    match row.map(|row| (row, row.interval)) {
        Some((row, Some(interval))) => Condition::Measured(holds(interval.low, interval.high), figure(row)),
        Some((row, None)) => Condition::untested(
            format!("{}, without an interval", figure(row)),
            "groups=templates  # ten or more new ones",
        ),
        None => Condition::untested("It was not measured", CALL),
    }
}

fn shown(row: &InterventionRow) -> String {
    row.measurement().map(|effect| Notation::Amount.with_interval(effect)).unwrap_or_default()
}

/// One random direction in twenty is the strongest by chance, so a bare lead is not enough.
fn lead(edits: &Intervention, effect: Effect, name: &str) -> Vec<Condition> {
    let random = edits.rows(effect, Edit::Random);
    let strongest = random.iter().filter_map(|row| row.value).map(f64::abs).fold(0.0, f64::max);
    let figure = |lead: &InterventionRow| {
        let (real, most) =
            (edits.row(effect, Edit::Probe).map(shown).unwrap_or_default(), Notation::Amount.show(strongest));
        format!("{name} {real}, against at most {most} in {} random ones: a lead of {}", random.len(), shown(lead))
    };
    let too_few = (random.len() < MIN_CONTROLS).then(|| Condition::untested("That is too few controls", "controls=19"));
    [judged(edits.row(effect, Edit::Lead), |low, _| low > strongest, figure)].into_iter().chain(too_few).collect()
}

fn sensitive(edits: &Intervention) -> Vec<Condition> {
    match edits.row(GRADIENT_SHARE, Edit::Probe) {
        Some(_) => lead(edits, GRADIENT_SHARE, "Share of the gradient"),
        None => vec![Condition::untested(
            "The behaviour has no gradient",
            "behaviour=score  # made of differentiable torch operations",
        )],
    }
}

fn dosed(edits: &Intervention) -> Vec<Condition> {
    let slope = edits.row(SLOPE, Edit::Probe);
    let (sign, response) = (slope.and_then(|row| row.value).map_or(0.0, f64::signum), edits.response(Edit::Probe));
    let is_ordered = response.windows(2).all(|pair| sign * (pair[1].y - pair[0].y) > 0.0);
    let [least, most] = [0, response.len() - 1].map(|end| response[end].x);
    let ordering = match response.len() {
        _ if most.max(-least) > MAX_DOSE => Condition::untested("Some doses are not small", "doses=[-2, -1, 0, 1, 2]"),
        ..3 => Condition::untested("There is only one dose", "doses=[-2, -1, 0, 1, 2]"),
        doses => Condition::Measured(
            is_ordered,
            format!(
                "The means at {doses} doses from {least} to {most} are {}in order",
                if is_ordered { "" } else { "not " }
            ),
        ),
    };
    let figure = |row: &InterventionRow| format!("Slope {} for each standard deviation", shown(row));
    vec![judged(slope, |low, high| low > 0.0 || high < 0.0, figure), ordering]
}

/// Restoring undoes erasure by arithmetic, whatever the subspace, so it is no support. It can only show a model that
/// does not repeat itself, whose effects cannot be trusted.
fn specific(edits: &Intervention) -> Vec<Condition> {
    let [erased, restored] = [ERASED, RESTORED].map(|effect| edits.row(effect, Edit::Probe)?.value);
    let unrepeatable = erased.zip(restored).filter(|&(erased, restored)| restored > MAX_REMAINDER * erased);
    let objection = unrepeatable.map(|(erased, restored)| {
        let [before, after] = [erased, restored].map(|change| Notation::Amount.show(change));
        let figure = format!(
            "The model does not repeat itself: erasing changes the behaviour by {before}, and undoing that leaves {after}"
        );
        Condition::Measured(false, figure)
    });
    let side_effects = edits.side_effects();
    let wreckage = side_effects.wreckage().map(|damage| Condition::untested(damage, "doses=[-0.5, 0.5]  # or smaller"));
    let collateral = side_effects.collateral().map(|damage| Condition::Measured(false, damage));
    lead(edits, SLOPE, "Slope").into_iter().chain([objection, wreckage, collateral].into_iter().flatten()).collect()
}

fn predicted(edits: &Intervention) -> Vec<Condition> {
    let InterventionRow { n, n_groups, n_known_groups, held_out, prediction, foreseen, .. } = edits.shared();
    let held_out = match (held_out, n_known_groups) {
        (Some(true), Some(known)) => Condition::Measured(
            true,
            format!("{n} texts in {n_groups} new groups, {known} of them the study's test groups"),
        ),
        _ => Condition::untested(
            "The texts are not known to be of new groups",
            "groups=templates  # and `group` in the study",
        ),
    };
    let again = "prediction=\"increase\"  # or \"decrease\"; on further templates, under a new name";
    let (Some(prediction), Some(is_foreseen)) = (prediction, foreseen) else {
        return vec![held_out, Condition::untested("No prediction was stated", again)];
    };
    if !is_foreseen {
        return vec![
            held_out,
            Condition::untested("The prediction was stated after this behaviour had been tested", again),
        ];
    }
    let on_its_side = |effect: Effect, name: &'static str| {
        let holds = |low, high| if *prediction == Prediction::Increase { low > 0.0 } else { high < 0.0 };
        judged(edits.row(effect, Edit::Probe), holds, |row| format!("{name} {}", shown(row)))
    };
    vec![
        held_out,
        Condition::Measured(true, format!("Predicted: {}", prediction.name())),
        on_its_side(SLOPE, "Slope"),
        on_its_side(COUNTERFACTUAL, "Counterfactual"),
    ]
}
