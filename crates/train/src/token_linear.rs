//! Token-linear probes: the convex solver on every token, each with its sequence's label and a share of its weight.

use analysis::{LabelSpace, Predictions, chances};
use probe_core::{Aggregate, Architecture};

use crate::fitted::token_probe::sum_of_heads;
use crate::input::class_counts::{ClassCounts, training_figures};
use crate::input::source::Tokens;
use crate::input::target::{Path, RowWeights};
use crate::observer::Observer;
use crate::{Design, Fit, Job, Probe, Target, TrainError, Workspace, predict};

/// Rounds of iterative scaling for the intercepts of classes.
const INTERCEPT_ROUNDS: usize = 50;

/// What a label set takes for each token of the layer: its label and its weight.
pub const TOKEN_LABEL_BYTES: usize = size_of::<Option<u32>>() + size_of::<f32>();

/// Each path's fits on the job's only source. A path has its aggregate beside it.
///
/// The tokens' labels take up to half of the room for stacks, so the paths take turns on one design.
pub(crate) fn fit(
    job: Job,
    paths: &[(&Path, Aggregate)],
    on_fit: &(dyn Fn(usize, usize) + Sync),
) -> Result<Vec<Vec<Fit>>, TrainError> {
    let tokens = Tokens::of(job.sources[0]);
    let last_token = job.train.iter().map(|&row| tokens.span(row).end).max().unwrap_or(0);
    let stack_bytes = job.workspace.stack_bytes / 2;
    let at_once = (stack_bytes / (TOKEN_LABEL_BYTES * last_token + size_of::<f64>() * job.train.len())).max(1);
    let job = Job { workspace: Workspace { stack_bytes, ..job.workspace }, ..job };

    let mut fits = vec![Vec::new(); paths.len()];
    // Classes and values have designs of their own, so a fit does not depend on which others share its turn.
    for has_values in [false, true] {
        let places = Vec::from_iter((0..paths.len()).filter(|&place| paths[place].0.has_values() == has_values));
        let mut designs = Vec::new();
        for places in places.chunks(at_once) {
            let turn = Vec::from_iter(places.iter().map(|&place| paths[place]));
            let found = fit_turn(job, &mut designs, &turn, &|path, penalty| on_fit(places[path], penalty))?;
            places.iter().zip(found).for_each(|(&place, found)| fits[place] = found);
        }
    }
    Ok(fits)
}

fn fit_turn(
    job: Job,
    designs: &mut Vec<Design>,
    paths: &[(&Path, Aggregate)],
    on_fit: &(dyn Fn(usize, usize) + Sync),
) -> Result<Vec<Vec<Fit>>, TrainError> {
    let weights: Vec<Vec<f64>> = paths.iter().map(|(path, _)| sequence_weights(path, job.train)).collect();
    let mut fits = fit_tokens(job, designs, paths, &weights, on_fit)?;
    for (fits, &(_, aggregate)) in fits.iter_mut().zip(paths) {
        for Fit { probe, .. } in fits {
            probe.architecture = Architecture::TokenLinear(aggregate);
            probe.layers.push(sum_of_heads(1, 1.0, vec![0.0; probe.outputs()]).into());
        }
    }

    let owners: Vec<usize> = fits.iter().enumerate().flat_map(|(path, fits)| vec![path; fits.len()]).collect();
    let probes: Vec<&Probe> = fits.iter().flatten().map(|fit| &fit.probe).collect();
    let finished = predict(job.workspace, job.sources[0], job.train, &probes, |index, outputs| {
        let (Path { target, .. }, aggregate) = paths[owners[index]];
        let mut predictions = Predictions::new(target.space, target.on(job.train), outputs);
        let weights: Vec<f64> = weights[owners[index]].iter().copied().filter(|&weight| weight > 0.0).collect();
        // The largest of many logits lies well above a typical one, so its intercept is fitted again.
        let intercepts = match aggregate {
            Aggregate::Mean => vec![0.0; target.space.outputs()],
            _ => refit_intercepts(target.space, &mut predictions, &weights),
        };
        (intercepts, training_figures(target.space, &predictions).1)
    })?;
    for (fit, (intercepts, primary)) in fits.iter_mut().flatten().zip(finished) {
        (fit.probe.layers[1], fit.primary) = (sum_of_heads(1, 1.0, intercepts).into(), primary);
    }
    Ok(fits)
}

