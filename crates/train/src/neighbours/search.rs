//! Finding each row's nearest training rows, a batch of rows at a time.

use kernels::neighbours::{Neighbour, Shortlist, screen};
use kernels::{DeviceError, Matrix};
use rayon::prelude::*;

use crate::{Source, TrainError, Workspace, reference, uses_reference};

/// The least and the most queries of a batch. The training rows are rounded or uploaded again for each batch.
const LEAST_QUERIES: usize = 128;
const MOST_QUERIES: usize = 16_384;
/// The values of the training rows that are rounded at a time. They then stay in the last-level cache.
const BLOCK_VALUES: usize = 1 << 20;

/// The least memory that applying k-NN probes to so many `rows` takes, beside the probes and their outputs.
pub fn search_bytes(rows: usize, width: usize, k: usize) -> usize {
    // Each neighbour is held with its cosine and with its vote. A least block is no larger than a least batch.
    2 * size_of::<Neighbour>() * rows * k + 2 * LEAST_QUERIES * query_bytes(width, k)
}

/// A query is held as it is read, centred and rounded, beside its shortlist.
fn query_bytes(width: usize, k: usize) -> usize {
    10 * width.next_multiple_of(256) + Shortlist::bytes(k)
}

/// The `k` nearest `training` rows of each of `rows` in turn, the nearest first. There are at least `k`.
pub(super) fn search(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    training: &Matrix,
    k: usize,
) -> Result<Vec<Neighbour>, TrainError> {
    // No GPU is known to search faster, since the host measures every row that it marks.
    let device = workspace.device;
    let device = if uses_reference(device) { device } else { &device.host_unless_chosen() };
    let workspace = Workspace { device, ..workspace };
    let batch = size_of::<f32>() * workspace.buffer_len(4) / query_bytes(source.width(), k);
    let mut found = Vec::with_capacity(rows.len() * k);
    for rows in rows.chunks(batch.clamp(LEAST_QUERIES, MOST_QUERIES)) {
        let queries = source.directions(rows)?;
        let mut lists = Vec::from_iter(queries.rows().map(|query| Shortlist::new(query, training, k)));
        offer_rows(workspace, training, &queries, &mut lists)?;
        let ranked: Vec<Vec<Neighbour>> = lists.into_par_iter().map(Shortlist::ranked).collect();
        if device.is_gpu() {
            // The last query is in the last tile of each product. A list that is too short cannot be right either.
            let doubtful = ranked.iter().position(|neighbours| neighbours.len() < k).unwrap_or(rows.len() - 1);
            recheck(training, queries.row(doubtful), &ranked[doubtful], k)?;
        }
        found.extend(ranked.into_iter().flatten());
    }
    Ok(found)
}

fn offer_rows(
    workspace: Workspace,
    training: &Matrix,
    queries: &Matrix,
    lists: &mut [Shortlist],
) -> Result<(), TrainError> {
    let device = workspace.device;
    if uses_reference(device) {
        return reference::screen(workspace, training, queries, lists);
    }
    #[cfg(feature = "gpu")]
    if let Some(gpu) = device.gpu() {
        return super::gpu::screen(workspace, &gpu, training, queries, lists);
    }
    let block_rows = BLOCK_VALUES.min(workspace.buffer_len(16)) / training.shape()[1].max(1);
    screen(training, lists, block_rows, &|| device.stop.is_requested());
    device.meter.count_flops(2 * training.values().len() * lists.len(), true);
    Ok(device.stop.check()?)
}

/// Holds the neighbours that a GPU has `found` for one query to those that the CPU finds.
fn recheck(training: &Matrix, query: &[f32], found: &[Neighbour], k: usize) -> Result<(), DeviceError> {
    let mut list = Shortlist::new(query, training, k);
    (0..training.shape()[0]).for_each(|row| list.measure(row));
    let mismatch = || DeviceError::Mismatch("a row has other neighbours there than here".into());
    if list.ranked() == found { Ok(()) } else { Err(mismatch()) }
}
