//! Scoring sequences as their tokens arrive.

use std::path::Path;

use data::{Layer, Pool};
use kernels::{Backend, Device, Prefix};
use train::{Probe, Scaling, TokenProbe, Workspace};

use super::probe::SavedProbe;
use crate::Error;
use crate::making::RunningPooling;
use crate::plan::{RunningPool, VectorProbes, by_token};

/// What messages call the tokens.
const ORIGIN: &str = "the stream";

/// A probe part of the way through some sequences. Its state does not grow with the tokens.
pub struct Stream {
    device: Device,
    layer: String,
    centring: Scaling,
    state: State,
}

/// Each has an entry for each sequence.
enum State {
    Tokens(TokenProbe, Vec<Prefix>),
    Pooled(Probe, Vec<RunningPool>),
}

impl SavedProbe {
    /// How it pools a sequence so far: as its own rows were. Where nothing says so, each token stands for itself.
    pub fn stream_pool(&self) -> Result<Pool, Error> {
        if self.description.kind.tree_measure().is_some() {
            return Err(Error::unsuitable(&self.origin, "this probe gives whole trees, so it cannot follow tokens"));
        }
        if self.description.reading.pairs.is_some() {
            return Err(Error::unsuitable(&self.origin, "this probe reads pairs of rows, so it cannot follow tokens"));
        }
        match self.making().running_pool(&self.description.layer) {
            RunningPooling::By(pool) => Ok(pool),
            RunningPooling::Unknown => Ok(Pool::Last),
            RunningPooling::Impossible(pools) => Err(Error::unsuitable(
                &self.origin,
                format!("this probe was fitted on rows of pool {pools}, which a sequence so far does not have"),
            )),
        }
    }

    /// The state of so many `sequences` before their first tokens.
    pub fn stream(&self, sequences: usize) -> Result<Stream, Error> {
        let pool = self.stream_pool()?;
        let width = self.predictor.width();
        let state = match by_token(&self.predictor.centred, &self.predictor.centring(), pool) {
            Some(probe) => State::Tokens(probe.clone(), vec![probe.start(); sequences]),
            None => State::Pooled(self.predictor.centred.clone(), vec![RunningPool::new(pool, width); sequences]),
        };
        let device = Device::open(Backend::Cpu, None)?;
        Ok(Stream { device, layer: self.description.layer.clone(), centring: self.predictor.centring(), state })
    }
}

impl Stream {
    /// Takes further `[tokens, width]` activations, and gives the `[tokens, outputs]` logits or values after each.
    ///
    /// The tokens come sequence after sequence, and `counts` says how many each has.
    pub fn push(&mut self, mut tokens: Vec<f64>, counts: &[usize]) -> Result<Vec<f32>, Error> {
        let Self { device, layer, centring, state } = self;
        let origin = Path::new(ORIGIN);
        let width = centring.mean.len();
        let sequences = match state {
            State::Tokens(_, prefixes) => prefixes.len(),
            State::Pooled(_, pools) => pools.len(),
        };
        if counts.len() != sequences || tokens.len() != width * counts.iter().sum::<usize>() {
            let cause =
                format!("{} values do not make {counts:?} tokens of {width} in {sequences} sequences", tokens.len());
            return Err(Error::unsuitable(origin, cause));
        }
        if !tokens.iter().all(|value| value.is_finite()) {
            Layer::of_values(origin, layer, &tokens, width).verify()?;
        }
        let apply = |probe: &Probe, values: &[f64]| {
            let probes =
                VectorProbes { workspace: Workspace::ample(device), probes: &[probe], centring, origin, layer };
            probes.outputs(values).map(|outputs| outputs.concat())
        };
        match state {
            State::Tokens(probe, prefixes) => {
                let scores = apply(&probe.network, &tokens)?;
                let mut rest = &scores[..];
                let advance = |(prefix, count): (&mut Prefix, &usize)| {
                    probe.advance(prefix, rest.split_off(..count * probe.network.outputs()).unwrap_or_default())
                };
                Ok(prefixes.iter_mut().zip(counts).flat_map(advance).collect())
            }
            State::Pooled(probe, pools) => {
                let mut rest = &mut tokens[..];
                for (pool, count) in pools.iter_mut().zip(counts) {
                    pool.advance(rest.split_off_mut(..count * width).unwrap_or_default());
                }
                apply(probe, &tokens)
            }
        }
    }
}
