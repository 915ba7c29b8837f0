//! Applying fitted probes of any kind to rows, which those that read every token take for sequences.

use crate::predict::predict_rows;
use crate::source::Tokens;
use crate::{Probe, Source, TokenProbe, TrainError, Workspace, sparse};

/// The tokens that are scored at a time, unless one sequence has more.
const TILE_TOKENS: usize = 8192;

/// `finish(probe, outputs)` for each of `probes`, whose outputs on `rows` come row after row.
pub fn predict<T: Send>(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[&Probe],
    finish: impl Fn(usize, Vec<f32>) -> T + Sync,
) -> Result<Vec<T>, TrainError> {
    let (of_tokens, pooled): (Vec<usize>, Vec<usize>) =
        (0..probes.len()).partition(|&index| probes[index].architecture.reads_tokens());
    let (of_few, pooled): (Vec<usize>, Vec<usize>) =
        pooled.into_iter().partition(|&index| probes[index].features.is_some());
    // Sparse rows are multiplied on the CPU only.
    let host = workspace.device.host();
    let workspace = if source.is_sparse() { Workspace { device: &host, ..workspace } } else { workspace };
    let chosen: Vec<&Probe> = pooled.iter().map(|&index| probes[index]).collect();
    let numbered = |index: usize, outputs| (index, finish(index, outputs));
    let mut results =
        predict_rows(workspace, source, rows, &chosen, |place, outputs| numbered(pooled[place], outputs))?;
    let chosen: Vec<&Probe> = of_few.iter().map(|&index| probes[index]).collect();
    results
        .extend(sparse::predict(workspace, source, rows, &chosen, |place, outputs| numbered(of_few[place], outputs))?);

    let kept = |index: usize| rows.len() * probes[index].outputs();
    for indices in kernels::runs(of_tokens, workspace.buffer_len(6), kept) {
        let parts: Vec<TokenProbe> = indices.iter().filter_map(|&index| TokenProbe::of(probes[index])).collect();
        let outputs = scan_sequences(workspace, Tokens::of(source), rows, &parts, TokenProbe::outputs)?;
        results.extend(indices.into_iter().zip(outputs).map(|(index, outputs)| numbered(index, outputs)));
    }
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}

/// For each probe, what `scan` makes of the `[tokens, units]` scores of each of `rows`, one after another.
pub fn scan_sequences(
    workspace: Workspace,
    tokens: Tokens,
    rows: &[usize],
    probes: &[TokenProbe],
    scan: impl Fn(&TokenProbe, &[f32]) -> Vec<f32> + Sync,
) -> Result<Vec<Vec<f32>>, TrainError> {
    let mut found = vec![Vec::new(); probes.len()];
    let networks: Vec<&Probe> = probes.iter().map(|probe| &probe.network).collect();
    for tile in kernels::runs(rows.to_vec(), TILE_TOKENS, |row| tokens.span(row).len()) {
        let offsets = tokens.offsets(&tile);
        let scanned = predict_rows(workspace, tokens.source, &tokens.rows(&tile), &networks, |index, scores| {
            let units = networks[index].outputs();
            let own = |pair: &[usize]| scan(&probes[index], &scores[pair[0] * units..pair[1] * units]);
            offsets.windows(2).flat_map(own).collect::<Vec<f32>>()
        })?;
        found.iter_mut().zip(scanned).for_each(|(found, more)| found.extend(more));
    }
    Ok(found)
}
