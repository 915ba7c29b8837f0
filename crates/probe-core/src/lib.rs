//! Probes as Burn modules. Each module holds a stack of probes that read the same input.

mod linear;

pub use linear::LinearProbes;
