//! Steps 1 to 3, which need only activations.

use super::{Part, Step, UNCONVERGED_CONTROL, UNCONVERGED_PERMUTATION};
use crate::depth::Depth;
use crate::numbers::{Unit, p_value};
use crate::study::names;
use crate::table::{Row, mean};
use crate::{Results, evidence};

/// With a majority this large, accuracy says little.
const RARE: f64 = 0.9;
const LEVEL: f64 = 0.05;
const MAX_ANGLE: f64 = 45.0;
const MIN_AGREEMENT: f64 = 0.9;

const DECODED: [&str; 2] = [
    "It can be decoded on held-out groups",
    "The test accuracy's interval lies above the best constant guess. If that is 90% or more, AUROC's lies \
     above 0.5; for values, R²'s lies above 0.",
];
const CONTROLLED: [&str; 2] = [
    "Memorising and surface shortcuts do not explain it",
    "The intervals of selectivity against control tasks, and of the lead over every baseline, lie above 0. The adjusted p, if there is one, \
     is at most 0.05.",
];
const STABLE: [&str; 2] = [
    "The direction is stable",
    "Refits on half of the training groups lie within 45° of the probe, and agree with 90% of its predictions (for values, \
     correlate by 0.9), on average.",
];

pub(super) fn steps(results: &Results, depth: Depth, row: &Row) -> [Step; 3] {
    let grouping = results.manifest.group().is_none().then(|| {
        Part::untested("The study has no groups", "[data]\ngroup = \"COLUMN\"  # documents, templates or speakers")
    });
    [
        Step::new(1, DECODED, row, [decoded(results, depth, row)].into_iter().chain(grouping).collect()),
        Step::new(2, CONTROLLED, row, controlled(results, depth, row)),
        Step::new(3, STABLE, row, vec![stable(results, depth, row)]),
    ]
}

/// Whether the interval under `prefix` lies above `floor`.
fn above(results: &Results, (row, prefix): (&Row, &str), floor: f64, figure: String) -> Part {
    match row.interval(prefix) {
        Some((low, _)) => Part::Measured(low > floor, figure),
        None => Part::untested(format!("{figure}, without an interval"), results.manifest.lines_for_intervals()),
    }
}

fn untested_layer() -> Part {
    Part::untested("This layer has no test figures", "[evaluate]\ntest = \"layers\"")
}

fn decoded(results: &Results, depth: Depth, row: &Row) -> Part {
    // The training rows' majority may be the test rows' minority, which noise would beat.
    let (column, name, unit, floor, against) = match results.manifest.commonest_share(row.text("task")) {
        Some(share) if share >= RARE && row.number("auroc").is_some() => {
            ("auroc", "AUROC", Unit::Plain, 0.5, "by chance")
        }
        Some(share) => ("accuracy", "accuracy", Unit::Percent, share, "for the best constant guess"),
        None => (depth.headline.column, depth.headline.name, depth.headline.unit, 0.0, "for the mean"),
    };
    let prefix = format!("{column}_");
    row.number(column).map_or_else(untested_layer, |score| {
        let figure =
            format!("Test {name} {}, against {} {against}", unit.with(score, row.interval(&prefix)), unit.show(floor));
        above(results, (row, &prefix), floor, figure)
    })
}

