//! Keeping a unit's probes, in the form in which they are saved.

use std::collections::HashMap;
use std::iter::repeat;
use std::sync::Arc;

use kernels::Status;
use results::store::{BlobBuffer, TaskProbeResults};
use train::{Dense, Probe, Scaling};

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

/// A layer's weights, which a unit shares with their probe. Those of a k-NN probe are as large as the training rows.
struct SharedWeight(Arc<Dense>);

impl AsRef<[f32]> for SharedWeight {
    fn as_ref(&self) -> &[f32] {
        self.0.weight.values()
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
    // A layer that several probes share is kept once. Its blob keeps it alive, so no other takes its address.
    let mut kept = HashMap::new();
    let mut keep_layer = |layer: &Arc<Dense>| {
        let put = || [blobs.put_shared(Arc::new(SharedWeight(layer.clone()))), blobs.put(&layer.bias)];
        *kept.entry(Arc::as_ptr(layer)).or_insert_with(put)
    };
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
                    outcome.saved = layers.iter().map(&mut keep_layer).collect();
                }
            }
        }
    }
}
