//! The features that a layer's sparse probes read, and how often random halves of the training groups choose each.

use std::collections::HashMap;

use data::{GroupOrder, Label, stream};
use results::store::{ChosenFeature, ChosenFeatures, TaskProbeResults};
use train::{Grid, Layers, Probe, Scaling, Sparsity, Target, rank_features};

use super::scoring::{Scorer, UnitFits};
use crate::Error;
use crate::plan::TaskProbe;

/// Lists the features of each size of each sparse probe, at the penalty that validation prefers for that size.
pub(super) fn list(
    scorer: &Scorer,
    scaling: &Scaling,
    fits: &UnitFits,
    all_results: &mut [TaskProbeResults],
) -> Result<(), Error> {
    let sparse: Vec<(usize, TaskProbe)> =
        scorer.plan.task_probes().enumerate().filter(|(_, task_probe)| task_probe.grid.is_sparse()).collect();
    let chosen: Vec<usize> = sparse.iter().map(|&(position, _)| all_results[position].chosen()).collect();
    let resampled = resample(scorer, &sparse, &chosen)?;
    for ((position, task_probe), halves) in sparse.into_iter().zip(resampled) {
        let results = &mut all_results[position];
        let of_size = |span| {
            let setting = results.sets[0].best_among(span);
            let k = task_probe.grid.settings[setting].sparsity.k().unwrap_or(usize::MAX);
            let mut counts = HashMap::<u32, usize>::new();
            halves
                .iter()
                .flat_map(|half| half.iter().take(k))
                .for_each(|&feature| *counts.entry(feature).or_default() += 1);
            let probe = &fits[position][0][setting][0].probe;
            let describe = |(feature, output, weight): (u32, usize, f32)| ChosenFeature {
                feature,
                output,
                weight: f64::from(weight) * scaling.factor[feature as usize] * task_probe.task.space.unit(output),
                frequency: (!halves.is_empty())
                    .then(|| counts.get(&feature).copied().unwrap_or(0) as f64 / halves.len() as f64),
            };
            ChosenFeatures { setting, features: largest_weights(probe).map(describe).collect() }
        };
        results.features = task_probe.grid.sizes().map(of_size).collect();
    }
    Ok(())
}

/// In the probe's order, each feature that has a weight, with the output whose weight is largest in size.
fn largest_weights(probe: &Probe) -> impl Iterator<Item = (u32, usize, f32)> {
    let weight = &probe.layers[0].weight;
    let largest = move |(place, &feature): (usize, &u32)| {
        let weights = weight.rows().map(|row| row[place]).enumerate();
        let (output, weight) = weights.reduce(|best, next| if next.1.abs() > best.1.abs() { next } else { best })?;
        (weight != 0.0).then_some((feature, output, weight))
    };
    probe.features.iter().flat_map(|features| features.iter()).enumerate().filter_map(largest)
}

/// For each of the `sparse` probes and each half: its ranking, or what the `chosen` L1 penalty leaves.
///
/// A half is a label set that lacks the other rows' labels, so all halves share each pass over the layer.
fn resample(scorer: &Scorer, sparse: &[(usize, TaskProbe)], chosen: &[usize]) -> Result<Vec<Vec<Vec<u32>>>, Error> {
    let Scorer { plan, fold, workspace, source, name } = *scorer;
    let most = sparse.iter().filter_map(|(_, task_probe)| task_probe.probe.resamples).max().unwrap_or(0);
    let half = |index| {
        let order = GroupOrder::new(&fold.train, &plan.groups, &mut stream(plan.settings.seed, "features", "", index));
        order.between(0, order.cut_near(fold.train.len() as f64 / 2.0))
    };
    let halves: Vec<Vec<usize>> = (0..most).map(half).collect();

    let mut label_sets: Vec<(usize, Vec<Label>)> = Vec::new();
    let mut grids: Vec<Grid> = Vec::new();
    for (place, ((_, task_probe), &chosen)) in sparse.iter().zip(chosen).enumerate() {
        for half in &halves[..task_probe.probe.resamples.unwrap_or(0) as usize] {
            let mut labels = vec![None; plan.rows.len()];
            half.iter().for_each(|&row| labels[row] = task_probe.task.real()[row]);
            label_sets.push((place, labels));
        }
        let (mut grid, setting) = (Grid { seeds: 1, ..task_probe.grid.clone() }, &task_probe.grid.settings[chosen]);
        if let Sparsity::L1(_) = setting.sparsity {
            grid.settings.truncate(chosen + 1);
            grid.settings.retain(|earlier| earlier.l2 == setting.l2);
        }
        grids.push(grid);
    }
    let targets = label_sets
        .iter()
        .map(|(place, labels)| (*place, Target { labels, space: &sparse[*place].1.task.space, grid: &grids[*place] }));
    let (ranked, penalised): (Vec<_>, Vec<_>) =
        targets.partition(|(_, target)| target.grid.settings[0].sparsity.k().is_some());
    let [(ranked_places, ranked), (penalised_places, penalised)]: [(Vec<usize>, Vec<Target>); 2] =
        [ranked, penalised].map(|targets| targets.into_iter().unzip());

    let rankings = rank_features(workspace, source, &fold.train, &ranked).map_err(Error::in_layer(name))?;
    let paths = scorer.trainer().fit_layers(Layers::new(&[source], &fold.train, &fold.val), &penalised, &|_, _| ());
    let paths = paths.map_err(Error::in_layer(name))?;
    let supports =
        paths.by_target().map(|path| largest_weights(&path[path.len() - 1].probe).map(|found| found.0).collect());

    let mut found = vec![Vec::new(); sparse.len()];
    for (place, features) in ranked_places.into_iter().zip(rankings).chain(penalised_places.into_iter().zip(supports)) {
        found[place].push(features);
    }
    Ok(found)
}
