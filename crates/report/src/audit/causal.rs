//! Steps 4 to 7, which need the live model.

use super::{Part, Step};
use crate::intervention::Intervention;
use crate::numbers::Unit;
use crate::table::Row;

/// With fewer, a random direction would too often be the strongest of them all.
const MIN_CONTROLS: usize = 19;
/// Of erasure's change, the share that may remain after restoring.
const MAX_REMAINDER: f64 = 0.05;

/// In standard deviations. A larger edit leaves the activations that the model meets.
const MAX_DOSE: f64 = 4.0;

const SENSITIVE: [&str; 2] = [
    "The output is sensitive to the subspace",
    "It holds over twice as much of the behaviour's gradient as any of 19 or more random subspaces, even at the low end \
     of its lead's interval.",
];
const DOSED: [&str; 2] = [
    "Small edits move the behaviour by dose",
    "The slope's interval leaves out 0, and each further dose moves the mean further the same way. No dose is over 4 \
     standard deviations.",
];
const SPECIFIC: [&str; 2] = [
    "Matched random edits do not",
    "The slope is over twice that of any of 19 or more random edits, even at the low end of its lead's interval.",
];
const PREDICTED: [&str; 2] = [
    "The effect holds on new templates, as predicted",
    "On groups that the probe never saw, the intervals of the slope and of inserting a counterfactual's part lie on \
     the side that was stated beforehand.",
];

const CALL: &str = "burnprobe.intervene(model, texts, results.probe(task), behaviour=score,\n    groups=templates, prediction=\"increase\")";

type Test = fn(&Intervention) -> Vec<Part>;

pub(super) fn steps(probe: &Row, intervention: Option<&Intervention>) -> [Step; 4] {
    let tests: [(_, _, Test); 4] =
        [(4, SENSITIVE, sensitive), (5, DOSED, dosed), (6, SPECIFIC, specific), (7, PREDICTED, predicted)];
    tests.map(|(step, words, test)| {
        Step::new(
            step,
            words,
            probe,
            intervention.map_or_else(|| vec![Part::untested("The model was not edited", CALL)], test),
        )
    })
}

/// Whether the interval of `row` `holds`.
fn judged(row: Option<&Row>, holds: impl Fn(f64, f64) -> bool, figure: impl Fn(&Row) -> String) -> Part {
    match row.map(|row| (row, row.interval(""))) {
        Some((row, Some((low, high)))) => Part::Measured(holds(low, high), figure(row)),
        Some((row, None)) => {
            Part::untested(format!("{}, without an interval", figure(row)), "groups=templates  # ten or more new ones")
        }
        None => Part::untested("It was not measured", CALL),
    }
}

fn shown(row: &Row) -> String {
    row.number("value").map(|value| Unit::Amount.with(value, row.interval(""))).unwrap_or_default()
}

/// One random direction in twenty is the strongest by chance, so a bare lead is not enough.
fn lead(own: &Intervention, (test, measure): (&str, &str), name: &str) -> Vec<Part> {
    let random = own.rows(test, measure, "random");
    let strongest = random.iter().filter_map(|row| row.number("value")).map(f64::abs).fold(0.0, f64::max);
    let figure = |lead: &Row| {
        let (real, most) =
            (own.row(test, measure, "probe").map(shown).unwrap_or_default(), Unit::Amount.show(strongest));
        format!("{name} {real}, against at most {most} in {} random ones: a lead of {}", random.len(), shown(lead))
    };
    let too_few = (random.len() < MIN_CONTROLS).then(|| Part::untested("That is too few controls", "controls=19"));
    [judged(own.row(test, measure, "lead"), |low, _| low > strongest, figure)].into_iter().chain(too_few).collect()
}

fn sensitive(own: &Intervention) -> Vec<Part> {
    match own.row("gradient", "share", "probe") {
        Some(_) => lead(own, ("gradient", "share"), "Share of the gradient"),
        None => vec![Part::untested(
            "The behaviour has no gradient",
            "behaviour=score  # made of differentiable torch operations",
        )],
    }
}

fn dosed(own: &Intervention) -> Vec<Part> {
    let slope = own.row("steer", "slope", "probe");
    let (sign, response) = (slope.and_then(|row| row.number("value")).map_or(0.0, f64::signum), own.response("probe"));
    let is_ordered = response.windows(2).all(|pair| sign * (pair[1].y - pair[0].y) > 0.0);
    let [least, most] = [0, response.len() - 1].map(|end| response[end].x);
    let ordering = match response.len() {
        _ if most.max(-least) > MAX_DOSE => Part::untested("Some doses are not small", "doses=[-2, -1, 0, 1, 2]"),
        ..3 => Part::untested("There is only one dose", "doses=[-2, -1, 0, 1, 2]"),
        doses => Part::Measured(
            is_ordered,
            format!(
                "The means at {doses} doses from {least} to {most} are {}in order",
                if is_ordered { "" } else { "not " }
            ),
        ),
    };
    let figure = |row: &Row| format!("Slope {} for each standard deviation", shown(row));
    vec![judged(slope, |low, high| low > 0.0 || high < 0.0, figure), ordering]
}

/// Restoring undoes erasure by arithmetic, whatever the subspace, so it is no support. It can only show a model that
/// does not repeat itself, whose effects cannot be trusted.
fn specific(own: &Intervention) -> Vec<Part> {
    let [erased, restored] =
        ["erase", "restore"].map(|test| own.row(test, "absolute_change", "probe")?.number("value"));
    let unrepeatable = erased.zip(restored).filter(|&(erased, restored)| restored > MAX_REMAINDER * erased);
    let objection = unrepeatable.map(|(erased, restored)| {
        let [before, after] = [erased, restored].map(|change| Unit::Amount.show(change));
        let figure = format!(
            "The model does not repeat itself: erasing changes the behaviour by {before}, and undoing that leaves {after}"
        );
        Part::Measured(false, figure)
    });
    lead(own, ("steer", "slope"), "Slope").into_iter().chain(objection).collect()
}

fn predicted(own: &Intervention) -> Vec<Part> {
    let held_out = match own.text("held_out") {
        "true" => {
            let [texts, groups, known] = ["n", "n_groups", "n_known_groups"].map(|column| own.text(column));
            Part::Measured(
                true,
                format!("{texts} texts in {groups} new groups, {known} of them the study's test groups"),
            )
        }
        _ => Part::untested(
            "The texts are not known to be of new groups",
            "groups=templates  # and `group` in the study",
        ),
    };
    let (prediction, again) =
        (own.text("prediction"), "prediction=\"increase\"  # or \"decrease\"; on further templates, under a new name");
    let on_its_side = |test, measure, name: &'static str| {
        let holds = |low, high| if prediction == "increase" { low > 0.0 } else { high < 0.0 };
        judged(own.row(test, measure, "probe"), holds, |row| format!("{name} {}", shown(row)))
    };
    match own.text("foreseen") {
        "true" => vec![
            held_out,
            Part::Measured(true, format!("Predicted: {prediction}")),
            on_its_side("steer", "slope", "Slope"),
            on_its_side("counterfactual", "aligned_change", "Counterfactual"),
        ],
        "false" => {
            vec![held_out, Part::untested("The prediction was stated after this behaviour had been tested", again)]
        }
        _ => vec![held_out, Part::untested("No prediction was stated", again)],
    }
}
