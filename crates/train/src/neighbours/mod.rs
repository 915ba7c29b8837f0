//! k-NN probes, whose layers `probe_core::KnnProbes` describes.
//!
//! Fitting only keeps the training rows, which all probes with labels on the same rows share. Applying those probes
//! takes one search, for the largest k, and then each probe's own vote.

mod ballot;
mod fit;
#[cfg(feature = "gpu")]
mod gpu;
mod search;

use std::sync::Arc;

pub(crate) use ballot::Ballot;
pub(crate) use fit::fit;
use probe_core::{Architecture, Temperature};
use rayon::prelude::*;
pub use search::search_bytes;

use crate::{Probe, Source, TrainError, Workspace};

/// One of the probes that share a search.
#[derive(Clone, Copy)]
struct Voter<'a> {
    /// Its place among the probes that are applied.
    index: usize,
    probe: &'a Probe,
    k: usize,
    temperature: Temperature,
}

/// `finish(probe, ballot)` on `rows` for each of `probes` that is a k-NN probe, and `None` for each other one.
///
/// `finish` may hold the probe's outputs on all rows.
pub(crate) fn poll<T: Send>(
    workspace: Workspace,
    source: &dyn Source,
    rows: &[usize],
    probes: &[&Probe],
    finish: impl Fn(usize, Ballot) -> Result<T, TrainError> + Sync,
) -> Result<Vec<Option<T>>, TrainError> {
    let mut found: Vec<Option<T>> = probes.iter().map(|_| None).collect();
    for voters in by_training_rows(probes) {
        let training = &voters[0].probe.layers[0].weight;
        let depth = voters.iter().map(|voter| voter.k).max().unwrap_or(1);
        let neighbours = search::search(workspace, source, rows, training, depth)?;
        let outputs = voters.iter().map(|voter| voter.probe.outputs()).max().unwrap_or(1);
        let at_once = workspace.buffer_len(6) / (rows.len() * (outputs + 1)).max(1);
        for voters in voters.chunk_by(|a, b| a.temperature == b.temperature) {
            let votes = ballot::weigh(&neighbours, depth, voters[0].temperature);
            let count = |voter: &Voter| finish(voter.index, Ballot::new(voter.probe, &votes, depth, voter.k));
            for voters in voters.chunks(at_once.clamp(1, 4 * rayon::current_num_threads())) {
                workspace.device.stop.check()?;
                for (voter, result) in voters.iter().zip(voters.par_iter().map(count).collect::<Vec<_>>()) {
                    found[voter.index] = Some(result?);
                }
            }
        }
    }
    Ok(found)
}

/// What was `polled`, with the results of the `others` in its gaps.
pub(crate) fn fill_in<T>(polled: Vec<Option<T>>, others: Vec<T>) -> Vec<T> {
    let mut others = others.into_iter();
    polled.into_iter().filter_map(|found| found.or_else(|| others.next())).collect()
}

/// The k-NN probes among `probes`, in groups that share their training rows. Each is in order of temperature.
fn by_training_rows<'a>(probes: &[&'a Probe]) -> Vec<Vec<Voter<'a>>> {
    let mut groups: Vec<Vec<Voter>> = Vec::new();
    for (index, &probe) in probes.iter().enumerate() {
        let Architecture::Knn(k, temperature) = probe.architecture else { continue };
        // A subset of the training rows may have fewer than k, and then all of them vote.
        let voter = Voter { index, probe, k: k.min(probe.layers[0].bias.len()), temperature };
        match groups.iter_mut().find(|group| Arc::ptr_eq(&group[0].probe.layers[0], &probe.layers[0])) {
            Some(group) => group.push(voter),
            None => groups.push(vec![voter]),
        }
    }
    groups.iter_mut().for_each(|group| group.sort_by_key(|voter| voter.temperature));
    groups
}
