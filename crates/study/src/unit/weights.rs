//! Keeping a unit's probes, in the form in which they are saved.

use std::iter::repeat;

use kernels::Status;
use results::store::{BlobBuffer, TaskProbeResults};
use train::{Probe, Scaling};

use super::scoring::UnitFits;
use crate::plan::{Plan, TaskProbe};
use crate::settings::Weights;

/// How a layer's rows were scaled, and its tokens if a probe reads them.
#[derive(Clone, Copy)]
pub(super) struct Scalings<'a> {
    pub pooled: &'a Scaling,
    pub of_tokens: Option<&'a Scaling>,
}

impl<'a> Scalings<'a> {
    pub fn of(self, task_probe: TaskProbe) -> &'a Scaling {
        self.of_tokens.filter(|_| task_probe.probe.kind.reads_tokens()).unwrap_or(self.pooled)
    }

    /// A `fitted` probe as it is saved: from raw activations to logits, or to values in their own units.
    pub fn saved(self, task_probe: TaskProbe, fitted: &Probe) -> Probe {
        let scaling = self.of(task_probe);
        fitted.clone().unscaled(&scaling.factor).uncentred(&scaling.mean).in_own_units(&task_probe.task.space)
    }
}

pub(super) fn keep(
    plan: &Plan,
    scalings: Scalings,
    fits: &UnitFits,
    all_results: &mut [TaskProbeResults],
    blobs: &mut BlobBuffer,
) {
    let which = plan.settings.output.weights;
    for ((task_probe, results), fits) in plan.task_probes().zip(all_results).zip(fits) {
        for (set, (set_fits, fits)) in results.sets.iter_mut().zip(fits).enumerate() {
            let settings = set_fits.outcomes.iter_mut().zip(fits).enumerate();
            let seeds =
                settings.flat_map(|(setting, (outcomes, fits))| repeat(setting).zip(outcomes.iter_mut().zip(fits)));
            for (setting, (outcome, fit)) in seeds {
                let is_chosen = set == 0 && setting == set_fits.chosen;
                let is_wanted = which == Weights::All || (which == Weights::Chosen && is_chosen);
                // A final fit takes the place of the fit that was chosen, even if it has diverged.
                outcome.saved.clear();
                if is_wanted && fit.status != Status::Diverged {
                    let layers = scalings.saved(task_probe, &fit.probe).layers;
                    outcome.saved = layers
                        .iter()
                        .map(|layer| [layer.weight.values(), &layer.bias].map(|part| blobs.put(part)))
                        .collect();
                }
            }
        }
    }
}
