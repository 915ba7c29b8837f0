//! Screening the training rows on a GPU, which marks those that may be neighbours for the host to measure.

use kernels::Matrix;
use kernels::gpu::Gpu;
use kernels::neighbours::Shortlist;
use rayon::prelude::*;

use crate::{TrainError, Workspace};

/// The rows of the first block, all of which are marked.
const FIRST_ROWS: usize = 64;

/// Gives each of `lists`, which are those of the `queries`, the `rows` that may be its neighbours.
pub(super) fn screen(
    workspace: Workspace,
    gpu: &Gpu,
    rows: &Matrix,
    queries: &Matrix,
    lists: &mut [Shortlist],
) -> Result<(), TrainError> {
    let [count, width] = rows.shape();
    lists.iter_mut().for_each(|list| list.allow(Shortlist::rounding(width)));
    let queries = gpu.upload_matrix(queries)?;
    let most_rows = (workspace.buffer_len(4) / (width + lists.len())).max(FIRST_ROWS);
    let mut first = 0;
    while first < count {
        gpu.stop_check()?;
        // A block that is as long as all before it has about k rows that are nearer than their k-th.
        let end = count.min(first + first.clamp(FIRST_ROWS, most_rows));
        let cosines = gpu.product(&gpu.upload_matrix(&rows.slice_rows(first..end))?, &queries.t())?;
        let marks = gpu.mark_reaching(&cosines, lists.iter().map(Shortlist::floor).collect())?;
        lists.par_iter_mut().enumerate().for_each(|(query, list)| {
            marks.rows(query).for_each(|row| list.measure(first + row));
            list.prune();
        });
        first = end;
    }
    Ok(())
}
