//! Applying fitted probes of any kind to rows, which those that read every token take for sequences.

use crate::fast::sparse;
use crate::fitted::predict::{OnOutputs, collect_outputs, predict_rows};
use crate::input::source::Tokens;
use crate::placement::{device_for, has_fast_path};
use crate::{Architecture, Probe, Source, TokenProbe, TrainError, Workspace, neighbours};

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
    collect_outputs(probes.len(), finish, |on_outputs| apply(workspace, source, rows, probes, on_outputs))
}

fn apply(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[&Probe],
    on_outputs: OnOutputs,
) -> Result<(), TrainError> {
    let is_scanned = |kind: &Architecture| kind.reads_tokens() && has_fast_path(workspace.device, kind);
    let polled = neighbours::poll(workspace, source, rows, probes, |index, ballot| {
        on_outputs(index, ballot.outputs(0..rows.len()));
        Ok(())
    })?;
    let (of_tokens, pooled): (Vec<usize>, Vec<usize>) = (0..probes.len())
        .filter(|&index| polled[index].is_none())
        .partition(|&index| is_scanned(&probes[index].architecture));
    let (of_few, pooled): (Vec<usize>, Vec<usize>) =
        pooled.into_iter().partition(|&index| probes[index].features.is_some());
    let workspace = Workspace { device: &device_for(workspace.device, source.is_sparse()), ..workspace };
    let chosen: Vec<&Probe> = pooled.iter().map(|&index| probes[index]).collect();
    predict_rows(workspace, source, rows, &chosen, &|place, outputs| on_outputs(pooled[place], outputs))?;
    let chosen: Vec<&Probe> = of_few.iter().map(|&index| probes[index]).collect();
    sparse::predict(workspace, source, rows, &chosen, &|place, outputs| on_outputs(of_few[place], outputs))?;

    let kept = |index: usize| rows.len() * probes[index].outputs();
    for indices in kernels::runs(of_tokens, workspace.buffer_len(6), kept) {
        let parts: Vec<TokenProbe> = indices.iter().filter_map(|&index| TokenProbe::of(probes[index])).collect();
        let outputs = scan_sequences(workspace, Tokens::of(source), rows, &parts, TokenProbe::outputs)?;
        indices.into_iter().zip(outputs).for_each(|(index, outputs)| on_outputs(index, outputs));
    }
    Ok(())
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
        let scan_tile = |index: usize, scores: Vec<f32>| {
            let units = networks[index].outputs();
            let scan_one = |pair: &[usize]| scan(&probes[index], &scores[pair[0] * units..pair[1] * units]);
            offsets.windows(2).flat_map(scan_one).collect::<Vec<f32>>()
        };
        let scanned = collect_outputs(probes.len(), scan_tile, |on_outputs| {
            predict_rows(workspace, tokens.source, &tokens.rows(&tile), &networks, on_outputs)
        })?;
        found.iter_mut().zip(scanned).for_each(|(found, more)| found.extend(more));
    }
    Ok(found)
}
