//! The work of a unit that reads other layers too: conditional probes, and its probes scored on those layers.

use analysis::{Evaluation, Metric, Prevalence, mean};
use results::store::{BlobBuffer, TaskProbeResults};
use train::{Joined, Layers, Scaling, Target, Workspace};

use super::scoring::{Candidate, Scorer, UnitFits};
use crate::Error;
use crate::plan::{Origin, RawLayer, Scaled, Sources, TaskProbe};
use crate::settings::TestMode;

/// Fits each probe of classes to the `given` input and this layer together, and keeps its choice's test predictions.
///
/// Returns the status of each fit.
pub(super) fn condition(
    scorer: &Scorer,
    (sources, given): (&Sources, usize),
    all_results: &mut [TaskProbeResults],
    blobs: &mut BlobBuffer,
) -> Result<Vec<train::Status>, Error> {
    let Scorer { plan, fold, workspace, source, name } = *scorer;
    let host = workspace.device.host();
    let opened = sources.inputs[given].open(plan, &plan.inputs[given], fold, &host)?;
    let joined = Joined([&*opened.source, source]);
    let workspace =
        Workspace { device: &train::device_for(workspace.device, plan.inputs[given].is_sparse), ..workspace };
    let (positions, task_probes): (Vec<usize>, Vec<TaskProbe>) = plan
        .task_probes()
        .enumerate()
        .filter(|(_, task_probe)| task_probe.task.has_classes() && !task_probe.probe.kind.reads_tokens())
        .unzip();

    let targets: Vec<Target> = task_probes.iter().filter_map(|task_probe| task_probe.targets().next()).collect();
    let scorer = Scorer { workspace, source: &joined, ..*scorer };
    let fits = scorer.trainer().fit_layers(Layers::new(&[&joined], &fold.train, &fold.val), &targets, &|_, _| ());
    let fits: UnitFits = fits.map_err(Error::in_layer(name))?.by_target().map(|real| vec![real]).collect();

    let validated = scorer.validate(&task_probes, &fits)?;
    let chosen = task_probes.iter().zip(&fits).zip(&validated);
    let chosen: Vec<Candidate> =
        chosen.map(|((&task_probe, fits), sets)| Candidate::new(task_probe, fits, 0, sets[0].chosen)).collect();
    for (position, seeds) in positions.into_iter().zip(scorer.apply(&chosen, &fold.test, |_, predictions| predictions)?)
    {
        all_results[position].conditioned = seeds.iter().map(|seed| blobs.put_predictions(seed)).collect();
    }
    sources.check_unchanged(&[given])?;
    Ok(fits.iter().flatten().flatten().map(|fit| fit.status).collect())
}

/// Scores the chosen probes on each layer of their width, standardised by that layer's own training rows.
pub(super) fn score_across(
    scorer: &Scorer,
    sources: &Sources,
    fits: &UnitFits,
    all_results: &mut [TaskProbeResults],
) -> Result<(), Error> {
    let Scorer { plan, fold, source, .. } = *scorer;
    let rows = if plan.settings.evaluate.test == TestMode::Layers { &fold.test } else { &fold.val };
    let of_vectors =
        plan.task_probes().zip(fits).enumerate().filter(|(_, (task_probe, _))| !task_probe.probe.kind.reads_tokens());
    let (positions, chosen): (Vec<usize>, Vec<Candidate>) = of_vectors
        .map(|(position, (task_probe, fits))| {
            (position, Candidate::new(task_probe, fits, 0, all_results[position].chosen()))
        })
        .unzip();
    for (index, _) in plan.layers().enumerate().filter(|(_, other)| other.width == source.width()) {
        let Origin::Stored(stored) = &sources.inputs[index] else { continue };
        let layer = RawLayer(stored.entry.open(&plan.rows)?);
        let known = &sources.scalings[index];
        let scaling = match known.get() {
            Some(scaling) => scaling,
            None => {
                let scaling = Scaling::fit(&layer, &fold.train, plan.settings.data.standardize)?;
                known.get_or_init(|| scaling)
            }
        };
        let other = Scaled { layer, scaling: scaling.clone() };
        let measure = |place: usize, predictions| {
            Evaluation::new(chosen[place].space, &[predictions])
                .map(|evaluation| evaluation.figures())
                .unwrap_or_default()
        };
        let measured = Scorer { source: &other, ..*scorer }.apply(&chosen, rows, measure)?;
        for ((&position, candidate), seeds) in positions.iter().zip(&chosen).zip(measured) {
            let figure = |metric: Metric| {
                let key = (metric, Prevalence::Natural);
                Some((key, mean(&seeds.iter().map(|seed| seed.get(&key).copied()).collect::<Option<Vec<_>>>()?)?))
            };
            let figures = [candidate.space.metrics()[0], Metric::Auroc].into_iter().filter_map(figure);
            all_results[position].across_layers.push((index, figures.collect()));
        }
        sources.check_unchanged(&[index])?;
    }
    Ok(())
}
