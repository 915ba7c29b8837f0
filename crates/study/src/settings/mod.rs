//! A study's settings: their keys, their check and their schema.

mod check;
mod conditional;
mod effort;
mod episodes;
mod forms;
mod geometry;
mod inputs;
mod keys;
mod monitor;
mod outputs;
mod pairs;
mod ranges;
mod rules;
mod schema;
mod study;
mod syntax;
mod trees;
mod value;

pub(crate) use self::geometry::{Directions, Erasure};
pub(crate) use conditional::Conditional;
pub(crate) use effort::{Curves, Mdl};
pub(crate) use episodes::Episodes;
pub(crate) use forms::{Cell, Cells, Draw, SplitSource};
pub(crate) use inputs::stands_for_memory;
pub(crate) use keys::{Baseline, Conditions, Data, Permute, Settings, TargetKind, Task, TestMode, Transfer, Weights};
pub(crate) use monitor::Monitor;
pub(crate) use probe_core::{Kind, List, ProbeSpec, Search};
pub use schema::schema;
pub use study::{Columns, Study, check_reading, composed_study};
pub(crate) use study::{EDITION, Repeated};
pub use value::Value;
