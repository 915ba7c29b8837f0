//! The q-values of the summary, which are the only figures that span tasks.

use analysis::{DISCOVERY_RATE, permutations_to_discover, q_values};
use results::tables::{Added, Note, SummaryRow};

use crate::plan::Plan;

/// Each probe's selected rows are one family of tests. A task without a p-value is no part of it.
pub(super) fn add_q_values(plan: &Plan, summary: &mut [SummaryRow]) {
    for probe in &plan.settings.probe {
        let is_in_family = |row: &&mut SummaryRow| row.selected && row.probe == probe.name && row.p_adjusted.is_some();
        let family: Vec<&mut SummaryRow> = summary.iter_mut().filter(is_in_family).collect();
        let p_values: Vec<f64> = family.iter().filter_map(|row| row.p_adjusted).collect();
        let unbeaten = family.iter().filter(|row| row.is_at_floor()).count();
        for (row, q_value) in family.into_iter().zip(q_values(&p_values)) {
            row.q_value = Added(Some(q_value));
            if row.is_at_floor() && q_value > DISCOVERY_RATE {
                let tasks = p_values.len();
                let needed = permutations_to_discover(tasks, unbeaten);
                let note =
                    format!("among {tasks} tasks, a q_value of {DISCOVERY_RATE} needs {needed} permutations or more");
                row.notes.0.push(Note::Other(note));
            }
        }
    }
}
