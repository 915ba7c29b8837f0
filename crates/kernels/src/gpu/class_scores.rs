//! The cross-entropy and the accuracy of a stack of classifiers, so that their logits need not be read back.

use cubecl::prelude::*;

use super::functions::{cube_sums, ln_1p, quad};
use super::matrix::{Layout, place};
use super::{CUBE, DeviceMatrix, Gpu};
use crate::DeviceError;

const NO_LABEL: u32 = u32::MAX;

/// What a stack of probes is held to.
pub struct ClassLabels<'a> {
    /// Label set after label set, each with a place for every row.
    pub sets: &'a [Option<u32>],
    /// The label set of each probe.
    pub set_of: &'a [u32],
}

/// One probe's sums over the labelled rows of a block.
#[derive(Clone, Copy, Debug)]
pub struct ClassSums {
    /// Of the cross-entropy, in nats.
    pub loss: f32,
    /// The rows whose label has the largest logit. A tie goes to the earlier class.
    pub hits: f32,
    /// The rows that have a label.
    pub rows: f32,
    /// Whether all of their logits are finite.
    pub is_finite: bool,
}

impl ClassSums {
    /// The rows of a block.
    pub const ROWS: usize = CUBE;
}

impl Gpu {
    /// For each probe, the sums of each block of rows. `logits` is `[probes · outputs, rows]`, without the `biases`.
    pub fn class_sums(
        &self,
        logits: &DeviceMatrix,
        biases: &[f32],
        labels: ClassLabels,
    ) -> Result<Vec<Vec<ClassSums>>, DeviceError> {
        let (probes, blocks) = (labels.set_of.len(), logits.shape()[1].div_ceil(ClassSums::ROWS));
        let sums = self.unwritten(4 * probes * blocks)?;
        let classes = self.upload(labels.sets.iter().map(|label| label.unwrap_or(NO_LABEL)).collect())?;
        let (biases, set_of) = (self.upload(biases.to_vec())?, self.upload(labels.set_of.to_vec())?);
        sum_blocks::launch(
            self.launcher(),
            self.workgroups(probes, blocks),
            CubeDim::new_1d(CUBE as u32),
            logits.buffer.arg(),
            biases.arg(),
            classes.arg(),
            set_of.arg(),
            sums.arg(),
            logits.layout.arg(),
            biases.len() / probes,
            blocks,
        );
        let of_block =
            |&[loss, hits, rows, faults]: &[f32; 4]| ClassSums { loss, hits, rows, is_finite: faults == 0.0 };
        let of_probe = |sums: &[f32]| sums.as_chunks().0.iter().map(of_block).collect();
        Ok(self.read(&sums)?.chunks(4 * blocks).map(of_probe).collect())
    }
}

/// A lone logit is that of the second class, against 0 for the first.
#[cube]
fn logit_of(logits: &[f32], biases: &[f32], layout: &Layout, outputs: usize, class: usize, row: usize) -> f32 {
    let output = CUBE_POS_X as usize * outputs + usize::min(class, outputs - 1);
    select(outputs == 1 && class == 0, 0.0f32, logits[place(layout, 0, output, row)] + biases[output])
}

/// A workgroup takes one block of one probe, and a thread one row.
#[cube(launch)]
fn sum_blocks(
    logits: &[f32],
    biases: &[f32],
    labels: &[u32],
    set_of: &[u32],
    sums: &mut [f32],
    layout: &Layout,
    outputs: usize,
    blocks: usize,
) {
    let row = CUBE_POS_Y as usize * CUBE + UNIT_POS as usize;
    let classes = usize::max(outputs, 2);
    let mut terms = quad(0.0, 0.0, 0.0, 0.0);
    if row < layout.columns {
        let label = labels[set_of[CUBE_POS_X as usize] as usize * layout.columns + row] as usize;
        if label < classes {
            let mut best = 0usize;
            let mut top = logit_of(logits, biases, layout, outputs, 0usize, row);
            let mut faults = 0.0f32;
            for class in 0..classes {
                let logit = logit_of(logits, biases, layout, outputs, class, row);
                // A shader's compiler may assume that floats are finite, so their bits are tested.
                faults += select(u32::reinterpret(logit) & 0x7f80_0000 == 0x7f80_0000, 1.0f32, 0.0f32);
                best = select(logit > top, class, best);
                top = select(logit > top, logit, top);
            }
            // Without the best class's own 1, a sure probe's loss keeps its digits.
            let mut rivals = 0.0f32;
            for class in 0..classes {
                let logit = logit_of(logits, biases, layout, outputs, class, row);
                rivals += select(class == best, 0.0f32, f32::exp(logit - top));
            }
            let behind = top - logit_of(logits, biases, layout, outputs, label, row);
            terms = quad(behind + ln_1p(rivals), select(best == label, 1.0f32, 0.0f32), 1.0, faults);
        }
    }
    let totals = cube_sums(terms, CUBE);
    if UNIT_POS == 0 {
        #[unroll]
        for term in 0..4usize {
            sums[4 * (CUBE_POS_X as usize * blocks + CUBE_POS_Y as usize) + term] = totals.extract(term);
        }
    }
}

#[cfg(test)]
crate::gpu::metal::test_metal_source!(sum_blocks::SumBlocks);
