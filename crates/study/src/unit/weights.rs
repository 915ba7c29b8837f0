//! Keeping a unit's probes, in the form in which they are saved.

use std::sync::Arc;

use analysis::LabelSpace;
use data::Scaling;
use kernels::{Matrix, Status};
use results::store::{BlobBuffer, TaskProbeResults};
use train::{Dense, Probe};

use super::scoring::Fits;
use crate::plan::Plan;
use crate::settings::Weights;

pub(super) fn keep(
    plan: &Plan,
    (pooled, of_tokens): (&Scaling, Option<&Scaling>),
    fits: &Fits,
    all_results: &mut [TaskProbeResults],
    blobs: &mut BlobBuffer,
) {
    let which = plan.settings.output.weights;
    for ((task_probe, results), fits) in plan.task_probes().zip(all_results).zip(fits) {
        let scaling = of_tokens.filter(|_| task_probe.probe.kind.reads_tokens()).unwrap_or(pooled);
        for (set, (set_fits, fits)) in results.sets.iter_mut().zip(fits).enumerate() {
            for (index, (outcome, fit)) in set_fits.outcomes.iter_mut().flatten().zip(fits).enumerate() {
                let is_chosen = set == 0 && index / task_probe.grid.seeds == set_fits.chosen;
                let is_wanted = which == Weights::All || (which == Weights::Chosen && is_chosen);
                if is_wanted && fit.status != Status::Diverged {
                    let layers = for_raw_activations(&fit.probe, scaling, &task_probe.task.space).layers;
                    outcome.saved = layers
                        .iter()
                        .map(|layer| [layer.weight.values(), &layer.bias].map(|part| blobs.put(part)))
                        .collect();
                }
            }
        }
    }
}

/// The probe that takes raw activations and gives values in their own units.
fn for_raw_activations(probe: &Probe, scaling: &Scaling, space: &LabelSpace) -> Probe {
    let mut layers = probe.widened(scaling.mean.len()).layers;
    let ([units, width], first) = (layers[0].weight.shape(), &layers[0]);
    let (weights, bias): (Vec<_>, _) =
        first.weight.rows().zip(&first.bias).map(|(weights, &bias)| scaling.unscale(weights, bias)).unzip();
    layers[0] = Dense { weight: Matrix::new(units, width, weights.concat()), bias }.into();
    if let (LabelSpace::Values(values), Some(last)) = (space, layers.last_mut()) {
        let Dense { weight, bias } = Arc::make_mut(last);
        for ((weights, bias), (mean, scale)) in weight.rows_mut().zip(bias).zip(values.means.iter().zip(&values.scales))
        {
            weights.iter_mut().for_each(|weight| *weight = (f64::from(*weight) * scale) as f32);
            *bias = (f64::from(*bias) * scale + mean) as f32;
        }
    }
    Probe::new(probe.architecture.clone(), layers)
}
