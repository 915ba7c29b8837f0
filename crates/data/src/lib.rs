//! Activations, label tables, splits and control labels.

mod activations;
mod categories;
mod controls;
mod delimited;
mod error;
mod names;
mod random;
mod scaling;
mod split;
mod table;
mod text;

pub use activations::{Activations, Layer, TensorEntry};
pub use categories::{Categories, Classes, Label};
pub use controls::{Scheme, Shuffler, control_ceiling, control_task};
pub use error::{Fault, InputError};
pub use names::{listed, suggestion};
pub use random::stream;
pub use scaling::Scaling;
pub use split::{Part, Shares, Split};
pub use table::{Column, Table};
pub use text::read_text;
