//! The stacked solver on a GPU.
//!
//! Features, weights, history and stop flags all stay on the device. An iteration is a fixed number of launches,
//! however many problems and layers share it, and the host reads one small buffer every few iterations.

mod bands;
mod basis;
mod fused;
mod layer;
mod layout;
mod lbfgs;
mod stack;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

pub use basis::Basis;
pub use layer::DeviceLayer;
use stack::Stack;

use super::Gpu;
use crate::{DeviceError, EndsPath, Problem, Problems, Solution, runs};

/// Over all layers of a stack. More are no faster, and a workgroup for each stays within every dispatch limit.
const MAX_STACK_OUTPUTS: usize = 16_384;

/// How large a stack may be. Each failure to allocate one shrinks it.
#[derive(Clone, Copy, Debug)]
struct Room {
    layers: usize,
    /// Of each layer.
    outputs: usize,
    /// For features that stay on the device. Others are written again for each product.
    feature_bytes: usize,
}

impl Room {
    /// Sharing launches among layers is given up first, and keeping features last.
    fn smaller(self, problems: usize, feature_bytes: usize) -> Option<Self> {
        const FEWEST_OUTPUTS: usize = 64;
        const FEWEST_BYTES: usize = 1 << 16;
        let feature_bytes = self.feature_bytes.min(feature_bytes);
        if self.layers > 1 {
            Some(Self { layers: self.layers / 2, ..self })
        } else if problems > 1 && (self.outputs > FEWEST_OUTPUTS || feature_bytes <= FEWEST_BYTES) {
            Some(Self { outputs: self.outputs / 2, ..self })
        } else {
            (feature_bytes > FEWEST_BYTES).then_some(Self { feature_bytes: feature_bytes / 2, ..self })
        }
    }
}

impl Gpu {
    /// For each of `layers`, every fit, with weights for the features and not for the basis.
    ///
    /// All have `rows` rows and bases of one shape. Each problem starts from weights in the basis.
    pub fn solve(
        &self,
        rows: usize,
        layers: &[DeviceLayer],
        problems: &Problems,
    ) -> Result<Vec<Vec<Solution>>, DeviceError> {
        let (start, mut solved) = (Instant::now(), vec![Vec::new(); layers.len()]);
        let mut room = self.room(rows, layers, problems);
        // A stack that is begun again must not report its fits twice.
        let reported = Mutex::new(HashSet::new());
        let mut pending: Vec<(Range<usize>, Vec<usize>)> =
            vec![(0..layers.len(), (0..problems.outputs.len()).collect())];
        while let Some((places, members)) = pending.pop() {
            if places.len() > room.layers {
                let middle = places.start + places.len().div_ceil(2);
                pending.extend([(middle..places.end, members.clone()), (places.start..middle, members)]);
                continue;
            }
            let parts = runs(members.iter().copied(), room.outputs, |problem| problems.outputs[problem]);
            if parts.len() != 1 {
                pending.extend(parts.into_iter().rev().map(|members| (places.clone(), members)));
                continue;
            }

            let made: Vec<Problem> = members.iter().map(|&problem| (problems.make)(problem)).collect();
            let on_fit = |layer: usize, member: usize, penalty| {
                let fit = (places.start + layer, members[member], penalty);
                if reported.lock().unwrap_or_else(PoisonError::into_inner).insert(fit) {
                    (problems.on_fit)(members[member], penalty);
                }
            };
            let ends_path = problems.ends_path.map(|ends_path| {
                let (first, members) = (places.start, &members);
                move |layer: usize, fits: &[Solution]| {
                    let renumbered = |fit: &Solution| Solution { problem: members[fit.problem], ..fit.clone() };
                    ends_path(first + layer, &fits.iter().map(renumbered).collect::<Vec<_>>())
                }
            });
            let ends_path = ends_path.as_ref().map(|own| own as EndsPath);
            let stack = Stack::new(self, rows, &layers[places.clone()], &made, room.feature_bytes);
            match stack.and_then(|stack| stack.run(&on_fit, ends_path)) {
                Ok(solutions) => {
                    for (layer, solution) in solutions {
                        solved[places.start + layer].push(Solution { problem: members[solution.problem], ..solution });
                    }
                }
                Err(DeviceError::OutOfMemory) => {
                    self.release();
                    let outputs = members.iter().map(|&problem| problems.outputs[problem]).sum();
                    let feature_bytes = size_of::<f32>() * rows * layers[0].basis.width();
                    let tried = Room { layers: places.len(), outputs, ..room };
                    let smaller = tried.smaller(members.len(), feature_bytes).ok_or(DeviceError::OutOfMemory)?;
                    room = Room {
                        outputs: if smaller.outputs < outputs { smaller.outputs } else { room.outputs },
                        ..smaller
                    };
                    pending.push((places, members));
                }
                Err(other) => return Err(other),
            }
        }
        self.meter.count_time(start.elapsed());
        Ok(solved)
    }

    /// The largest stack that the buffers and the budget allow. It keeps a layer's problems together if it can,
    /// because a product's speed follows its height.
    fn room(&self, rows: usize, layers: &[DeviceLayer], problems: &Problems) -> Room {
        let (basis, most) = (layers[0].basis, self.binding_limit / size_of::<f32>());
        let coordinates = basis.coordinates().next_multiple_of(crate::ROW_ALIGNMENT);
        let in_buffers = most / (coordinates * lbfgs::PLANES.max(problems.penalties)).max(lbfgs::TABLE_LEN);
        let in_budget = problems.room / crate::problem_bytes([rows, coordinates], 1);
        let outputs = in_buffers.min(in_budget).clamp(1, MAX_STACK_OUTPUTS);
        let by_outputs = outputs / problems.outputs.iter().sum::<usize>().max(1);
        let by_axes = most / (basis.axes.shape()[0] * coordinates);
        let layers = by_outputs.min(by_axes).clamp(1, layers.len());
        Room { layers, outputs: outputs / layers, feature_bytes: problems.feature_room }
    }
}
