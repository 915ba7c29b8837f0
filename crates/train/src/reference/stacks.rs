//! Sharing probes out among stacks, and the arithmetic that gives each probe of a stack a number of its own.

use burn::tensor::Tensor;
use kernels::{Device, DeviceError};

use crate::Workspace;

/// The most rows of a tile. The CPU gains from a tile that stays in its cache, and a GPU from few launches.
const CPU_TILE_ROWS: usize = 2048;
const GPU_TILE_ROWS: usize = 16_384;
const LEAST_TILE_ROWS: usize = 64;

/// How many rows are taken at a time, if each has so many values.
pub(super) fn tile_rows(workspace: Workspace, values: usize) -> usize {
    let most = if workspace.device.is_gpu() { GPU_TILE_ROWS } else { CPU_TILE_ROWS };
    (workspace.buffer_len(8) / values.max(1)).clamp(LEAST_TILE_ROWS, most)
}

/// Groups `items` that have one `kind` into stacks that fit the memory, given the `values` that each takes.
pub(super) fn stacks<T: Copy, K: PartialEq>(
    workspace: Workspace,
    items: impl IntoIterator<Item = T>,
    kind: impl Fn(T) -> K,
    values: impl Fn(T) -> usize,
) -> Vec<Vec<T>> {
    let mut stacks: Vec<Vec<T>> = Vec::new();
    for item in items {
        let capacity = workspace.buffer_len(2) / values(item).max(1);
        match stacks.iter_mut().rfind(|stack| kind(stack[0]) == kind(item)) {
            Some(stack) if stack.len() < capacity => stack.push(item),
            _ => stacks.push(vec![item]),
        }
    }
    stacks
}

/// A number for each probe, as `[probes, 1, 1]`.
pub(super) fn each(device: &Device, values: impl IntoIterator<Item = f32>) -> Tensor<3> {
    let values = Vec::from_iter(values);
    let probes = values.len();
    device.tensor(values, [probes, 1, 1])
}

/// Each probe's sum, as `[probes, 1, 1]`.
pub(super) fn total(values: Tensor<3>) -> Tensor<3> {
    let [probes, rows, columns] = values.dims();
    values.reshape([probes, 1, rows * columns]).sum_dim(2)
}

/// Each probe's largest value, as `[probes, 1, 1]`.
pub(super) fn largest(values: Tensor<3>) -> Tensor<3> {
    values.max_dim(2).max_dim(1)
}

/// Each probe's inner product, as `[probes, 1, 1]`.
pub(super) fn dot(left: &Tensor<3>, right: &Tensor<3>) -> Tensor<3> {
    total(left.clone() * right.clone())
}

/// Each probe's part of `new` if it is `chosen`, or else of `old`.
pub(super) fn choose(device: &Device, chosen: &[bool], new: Tensor<3>, old: &Tensor<3>) -> Tensor<3> {
    if chosen.iter().all(|&is_chosen| is_chosen) {
        return new;
    }
    let share = each(device, chosen.iter().map(|&is_chosen| f32::from(is_chosen)));
    new * share.clone() + old.clone() * (1.0f32 - share)
}

/// Brings `[probes, 1, 1]` figures to the host, with one wait for all of them.
pub(super) fn read<const N: usize>(device: &Device, figures: [Tensor<3>; N]) -> Result<Vec<[f32; N]>, DeviceError> {
    Ok(device.download(Tensor::cat(figures.into(), 1))?.as_chunks().0.to_vec())
}
