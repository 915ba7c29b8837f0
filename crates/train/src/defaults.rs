//! The settings of a probe that states none.

/// Of the kinds that have a penalty.
pub const PENALTIES: [f64; 6] = [10.0, 1.0, 0.1, 0.01, 0.001, 0.0001];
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
/// Of AdamW.
pub const MAX_STEPS: u32 = 50_000;
