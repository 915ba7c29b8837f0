//! The readers, on files that the usual libraries wrote, on generated ones, and on damaged ones.

mod activations;
mod changes;
mod damage;
mod files;
mod layouts;
mod tables;
