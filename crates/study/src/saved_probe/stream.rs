//! Scoring one sequence as its tokens arrive.

use std::path::Path;

use data::{Layer, Pool};
use kernels::{Backend, Device, Prefix};
use probe_core::Architecture;
use train::{Probe, Scaling, TokenProbe, Workspace, predict};

use super::probe::SavedProbe;
use crate::Error;
use crate::plan::{RawLayer, Scaled};

/// What messages call the tokens.
const ORIGIN: &str = "the stream";

/// A probe part of the way through a sequence. Its state does not grow with the tokens.
#[derive(Clone)]
pub struct Stream {
    device: Device,
    layer: String,
    centring: Scaling,
    state: State,
}

#[derive(Clone)]
enum State {
    Tokens(TokenProbe, Prefix),
    /// The vector that is pooled from the tokens so far, and their number.
    Pooled(Probe, Pool, Vec<f64>, usize),
}

impl SavedProbe {
    /// Converts this into a probe of centred tokens. A linear probe on their mean is one too.
    pub(crate) fn by_token(&self, pool: Pool) -> Option<TokenProbe> {
        let probe = self.predictor.centred.widened(self.predictor.width());
        let is_mean = probe.architecture == Architecture::Linear && pool == Pool::Mean;
        if is_mean { Some(TokenProbe::of_mean(probe.layers[0].clone())) } else { TokenProbe::of(&probe) }
    }

    /// The state before a sequence's first token. A probe that reads one vector pools them as its study did.
    pub fn stream(&self) -> Result<Stream, Error> {
        let reading = &self.description.reading;
        if !reading.has_sequences() {
            let cause = "this probe was fitted on single vectors and not on sequences, so it has no way to pool tokens";
            return Err(Error::unsuitable(&self.origin, cause));
        }
        self.stream_with(reading.pool.unwrap_or(Pool::Mean))
    }

    pub(crate) fn stream_with(&self, pool: Pool) -> Result<Stream, Error> {
        let state = match self.by_token(pool) {
            Some(probe) => State::Tokens(probe.clone(), probe.start()),
            None => State::Pooled(self.predictor.centred.clone(), pool, vec![0.0; self.predictor.width()], 0),
        };
        let (device, layer) = (Device::open(Backend::Cpu, None)?, self.description.layer.clone());
        Ok(Stream { device, layer, centring: self.predictor.centring(), state })
    }
}

impl Stream {
    /// Takes further `[tokens, width]` activations, and gives the `[tokens, outputs]` logits or values after each.
    pub fn push(&mut self, tokens: &[f64]) -> Result<Vec<f32>, Error> {
        let origin = Path::new(ORIGIN);
        let width = self.centring.mean.len();
        if !tokens.len().is_multiple_of(width) {
            return Err(Error::unsuitable(origin, format!("{} values do not make tokens of {width}", tokens.len())));
        }
        Layer::of_values(origin, &self.layer, tokens, width).verify()?;
        let apply = |probe: &Probe, values: &[f64]| {
            let layer = RawLayer(Layer::of_values(origin, &self.layer, values, width));
            let source = Scaled { layer, scaling: self.centring.clone() };
            let rows = Vec::from_iter(0..values.len() / width);
            let outputs = predict(Workspace::ample(&self.device), &source, &rows, &[probe], |_, outputs| outputs);
            Ok(outputs.map_err(Error::in_layer(&self.layer))?.concat())
        };
        match &mut self.state {
            State::Tokens(probe, prefix) => apply(&probe.network, tokens).map(|scores| probe.advance(prefix, &scores)),
            State::Pooled(probe, pool, pooled, seen) => {
                let mut prefixes = Vec::with_capacity(tokens.len());
                for token in tokens.chunks(width) {
                    *seen += 1;
                    for (so_far, &value) in pooled.iter_mut().zip(token) {
                        *so_far = match pool {
                            _ if *seen == 1 => value,
                            Pool::First => *so_far,
                            Pool::Last | Pool::None => value,
                            Pool::Max => so_far.max(value),
                            Pool::Mean => *so_far + (value - *so_far) / *seen as f64,
                        };
                    }
                    prefixes.extend_from_slice(pooled);
                }
                apply(probe, &prefixes)
            }
        }
    }
}
