//! The seven steps from decodable to used, each with its mark, and what they allow to be said.

mod causal;
mod decoding;
mod methods;

use serde::Serialize;

use crate::Results;
use crate::depth::Depth;
use crate::intervention::Intervention;
use crate::table::Row;
use crate::transfer::TransferOutcome;
pub(crate) use methods::{MethodRow, methods};

/// The summary's note on controls that did not converge at the chosen setting. Stored results have these words too.
pub const UNCONVERGED_CONTROL: &str = "a control did not converge";
/// Its note on permutations that did not at their own.
pub const UNCONVERGED_PERMUTATION: &str = "a permutation did not converge";

#[derive(Clone, Copy, PartialEq, Serialize)]
enum Mark {
    #[serde(rename = "supported")]
    Supported,
    #[serde(rename = "not supported")]
    NotSupported,
    #[serde(rename = "not tested")]
    NotTested,
}

#[derive(Serialize)]
struct Step {
    step: usize,
    claim: &'static str,
    mark: Mark,
    figure: String,
    rule: &'static str,
    /// Lines of a study file, or of Python, for the parts that were not tested.
    to_test: String,
}

/// One condition of a step.
enum Part {
    /// Whether it holds, and the figure.
    Measured(bool, String),
    /// What is lacking, and the lines that would supply it.
    Untested(String, String),
}

impl Part {
    fn untested(lack: impl Into<String>, lines: impl Into<String>) -> Self {
        Self::Untested(lack.into(), lines.into())
    }

    /// A fit that stopped early may score better or worse than it would have, so no step can rest on it.
    fn unconverged(what: &str) -> Self {
        let lines = "max_iterations = 100000  # under [[probe]]; the run's warnings have advice for each status";
        Self::untested(format!("{what} did not converge"), lines)
    }
}

impl Step {
    /// One part that fails is enough against it, and every part is needed for it. `probe` is a row of the summary.
    fn new(step: usize, [claim, rule]: [&'static str; 2], probe: &Row, mut parts: Vec<Part>) -> Self {
        let is_measured = parts.iter().any(|part| matches!(part, Part::Measured(..)));
        let mark = if is_measured && !probe.is_converged() {
            parts.insert(0, Part::unconverged("The probe"));
            Mark::NotTested
        } else if parts.iter().any(|part| matches!(part, Part::Measured(false, _))) {
            Mark::NotSupported
        } else if parts.iter().any(|part| matches!(part, Part::Untested(..))) {
            Mark::NotTested
        } else {
            Mark::Supported
        };
        let (mut figures, mut lines) = (Vec::new(), Vec::new());
        for part in parts {
            let (figure, own) = match part {
                Part::Measured(_, figure) => (figure, None),
                Part::Untested(lack, own) => (lack, Some(own)),
            };
            figures.extend((!figures.contains(&figure)).then_some(figure));
            lines.extend(own.filter(|own| !own.is_empty() && !lines.contains(own)));
        }
        Self { step, claim, mark, figure: figures.join(". ") + ".", rule, to_test: lines.join("\n\n") }
    }
}

/// Of one probe on one layer, and of one behaviour if the model was edited there.
#[derive(Serialize)]
pub(crate) struct Audit<'a> {
    task: &'a str,
    probe: &'a str,
    layer: &'a str,
    /// Whether validation prefers that layer.
    selected: bool,
    behaviour: Option<&'a str>,
    towards: Option<&'a str>,
    conclusion: String,
    /// The transfer sets on which the probe does not hold.
    failed_transfers: Vec<&'a str>,
    steps: Vec<Step>,
}

impl<'a> Audit<'a> {
    /// That of the selected layer first, and one for each of the probe's `interventions`.
    pub fn all(results: &'a Results, depth: Depth<'a>, interventions: &[Intervention<'a>]) -> Vec<Self> {
        let at = |row: &'a Row| {
            let own = interventions.iter().filter(|each| each.text("layer") == row.text("layer"));
            let mut audits: Vec<Self> = own.map(|each| Self::new(results, depth, row, Some(each))).collect();
            audits.extend((audits.is_empty() && row.is_selected()).then(|| Self::new(results, depth, row, None)));
            audits
        };
        let mut audits: Vec<Self> = depth.rows.iter().flat_map(at).collect();
        audits.sort_by_key(|audit| !audit.selected);
        audits
    }

    fn new(results: &'a Results, depth: Depth<'a>, row: &'a Row, intervention: Option<&Intervention<'a>>) -> Self {
        let steps: Vec<Step> =
            decoding::steps(results, depth, row).into_iter().chain(causal::steps(row, intervention)).collect();
        let [behaviour, towards] = ["behaviour", "towards"].map(|column| intervention.map(|each| each.text(column)));
        let place = if depth.is_layer(row) { row.text("layer") } else { "each fold's own layer" };
        let mut conclusion = conclusion(&steps.iter().map(|step| step.mark).collect::<Vec<_>>(), place, behaviour);
        let mut failed_transfers = Vec::new();
        for (name, outcome) in TransferOutcome::all(results, row) {
            if let Some(failure) = outcome.failure {
                conclusion += &format!(" On the transfer set “{name}” the probe {failure}.");
                failed_transfers.push(name);
            }
        }
        Self {
            task: row.text("task"),
            probe: row.text("probe"),
            layer: row.text("layer"),
            selected: row.is_selected(),
            conclusion,
            failed_transfers,
            behaviour,
            towards,
            steps,
        }
    }
}

/// The only place where a model is said to use anything.
fn conclusion(marks: &[Mark], place: &str, behaviour: Option<&str>) -> String {
    let decoding = match marks[..2] {
        [Mark::NotSupported, _] => format!("The evidence does not show that it can be decoded from {place}."),
        [Mark::NotTested, _] => {
            format!(
                "Decoding from {place} is not established, since the test lacks groups, test rows, an interval or a converged fit."
            )
        }
        [_, Mark::NotSupported] => {
            format!("It can be decoded from {place}, but a control or a baseline may explain that.")
        }
        [_, Mark::NotTested] => format!("It can be decoded from {place}; shortcuts have not all been ruled out."),
        _ => format!("It can be decoded from {place}, beyond what the controls and baselines explain."),
    };
    let open: Vec<String> = (1..)
        .zip(marks)
        .filter(|(_, mark)| **mark != Mark::Supported)
        .map(|(step, _): (u8, _)| step.to_string())
        .collect();
    match (behaviour, &open[..]) {
        (None, _) => format!("{decoding} Its effect there on the model's behaviour has not been tested."),
        (Some(name), []) => format!(
            "{decoding} The model uses this subspace for “{name}”: all seven steps are supported. That shows a subspace, not a circuit."
        ),
        (Some(name), _) => format!(
            "{decoding} The edits do not establish a role in “{name}”: support is lacking for step {}.",
            open.join(", ")
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn use_is_claimed_only_with_all_seven_steps() {
        let claims_use = |marks: [Mark; 7]| conclusion(&marks, "h", Some("b")).contains("uses");
        assert!(claims_use([Mark::Supported; 7]));
        for (step, mark) in (0..7).flat_map(|step| [(step, Mark::NotSupported), (step, Mark::NotTested)]) {
            let mut marks = [Mark::Supported; 7];
            marks[step] = mark;
            assert!(!claims_use(marks), "step {step}");
        }
    }
}