fn controlled(results: &Results, depth: Depth, row: &Row) -> Vec<Part> {
    if depth.headline.read(row, "").is_none() {
        return vec![untested_layer()];
    }
    let difference = |row: &Row, column: &str, prefix: &str| {
        row.number(column).map(|value| depth.headline.lead(value, row.interval(prefix)))
    };
    let selectivity = match difference(row, "selectivity", "selectivity_") {
        Some(figure) if row.number("control_sd").is_none() => Part::untested(
            format!("Selectivity {figure} against a single control, without an interval"),
            "[controls]\npermutations = 19\ntasks = 5  # for a task that has a `type`",
        ),
        Some(figure) => {
            above(results, (row, "selectivity_"), 0.0, format!("Selectivity {figure} against {}", depth.controls().1))
        }
        None => Part::untested(
            "No controls were run",
            "[controls]\npermutations = 19\ntasks = 5  # for a task that has a `type`",
        ),
    };
    let floor = results.manifest.p_floor();
    let p = row.number("p_adjusted").map(|p| {
        let remark = if p <= floor { ": no permutation did as well" } else { "" };
        Part::Measured(p <= LEVEL, format!("Adjusted p {}{remark}", p_value(p, floor)))
    });
    let least = |row: &Row| row.number("low").or(row.number("difference")).unwrap_or(f64::MIN);
    let compared: Vec<&Row> = evidence::against_baselines(results, depth, row).collect();
    let closest = compared.iter().copied().min_by(|a, b| least(a).total_cmp(&least(b)));
    let baseline = closest.and_then(|closest| {
        let (name, lead) =
            (closest.text("against").trim_start_matches("baseline:"), difference(closest, "difference", "")?);
        Some(above(results, (closest, ""), 0.0, format!("Lead {lead} over the closest baseline, {name}")))
    });
    let is_compared = |name: &&str| {
        compared.iter().filter_map(|own| results.baselines.get(own.text("against"))).any(|own| own.baseline == *name)
    };
    let baselines = names(&results.manifest.study["baseline"]);
    let lacking = baselines.iter().copied().filter(|name| !is_compared(name));
    let lacking = lacking.map(|name| Part::untested(format!("Baseline {name} has no counterpart of this layer"), ""));
    let lines = "[[baseline]]\nname = \"words\"\nwords = \"TEXT_COLUMN\"  # or categories, numbers, activations";
    let baseline = baseline.or_else(|| baselines.is_empty().then(|| Part::untested("No baseline was run", lines)));
    // A table of types and their labels beats every permutation.
    let memorising = (depth.controls().0 != "control").then(|| {
        Part::untested(
            "No control task tested memorising",
            "type = \"TYPE_COLUMN\"  # under [[task]]: words, say, or row ids if no type recurs",
        )
    });
    let unconverged = unconverged_rivals(depth, row, &compared);
    memorising.into_iter().chain([selectivity]).chain(p).chain(baseline).chain(lacking).chain(unconverged).collect()
}

/// A control, permutation or baseline that stopped early is too easy to beat.
fn unconverged_rivals(depth: Depth, row: &Row, compared: &[&Row]) -> Vec<Part> {
    let has_note = |row: &Row, note: &str| row.text("note").split("; ").any(|own| own == note);
    // The adjusted p rests on the permutations of every layer.
    let is_p_unsure =
        row.number("p_adjusted").is_some() && depth.layers.iter().any(|layer| has_note(layer, UNCONVERGED_PERMUTATION));
    let is_compared = |baseline: &Row| compared.iter().any(|own| own.text("against") == baseline.text("layer"));
    let is_lead_unsure = depth.baselines().any(|baseline| !baseline.is_converged() && is_compared(baseline));
    [(has_note(row, UNCONVERGED_CONTROL), "A control"), (is_p_unsure, "A permutation"), (is_lead_unsure, "A baseline")]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, what)| Part::unconverged(what))
        .collect()
}

fn stable(results: &Results, depth: Depth, row: &Row) -> Part {
    if results.manifest.first_linear_probe() != Some(row.text("probe")) {
        return Part::untested("Only a study's first linear probe is refitted", "");
    }
    let layer = if depth.is_layer(row) { row } else { depth.focus() };
    let refits = |measure: &str| {
        let is_own = |own: &&Row| {
            [("variation", "resample"), ("measure", measure)].iter().all(|&(column, cell)| own.text(column) == cell)
                && !results.manifest.transfer_names().contains(&own.text("dataset"))
        };
        results.stability.at(layer).filter(is_own).collect::<Vec<_>>()
    };
    let angles = refits("angle");
    match (mean(&angles, "value"), mean(&refits("agreement"), "value")) {
        // A figure that has a value has a note only if a refit did not converge.
        (Some(_), Some(_)) if angles.iter().any(|angle| !angle.text("note").is_empty()) => {
            Part::untested("A refit did not converge", "")
        }
        (Some(angle), Some(agreement)) => Part::Measured(
            angle <= MAX_ANGLE && agreement >= MIN_AGREEMENT,
            format!(
                "Mean angle {} and agreement {} over {} refits in {}",
                Unit::Degrees.show(angle),
                depth.headline.unit.show(agreement),
                angles.len(),
                layer.text("layer")
            ),
        ),
        _ => match angles.iter().map(|angle| angle.text("note")).find(|note| !note.is_empty()) {
            Some(note) => Part::untested(format!("The angle is undefined: {note}"), ""),
            None => Part::untested("The probe was not refitted", "[directions]\nresamples = 10"),
        },
    }
}
