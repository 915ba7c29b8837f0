//! The solver's arithmetic on wgpu.
//!
//! Features, weights, history and stop flags all stay on the device. An iteration is a fixed number of launches,
//! however many problems and layers share it, and the host reads one small buffer every few iterations.

#![allow(clippy::too_many_arguments, reason = "a kernel takes each buffer as an argument")]

pub(crate) mod buffer;
mod fused;
mod layout;
mod lbfgs;
mod recheck;
mod resident;
mod stack;
#[cfg(test)]
mod tests;

use crate::rules::RECORD_LEN;
use crate::{Device, DeviceError, Features, Problems, Solution, runs};
pub(crate) use lbfgs::PLANES;
pub(crate) use resident::Resident;
pub(crate) use stack::GpuStack;

/// Rows, features and outputs are padded to a multiple of this, so that the products can use vector loads.
const ALIGNMENT: usize = 32;
/// Over all layers of a stack. More are no faster, and a cube for each stays within every dispatch limit.
const MAX_STACK_OUTPUTS: usize = 16_384;

/// Fits at least one problem on every layer, with as many layers and problems in a stack as the buffers allow.
pub(crate) fn solve(
    device: &Device,
    limit: usize,
    layers: &[&Features],
    problems: &Problems,
) -> Result<Vec<Vec<Solution>>, DeviceError> {
    let shape @ [_, width] = layers[0].values.shape();
    let (most, widest) = (limit / size_of::<f32>(), problems.outputs.iter().copied().max().unwrap_or(1));
    // The longest of an output's stretches in the buffers that are not cut into bands of rows.
    let per_output = (width * PLANES).max(problems.penalties * (RECORD_LEN + width));
    let outputs_allowed = (most / per_output).min(MAX_STACK_OUTPUTS);

    let mut solved = Vec::new();
    for layers in layers.chunks((outputs_allowed / widest.next_multiple_of(ALIGNMENT)).max(1)) {
        let resident = Resident::new(device, limit, layers, widest, problems.feature_room)?;
        let in_bands = most / resident.band_rows / layers.len() / ALIGNMENT * ALIGNMENT;
        let in_room = problems.room / crate::problem_bytes(shape, 1);
        let capacity = in_bands.min(outputs_allowed.min(in_room) / layers.len());

        let mut solutions = vec![Vec::new(); layers.len()];
        for members in runs(0..problems.outputs.len(), capacity, |problem| problems.outputs[problem]) {
            let made: Vec<_> = members.iter().map(|&problem| (problems.make)(problem)).collect();
            let on_fit = |place: usize, penalty| (problems.on_fit)(members[place], penalty);
            for (layer, mut solution) in GpuStack::new(&resident, &made)?.run(on_fit)? {
                solution.problem = members[solution.problem];
                solutions[layer].push(solution);
            }
        }
        for (features, solutions) in layers.iter().zip(&solutions) {
            recheck::confirm(features, problems, solutions)?;
        }
        solved.extend(solutions);
    }
    Ok(solved)
}
