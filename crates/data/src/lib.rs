//! Activations, label tables, splits and control labels.

mod activations;
mod bags;
mod categories;
mod controls;
mod deal;
mod error;
mod file;
mod lent;
mod limits;
mod names;
mod numbers;
mod parquet_file;
mod random;
mod scaling;
mod split;
mod subsets;
mod table;
mod text;

pub use activations::{
    Activations, Axis, Bits, Bytes, Layer, LayerEntry, Pool, Reading, Role, Selection, StoredType, Tensor,
    is_array_file,
};
pub use bags::{Bags, Counts};
pub use categories::{Categories, Classes, Label, canonical};
pub use controls::{Scheme, Shuffler, control_task, seen_share};
pub use deal::Dealer;
pub use error::{Fault, InputError};
pub use lent::{Lent, LentArray, LentColumn};
pub use names::{listed, suggestion};
pub use numbers::{Decimal, Numbers};
pub use random::stream;
pub use scaling::Scaling;
pub use split::{Part, Shares, Split};
pub use subsets::GroupOrder;
pub use table::{Column, Table, TextTable};
pub use text::read_text;
