//! What probes give for each prefix of a sequence. Studies, `predict` and streams share it, so they give the same bits.

use std::ops::Range;
use std::path::Path;

use data::{Layer, Pool};
use train::{Architecture, Probe, Scaling, TokenProbe, Workspace, predict};

use super::{RawLayer, Scaled};
use crate::Error;

/// The values of a sequence that a probe of one vector takes at a time.
const TILE_VALUES: usize = 1 << 18;

/// The probe as one of tokens that go through `centring`. A linear probe on their mean is one too, unless it gives
/// that mean length 1.
pub(crate) fn by_token(probe: &Probe, centring: &Scaling, pool: Pool) -> Option<TokenProbe> {
    let probe = probe.widened(centring.mean.len());
    let is_mean = probe.architecture == Architecture::Linear && pool == Pool::Mean && !centring.is_unit;
    if is_mean { Some(TokenProbe::of_mean(probe.layers[0].clone())) } else { TokenProbe::of(&probe) }
}

/// The vector that is pooled from the tokens so far.
#[derive(Clone)]
pub(crate) struct RunningPool {
    pool: Pool,
    pooled: Vec<f64>,
    seen: usize,
}

impl RunningPool {
    pub fn new(pool: Pool, width: usize) -> Self {
        Self { pool, pooled: vec![0.0; width], seen: 0 }
    }

    /// Takes further `[tokens, width]` values, and replaces each token by the vector that is pooled up to it.
    pub fn advance(&mut self, tokens: &mut [f64]) {
        for token in tokens.chunks_mut(self.pooled.len()) {
            self.seen += 1;
            for (so_far, value) in self.pooled.iter_mut().zip(token) {
                *so_far = match self.pool {
                    _ if self.seen == 1 => *value,
                    Pool::First => *so_far,
                    Pool::Last | Pool::None => *value,
                    Pool::Max => so_far.max(*value),
                    Pool::Mean => *so_far + (*value - *so_far) / self.seen as f64,
                };
                *value = *so_far;
            }
        }
    }
}

/// Probes of one vector, ready for values in memory.
pub(crate) struct VectorProbes<'a> {
    pub workspace: Workspace<'a>,
    pub probes: &'a [&'a Probe],
    /// What the values go through on their way to the probes.
    pub centring: &'a Scaling,
    /// Messages name this file and this layer.
    pub origin: &'a Path,
    pub layer: &'a str,
}

impl VectorProbes<'_> {
    /// Each probe's `[rows, outputs]` for these `[rows, width]` values.
    pub fn outputs(&self, values: &[f64]) -> Result<Vec<Vec<f32>>, Error> {
        let width = self.centring.mean.len();
        let layer = RawLayer(Layer::of_values(self.origin, self.layer, values, width));
        let source = Scaled { layer, scaling: self.centring.clone() };
        let rows = Vec::from_iter(0..values.len() / width);
        predict(self.workspace, &source, &rows, self.probes, |_, outputs| outputs).map_err(Error::in_layer(self.layer))
    }

    /// Each probe's `[tokens, outputs]` for the prefixes of the sequence that is this `span` of the `tokens`.
    pub fn prefixes(&self, tokens: &Layer, span: Range<usize>, pool: Pool) -> Result<Vec<Vec<f32>>, Error> {
        let width = tokens.width();
        let tile_tokens = TILE_VALUES.div_ceil(width);
        let mut running = RunningPool::new(pool, width);
        let mut found = vec![Vec::new(); self.probes.len()];
        for first in span.clone().step_by(tile_tokens) {
            let mut values = vec![0.0; tile_tokens.min(span.end - first) * width];
            values.chunks_mut(width).zip(first..).for_each(|(out, token)| tokens.read_row(token, out));
            running.advance(&mut values);
            found.iter_mut().zip(self.outputs(&values)?).for_each(|(found, more)| found.extend(more));
        }
        Ok(found)
    }
}
