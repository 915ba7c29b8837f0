//! Making k-NN probes of the training rows and their labels.

use std::collections::HashMap;
use std::sync::Arc;

use analysis::LabelSpace;
use kernels::{Matrix, Status};

use crate::fitted::fit::untrained;
use crate::input::class_counts::ClassCounts;
use crate::input::target::RowWeights;
use crate::{Dense, Fit, Probe, Setting, Source, Target, TrainError};

/// Each target's fits, as its grid numbers them. A row without a label is no neighbour.
pub(crate) fn fit(
    source: &dyn Source,
    train: &[usize],
    weights: RowWeights,
    targets: &[Target],
) -> Result<Vec<Vec<Fit>>, TrainError> {
    let mut shared: HashMap<Vec<usize>, Arc<Dense>> = HashMap::new();
    let mut fits = Vec::new();
    for &target in targets {
        let labelled = Vec::from_iter(train.iter().copied().filter(|&row| target.labels[row].is_some()));
        if labelled.is_empty() {
            fits.push(vec![untrained(target.space, source.width()); target.grid.fits()]);
            continue;
        }
        if !shared.contains_key(&labelled) {
            let rows = Dense { weight: source.directions(&labelled)?, bias: vec![0.0; labelled.len()] };
            shared.insert(labelled.clone(), rows.into());
        }
        let layers = vec![
            shared[&labelled].clone(),
            labels(target, &labelled, weights).into(),
            readout(target, &labelled).into(),
        ];
        let of_setting = |setting: &Setting| {
            let probe = Probe::new(setting.architecture.clone(), layers.clone());
            let fit =
                Fit { probe, objective: None, primary: None, iterations: 0, status: Status::Converged, pacing: None };
            vec![fit; target.grid.seeds]
        };
        fits.push(target.grid.settings.iter().flat_map(of_setting).collect());
    }
    Ok(fits)
}

/// The labels of the `labelled` rows, and the weights of their votes.
fn labels(target: Target, labelled: &[usize], weights: RowWeights) -> Dense {
    let labels = Vec::from_iter(target.on(labelled).flatten());
    let mut bias = Vec::from_iter(labelled.iter().map(|&row| weights.of(row)));
    let weight = match target.space {
        &LabelSpace::Classes { count, balance } => {
            let of_classes = ClassCounts::new(target.on(labelled), count, balance).row_weights;
            for (weight, &class) in bias.iter_mut().zip(&labels) {
                *weight *= (of_classes[class as usize] * labels.len() as f64) as f32;
            }
            Matrix::from_fn(labels.len(), 1, |row, _| labels[row] as f32)
        }
        LabelSpace::Values(values) => {
            Matrix::from_fn(labels.len(), values.scales.len(), |row, column| values.of(labels[row])[column])
        }
        LabelSpace::Tags(sets) => {
            Matrix::from_fn(labels.len(), sets.count, |row, tag| sets.has(labels[row], tag).into())
        }
        LabelSpace::Trees(_) => unreachable!("a study refuses a k-NN probe of trees"),
    };
    Dense { weight, bias }
}

/// Values are the mean that is voted for, and classes and tags get its logit.
fn readout(target: Target, labelled: &[usize]) -> Dense {
    let outputs = target.space.outputs();
    let read = usize::from(!matches!(target.space, LabelSpace::Values(_)));
    let bias = match target.space {
        // A row has one weight for all tags, so each tag's two sides are balanced in its odds.
        LabelSpace::Tags(sets) if sets.balance => {
            let against = |with: usize| libm::logf((labelled.len() - with) as f32 / with as f32);
            let balancing = |with| if with == 0 || with == labelled.len() { 0.0 } else { against(with) };
            sets.counts(target.on(labelled).flatten()).into_iter().map(balancing).collect()
        }
        _ => vec![0.0; outputs],
    };
    Dense { weight: Matrix::from_fn(outputs, 2, |_, column| f32::from(column == read)), bias }
}
