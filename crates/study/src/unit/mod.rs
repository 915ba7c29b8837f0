//! The work on one input and fold: search the grid, choose on validation rows, and score the choices.

mod batch;
pub(crate) mod convert;
mod deviations;
mod effort;
pub(crate) mod episodes;
mod examples;
mod features;
mod final_fit;
mod geometry;
mod held_out;
mod monitor;
mod other_layers;
mod per_output;
mod scoring;
mod search;
mod solve;
mod weights;

pub(crate) use batch::{Batch, WorkerContext};
pub(crate) use solve::solve;
