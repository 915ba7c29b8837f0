//! The test sequences that a probe of tokens gets most right and most wrong, for the report to show.

use analysis::{LabelSpace, Predictions, chances};
use results::Example;
use results::store::{BlobBuffer, TaskProbeResults};
use train::{TokenProbe, Tokens, scan_sequences};

use super::scoring::{Candidate, Scorer, UnitFits};
use crate::Error;
use crate::plan::Task;

/// This many of the best examples are kept, and as many of the worst. Two classes have half each.
const EXAMPLES: usize = 4;
const MOST_TOKENS: usize = 200;

/// `texts` has the tokens of each test row, or none.
pub(super) fn keep(
    scorer: &Scorer,
    texts: &[Vec<String>],
    fits: &UnitFits,
    all_results: &mut [TaskProbeResults],
    blobs: &BlobBuffer,
) -> Result<(), Error> {
    for ((task_probe, results), fits) in scorer.plan.task_probes().zip(all_results).zip(fits) {
        let probe = TokenProbe::of(&Candidate::new(task_probe, fits, 0, results.chosen()).seeds[0].probe);
        let Some((probe, tested)) = probe.zip(results.tested.as_ref()) else { continue };
        let (task, predictions) = (task_probe.task, blobs.predictions(tested.real[0]));
        if predictions.score(&task.space).is_none() {
            continue;
        }
        let rows: Vec<usize> = task.labelled(&scorer.fold.test).map(|(row, _)| row).collect();
        for (place, is_best) in choose(&task.space, &predictions) {
            let (row, probes) = (rows[place], std::slice::from_ref(&probe));
            let parts =
                scan_sequences(scorer.workspace, Tokens::of(scorer.source), &[row], probes, TokenProbe::contributions);
            let (label, outputs) = predictions.rows().nth(place).expect("each place is that of a row");
            let parts = parts.map_err(Error::in_layer(scorer.name))?.remove(0);
            let whole = describe(task, label, outputs, &parts);
            results.examples.push(shortened(Example {
                row: scorer.plan.rows[row],
                is_best,
                tokens: texts[row].clone(),
                ..whole
            }));
        }
    }
    Ok(())
}

/// The places of the best rows and then of the worst, each with whether it is among the best.
fn choose(space: &LabelSpace, predictions: &Predictions) -> Vec<(usize, bool)> {
    let losses: Vec<f64> = match space {
        LabelSpace::Values(values) => {
            predictions.rows().map(|(label, outputs)| f64::from(outputs[0] - values.of(label)[0]).abs()).collect()
        }
        _ => predictions.losses_in(space),
    };
    let mut order = Vec::from_iter(0..losses.len());
    order.sort_by(|&a, &b| losses[a].total_cmp(&losses[b]));
    let sides: Vec<Vec<usize>> = match space {
        LabelSpace::Classes { count: 2, .. } => {
            let (positives, negatives) = order.iter().partition(|&&place| predictions.labels[place] == 1);
            vec![positives, negatives]
        }
        _ => vec![order],
    };
    let halves = || sides.iter().map(|side| side.split_at(side.len().div_ceil(2)));
    let best = halves().flat_map(|(best, _)| best.iter().take(EXAMPLES / sides.len()));
    let worst = halves().flat_map(|(_, worst)| worst.iter().rev().take(EXAMPLES / sides.len()));
    best.map(|&place| (place, true)).chain(worst.map(|&place| (place, false))).collect()
}

/// The example that has these `outputs`, of which each token has these `parts`. It has no place or text yet.
fn describe(task: &Task, label: u32, outputs: &[f32], parts: &[f32]) -> Example {
    let by_token = parts.chunks(outputs.len());
    let (label, output, score, contributions): (_, _, _, Vec<f32>) = match &task.space {
        LabelSpace::Values(values) => {
            let in_units = |value: f32| values.means[0] + values.scales[0] * f64::from(value);
            let contributions = by_token.map(|token| token[0] * values.scales[0] as f32).collect();
            (format!("{:.4}", in_units(values.of(label)[0])), &task.columns[0], in_units(outputs[0]), contributions)
        }
        LabelSpace::Tags(_) | LabelSpace::Trees(_) => unreachable!("tags and trees take no probe of tokens"),
        LabelSpace::Classes { count, .. } => {
            let class = if *count == 2 { 1 } else { label as usize };
            // What a token adds to every class alike changes no probability.
            let contribution = |token: &[f32]| {
                if *count == 2 { token[0] } else { token[class] - token.iter().sum::<f32>() / *count as f32 }
            };
            (
                task.classes[label as usize].clone(),
                &task.classes[class],
                chances(outputs).1[class],
                by_token.map(contribution).collect(),
            )
        }
    };
    let (output, length) = (output.clone(), contributions.len());
    Example { row: 0, is_best: false, label, output, score, length, first_token: 0, tokens: Vec::new(), contributions }
}

/// Keeps only the tokens around the strongest.
fn shortened(example: Example) -> Example {
    let size = |token: &usize| example.contributions[*token].abs();
    let strongest = (0..example.length).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(0);
    let first_token = strongest.saturating_sub(MOST_TOKENS / 2).min(example.length.saturating_sub(MOST_TOKENS));
    let tokens = example.tokens.into_iter().skip(first_token).take(MOST_TOKENS).collect();
    let contributions = example.contributions.into_iter().skip(first_token).take(MOST_TOKENS).collect();
    Example { first_token, tokens, contributions, ..example }
}
