//! A fitted probe that reads every token, taken apart: the network on each token, the scan, and the readout.

use std::sync::Arc;

use kernels::{Matrix, Prefix, Scan, Span};
use probe_core::{Aggregate, Architecture};

use crate::{Dense, Probe};

/// How a probe of this kind, with so many `outputs`, pools its tokens. `None` if it reads one vector.
pub(crate) fn scan_of(architecture: &Architecture, outputs: usize) -> Option<Scan> {
    let (heads, span) = match *architecture {
        Architecture::Attention(heads, _, window) => (heads, window.map_or(Span::Whole, Span::Window)),
        Architecture::MultiMax(heads, _) => (heads, Span::Window(1)),
        Architecture::TokenLinear(Aggregate::Mean) => (1, Span::Whole),
        Architecture::TokenLinear(Aggregate::Max) => (1, Span::Window(1)),
        Architecture::TokenLinear(Aggregate::Ema) => (1, Span::Halving),
        Architecture::TokenLinear(Aggregate::Rolling(window)) => (1, Span::Window(window)),
        _ => return None,
    };
    Some(Scan { heads, outputs, has_queries: matches!(architecture, Architecture::Attention(..)), span })
}

/// The readout that adds up the heads, each times `weight`, and then the `intercepts`.
pub(crate) fn sum_of_heads(heads: usize, weight: f32, intercepts: Vec<f32>) -> Dense {
    let outputs = intercepts.len();
    let entry = |output, value| if value % outputs == output { weight } else { 0.0 };
    Dense { weight: Matrix::from_fn(outputs, heads * outputs, entry), bias: intercepts }
}

/// A probe of a kind that reads every token.
#[derive(Clone, Debug)]
pub struct TokenProbe {
    /// Gives a token's scores.
    pub network: Probe,
    scan: Scan,
    readout: Arc<Dense>,
}

impl TokenProbe {
    /// `None` for a probe that reads one vector.
    pub fn of(probe: &Probe) -> Option<Self> {
        let (readout, layers) = probe.layers.split_last()?;
        Some(Self {
            network: Probe::new(probe.architecture.token_network()?, layers.to_vec()),
            scan: scan_of(&probe.architecture, probe.outputs())?,
            readout: readout.clone(),
        })
    }

    /// A linear probe on the mean of the tokens, which is the mean of its outputs on them.
    pub fn of_mean(linear: Arc<Dense>) -> Self {
        let outputs = linear.bias.len();
        Self {
            network: Probe::new(Architecture::Linear, vec![linear]),
            scan: Scan { heads: 1, outputs, has_queries: false, span: Span::Whole },
            readout: sum_of_heads(1, 1.0, vec![0.0; outputs]).into(),
        }
    }

    /// The state before a sequence's first token.
    pub fn start(&self) -> Prefix {
        Prefix::new(self.scan)
    }

    /// The outputs for a whole sequence, given the `[tokens, units]` scores of its network.
    pub fn outputs(&self, scores: &[f32]) -> Vec<f32> {
        let mut prefix = self.start();
        prefix.extend(scores);
        self.read(&prefix).collect()
    }

    /// Moves `prefix` on by these scores, and gives the `[tokens, outputs]` outputs after each token.
    pub fn advance(&self, prefix: &mut Prefix, scores: &[f32]) -> Vec<f32> {
        let mut outputs = Vec::new();
        for token in scores.chunks(self.scan.units()) {
            prefix.extend(token);
            outputs.extend(self.read(prefix));
        }
        outputs
    }

    /// Each token's `[tokens, outputs]` part of a whole sequence's outputs. With the intercept they add up to those.
    pub fn contributions(&self, scores: &[f32]) -> Vec<f32> {
        let mut prefix = self.start();
        prefix.extend(scores);
        let parts = prefix.parts(scores);
        parts.chunks(self.scan.values()).flat_map(|token| self.weighed(token)).map(|part| part as f32).collect()
    }

    fn read(&self, prefix: &Prefix) -> impl Iterator<Item = f32> {
        self.weighed(prefix.pooled()).zip(&self.readout.bias).map(|(sum, &bias)| (sum + f64::from(bias)) as f32)
    }

    fn weighed(&self, values: &[f32]) -> impl Iterator<Item = f64> {
        let dot = move |weights: &[f32]| weights.iter().zip(values).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum();
        self.readout.weight.rows().map(dot)
    }
}
