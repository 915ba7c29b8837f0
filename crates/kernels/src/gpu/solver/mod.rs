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
mod room;
mod stack;
#[cfg(test)]
pub(crate) mod tests;
mod tiled_rows;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

pub use basis::Basis;
pub use layer::DeviceLayer;
use room::{LayerShape, Room};
use stack::Stack;

use super::Gpu;
use crate::{DeviceError, EndsPath, Problem, Problems, Solution, runs};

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
        let start = Instant::now();
        let mut solved = vec![Vec::new(); layers.len()];
        let shape = LayerShape::new(rows, layers[0].basis);
        let mut room = Room::new(shape, layers.len(), problems, self.binding_limit);
        // A stack that is begun again must not report its fits twice.
        let reported = Mutex::new(HashSet::new());
        let (tiled, stacked) = problems.by_route(rows);
        for (number, layer) in layers.iter().enumerate() {
            for &problem in &tiled {
                solved[number].extend(self.solve_tiled(rows, layer, number, problems, problem)?);
            }
        }
        let mut pending: Vec<(Range<usize>, Vec<usize>)> = vec![(0..layers.len(), stacked)];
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
            let ends_path = ends_path.as_ref().map(|ends_path| ends_path as EndsPath);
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
                    let tried = Room { layers: places.len(), outputs, ..room };
                    let smaller =
                        tried.smaller(members.len(), shape.feature_bytes()).ok_or(DeviceError::OutOfMemory)?;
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
}
