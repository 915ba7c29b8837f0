//! Screening the rows for a k-NN probe by Burn's product. The host ranks those that are left.

use kernels::Matrix;
use kernels::neighbours::Shortlist;
use rayon::prelude::*;

use super::stacks::tile_rows;
use crate::{TrainError, Workspace};

/// On a GPU, Burn may cut both factors to 11 bits. This is twice what that can move a cosine.
const GPU_ERROR: f32 = 1.0 / 256.0;

/// Offers each of `lists`, which are those of the `queries`, every one of the `rows`.
pub(crate) fn screen(
    workspace: Workspace,
    rows: &Matrix,
    queries: &Matrix,
    lists: &mut [Shortlist],
) -> Result<(), TrainError> {
    let device = workspace.device;
    let [count, width] = rows.shape();
    let error = Shortlist::rounding(width) + if device.is_gpu() { GPU_ERROR } else { 0.0 };
    lists.iter_mut().for_each(|list| list.allow(error));
    let upload = |matrix: Matrix| {
        let shape = matrix.shape();
        device.tensor(matrix.into_values(), shape)
    };
    let queries = upload(queries.clone());
    let block_rows = tile_rows(workspace, width + lists.len());
    for first in (0..count).step_by(block_rows) {
        device.stop.check()?;
        let block = first..count.min(first + block_rows);
        let cosines = device.download(queries.clone().matmul(upload(rows.slice_rows(block.clone())).transpose()))?;
        lists.par_iter_mut().zip(cosines.par_chunks(block.len())).for_each(|(list, cosines)| {
            block.clone().zip(cosines).for_each(|(row, &cosine)| list.offer(row, cosine));
        });
    }
    device.meter.count_flops(2 * count * width * lists.len(), !device.is_gpu());
    Ok(())
}
