//! One step of the audit, and how its conditions give its mark.

use results::tables::SummaryRow;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) enum Mark {
    #[serde(rename = "supported")]
    Supported,
    #[serde(rename = "not supported")]
    NotSupported,
    #[serde(rename = "not tested")]
    NotTested,
}

/// What a step says.
pub(super) struct Wording {
    /// The page shows this unless the step is supported, since a reader could take the claim for a finding.
    pub question: &'static str,
    pub claim: &'static str,
    pub rule: &'static str,
}

#[derive(Serialize)]
pub(super) struct Step {
    step: usize,
    question: &'static str,
    claim: &'static str,
    pub mark: Mark,
    figure: String,
    rule: &'static str,
    /// Lines of a study file, or of Python, for the conditions that were not tested.
    to_test: String,
    /// What the first untested condition lacks.
    #[serde(skip)]
    pub lack: Option<String>,
}

/// One condition of a step.
pub(super) enum Condition {
    /// Whether it holds, and the figure.
    Measured(bool, String),
    /// What is lacking, and the lines that would supply it.
    Untested(String, String),
    /// How far the other conditions go. It does not change the mark.
    Remark(String),
}

impl Condition {
    pub fn untested(lack: impl Into<String>, lines: impl Into<String>) -> Self {
        Self::Untested(lack.into(), lines.into())
    }

    /// A fit that stopped early may score better or worse than it would have, so no step can rest on it.
    pub fn unconverged(what: &str) -> Self {
        let lines = "max_iterations = 100000  # under [[probe]]; the run's warnings have advice for each status";
        Self::untested(format!("{what} did not converge"), lines)
    }
}

impl Step {
    /// One condition that fails is enough against a step, and every condition is needed for it.
    pub fn new(
        step: usize,
        Wording { question, claim, rule }: Wording,
        probe: &SummaryRow,
        mut conditions: Vec<Condition>,
    ) -> Self {
        let is_measured = conditions.iter().any(|condition| matches!(condition, Condition::Measured(..)));
        let mark = if is_measured && !probe.status.is_finished() {
            conditions.insert(0, Condition::unconverged("The probe"));
            Mark::NotTested
        } else if conditions.iter().any(|condition| matches!(condition, Condition::Measured(false, _))) {
            Mark::NotSupported
        } else if conditions.iter().any(|condition| matches!(condition, Condition::Untested(..))) {
            Mark::NotTested
        } else {
            Mark::Supported
        };
        let lack = conditions.iter().find_map(|condition| match condition {
            Condition::Untested(lack, _) => Some(lack.clone()),
            Condition::Measured(..) | Condition::Remark(_) => None,
        });
        let mut figures = Vec::new();
        let mut lines = Vec::new();
        for condition in conditions {
            let (figure, to_test) = match condition {
                Condition::Measured(_, figure) | Condition::Remark(figure) => (figure, String::new()),
                Condition::Untested(lack, to_test) => (lack, to_test),
            };
            if !figures.contains(&figure) {
                figures.push(figure);
            }
            if !to_test.is_empty() && !lines.contains(&to_test) {
                lines.push(to_test);
            }
        }
        Self { step, question, claim, mark, figure: figures.join(". ") + ".", rule, to_test: lines.join("\n\n"), lack }
    }
}
