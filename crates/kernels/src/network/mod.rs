//! The heavy steps of training a stack of networks: the first layer, the loss, and the update.
//!
//! On the CPU they work in place on host memory, because the first layer has nearly all of the weights and Burn's CPU
//! backends would copy and repack it at every step. On a GPU they read only what is already there.

mod adamw;
mod array;
#[cfg(feature = "gpu")]
mod gpu_pooling;
mod later_layers;
mod loss;
mod low_rank;
mod minibatch;
mod parameter;
mod places;
mod pooling;
#[cfg(feature = "gpu")]
mod targets;

#[cfg(test)]
mod tests;

pub use adamw::{Rate, Rates};
pub use array::StackArray;
pub use later_layers::{Activation, Dropout, LaterLayers, StackedLayer, Trace};
pub use loss::{Loss, cross_entropy, squared_error};
pub use low_rank::ProductPenalty;
pub use minibatch::{Inputs, Minibatch};
pub use parameter::Parameter;
pub use places::Places;
pub use pooling::{Pooling, Sequences};
#[cfg(feature = "gpu")]
pub use targets::Targets;
