//! A threshold for each chosen probe of two classes, from benign rows that it was not fitted on.

use results::store::{BlobBuffer, TaskProbeResults, Thresholds};

use super::scoring::{Candidate, Scorer, UnitFits};
use crate::Error;

/// `scorer` reads the benign set if the study names one, and else the study's own rows.
pub(super) fn set_thresholds(
    scorer: &Scorer,
    fits: &UnitFits,
    all_results: &mut [TaskProbeResults],
    blobs: &mut BlobBuffer,
) -> Result<(), Error> {
    let plan = scorer.plan;
    let Some(monitor) = &plan.settings.monitor else { return Ok(()) };
    let labels = vec![Some(0); plan.benign_set().map_or(plan.rows.len(), |set| set.rows.len())];
    for (position, (task_probe, results)) in plan.task_probes().zip(all_results).enumerate() {
        let Some(rows) = plan.benign_rows(position / plan.grids.len(), scorer.fold) else { continue };
        let candidate =
            Candidate { labels: &labels, ..Candidate::new(task_probe, &fits[position], 0, results.chosen()) };
        let seeds = scorer.apply(&[candidate], &rows, |_, predictions| predictions.outputs.to_vec())?.remove(0);
        results.thresholds = Some(Thresholds {
            seeds: seeds.iter().map(|logits| analysis::threshold(logits, monitor.false_positive_rate)).collect(),
            benign: blobs.put(&seeds[0]),
        });
    }
    Ok(())
}
