//! The seven steps from decodable to used, each with its mark, and what they allow to be said.

mod causal;
mod decoding;
mod methods;
mod step;

use results::Results;
use results::manifest::TypeRole;
use results::tables::SummaryRow;
use serde::Serialize;

use crate::intervention::Intervention;
use crate::study::StudyFacts;
use crate::sweep::LayerSweep;
use crate::transfer;
pub(crate) use methods::{MethodRow, methods};
use step::{Mark, Step};

/// The audit of one probe on one layer, and of one behaviour if the model was edited there.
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
    /// What the task's types have to do with its labels, if it has control tasks.
    type_role: Option<TypeRole>,
    /// Whether no control task could say anything of memorising.
    #[serde(skip)]
    are_types_idle: bool,
    /// The transfer sets on which the probe does not hold.
    failed_transfers: Vec<&'a str>,
    steps: Vec<Step>,
}

/// What the first two steps show, in the words of a table. The strongest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) enum Finding {
    #[serde(rename = "yes, beyond controls")]
    BeyondControls,
    #[serde(rename = "yes, beyond baselines")]
    BeyondBaselines,
    #[serde(rename = "yes; controls incomplete")]
    Uncontrolled,
    #[serde(rename = "perhaps a shortcut")]
    Shortcut,
    #[serde(rename = "not shown")]
    NotShown,
    #[serde(rename = "not tested")]
    NotTested,
}

impl Finding {
    /// Whether the first step is supported.
    pub fn is_decoded(self) -> bool {
        self <= Self::Shortcut
    }
}

impl<'a> Audit<'a> {
    pub fn finding(&self) -> Finding {
        match [self.steps[0].mark, self.steps[1].mark] {
            [Mark::NotSupported, _] => Finding::NotShown,
            [Mark::NotTested, _] => Finding::NotTested,
            [_, Mark::NotSupported] => Finding::Shortcut,
            [_, Mark::NotTested] => Finding::Uncontrolled,
            _ if self.are_types_idle => Finding::BeyondBaselines,
            _ => Finding::BeyondControls,
        }
    }

    /// What a table says beside the finding: the conclusion of an edit, or the failed transfers of a task's first audit.
    pub fn remark(&self, is_first: bool) -> Option<String> {
        if self.behaviour.is_some() {
            return Some(format!("By the {} probe: {}", self.probe, self.conclusion));
        }
        let has_failed = is_first && !self.failed_transfers.is_empty();
        has_failed.then(|| format!("does not hold on {}", self.failed_transfers.join(", ")))
    }

    /// The selected layer's audit comes first, and there is one for each of the probe's `interventions`.
    pub fn all(results: &'a Results, sweep: LayerSweep<'a>, interventions: &[Intervention<'a>]) -> Vec<Self> {
        let mut audits = Vec::new();
        for row in sweep.rows {
            let mut of_layer = interventions.iter().filter(|edits| edits.shared().layer == row.layer).peekable();
            if of_layer.peek().is_none() && row.selected {
                audits.push(Self::new(results, sweep, row, None));
            }
            audits.extend(of_layer.map(|edits| Self::new(results, sweep, row, Some(edits))));
        }
        audits.sort_by_key(|audit| !audit.selected);
        audits
    }

    fn new(
        results: &'a Results,
        sweep: LayerSweep<'a>,
        row: &'a SummaryRow,
        intervention: Option<&Intervention<'a>>,
    ) -> Self {
        let steps: Vec<Step> =
            decoding::steps(results, sweep, row).into_iter().chain(causal::steps(results, row, intervention)).collect();
        let behaviour = intervention.map(|edits| edits.shared().behaviour.as_str());
        let towards = intervention.map(|edits| edits.shared().towards.as_str());
        let of_each_split = format!("each {}'s own layer", results.manifest.split_noun());
        let layer = if sweep.is_layer(row) { &row.layer } else { &of_each_split };
        let place = results.manifest.model().map_or(layer.into(), |model| format!("{layer} of {model}"));
        let marks: Vec<Mark> = steps.iter().map(|step| step.mark).collect();
        let is_on_rows = results.manifest.group().is_none() && marks[0] == Mark::Supported;
        let place = if is_on_rows { format!("{place} on held-out rows") } else { place };
        let decoding = about_decoding(&marks, steps[0].lack.as_deref(), &place, decoding::idle_types(results, row));
        let mut conclusion = conclusion(&marks, &decoding, behaviour);
        let mut failed_transfers = Vec::new();
        for (name, outcome) in transfer::outcomes(results, row) {
            if let Some(failure) = outcome.failure {
                conclusion += &format!(" On the transfer set “{name}” the probe {failure}.");
                failed_transfers.push(name);
            }
        }
        Self {
            task: &row.task,
            probe: &row.probe,
            layer: &row.layer,
            selected: row.selected,
            conclusion,
            type_role: results.manifest.type_role(&row.task),
            are_types_idle: decoding::idle_types(results, row).is_some(),
            failed_transfers,
            behaviour,
            towards,
            steps,
        }
    }
}

/// What the first two steps show. `lack` keeps the first from being tested, and `idle_types` limits the second.
fn about_decoding(marks: &[Mark], lack: Option<&str>, place: &str, idle_types: Option<&str>) -> String {
    match marks[..2] {
        [Mark::NotSupported, _] => format!("The evidence does not show that it can be decoded from {place}."),
        [Mark::NotTested, _] => {
            let reason = lack.map_or(String::new(), |lack| format!(" {lack}."));
            format!("Decoding from {place} is not established.{reason}")
        }
        [_, Mark::NotSupported] => {
            format!("It can be decoded from {place}, but a control or a baseline may explain that.")
        }
        [_, Mark::NotTested] => format!("It can be decoded from {place}; shortcuts have not all been ruled out."),
        _ => match idle_types {
            Some(reason) => format!("It can be decoded from {place}, beyond what the baselines explain. {reason}."),
            None => format!("It can be decoded from {place}, beyond what the controls and baselines explain."),
        },
    }
}

/// The only place where a model is said to use anything.
fn conclusion(marks: &[Mark], decoding: &str, behaviour: Option<&str>) -> String {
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
        let claims_use = |marks: [Mark; 7]| conclusion(&marks, "", Some("b")).contains("uses");
        assert!(claims_use([Mark::Supported; 7]));
        for (step, mark) in (0..7).flat_map(|step| [(step, Mark::NotSupported), (step, Mark::NotTested)]) {
            let mut marks = [Mark::Supported; 7];
            marks[step] = mark;
            assert!(!claims_use(marks), "step {step}");
        }
    }
}
