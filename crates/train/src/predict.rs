//! Applying fitted probes to rows, in stacks, through their Burn modules.

use std::sync::Arc;

use analysis::{Predictions, Space};
use kernels::{Device, Matrix, Rows, product};
use probe_core::{Architecture, LinearProbes, Probes};
use rayon::prelude::*;

use crate::census::Census;
use crate::{Dense, Probe, Source, TrainError};

/// The most rows of one product, and the most units in any layer of its stack.
const TILE_ROWS: usize = 1024;
const STACK_UNITS: usize = 2048;
/// The most outputs that a stack keeps, over all the rows.
const STACK_VALUES: usize = 1 << 24;

/// `finish(probe, outputs)` for each of `probes`, whose outputs on `rows` come row after row.
pub fn predict<T: Send>(
    device: &Device,
    source: &dyn Source,
    rows: &[usize],
    probes: &[&Probe],
    finish: impl Fn(usize, Vec<f32>) -> T + Sync,
) -> Result<Vec<T>, TrainError> {
    // Probes stack if they have one shape, and the same random features if they have any.
    let kind = |index: usize| (&probes[index].architecture, probes[index].outputs());
    let is_alike = |&a: &usize, &b: &usize| {
        kind(a) == kind(b) && (!shares_first(probes[a]) || Arc::ptr_eq(&probes[a].layers[0], &probes[b].layers[0]))
    };
    let mut kinds: Vec<Vec<usize>> = Vec::new();
    for index in 0..probes.len() {
        match kinds.iter_mut().find(|alike| is_alike(&alike[0], &index)) {
            Some(alike) => alike.push(index),
            None => kinds.push(vec![index]),
        }
    }

    let mut results: Vec<(usize, T)> = Vec::with_capacity(probes.len());
    for members in kinds.iter().flat_map(|alike| alike.chunks(capacity(probes[alike[0]], rows.len()))) {
        let stack = Stack::new(device, &members.iter().map(|&index| probes[index]).collect::<Vec<_>>());
        let apply = |rows| stack.apply(source.read(rows)?);
        // A GPU is parallel within a tile, and several at once would disturb its autotuning.
        let tiles: Result<Vec<Vec<f32>>, _> = match device.is_gpu() {
            true => rows.chunks(TILE_ROWS).map(apply).collect(),
            false => rows.par_chunks(TILE_ROWS).map(apply).collect(),
        };
        let (tiles, outputs) = (tiles?, probes[members[0]].outputs());
        results.par_extend(members.par_iter().enumerate().map(|(place, &index)| {
            let mut values = Vec::with_capacity(rows.len() * outputs);
            for tile in &tiles {
                let len = tile.len() / members.len();
                values.extend(
                    Matrix::new(outputs, len / outputs, tile[place * len..][..len].to_vec()).transposed().values(),
                );
            }
            (index, finish(index, values))
        }));
    }
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

fn shares_first(probe: &Probe) -> bool {
    matches!(probe.architecture, Architecture::RandomFeatures(_))
}

/// How many probes like this one a stack takes.
fn capacity(probe: &Probe, rows: usize) -> usize {
    let own = &probe.layers[usize::from(shares_first(probe))..];
    let most = |size: fn(&Dense) -> usize| own.iter().map(|layer| size(layer)).max().unwrap_or(1).max(1);
    let values = most(|layer| layer.weight.values().len()).max(rows * probe.outputs());
    (STACK_UNITS / most(|layer| layer.bias.len())).min(STACK_VALUES / values).max(1)
}

struct Stack<'a> {
    device: &'a Device,
    architecture: Architecture,
    layers: Vec<LinearProbes>,
}

impl<'a> Stack<'a> {
    fn new(device: &'a Device, probes: &[&Probe]) -> Self {
        let layer = |depth: usize| {
            let owners = if depth == 0 && shares_first(probes[0]) { &probes[..1] } else { probes };
            Dense::stack(&owners.iter().map(|probe| &*probe.layers[depth]).collect::<Vec<_>>(), device.burn())
        };
        Self {
            device,
            architecture: probes[0].architecture.clone(),
            layers: (0..probes[0].layers.len()).map(layer).collect(),
        }
    }

    /// `[probes, outputs, rows]`
    fn apply(&self, rows: Rows) -> Result<Vec<f32>, TrainError> {
        let ([count, width], first) = (rows.shape(), &self.layers[0]);
        let first = match rows {
            Rows::Dense(rows) => {
                first.forward_columns(self.device.tensor(rows.transposed().into_values(), [1, width, count]))
            }
            // Burn has no sparse tensors.
            sparse => {
                let [probes, units, _] = first.weight.dims();
                let weight = Matrix::new(probes * units, width, Device::read(first.weight.val())?);
                let products = product(&weight, &sparse.to_outputs()).into_values();
                self.device.tensor(products, [probes, units, count]) + first.bias.val().unsqueeze_dim(2)
            }
        };
        Ok(Device::read(self.architecture.finish(first, &self.layers[1..], |hidden| hidden))?)
    }
}

/// The loss as training weights it, and the headline score, from predictions of the training rows.
pub(crate) fn training_figures(space: &Space, predictions: &Predictions) -> (Option<f64>, Option<f64>) {
    let Some(score) = predictions.score(space) else { return (None, None) };
    let loss = match space {
        &Space::Classes { count, balance: true } => {
            let census = Census::new(predictions.labels.iter().copied().map(Some), count, true);
            predictions
                .losses()
                .zip(&predictions.labels)
                .map(|(loss, &label)| loss * census.row_weights[label as usize])
                .sum()
        }
        _ => score.loss,
    };
    (Some(loss), score.headline)
}
