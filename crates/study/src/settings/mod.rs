//! A study's settings: their keys, their check and their schema.

mod check;
mod forms;
mod geometry;
mod keys;
mod monitor;
mod probe;
mod ranges;
mod rules;
mod schema;
mod sparse;
mod study;
mod syntax;
mod value;

pub(crate) use self::geometry::{Directions, Erasure};
pub(crate) use forms::{Cell, Cells, List, SplitSource};
pub(crate) use keys::{
    Baseline, Conditions, Curves, Data, Mdl, Permute, Settings, TargetKind, Task, TestMode, Transfer, Weights,
};
pub(crate) use monitor::Monitor;
pub(crate) use probe::{Kind, Probe, Search};
pub use schema::schema;
pub(crate) use sparse::Conditional;
pub use study::{Columns, Study, check_reading, composed_study};
pub use value::Value;
