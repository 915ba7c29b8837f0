//! The heavy steps of training a stack of networks: the first layer, the loss, and the update.
//!
//! On the CPU they work in place on host memory, because the first layer has nearly all of the weights and Burn's CPU
//! backends would copy and repack it at every step. On a GPU each is one launch.

mod adamw;
mod loss;
mod minibatch;
mod parameter;
mod relu;

#[cfg(test)]
mod tests;

pub use adamw::{Rate, Rates};
pub use loss::{Loss, cross_entropy, squared_error};
pub use minibatch::{Inputs, Minibatch};
pub use parameter::Parameter;
pub use relu::rectified;
