//! Applying fitted probes to held-out rows, through the Burn module on the study's backend.

use analysis::{Score, predict};
use data::{Label, Layer, Scaling};
use kernels::{Backend, Device};
use probe_core::LinearProbes;
use rayon::prelude::*;
use train::Fit;

use crate::Error;

/// The most rows and outputs of one product.
const TILE_ROWS: usize = 1024;
const TILE_OUTPUTS: usize = 2048;

/// A probe and the labels to hold it to.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub fit: &'a Fit,
    /// One for each input row.
    pub labels: &'a [Label],
    pub keep_hits: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Scored {
    pub score: Score,
    /// If asked for, whether each scored row that has a label was right.
    pub hits: Vec<bool>,
}

pub(crate) struct Scorer<'a> {
    pub device: &'a Device,
    pub name: &'a str,
    pub layer: &'a Layer<'a>,
    pub scaling: &'a Scaling,
}

impl Scorer<'_> {
    /// Scores each candidate on those of `rows` that it has a label for.
    pub fn score(&self, candidates: &[Candidate], rows: &[usize]) -> Result<Vec<Scored>, Error> {
        let outputs = |&index: &usize| candidates[index].fit.bias.len();
        let mut order: Vec<usize> = (0..candidates.len()).collect();
        order.sort_by_key(outputs);

        let mut totals = vec![Scored::default(); candidates.len()];
        let alike = order.chunk_by(|a, b| outputs(a) == outputs(b));
        for members in alike.flat_map(|alike| alike.chunks((TILE_OUTPUTS / outputs(&alike[0])).max(1))) {
            let stack: Vec<Candidate> = members.iter().map(|&index| candidates[index]).collect();
            let probes = self.module(&stack);
            let score_tile = |rows| self.score_tile(&probes, &stack, rows);
            // A GPU is parallel within a tile, and several at once would disturb its autotuning.
            let tiles: Result<Vec<_>, _> = match self.device.backend {
                Backend::Wgpu => rows.chunks(TILE_ROWS).map(score_tile).collect(),
                _ => rows.par_chunks(TILE_ROWS).map(score_tile).collect(),
            };
            for (&index, part) in tiles?.into_iter().flat_map(|tile| members.iter().zip(tile)) {
                totals[index].score.merge(part.score);
                totals[index].hits.extend(part.hits);
            }
        }
        Ok(totals)
    }

    fn module(&self, stack: &[Candidate]) -> LinearProbes {
        let [outputs, width] = stack[0].fit.weight.shape();
        let weights: Vec<&[f32]> = stack.iter().map(|member| member.fit.weight.values()).collect();
        let biases: Vec<&[f32]> = stack.iter().map(|member| &member.fit.bias[..]).collect();
        LinearProbes::new(
            self.device.tensor(weights.concat(), [stack.len(), outputs, width]),
            self.device.tensor(biases.concat(), [stack.len(), outputs]),
        )
    }

    fn score_tile(&self, probes: &LinearProbes, stack: &[Candidate], rows: &[usize]) -> Result<Vec<Scored>, Error> {
        let activations = self.device.tensor(self.scaling.apply(self.layer, rows)?, [rows.len(), self.layer.width()]);
        let logits = Device::read(probes.forward(activations))
            .map_err(|cause| Error::Layer { layer: self.name.into(), cause: cause.into() })?;
        let outputs = stack[0].fit.bias.len();
        let score_member = |(place, member): (usize, &Candidate)| {
            let mut scored = Scored::default();
            for (logits, &row) in logits.chunks_exact(stack.len() * outputs).zip(rows) {
                if let Some(class) = member.labels[row] {
                    let prediction = predict(&logits[place * outputs..][..outputs], class.into());
                    scored.score.count(prediction);
                    scored.hits.extend(member.keep_hits.then_some(prediction.0));
                }
            }
            scored
        };
        Ok(stack.par_iter().enumerate().map(score_member).collect())
    }
}
