//! Keeping a unit's probes, in the form in which they are saved.

use std::iter::repeat;

use kernels::Status;
use results::store::{BlobBuffer, TaskProbeResults};
use train::Scaling;

use super::scoring::UnitFits;
use crate::plan::Plan;
use crate::settings::Weights;

pub(super) fn keep(
    plan: &Plan,
    (pooled, of_tokens): (&Scaling, Option<&Scaling>),
    fits: &UnitFits,
    all_results: &mut [TaskProbeResults],
    blobs: &mut BlobBuffer,
) {
    let which = plan.settings.output.weights;
    for ((task_probe, results), fits) in plan.task_probes().zip(all_results).zip(fits) {
        let scaling = of_tokens.filter(|_| task_probe.probe.kind.reads_tokens()).unwrap_or(pooled);
        for (set, (set_fits, fits)) in results.sets.iter_mut().zip(fits).enumerate() {
            let settings = set_fits.outcomes.iter_mut().zip(fits).enumerate();
            let seeds =
                settings.flat_map(|(setting, (outcomes, fits))| repeat(setting).zip(outcomes.iter_mut().zip(fits)));
            for (setting, (outcome, fit)) in seeds {
                let is_chosen = set == 0 && setting == set_fits.chosen;
                let is_wanted = which == Weights::All || (which == Weights::Chosen && is_chosen);
                if is_wanted && fit.status != Status::Diverged {
                    let raw = fit.probe.clone().unscaled(&scaling.factor).uncentred(&scaling.mean);
                    let layers = raw.in_own_units(&task_probe.task.space).layers;
                    outcome.saved = layers
                        .iter()
                        .map(|layer| [layer.weight.values(), &layer.bias].map(|part| blobs.put(part)))
                        .collect();
                }
            }
        }
    }
}
