//! The work of a unit that reads other layers too: conditional probes, and its probes scored on those layers.

use analysis::{Metric, Predictions, Prevalence, mean};
use results::store::{TaskProbeResults, Unit};
use train::{Joined, RawRows, Workspace};

use super::final_fit::refit;
use super::scoring::{Candidate, Scorer, UnitFits, statuses};
use super::search::{Aim, Search};
use crate::Error;
use crate::plan::{Origin, RawLayer, Scaled, Sources, TaskProbe, Treatment};
use crate::settings::TestMode;

/// Fits each probe of classes or tags to the `given` input and the unit's together, and keeps its choice's test predictions.
///
/// Features that both share halve the effective penalty. So the given input's own unit joins it with itself, for the
/// others to be compared with. A k-sparse probe would then spend half of its features on copies, and is left alone.
///
/// With `of_final_fits`, which has the rows of the unit's final fits, each choice is fitted again on those.
pub(super) fn condition(
    scorer: &Scorer,
    of_final_fits: Option<&Scorer>,
    sources: &Sources,
    given: usize,
    unit: &mut Unit,
) -> Result<(), Error> {
    let Scorer { plan, fold, workspace, source, .. } = *scorer;
    let host = workspace.device.host();
    let opened = sources.inputs[given].open(plan, &plan.inputs[given], fold, &host)?;
    let joined = Joined([&*opened.source, source]);
    let workspace =
        Workspace { device: &train::device_for(workspace.device, plan.inputs[given].is_sparse), ..workspace };
    let is_joined = |TaskProbe { task, probe, .. }: TaskProbe| {
        (task.has_classes() || task.has_tags())
            && !probe.kind.reads_tokens()
            && (given != unit.input || probe.k.is_none())
    };
    let (positions, task_probes): (Vec<usize>, Vec<TaskProbe>) =
        plan.task_probes().enumerate().filter(|&(_, task_probe)| is_joined(task_probe)).unzip();

    let scorer = Scorer { workspace, source: &joined, ..*scorer };
    let search = Search {
        scorers: &[scorer],
        train: &fold.train,
        task_probes: &task_probes,
        aim: Aim::RealLabels,
        scored_at_once: 1,
        stopwatch: None,
        on_fit: &|_, _| (),
    };
    let mut found = search.run(Vec::new())?.remove(0);
    unit.statuses.extend(statuses(&found.fits));
    let settings: Vec<usize> = found.validated.iter().map(|sets| sets[0].chosen).collect();
    let test = |scorer: &Scorer, fits: &UnitFits| {
        let chosen = task_probes.iter().zip(fits).zip(&settings);
        let chosen = chosen.map(|((&task_probe, fits), &setting)| Candidate::new(task_probe, fits, 0, setting));
        scorer.apply(&Vec::from_iter(chosen), &fold.test, |_, predictions| predictions)
    };
    let predicted = match of_final_fits {
        None => test(&scorer, &found.fits)?,
        Some(&Scorer { fold, source, .. }) => {
            let opened = sources.inputs[given].open(plan, &plan.inputs[given], fold, &host)?;
            let scorer = Scorer { fold, source: &Joined([&*opened.source, source]), ..scorer };
            let fits = refit(&scorer, &task_probes, &mut found)?;
            unit.statuses.extend(statuses(&fits));
            test(&scorer, &fits)?
        }
    };
    for (position, seeds) in positions.into_iter().zip(predicted) {
        unit.task_probes[position].conditioned = seeds.iter().map(|seed| unit.blobs.put_predictions(seed)).collect();
    }
    Ok(sources.check_unchanged(&[given])?)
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
                let treatment = Treatment::of_activations(&plan.settings.data, layer.is_sparse());
                let scaling = treatment.fit(&layer, &fold.train)?;
                known.get_or_init(|| scaling)
            }
        };
        let other = Scaled { layer, scaling: scaling.clone() };
        let measure =
            |place: usize, predictions: Predictions| predictions.figures(chosen[place].space).unwrap_or_default();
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
