//! The settings of a probe that states none.

/// Of the kinds that have a penalty.
pub const PENALTIES: [f64; 6] = [10.0, 1.0, 0.1, 0.01, 0.001, 0.0001];
/// Of k-sparse probes.
pub const SPARSE_SIZES: [usize; 8] = [1, 2, 4, 8, 16, 32, 64, 128];
/// Of a convex fit.
pub const TOLERANCE: f64 = 1e-4;
/// For each penalty of a convex fit.
pub const MAX_ITERATIONS: u32 = 1000;
/// Of an MLP's one hidden layer.
pub const HIDDEN_UNITS: usize = 64;
/// AdamW's initial rate.
pub const LEARNING_RATE: f64 = 0.003;
/// For a network without a penalty.
pub const WEIGHT_DECAY: f64 = 0.01;
/// Of attention and MultiMax.
pub const HEADS: usize = 4;
/// Their rate, for weights in units of one over the root of their inputs' total variance.
///
/// At twice this, MultiMax's heads now and then settle on the wrong tokens before the right ones have shown.
pub const TOKEN_RATE: f64 = 0.03;
/// Their decay, in the same units.
pub const TOKEN_DECAY: f64 = 0.1;
/// Of a rolling mean.
pub const WINDOW: usize = 10;
/// Of AdamW.
pub const MAX_STEPS: u32 = 50_000;