/// The weight of each of `rows`, or 0 where it has no label. Classes are balanced by their sequences, not their tokens.
fn sequence_weights(path: &Path, rows: &[usize]) -> Vec<f64> {
    let weights = path.weights_on(rows).map(f64::from);
    let &LabelSpace::Classes { count, balance: true } = path.target.space else { return weights.collect() };
    let of_class = ClassCounts::new(path.target.on(rows), count, true).row_weights;
    weights.zip(path.target.on(rows)).map(|(weight, label)| weight * of_class[label.unwrap_or(0) as usize]).collect()
}

fn fit_tokens(
    job: Job,
    designs: &mut Vec<Design>,
    paths: &[(&Path, Aggregate)],
    weights: &[Vec<f64>],
    on_fit: &(dyn Fn(usize, usize) + Sync),
) -> Result<Vec<Vec<Fit>>, TrainError> {
    let tokens = Tokens::of(job.sources[0]);
    let train = tokens.rows(job.train);
    let spread = |(&(path, _), weights): (&(&Path, Aggregate), &Vec<f64>)| {
        let count = train.iter().max().map_or(0, |last| last + 1);
        let mut labels = vec![None; count];
        let mut shares = vec![0.0; count];
        for (&row, weight) in job.train.iter().zip(weights) {
            labels[tokens.span(row)].fill(path.target.labels[row]);
            shares[tokens.span(row)].fill((weight / tokens.span(row).len() as f64) as f32);
        }
        let space = match path.target.space {
            &LabelSpace::Classes { count, .. } => LabelSpace::Classes { count, balance: false },
            values => values.clone(),
        };
        (labels, shares, space)
    };
    let spread: Vec<_> = paths.iter().zip(weights).map(spread).collect();
    let of_tokens = paths.iter().zip(&spread).map(|((path, _), (labels, shares, space))| Path {
        target: Target { labels, space, ..path.target },
        weights: RowWeights(Some(shares)),
        l2: path.l2.clone(),
    });
    let job = Job { sources: &[tokens.source], train: &train, val: &[], ..job };
    let has_ridge = paths[0].0.has_values();
    let observer = Observer { on_fit, ends_path: None };
    Ok(job.fit_linear(designs, has_ridge, &of_tokens.collect::<Vec<_>>(), observer)?.remove(0))
}

/// Adds to the outputs the intercepts that give them the least weighted loss, and returns those.
fn refit_intercepts(space: &LabelSpace, predictions: &mut Predictions, weights: &[f64]) -> Vec<f32> {
    let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let mut intercepts = vec![0.0; space.outputs()];
    for _ in 0..if matches!(space, LabelSpace::Values(_)) { 1 } else { INTERCEPT_ROUNDS } {
        let steps: Vec<f64> = match space {
            LabelSpace::Tags(_) | LabelSpace::Trees(_) => crate::input::target::never_routed(),
            LabelSpace::Values(values) => {
                let error = |column: usize| {
                    let errors = predictions.rows().map(|(label, outputs)| values.of(label)[column] - outputs[column]);
                    errors.zip(weights).map(|(error, weight)| f64::from(error) * weight).sum::<f64>() / total
                };
                (0..space.outputs()).map(error).collect()
            }
            &LabelSpace::Classes { count, .. } => {
                // The floor keeps the logit of an absent class finite.
                let [mut found, mut expected] = [(); 2].map(|()| vec![1e-9 * total; count]);
                for ((label, logits), weight) in predictions.rows().zip(weights) {
                    found[label as usize] += weight;
                    expected.iter_mut().zip(chances(logits).1).for_each(|(sum, chance)| *sum += weight * chance);
                }
                let steps: Vec<f64> =
                    found.iter().zip(expected).map(|(found, expected)| libm::log(found / expected)).collect();
                if count == 2 { vec![steps[1] - steps[0]] } else { steps }
            }
        };
        let mut shifted = predictions.outputs.to_vec();
        for outputs in shifted.chunks_mut(steps.len()).chain([&mut intercepts[..]]) {
            outputs.iter_mut().zip(&steps).for_each(|(output, &step)| *output += step as f32);
        }
        predictions.outputs = shifted.into();
    }
    intercepts
}
